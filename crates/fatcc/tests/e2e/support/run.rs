use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Once};

use signal_hook::consts::SIGINT;

pub struct Cmd {
    command: Command,
    stdin: Vec<u8>,
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>, folder: &Path) -> Self {
        let mut command = Command::new(program);
        command.current_dir(folder).env_clear().env("PATH", "/usr/bin:/bin");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, stdin: Vec::new() }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(self, words: &str) -> Self {
        words.split_whitespace().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn in_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(self, text: impl Into<Vec<u8>>) -> Self {
        Self { stdin: text.into(), ..self }
    }

    pub fn explained(self) -> Self {
        self.env("FATCC_EXPLAIN", "2")
    }

    pub fn spawn(&mut self) -> Child {
        // A shell's background job ignores SIGINT. Children inherit that, but not a handler.
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| {
            signal_hook::flag::register_conditional_default(SIGINT, Arc::new(true.into())).unwrap();
        });
        let mut child =
            self.command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", self.command));
        let _ = child.stdin.take().unwrap().write_all(&self.stdin);
        child
    }

    pub fn run(&mut self) -> Run {
        Run::of(self.spawn())
    }

    #[track_caller]
    pub fn ok(mut self) -> Run {
        let run = self.run();
        assert_eq!(run.code, Some(0), "{:?}\n{}\n{}", self.command, run.stdout, run.stderr);
        run
    }

    /// Fails in an orderly way, saying all of `words`.
    #[track_caller]
    pub fn fails(mut self, words: &[&str]) -> Run {
        let run = self.run();
        assert!(
            run.code.is_some_and(|code| code != 0 && code != 101),
            "{:?}\n{run:?}",
            self.command
        );
        run.says(words);
        run
    }
}

impl Run {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn says(&self, words: &[&str]) -> &Self {
        for word in words {
            let is_said = self.stderr.contains(word) || self.stdout.contains(word);
            assert!(is_said, "no {word:?} in:\n{}\n{}", self.stdout, self.stderr);
        }
        self
    }

    /// Checks how often `text` stands in the messages.
    #[track_caller]
    pub fn counts(&self, text: &str, expected: usize) -> &Self {
        assert_eq!(self.stderr.matches(text).count(), expected, "{text:?} in:\n{}", self.stderr);
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
