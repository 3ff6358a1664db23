//! One pass over one source file: from the cache if it can be, and else by the shortest safe way.

mod back_end;
mod job;
mod portable;
mod recipe;
mod virtual_files;

use fatbin::Data;
use fatcc_engine::{Label, Lane, Outcome};

pub(crate) use self::job::PassJob;
use self::recipe::PassRecipe;
pub(crate) use self::virtual_files::VirtualFile;
use crate::error::{Error, Result};
use crate::headers::{Dependency, Scans};

/// Compiles the passes of one command, which read mostly the same files.
#[derive(Default)]
pub(crate) struct Passes {
    scans: Scans,
}

pub(crate) struct PassResult {
    pub messages: Vec<u8>,
    pub output: Result<Data>,
    pub dependencies: Vec<Dependency>,
}

impl Passes {
    pub fn compile(&self, lane: &Lane, job: &PassJob) -> Result<PassResult> {
        let (action, recipe) = (job.action()?, PassRecipe::new(job, &self.scans));
        let outcome = lane.run(&action, &recipe)?;
        let stored = if job.wants_dependencies { &outcome.discovered[..] } else { &[] };
        Ok(PassResult {
            output: output_of(&action.label, &outcome),
            dependencies: recipe
                .into_dependencies()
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
