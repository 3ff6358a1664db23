//! One pass over one source file: from the cache if it can be, and else by the shortest safe way.

mod back_end;
mod disguise;
mod files_read;
mod follow;
mod forked;
mod job;
mod kernels;
mod lld;
mod lld_kernels;
mod mishap;
mod paused;
mod portable;
mod recipe;
mod siblings;
mod stages;
mod untested;
mod vetting;
mod virtual_files;

use std::io;
use std::sync::OnceLock;

use fatbin::Data;
use fatcc_engine::{Executor, Label, Lane, Outcome, Process, Work};
use fatcc_snapshot::{Event, Launcher, Lifetime, Registry, Task};

use self::files_read::FilesRead;
pub(crate) use self::job::PassJob;
pub(crate) use self::lld::Piece;
use self::recipe::PassRecipe;
pub(crate) use self::virtual_files::{VirtualFile, overlay_options};
use crate::clang::Cc1;
use crate::error::{Error, Result};
use crate::headers::{Dependency, Reading, Scans, SearchPath};

/// Compiles the passes of one command, which read mostly the same files.
pub(crate) struct Passes {
    scans: Scans,
    snapshots: SnapshotPolicy,
    launcher: OnceLock<Option<Launcher>>,
}

#[derive(Clone, Copy)]
pub(crate) struct SnapshotPolicy {
    /// Otherwise tools are paused only at their start.
    pub holds_headers: bool,
    pub lifetime: Lifetime,
    pub memory_limit: Option<u64>,
}

pub(crate) struct PassResult {
    pub messages: Vec<u8>,
    pub output: Result<Data>,
    pub dependencies: Vec<Dependency>,
}

impl Passes {
    pub fn new(snapshots: SnapshotPolicy) -> Self {
        Self { scans: Scans::default(), snapshots, launcher: OnceLock::new() }
    }

    /// `None` without a cache.
    fn launcher(&self, executor: &Executor) -> Option<&Launcher> {
        let SnapshotPolicy { lifetime, memory_limit, .. } = self.snapshots;
        let new =
            || Launcher::new(Registry::of(executor.cache().store()?), lifetime, memory_limit).ok();
        self.launcher.get_or_init(new).as_ref()
    }

    /// Runs `process`, which is `cc1` or close to it and writes no file. The outcome says what it has read.
    pub fn run_observed(&self, work: &Work, cc1: &Cc1, process: Process) -> io::Result<Outcome> {
        let observe = |launcher: &Launcher| {
            untested::check(work, launcher, cc1).ok()?;
            let mut task = Task::new().ok()?;
            task.request.reports_accesses = true;
            let mut fork = launcher.fork_tool(work, &process, task).ok()?;
            let Event::Ended(finished) = fork.wait(|_| work.job_name(&process)).ok()? else {
                return None;
            };
            let (epoch, search) = (work.lane.executor.epoch(), SearchPath::of(cc1));
            let reading = Reading::observed(&self.scans, epoch, cc1, &search, &fork.accesses, &[]);
            Some((finished, reading.record(&[])))
        };
        let (finished, inputs) = match self.launcher(work.lane.executor).and_then(observe) {
            Some(observed) => observed,
            None => (work.run(process)?, FilesRead::unobserved(Vec::new()).inputs),
        };
        Ok(work.outcome(finished)?.depending_on(inputs))
    }

    /// For when the system has no process to spare.
    pub fn end_snapshots(&self) {
        self.launcher
            .get()
            .into_iter()
            .flatten()
            .for_each(|launcher| launcher.registry.clear_and_wait());
    }

    pub fn compile(&self, lane: &Lane, job: &PassJob) -> Result<PassResult> {
        let recipe = PassRecipe {
            job,
            scans: &self.scans,
            launcher: &|| self.launcher(lane.executor),
            forks_after_headers: self.snapshots.holds_headers,
            dependencies: Default::default(),
        };
        let action = job.action()?;
        let outcome = lane.run(&action, &recipe)?;
        let stored = if job.wants_dependencies { &outcome.discovered[..] } else { &[] };
        Ok(PassResult {
            output: output_of(&action.label, &outcome),
            dependencies: recipe
                .dependencies
                .take()
                .unwrap_or_else(|| Dependency::all_in(stored).collect()),
            messages: outcome.printed.messages,
        })
    }
}

/// The one output of an action, unless that has failed.
pub(crate) fn output_of(label: &Label, outcome: &Outcome) -> Result<Data> {
    Error::unless_success(&label.to_string(), outcome.status)?;
    Ok(Data::from_file(outcome.outputs[0].file())?)
}
