//! What a front end has read.

use std::sync::Arc;

use fatcc_engine::{Inputs, Unrecordable, Work};

use crate::headers::{Dependency, Reading};
use crate::prefix::Prefix;

pub(super) struct FilesRead {
    pub dependencies: Vec<Dependency>,
    pub inputs: Result<Vec<Arc<Inputs>>, Unrecordable>,
}

impl FilesRead {
    /// `reading` is what came after the prefix, if a snapshot has read one.
    pub fn observed(work: &Work, reading: &Reading, prefix: Option<&Prefix>) -> Self {
        let level = prefix.map(|prefix| &prefix.level);
        let record =
            || reading.record(&level.map_or(Ok(Vec::new()), |level| level.inputs.clone())?);
        let name = format_args!("{}: record inputs", work.action.label);
        let inputs = work.lane.executor.journal.span("cache", name, record);
        let earlier = level.map(|level| level.dependencies()).unwrap_or_default();
        Self {
            dependencies: earlier.into_iter().chain(reading.dependencies().cloned()).collect(),
            inputs,
        }
    }

    pub fn unobserved(dependencies: Vec<Dependency>) -> Self {
        Self {
            dependencies,
            inputs: Err(Unrecordable("fatcc cannot see what this clang reads".into())),
        }
    }
}
