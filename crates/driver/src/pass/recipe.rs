//! Compiles a pass that the cache does not have, and finds out what its result depends on.

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::sync::Arc;

use fatcc_engine::{Artifact, Outcome, Plainly, Portable, Reach, Recipe, Unrecordable, Work};

use super::job::PassJob;
use super::portable::PortablePass;
use super::{back_end, virtual_files};
use crate::bytes::words;
use crate::headers::{Dependency, Reading, Scans, SearchPath, record_named_files};
use crate::{clang, depfile};

pub(super) struct PassRecipe<'a> {
    job: &'a PassJob<'a>,
    scans: &'a Scans,
    /// They are known even where the result cannot be stored.
    dependencies: RefCell<Option<Vec<Dependency>>>,
}

impl<'a> PassRecipe<'a> {
    pub fn new(job: &'a PassJob, scans: &'a Scans) -> Self {
        Self { job, scans, dependencies: RefCell::default() }
    }

    /// `None` unless the pass has run.
    pub fn into_dependencies(self) -> Option<Vec<Dependency>> {
        self.dependencies.into_inner()
    }
}

impl Recipe for PassRecipe<'_> {
    fn make(&self, work: &Work) -> io::Result<Outcome> {
        let (job, executor, cc1) = (self.job, work.lane.executor, &self.job.pass.cc1);
        let [listed, bitcode] = ["listed", "bitcode"].map(|name| work.folder.join(name));
        let extra = [
            clang::list_headers(&listed),
            virtual_files::options(&work.folder, job.virtual_files)?,
        ]
        .concat();
        let whole = || {
            work.run_commands(|number, mut process| {
                process.args.extend(extra.iter().filter(|_| number == 0).cloned());
                work.run(process)
            })
        };
        let splits = cc1.is_device()
            && cc1.is_optimised()
            && job.virtual_files.is_empty()
            && executor.has_cache();
        let mut outcome = if splits {
            let mut process = work.process(&work.action.commands[0]);
            process.args.extend(words![
                "-emit-llvm-bc",
                "-emit-llvm-uselists",
                "-disable-llvm-passes",
                "-o",
                bitcode
            ]);
            process.args.extend(extra.clone());
            let finished = work.run(process)?;
            let mut outcome = Outcome { status: finished.status, ..Outcome::default() };
            outcome.printed.messages = finished.stderr;
            outcome
        } else {
            whole()?
        };
        if !outcome.status.success() {
            return Ok(outcome);
        }
        let mut files = depfile::parse(&fs_err::read(&listed)?);
        files.retain(|path| !job.virtual_files.iter().any(|file| file.is_at(path)));
        let stdin = job.stdin.map(|copy| fs_err::read(copy.path())).transpose()?;
        let texts = job.virtual_files.iter().map(|file| (&*file.path, &file.text[..]));
        let texts: Vec<(&Path, &[u8])> =
            stdin.iter().map(|text| (cc1.input(), &text[..])).chain(texts).collect();
        let search = SearchPath::of(cc1);
        let reading = Reading::new(self.scans, executor.epoch(), cc1, &search, files, &texts);
        let named_files = record_named_files(executor.epoch(), cc1);
        if splits {
            let front_ends = outcome.printed.messages;
            outcome =
                match named_files.as_ref().ok().filter(|_| !reading.assembler_may_read_files()) {
                    None => whole()?,
                    Some(named) => {
                        let action = back_end::action(
                            job,
                            work.action,
                            &Artifact::open(bitcode)?,
                            named,
                            reading.pragma_files(),
                        );
                        let generate = |inner: &Work| {
                            if action.reach == Reach::Worker
                                && let outcome = Plainly.make(inner)?
                                && outcome.status.success()
                                && outcome.printed.messages.is_empty()
                            {
                                return Ok(outcome);
                            }
                            let mut outcome = whole()?;
                            match outcome.printed.messages == front_ends && reading.record().is_ok()
                            {
                                true => outcome.printed.messages.clear(),
                                false => {
                                    outcome.unrecordable = Some(Unrecordable(
                                        "its messages point into the source".into(),
                                    ))
                                }
                            }
                            Ok(outcome)
                        };
                        let mut outcome = work.lane.run(&action, &generate)?;
                        if outcome.unrecordable.take().is_none() {
                            outcome.printed.messages = front_ends;
                        }
                        outcome
                    }
                };
        }
        self.dependencies.replace(Some(reading.dependencies().cloned().collect()));
        let own = reading.check_repeatable().and_then(|()| reading.record());
        Ok(outcome.depending_on(own.and_then(|own| Ok(vec![Arc::new(own), named_files?]))))
    }

    fn portable(&self) -> Option<Box<dyn Portable>> {
        Some(Box::new(PortablePass::new(self.job.pass)?))
    }
}
