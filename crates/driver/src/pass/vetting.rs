//! Checks that nothing of a snapshot shows in what its fork prints or writes.

use std::path::Path;

use fatcc_snapshot::{Access, Complaint, LIBRARY_PATH, NoFork, has_trace_of_stand_in};

use super::forked::Forked;
use super::mishap::Mishap;
use crate::bytes::{contains, os};
use crate::prefix::Prefix;

pub(super) struct Vetting<'a> {
    pub forked: &'a Forked<'a>,
    pub prefix: Option<&'a Prefix>,
}

impl Vetting<'_> {
    /// What clang would have printed for the text.
    pub fn messages(&self, printed: Vec<u8>) -> Result<Vec<u8>, NoFork> {
        if contains(&printed, format!("'{LIBRARY_PATH}'")) {
            return Err(Mishap::NoPlugin.happens(self.forked.work));
        }
        let Some(prefix) = self.prefix else { return Ok(printed) };
        prefix
            .messages(&printed)
            .ok_or_else(|| NoFork::Lost("a message would differ from clang's".into()))
    }

    /// With debug information, clang places a message of the back end by the name of its file, and
    /// knows the source by the stand-in's. `accesses` include those of the back end.
    pub fn check_lookups(
        &self,
        accesses: &[Access],
        complaints: &[Complaint],
    ) -> Result<(), NoFork> {
        // A fork has no file at all under the name of a source from memory.
        let is_from_memory = !self.forked.job.virtual_files.is_empty();
        let examined = accesses.iter().filter_map(|access| match access {
            Access::Examined(path, _) => Some(path),
            Access::Missed(path) if is_from_memory => Some(path),
            _ => None,
        });
        let mut paths = examined
            .chain(complaints.iter().filter_map(|complaint| Some(&complaint.place.as_ref()?.0[1])));
        let source = self.forked.job.pass.cc1.input().file_name();
        match self.prefix.is_some() && paths.any(|path| Path::new(os(path)).file_name() == source) {
            true => Err(Mishap::LooksUpSource.happens(self.forked.work)),
            false => Ok(()),
        }
    }

    pub fn check_output(&self, path: &Path) -> Result<(), NoFork> {
        let Some(_) = self.prefix else { return Ok(()) };
        let (output, bitcode) = (fs_err::read(path)?, self.forked.bitcode());
        if has_trace_of_stand_in(&output) {
            return Err(NoFork::Lost("the stand-in shows in the result".into()));
        }
        // The optimiser mixes the device library's assembly in, so the checkpoint tells more exactly.
        let is_first_ir =
            path == bitcode || bitcode.metadata().map_or(true, |status| status.len() == 0);
        if self.forked.job.needs_positions && is_first_ir && fatcc_ir::has_source_positions(&output)
        {
            return Err(Mishap::ShowsPositions.happens(self.forked.work));
        }
        Ok(())
    }
}
