//! Compiles a pass that the cache does not have: by a fork if that is possible, and else plainly.

use std::cell::RefCell;
use std::io;
use std::path::PathBuf;

use fatcc_engine::{Outcome, Portable, Recipe, Work};
use fatcc_snapshot::{Launcher, NoFork};

use super::files_read::FilesRead;
use super::forked::Forked;
use super::job::PassJob;
use super::mishap::note_long_way;
use super::portable::PortablePass;
use super::siblings;
use super::untested;
use super::virtual_files;
use crate::explanation::topics;
use crate::headers::{Dependency, NAME_OF_KERNEL, Reading, Scans, SearchPath};
use crate::{clang, depfile};

pub(super) struct PassRecipe<'a> {
    pub job: &'a PassJob<'a>,
    pub scans: &'a Scans,
    /// It is set up only for a pass that has to run.
    pub launcher: &'a dyn Fn() -> Option<&'a Launcher>,
    pub forks_after_headers: bool,
    /// Once the pass has run. They are known even where the result cannot be stored.
    pub dependencies: RefCell<Option<Vec<Dependency>>>,
}

impl Recipe for PassRecipe<'_> {
    fn make(&self, work: &Work) -> io::Result<Outcome> {
        let (job, search) = (self.job, SearchPath::of(&self.job.pass.cc1));
        let forked = (self.launcher)().map(|launcher| Forked {
            job,
            work,
            launcher,
            scans: self.scans,
            search: &search,
        });
        if let Some(outcome) = forked.as_ref().and_then(siblings::outcome) {
            return Ok(outcome);
        }
        let forked = forked.map(|forked| {
            untested::check(work, forked.launcher, &job.pass.cc1)?;
            let (outcome, read) = forked.compile(self.forks_after_headers)?;
            let is_blind =
                read.mentions.as_ref().is_some_and(|mentions| !mentions.has(NAME_OF_KERNEL));
            match job.may_learn_unit_id() && outcome.status.success() && !is_blind {
                true => {
                    Err(NoFork::Lost("the source may ask for a name with the unit ID in it".into()))
                }
                false => Ok((outcome, read)),
            }
        });
        let (outcome, record) = match forked {
            Some(Ok(compiled)) => compiled,
            Some(Err(NoFork::Refused(why) | NoFork::Lost(why)))
                if !work.lane.turn.is_cancelled() =>
            {
                note_long_way(work, topics::PLAIN_PROCESS, why);
                self.plainly(work, &search)?
            }
            _ => self.plainly(work, &search)?,
        };
        self.dependencies.replace(Some(record.dependencies));
        Ok(Outcome { unrecordable: None, ..outcome }.depending_on(record.inputs))
    }

    fn portable(&self) -> Option<Box<dyn Portable>> {
        Some(Box::new(PortablePass::new(self.job)?))
    }
}

impl PassRecipe<'_> {
    fn plainly(&self, work: &Work, search: &SearchPath) -> io::Result<(Outcome, FilesRead)> {
        let (job, cc1, listed) = (self.job, &self.job.pass.cc1, work.folder.join("listed"));
        let extra = [
            clang::list_headers(&listed),
            virtual_files::overlay_options(&work.folder, job.virtual_files)?,
        ]
        .concat();
        let outcome = work
            .run_commands(|number, mut process| {
                process.args.extend(extra.iter().filter(|_| number == 0).cloned());
                // The last of two counts.
                process.args.extend(job.pass.real_id.clone().filter(|_| number == 0));
                work.run(process)
            })?
            .with_answer_as_message();
        if !outcome.status.success() || !job.wants_dependencies {
            return Ok((outcome, FilesRead::unobserved(Vec::new())));
        }
        let mut files = depfile::parse(&fs_err::read(&listed)?);
        files.retain(|path| !job.virtual_files.iter().any(|file| file.is_at(path)));
        let stdin = job.stdin_text()?;
        let (texts, paths) =
            (Vec::from_iter(job.texts(stdin.as_deref())), files.iter().map(PathBuf::as_path));
        let reading =
            Reading::listed(self.scans, work.lane.executor.epoch(), cc1, search, paths, &texts);
        Ok((outcome, FilesRead::unobserved(reading.dependencies().cloned().collect())))
    }
}
