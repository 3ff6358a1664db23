//! A pass whose clang is a fork: of a snapshot that has read its headers, or of one that has only
//! started up. Either can stop before its optimiser, while the cache is asked about its bitcode.

use std::fs::File;
use std::io;
use std::path::Path;

use fatcc_engine::{Finished, Outcome, Stamp, Work};
use fatcc_snapshot::{Access, Checkpoint, LIBRARY_PATH, Launcher, NoFork, Task};

use super::files_read::FilesRead;
use super::follow::Follower;
use super::job::PassJob;
use super::mishap::{Mishap, note_long_way};
use super::siblings;
use super::vetting::Vetting;
use crate::bytes::{Word, joined};
use crate::clang;
use crate::explanation::topics;
use crate::headers::{NAME_OF_KERNEL, Scans, SearchPath, read_stamped};
use crate::prefix::{self, SourcePass};
use crate::related::{Gpu, Prober, Stage};

pub(super) struct Forked<'a> {
    pub job: &'a PassJob<'a>,
    pub work: &'a Work<'a>,
    pub launcher: &'a Launcher,
    pub scans: &'a Scans,
    pub search: &'a SearchPath,
}

type Compiled = Result<(Outcome, FilesRead), NoFork>;

impl Forked<'_> {
    pub fn compile(&self, after_headers: bool) -> Compiled {
        let Self { job, work, .. } = *self;
        let cc1 = &job.pass.cc1;
        let may_need_text = job.needs_positions || cc1.has_positions();
        if after_headers
            && cc1.is_gpu_source()
            && job.stdin.is_none()
            && !(may_need_text
                && [Mishap::ShowsPositions, Mishap::LooksUpSource]
                    .iter()
                    .any(|mishap| mishap.has_happened(work)))
        {
            match self.after_prefix() {
                Err(why) if !work.lane.turn.is_cancelled() => {
                    note_long_way(work, topics::FROM_TEXT, why)
                }
                compiled => return compiled,
            }
        }
        let had_plugin = self.plugin_version().is_some();
        self.of_text().or_else(|failure| match had_plugin && self.plugin_version().is_none() {
            true => self.of_text(),
            false => Err(failure),
        })
    }

    fn after_prefix(&self) -> Compiled {
        let Self { job, work, launcher, scans, search } = *self;
        let cc1 = &job.pass.cc1;
        let (own, others): (Vec<_>, Vec<_>) =
            job.virtual_texts().partition(|(path, _)| *path == cc1.input());
        work.lane.executor.epoch().settle();
        let (source, source_stamp): (_, Option<Stamp>) = match own.first() {
            Some((_, text)) => (text.to_vec(), None),
            None => read_stamped(cc1.input()).map(|(text, stamp)| (text, Some(stamp)))?,
        };
        let fat_binary = job.fat_binary.as_ref().map(|data| data.to_vec()).transpose()?;
        let subject = SourcePass {
            lane: work.lane,
            launcher,
            scans,
            search,
            action: work.action,
            cc1,
            source: &source,
            virtual_files: &others,
            source_stamp,
            fat_binary: fat_binary.as_deref(),
            embedding: job.pass.embedding,
            plugin_version: self.plugin_version(),
        };
        let (fork, prefix) = prefix::fork(&subject, &|| self.new_task())?;
        let read =
            source_stamp.map(|stamp| Access::Opened(cc1.input().bytes().into(), stamp.identity()));
        Follower {
            vetting: Vetting { forked: self, prefix: Some(&prefix) },
            source: read,
            texts: &own,
        }
        .follow(fork)
    }

    fn of_text(&self) -> Compiled {
        let Self { job, work, launcher, .. } = *self;
        let (mut process, mut task) = (work.process(&work.action.commands[0]), self.new_task()?);
        // As for a snapshot's fork, so that a fork of this one can write elsewhere.
        process
            .args
            .iter_mut()
            .filter(|arg| **arg == work.path(job.object()))
            .for_each(|arg| *arg = "-".into());
        process.args.extend(self.plugin_version().map(|_| joined("-fpass-plugin=", LIBRARY_PATH)));
        job.virtual_texts().try_for_each(|(path, text)| task.add_file(path, text))?;
        let stdin = job.stdin_text()?;
        let texts: Vec<(&Path, &[u8])> = job.texts(stdin.as_deref()).collect();
        Follower { vetting: Vetting { forked: self, prefix: None }, source: None, texts: &texts }
            .follow(launcher.fork_tool(work, &process, task)?)
    }

    /// `None` if clang is not to stop at a checkpoint. Unoptimised code is quick to generate, and a
    /// kernel from memory has no host code to edit.
    fn plugin_version(&self) -> Option<u32> {
        let cc1 = &self.job.pass.cc1;
        let has_checkpoint = cc1.is_gpu_source()
            && cc1.is_optimised()
            && self.job.virtual_files.is_empty()
            && !Mishap::NoPlugin.has_happened(self.work);
        has_checkpoint.then(|| clang::plugin_version(cc1.release()))
    }

    fn new_task(&self) -> io::Result<Task> {
        let (cc1, plugin_version, mut task) =
            (&self.job.pass.cc1, self.plugin_version(), Task::new()?);
        (task.request.reports_accesses, task.request.plugin_version) = (true, plugin_version);
        task.stdout = Some(File::create(self.work.path(self.job.object()))?);
        task.request
            .watched_words
            .extend(self.job.may_learn_unit_id().then(|| NAME_OF_KERNEL.into()));
        if let Some(triple) = plugin_version.and(cc1.find("-triple")) {
            let (input, triple) = (cc1.input().bytes().into(), triple.value().bytes().into());
            let isa_versions = Gpu::of(cc1).and_then(|gpu| {
                let related = gpu.class(Stage::Optimiser).into_iter().map(Gpu::isa_version);
                related
                    .collect::<Option<Vec<_>>>()
                    .filter(|related| related.len() > 1)
                    .zip(gpu.isa_version())
            });
            task.request.checkpoint = Some(Checkpoint {
                input,
                triple,
                hides_origin: self.job.hides_origin(),
                isa_versions,
            });
            task.request
                .watched_words
                .extend(siblings::telling_words(self.job).into_iter().map(Vec::from));
            task.bitcode = Some(File::create(self.bitcode())?);
        }
        Ok(task)
    }

    pub fn prober(&self) -> Prober<'_> {
        let Self { job, work, launcher, .. } = *self;
        Prober { lane: work.lane, launcher, clang: job.pass.cc1.program(), tools: job.tools }
    }

    /// The outcome of `work`, whose first command has ended like this.
    pub fn link(&self, work: &Work, clang: Finished) -> io::Result<Outcome> {
        let mut clang = Some(clang);
        let outcome = work.run_commands(|_, process| {
            clang.take().map_or_else(|| self.launcher.run_tool(work, process), Ok)
        });
        outcome.map(Outcome::with_answer_as_message)
    }

    pub fn bitcode(&self) -> std::path::PathBuf {
        self.work.folder.join("bitcode")
    }
}
