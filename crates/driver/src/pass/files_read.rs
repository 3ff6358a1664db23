//! What a front end has read.

use std::sync::Arc;

use fatcc_engine::{Inputs, Unrecordable, Work};

use crate::clang::Cc1;
use crate::headers::{Dependency, Reading, record_named_files};
use crate::prefix::Prefix;

pub(super) struct FilesRead {
    pub dependencies: Vec<Dependency>,
    pub inputs: Result<Vec<Arc<Inputs>>, Unrecordable>,
}

impl FilesRead {
    /// `reading` is what came after the prefix, if a snapshot has read one.
    pub fn of(work: &Work, cc1: &Cc1, reading: &Reading, prefix: Option<&Prefix>) -> Self {
        let (executor, level) = (work.lane.executor, prefix.map(|prefix| &prefix.level));
        let earlier = level.map(|level| level.dependencies()).unwrap_or_default();
        let record = || {
            executor.has_cache().then_some(()).ok_or(Unrecordable("the cache is off".into()))?;
            let below = level.map_or_else(
                || Ok(vec![record_named_files(executor.epoch(), cc1)?]),
                |level| level.inputs.clone(),
            )?;
            reading
                .check_repeatable(level.map_or(&[], |level| &level.facts.probed_words), || {
                    earlier.clone()
                })?;
            // The likeliest to change comes first.
            Ok([vec![Arc::new(reading.record()?)], below].concat())
        };
        let inputs = executor.journal.span(
            "cache",
            format_args!("{}: record inputs", work.action.label),
            record,
        );
        Self {
            dependencies: earlier.into_iter().chain(reading.dependencies().cloned()).collect(),
            inputs,
        }
    }

    pub fn of_failure() -> Self {
        Self { dependencies: Vec::new(), inputs: Ok(Vec::new()) }
    }
}
