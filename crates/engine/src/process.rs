//! One process, with every name filled in. No shell is involved.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::guest::as_parent;
use crate::signals::Supervised;
use crate::turn::Turn;

#[derive(Clone, Debug)]
pub struct Process {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// How many of the arguments the program needs before it reads a response file.
    pub leading_args: usize,
    pub environment: Environment,
    /// A file to read as standard input.
    pub stdin: Option<PathBuf>,
}

/// The variables of a process. One whose result is cached inherits none, so that its key covers all.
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

    /// What lets a program start and tell the time.
    pub fn minimal() -> Self {
        Self::reduced(|name| ["LD_LIBRARY_PATH", "LD_PRELOAD", "TZ"].contains(&name))
    }

    pub fn inherited() -> Self {
        Self { inherit: true, variables: Vec::new() }
    }

    pub fn with(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu: Duration,
    /// The most resident bytes.
    pub memory: u64,
    /// Whether the process was another's child, so that no count of this one's children has it.
    pub is_fork: bool,
}

/// A process that has ended.
#[derive(Debug, Default)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub usage: Usage,
}

/// A file in memory that takes one of a process's streams. Unlike a pipe it never fills up.
pub struct Capture(pub File);

impl Capture {
    pub fn new() -> io::Result<Self> {
        Ok(Self(memfd_create("fatcc", MemfdFlags::CLOEXEC)?.into()))
    }

    /// All that has been written so far.
    pub fn contents(&self) -> io::Result<Vec<u8>> {
        let (mut file, mut contents) = (&self.0, Vec::new());
        file.rewind()?;
        file.read_to_end(&mut contents).map(|_| contents)
    }
}

impl Process {
    /// The arguments after the leading ones, as the text of a response file.
    pub fn response_file(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for arg in &self.args[self.leading_args..] {
            text.push(b'"');
            for &byte in arg.as_bytes() {
                text.extend(b"\"\\\n".contains(&byte).then_some(b'\\'));
                text.push(byte);
            }
            text.extend(b"\"\n");
        }
        text
    }

    /// The same process, for when its [`response_file`](Self::response_file) is at `path`.
    pub fn with_response_file(&self, path: impl Into<OsString>) -> Self {
        let mut args = self.args[..self.leading_args].to_vec();
        args.push(["@".into(), path.into()].into_iter().collect());
        Self { args, ..self.clone() }
    }

    /// Runs it to its end, on these as its standard input, output and error.
    pub fn run(&self, streams: [Stdio; 3], turn: &Turn) -> io::Result<Finished> {
        let [stdin, stdout, stderr] = streams;
        let mut command = Command::new(&self.program);
        if !self.environment.inherit {
            command.env_clear();
        }
        command.args(&self.args).envs(self.environment.variables.iter().cloned());
        match &self.stdin {
            Some(path) => command.stdin(File::open(path)?),
            None => command.stdin(stdin),
        };
        command.stdout(stdout).stderr(stderr);
        let run = || {
            let child = Supervised::spawn(&mut command)?;
            let _running = turn.running(child.pid());
            wait(child.pid())
        };
        as_parent(run).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot run {}: {error}", self.program.display()))
        })
    }
}

#[allow(unsafe_code, reason = "the standard library does not tell what a child has used")]
fn wait(pid: i32) -> io::Result<Finished> {
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to its two arguments.
    let used = unsafe {
        let mut used: libc::rusage = std::mem::zeroed();
        while libc::wait4(pid, &mut status, 0, &mut used) < 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        used
    };
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let cpu = duration(used.ru_utime) + duration(used.ru_stime);
    let usage = Usage { cpu, memory: used.ru_maxrss as u64 * 1024, is_fork: false };
    Ok(Finished { status: ExitStatus::from_raw(status), usage, ..Finished::default() })
}
