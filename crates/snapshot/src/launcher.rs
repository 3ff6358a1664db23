//! Makes snapshots and forks them. A snapshot is the outcome of an action, so the cache finds it,
//! checks what it has read, and has it made only once.

use std::cell::RefCell;
use std::io::{self, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Mutex, OnceLock};

use fatcc_engine::{
    Action, Capture, Command, Digest, Environment, Finished, JobName, Key, Label, Lane, Miss,
    Outcome, Process, Reach, Recipe, Tools, Work, decode, encode, limits,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::fork::{Event, Fork, NoFork, Task};
use crate::protocol::Pause;
use crate::registry::{Registry, Resident, Snapshot};
use crate::world;

const LIBRARY: &[u8] = include_bytes!(env!("FATCC_PRELOAD_LIBRARY"));
/// Where a tool finds the library, which is its standard input.
pub const LIBRARY_PATH: &str = "/proc/self/fd/0";
/// The response file at which a tool is paused, to save its start-up.
const ARGUMENTS: &str = "/fatcc/arguments";
/// Below this limit on processes there are no snapshots. They would keep ending each other, and
/// an ended one counts against the limit until the system's first process has noticed it.
const FEWEST_TASKS: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    UntilIdle,
    /// They end with this process, and serve no other.
    ThisProcess,
}

pub struct Launcher {
    pub registry: Registry,
    /// Part of the key of every snapshot.
    pub world: Digest,
    lifetime: Lifetime,
    memory_limit: Option<u64>,
}

impl Launcher {
    /// `memory_limit` is the user's, if there is one.
    pub fn new(
        registry: Registry,
        lifetime: Lifetime,
        memory_limit: Option<u64>,
    ) -> io::Result<Self> {
        if limits::tasks() < FEWEST_TASKS {
            return Err(io::Error::other("the limit on processes is low"));
        }
        // A process ID alone could be that of an earlier process.
        static PROGRAM: OnceLock<Digest> = OnceLock::new();
        let mut world = Key::new("snapshots").digest(world::digest()?);
        if lifetime == Lifetime::ThisProcess {
            world = world
                .digest(*PROGRAM.get_or_init(|| Tools::unique().digest))
                .text(std::process::id().to_string());
        }
        Ok(Self { registry, world: world.finish(), lifetime, memory_limit })
    }

    /// Starts the action's command with the library in it.
    pub fn start<'a>(&self, work: &Work<'a>, task: &Task) -> Result<Fork<'a>, NoFork> {
        let mut process = work.process(&work.action.commands[0]);
        // It outlasts the action's folder, so it does not get that for its temporary files.
        process.environment = preloading(&work.action.environment);
        let (mut library, (channel, other_end)) = (Capture::new()?, UnixStream::pair()?);
        library.0.write_all(LIBRARY)?;
        work.run_on(process, [library.0.into(), OwnedFd::from(other_end).into(), Stdio::null()])?;
        Fork::begin(work.lane, channel, task)
    }

    pub fn fork<'a>(
        &self,
        lane: &'a Lane<'a>,
        snapshot: &Snapshot,
        task: &Task,
    ) -> Result<Fork<'a>, NoFork> {
        lane.take_slot()?;
        let forked = snapshot
            .connect()
            .map_err(NoFork::from)
            .and_then(|(channel, _)| Fork::begin(lane, channel, task));
        if let Err(NoFork::Lost(_)) = forked {
            self.registry.end(snapshot);
        }
        forked
    }

    /// Makes a snapshot of the fork that `begin` makes for `task`, when that asks for a file whose
    /// name ends in `trigger`.
    pub fn pause<'a>(
        &self,
        mut task: Task,
        trigger: &str,
        name: JobName,
        begin: impl FnOnce(&Task) -> Result<Fork<'a>, NoFork>,
    ) -> Result<(Snapshot, Fork<'a>), NoFork> {
        let (snapshot, is_tied) =
            (self.registry.reserve()?, self.lifetime == Lifetime::ThisProcess);
        let registration = self.registry.path(&snapshot).into_os_string().into_vec();
        task.request.pause = Some(Pause {
            trigger: trigger.into(),
            socket: snapshot.socket(),
            registration,
            is_tied,
        });
        let paused = begin(&task).and_then(|mut fork| {
            let Event::Paused(bytes) = fork.wait(|_| name.clone())? else {
                return Err(NoFork::Lost("the tool ended early".into()));
            };
            let resident = Resident { description: name.to_string(), bytes, pid: fork.disown() };
            self.registry.admit(
                &snapshot,
                &resident,
                self.memory_limit.unwrap_or_else(Registry::memory_limit),
            )?;
            if let Some(lifeline) = fork.lifeline.take().filter(|_| is_tied) {
                keep_open(lifeline);
            }
            Ok(fork)
        });
        paused.inspect_err(|_| self.registry.end(&snapshot)).map(|fork| (snapshot, fork))
    }

    /// Runs one of the action's processes as a fork of its tool, which has only started up. The
    /// tool must read response files before it does anything else.
    pub fn fork_tool<'a>(
        &self,
        work: &Work<'a>,
        process: &Process,
        mut task: Task,
    ) -> Result<Fork<'a>, NoFork> {
        let args = process.with_response_file(ARGUMENTS).args;
        let name = process.program.file_name().unwrap_or_default().display().to_string();
        let action = Action {
            label: Label { subject: name, kind: "start-up" },
            commands: vec![Command::new(&process.program, args)],
            environment: work.action.environment.clone(),
            tools: work.action.tools.clone(),
            facts: vec![self.world],
            reach: Reach::Local,
            ..Action::default()
        };
        let recipe = StartUp { launcher: self, failure: RefCell::default() };
        let outcome =
            work.lane.peek(&action, &recipe).map_or_else(|| work.lane.run(&action, &recipe), Ok)?;
        let snapshot =
            recipe.failure.take().map_or_else(|| Ok(decode(&outcome.printed.answer)?), Err)?;
        self.registry.mark_used(&snapshot);
        if let Some(path) = &process.stdin {
            task.stdin = std::fs::File::open(path)?;
        }
        task.add_file(Path::new(ARGUMENTS), &process.response_file())?;
        work.lane.executor.journal.listener.starting(process);
        self.fork(work.lane, &snapshot, &task)
    }

    /// The same to its end, or else as a plain process.
    pub fn run_tool<'a>(&self, work: &Work<'a>, process: Process) -> io::Result<Finished> {
        let forked = self.fork_tool(work, &process, Task::new()?);
        match forked.and_then(|mut fork| fork.wait(|_| work.job_name(&process))) {
            Ok(Event::Ended(finished)) => Ok(finished),
            _ => work.run(process),
        }
    }
}

struct StartUp<'a> {
    launcher: &'a Launcher,
    failure: RefCell<Option<NoFork>>,
}

impl Recipe for StartUp<'_> {
    fn make(&self, work: &Work) -> io::Result<Outcome> {
        let (name, start) = (work.action.label.job(work.action.label.kind), |task: &Task| {
            self.launcher.start(work, task)
        });
        match self.launcher.pause(Task::new()?, ARGUMENTS, name, start) {
            Ok((snapshot, _)) => Ok(Outcome::answering(encode(&snapshot)?)),
            Err(failure) => {
                self.failure.replace(Some(failure));
                Ok(Outcome::failed())
            }
        }
    }

    fn check(&self, stored: &Outcome) -> Result<(), Miss> {
        let answers = decode(&stored.printed.answer)
            .is_ok_and(|snapshot| self.launcher.registry.answers(&snapshot));
        answers.then_some(()).ok_or_else(|| Miss::Because("the snapshot has ended".into()))
    }
}

/// With the library before those that the user preloads.
fn preloading(environment: &Environment) -> Environment {
    let mut list = std::ffi::OsString::from(LIBRARY_PATH);
    for (_, others) in environment.variables.iter().filter(|(name, _)| name == "LD_PRELOAD") {
        list.extend([":".as_ref(), others.as_os_str()]);
    }
    environment.clone().with("LD_PRELOAD", list)
}

/// Keeps `lifeline` for as long as this process lasts, or until its snapshot has ended.
fn keep_open(lifeline: PipeWriter) {
    static KEPT: Mutex<Vec<PipeWriter>> = Mutex::new(Vec::new());
    // In the child of a program that forks, a thread that is gone may have the lock.
    let Ok(mut kept) = KEPT.try_lock() else { return std::mem::forget(lifeline) };
    kept.retain(|pipe| {
        poll(&mut [PollFd::new(pipe, PollFlags::empty())], Some(&Timespec::default())) != Ok(1)
    });
    kept.push(lifeline);
}
