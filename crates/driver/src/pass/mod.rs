//! One pass over one source file: from the cache if it can be, and else by the shortest safe way.

mod back_end;
mod files_read;
mod forked;
mod job;
mod portable;
mod recipe;
mod virtual_files;

use std::sync::OnceLock;

use fatbin::Data;
use fatcc_engine::{Label, Lane, Outcome};
use fatcc_snapshot::{Launcher, Lifetime, Registry};

pub(crate) use self::job::PassJob;
use self::recipe::PassRecipe;
pub(crate) use self::virtual_files::VirtualFile;
use crate::error::{Error, Result};
use crate::headers::{Dependency, Scans};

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

    pub fn compile(&self, lane: &Lane, job: &PassJob) -> Result<PassResult> {
        let SnapshotPolicy { holds_headers, lifetime, memory_limit } = self.snapshots;
        let new_launcher = || {
            Launcher::new(Registry::of(lane.executor.cache().store()?), lifetime, memory_limit).ok()
        };
        let recipe = PassRecipe {
            job,
            scans: &self.scans,
            launcher: &|| self.launcher.get_or_init(new_launcher).as_ref(),
            forks_after_headers: holds_headers,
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
            messages: [outcome.printed.messages, outcome.printed.answer].concat(),
        })
    }
}

/// The one output of an action, unless that has failed.
pub(crate) fn output_of(label: &Label, outcome: &Outcome) -> Result<Data> {
    Error::unless_success(&label.to_string(), outcome.status)?;
    Ok(Data::from_file(outcome.outputs[0].file())?)
}
