//! Sees a forked clang to the end of its pass.

use std::cell::RefCell;
use std::path::Path;

use fatcc_engine::{Finished, Outcome};
use fatcc_snapshot::{Access, Event, Fork, NoFork};

use super::back_end::BackEnd;
use super::disguise::Disguise;
use super::files_read::FilesRead;
use super::forked::Forked;
use super::paused::Paused;
use super::siblings;
use super::stages::Stages;
use super::vetting::Vetting;
use crate::bytes::contains;
use crate::headers::Reading;

pub(super) struct Follower<'a> {
    pub vetting: Vetting<'a>,
    /// The source, if fatcc has read it for clang.
    pub source: Option<Access>,
    /// The files from memory that the fork reads itself.
    pub texts: &'a [(&'a Path, &'a [u8])],
}

impl Follower<'_> {
    /// The outcome's answer names the other GPUs for which it stands.
    pub fn follow(&self, mut fork: Fork) -> Result<(Outcome, FilesRead), NoFork> {
        let Vetting { forked, prefix } = self.vetting;
        let event = fork.wait(|event| {
            let part = if matches!(event, Event::AtCheckpoint) { "front end" } else { "compile" };
            forked.work.action.label.job(part)
        })?;
        if prefix.is_some_and(|prefix| prefix.has_read_source(&fork.accesses)) {
            return Err(NoFork::Lost("the source includes itself".into()));
        }
        let stderr = self.vetting.messages(fork.messages()?)?;
        let Event::Ended(finished) = event else { return self.through_back_end(fork) };
        // Its back end has run too.
        self.vetting.check_lookups(&fork.accesses, &[])?;
        let mut read = FilesRead::unobserved(Vec::new());
        if finished.status.success() {
            self.vetting.check_output(&forked.work.path(forked.job.object()))?;
            read = self.files_read(&fork.accesses, fork.findings.composed.as_deref())?;
        }
        Ok((forked.link(forked.work, Finished { stderr, ..finished })?, read))
    }

    fn through_back_end(&self, mut fork: Fork) -> Result<(Outcome, FilesRead), NoFork> {
        let forked @ Forked { job, work, .. } = self.vetting.forked;
        let (accesses, composed) =
            (std::mem::take(&mut fork.accesses), fork.findings.composed.take());
        let mut read = self.files_read(&accesses, composed.as_deref())?;
        self.vetting.check_output(&forked.bitcode())?;
        let (bitcode, versions) =
            (fs_err::read(forked.bitcode())?, std::mem::take(&mut fork.findings.alike_versions));
        let alike = siblings::alike(job, &read, &versions, &bitcode);
        job.alike.map(|waited_for| waited_for.set(alike.clone()));

        let paused = RefCell::new(Paused::new(&self.vetting, fork)?);
        let mut outcome = match &read.inputs {
            Ok(inputs) => {
                let back_end =
                    BackEnd::new(job, work, inputs.iter().flat_map(|inputs| &inputs.files));
                Stages { forked, back_end, paused: &paused }.run(&bitcode)?
            }
            Err(_) => paused.borrow_mut().finish(work, &Disguise::default())?,
        };
        let mut paused = paused.into_inner();
        let said = paused.messages(&outcome.printed.answer)?;
        outcome.printed.messages.splice(..0, said);
        // The lines that a message quotes are read when it is printed.
        if !outcome.printed.messages.is_empty() {
            read = self.files_read(&accesses, composed.as_deref())?;
        }
        read.inputs = paused.has_read_file().map_or(read.inputs, Err);
        for output in outcome.outputs.iter().filter(|_| versions.len() > 1) {
            if contains(&fs_err::read(output.path())?, "__oclc_ISA_version") {
                return Err(NoFork::Lost("the optimiser has kept the ISA version".into()));
            }
        }
        outcome.printed.answer = siblings::answer(&alike, &outcome.printed.messages);
        Ok((outcome, read))
    }

    fn files_read(
        &self,
        accesses: &[Access],
        composed: Option<&[Vec<u8>]>,
    ) -> Result<FilesRead, NoFork> {
        let Vetting { forked: Forked { job, work, scans, search, .. }, prefix } = self.vetting;
        if prefix.is_some_and(|prefix| !prefix.was_followed_by(accesses)) {
            return Err(NoFork::Lost("clang has found another header than fatcc".into()));
        }
        let outside = accesses.iter().filter(|access| !access.lies_in(&work.folder));
        let accesses: Vec<Access> = self.source.iter().chain(outside).cloned().collect();
        let epoch = work.lane.executor.epoch();
        let reading = Reading::observed(scans, epoch, &job.pass.cc1, search, &accesses, self.texts);
        Ok(FilesRead::observed(work, &reading, prefix, composed))
    }
}
