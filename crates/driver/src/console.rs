//! Where a command's messages go.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;

use fatcc_engine::{Events, Listener, Process, locked};

use crate::clang::quote;
use crate::explanation;
use crate::messages::without_colour;
use crate::settings::{Explain, Settings, variable};

pub(crate) struct Console {
    /// Whether to print each command.
    echo: bool,
    explain: Explain,
    colour: bool,
    /// In a library, what would have been printed.
    log: Option<Mutex<Vec<u8>>>,
}

impl Console {
    /// Standard error. `colour` is what the command line asks for.
    pub fn printing(settings: &Settings, colour: Option<bool>) -> Self {
        let colour = colour.unwrap_or_else(|| {
            std::io::stderr().is_terminal()
                && variable("NO_COLOR").is_none()
                && variable("TERM").is_some_and(|terminal| terminal != "dumb")
        });
        Self { echo: settings.echo, explain: settings.explain, colour, log: None }
    }

    pub fn logging(settings: &Settings) -> Self {
        Self { log: Some(Mutex::default()), ..Self::printing(settings, Some(false)) }
    }

    pub fn take_log(&self) -> Vec<u8> {
        self.log.iter().flat_map(|log| std::mem::take(&mut *locked(log))).collect()
    }

    /// For a command that has ended.
    pub fn explain_files(&self, events: &Events) {
        if self.explain != Explain::Files {
            return;
        }
        for (file, line) in explanation::lines(events) {
            self.print_line(&file, &line);
        }
    }

    fn print_line(&self, subject: &dyn Display, what: &dyn Display) {
        self.print(
            (format!("fatcc: {subject}: {what}").replace(char::is_control, "?") + "\n").as_bytes(),
        );
    }

    /// Prints a tool's messages, which are always kept in colour.
    pub fn print(&self, messages: &[u8]) {
        let messages = if self.colour { messages } else { &without_colour(messages) };
        match &self.log {
            Some(log) => locked(log).extend(messages),
            None => drop(std::io::stderr().write_all(messages)),
        }
    }
}

impl Listener for Console {
    fn explain(&self, subject: &dyn Display, what: &dyn Display) {
        if self.explain == Explain::Jobs {
            self.print_line(subject, what);
        }
    }

    fn starting(&self, process: &Process) {
        if self.echo {
            self.print(&quote(&process.program, &process.args));
        }
    }
}
