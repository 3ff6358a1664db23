//! What the planners of one command share, and how they report.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use fatbin::Data;
use fatcc_engine::{Digest, Engine, Entry, Miss, Options, Sharing, locked};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::headers::Sources;
use crate::settings::{Settings, variable};

/// The groups of counters that `fatcc cache stats` shows.
pub mod statistics {
    pub const HITS: &str = "hits";
    pub const MISSES: &str = "misses";
    pub const REMOTE: &str = "remote";
    pub const LEFT_TO_CLANG: &str = "left to clang";
}

pub(crate) struct Context {
    pub engine: Engine,
    pub sources: Sources,
    /// Whether to print each command.
    pub echo: bool,
    pub verify: bool,
    explain: bool,
    colour: bool,
    /// In a library, what would have been printed.
    log: Option<Mutex<Vec<u8>>>,
}

/// One cacheable piece of work.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    /// What it is for, such as `k.hip [gfx90a]`.
    pub subject: &'a str,
    /// Its kind, by which it is counted.
    pub kind: &'static str,
}

impl Display for Step<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.subject, self.kind)
    }
}

impl Context {
    /// `job_limit` and `colour` are what the command line asks for.
    pub fn new(
        settings: &Settings,
        sharing: Sharing,
        job_limit: Option<NonZero<usize>>,
        colour: Option<bool>,
    ) -> Self {
        let store = match settings.cache {
            true => settings.open_store().map_err(|error| error.to_string()),
            false => Err("the cache is off".into()),
        };
        let job_limit = job_limit.into_iter().chain(settings.jobs).min();
        let colour = colour.unwrap_or_else(|| {
            std::io::stderr().is_terminal()
                && variable("NO_COLOR").is_none()
                && variable("TERM").is_some_and(|terminal| terminal != "dumb")
        });
        Self {
            engine: Engine::new(Options {
                store,
                server: settings.server.clone(),
                sharing,
                job_limit,
                trace: settings.trace.clone(),
            }),
            sources: Sources::default(),
            echo: settings.echo,
            verify: settings.verify,
            explain: settings.explain,
            colour,
            log: None,
        }
    }

    /// Does `work` without printing, and returns its result and its messages.
    pub fn quietly<T>(name: &str, work: impl FnOnce(&Self) -> Result<T>) -> (Option<T>, String) {
        let cx = Settings::from_environment()
            .map(|settings| Self::new(&settings, Sharing::Machine, None, Some(false)));
        let (result, log) = match cx {
            Ok(mut cx) => {
                cx.log = Some(Mutex::default());
                let result = work(&cx);
                let log = cx.log.take().map(|log| std::mem::take(&mut *locked(&log)));
                let _ = cx.engine.finish(name);
                (result, log.unwrap_or_default())
            }
            Err(error) => (Err(error), Vec::new()),
        };
        let mut log = String::from_utf8_lossy(&log).into_owned();
        if let Some(error) =
            result.as_ref().err().filter(|error| !matches!(error, Error::Reported(_)))
        {
            log += &format!("error: {error}\n");
            log.extend(error.remedy().map(|remedy| format!("hint: {remedy}\n")));
        }
        (result.ok(), log)
    }

    /// Saves the statistics and the timeline of a command that has ended.
    pub fn finish(self, command_name: &str) {
        if let Some(fault) = self.engine.remote().and_then(|remote| remote.warning()) {
            self.print(format!("fatcc: warning: going on without the remote {fault}\n").as_bytes());
        }
        if let Err(error) = self.engine.finish(command_name) {
            let _ =
                writeln!(std::io::stderr(), "fatcc: warning: cannot write FATCC_TRACE: {error}");
        }
    }

    /// Writes `data` to a new file of this name in the scratch folder.
    pub fn scratch_file(&self, name: impl AsRef<Path>, data: &Data) -> std::io::Result<PathBuf> {
        let path = self.engine.scratch_folder()?.join(name);
        data.write_to(&mut fs_err::File::create(&path)?)?;
        Ok(path)
    }

    /// The rest of `stream`, in a file that every pass can read.
    pub fn copy_of(
        &self,
        stream: &mut impl std::io::Read,
    ) -> std::io::Result<fatcc_engine::Artifact> {
        let copy = self.engine.scratch_folder()?.join("stdin");
        std::io::copy(stream, &mut fs_err::File::create(&copy)?)?;
        fatcc_engine::Artifact::open(copy)
    }

    pub fn has_cache(&self) -> bool {
        self.engine.cache().store().is_some()
    }

    /// Asks the cache, and counts and explains the answer.
    pub fn recall<T: DeserializeOwned>(&self, step: Step, key: Digest) -> Option<Entry<T>> {
        let answer = self.engine.span(
            "cache",
            || format!("{step}: look up"),
            || self.engine.cache().get(key),
        );
        self.tally(step, answer.as_ref().err());
        answer.ok()
    }

    pub fn tally(&self, step: Step, miss: Option<&Miss>) {
        self.engine
            .count(if miss.is_some() { statistics::MISSES } else { statistics::HITS }, step.kind);
        match miss {
            Some(miss) => self.explain(step, format_args!("miss: {miss}")),
            None => self.explain(step, "hit"),
        }
    }

    pub fn remember<T: Serialize>(&self, step: Step, key: Digest, entry: &mut Entry<T>) {
        let stored = self.engine.span(
            "cache",
            || format!("{step}: store"),
            || self.engine.cache().put(key, entry),
        );
        if let Err(error) = stored {
            self.explain(step, format_args!("not stored: {error}"));
        }
    }

    pub fn left_to_clang(&self, subject: &str, reason: &str) {
        self.engine.count(statistics::LEFT_TO_CLANG, reason);
        self.explain(subject, format_args!("left to clang: {reason}"));
    }

    pub fn explain(&self, subject: impl Display, what: impl Display) {
        if self.explain {
            self.print(format!("fatcc: {subject}: {what}\n").as_bytes());
        }
    }

    /// Prints a tool's messages, which are always kept in colour.
    pub fn print(&self, messages: &[u8]) {
        if let Some(log) = &self.log {
            return locked(log).extend(crate::messages::without_colour(messages));
        }
        let _ = match self.colour {
            true => std::io::stderr().write_all(messages),
            false => std::io::stderr().write_all(&crate::messages::without_colour(messages)),
        };
    }
}
