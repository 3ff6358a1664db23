use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::digest::Key;
use crate::signals::supervise;

/// One process to run. No shell is involved.
#[derive(Clone, Debug)]
pub struct Job {
    /// What timelines call it.
    pub name: String,
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub environment: Environment,
    /// A file to read as standard input.
    pub stdin: Option<PathBuf>,
}

/// The variables of a job. One whose result is cached inherits none, so that its key covers all.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub inherit: bool,
    pub variables: Vec<(OsString, OsString)>,
}

impl Environment {
    /// Those of this process's variables that `keep` chooses.
    pub fn reduced(keep: impl Fn(&str) -> bool) -> Self {
        let mut variables: Vec<_> =
            std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&keep)).collect();
        variables.sort();
        Self { inherit: false, variables }
    }

    pub fn inherited() -> Self {
        Self { inherit: true, variables: Vec::new() }
    }

    pub fn with(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn add_to(&self, key: Key) -> Key {
        key.texts(self.variables.iter().flat_map(|(name, value)| [name, value]))
    }
}

pub type Finished = std::process::Output;

impl Job {
    /// Runs the job and collects what it prints.
    pub(crate) fn capture(&self) -> io::Result<Finished> {
        let mut command = self.command(Stdio::null)?;
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        crate::as_parent(|| supervise(&mut command, Child::wait_with_output))
            .map_err(|error| self.cannot_run(error))
    }

    /// Runs the job on this process's own streams.
    pub(crate) fn attach(&self) -> io::Result<ExitStatus> {
        supervise(&mut self.command(Stdio::inherit)?, |mut child| child.wait())
            .map_err(|error| self.cannot_run(error))
    }

    fn command(&self, default_stdin: fn() -> Stdio) -> io::Result<Command> {
        let mut command = Command::new(&self.program);
        if !self.environment.inherit {
            command.env_clear();
        }
        command.args(&self.args).envs(self.environment.variables.iter().cloned());
        command.stdin(match &self.stdin {
            Some(path) => File::open(path)?.into(),
            None => default_stdin(),
        });
        Ok(command)
    }

    fn cannot_run(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot run {}: {error}", self.program.display()))
    }
}
