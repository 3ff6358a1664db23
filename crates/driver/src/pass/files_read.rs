//! What a front end has read.

use std::sync::Arc;

use fatcc_engine::{Inputs, Unrecordable, Work};

use crate::headers::{Dependency, Mentions, Reading};
use crate::prefix::Prefix;

pub(super) struct FilesRead {
    pub dependencies: Vec<Dependency>,
    pub inputs: Result<Vec<Arc<Inputs>>, Unrecordable>,
    /// `None` unless all are known.
    pub mentions: Option<Mentions>,
}

impl FilesRead {
    /// `reading` is what came after the prefix, if a snapshot has read one. `composed` are the
    /// watched words that clang has put together.
    pub fn observed(
        work: &Work,
        reading: &Reading,
        prefix: Option<&Prefix>,
        composed: Option<&[Vec<u8>]>,
    ) -> Self {
        let level = prefix.map(|prefix| &prefix.level);
        let record =
            || reading.record(&level.map_or(Ok(Vec::new()), |level| level.inputs.clone())?);
        let name = format_args!("{}: record inputs", work.action.label);
        let inputs = work.lane.executor.journal.span("cache", name, record);
        let earlier = level.map(|level| level.dependencies()).unwrap_or_default();
        let mentions = composed.map(|words| {
            let mut mentions = level.map(|level| level.facts.mentions.clone()).unwrap_or_default();
            reading.scans().for_each(|scan| mentions.extend(&scan.mentions));
            words.iter().for_each(|word| mentions.add(word));
            mentions
        });
        Self {
            mentions,
            dependencies: earlier.into_iter().chain(reading.dependencies().cloned()).collect(),
            inputs,
        }
    }

    pub fn unobserved(dependencies: Vec<Dependency>) -> Self {
        Self {
            dependencies,
            mentions: None,
            inputs: Err(Unrecordable("fatcc cannot see what this clang reads".into())),
        }
    }
}
