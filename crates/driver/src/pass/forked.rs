//! A pass whose clang is a fork: of a snapshot that has read its headers, or of one that has only
//! started up. Either can stop before its optimiser, while the cache is asked about its bitcode.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use fatcc_engine::{Artifact, Entry, Finished, Key, Outcome, Role, Unrecordable, Work};
use fatcc_snapshot::{
    Checkpoint, Event, Fork, LIBRARY_PATH, Launcher, NoFork, Task, has_trace_of_stand_in,
};

use super::back_end;
use super::files_read::FilesRead;
use super::job::PassJob;
use crate::bytes::{Word, contains, joined};
use crate::headers::{OPENED_BY_LLVM, Reading, Scans, SearchPath};
use crate::messages::without_summary;
use crate::prefix::{self, Prefix, SourcePass};

pub(super) struct Forked<'a> {
    pub job: &'a PassJob<'a>,
    pub work: &'a Work<'a>,
    pub launcher: &'a Launcher,
    pub scans: &'a Scans,
    pub search: &'a SearchPath,
}

/// What has gone wrong before, and would again.
#[derive(Clone, Copy)]
enum Mishap {
    /// These tools do not take the library as a plugin.
    NoPlugin,
    /// This source's IR holds clang's own numbers for places in it, which differ in a fork.
    ShowsPositions,
}

impl Forked<'_> {
    pub fn compile(&self, after_headers: bool) -> Result<(Outcome, FilesRead), NoFork> {
        let Self { job, work, launcher, scans, search } = *self;
        let cc1 = &job.pass.cc1;
        // Unoptimised code is quick to generate, and a kernel from memory has no host code to edit.
        let has_checkpoint = cc1.is_gpu_source()
            && cc1.is_optimised()
            && job.virtual_files.is_empty()
            && !self.has_met(Mishap::NoPlugin);
        let plugin_version = has_checkpoint.then(|| if cc1.release() < Some(22) { 1 } else { 2 });
        let new_task = || -> io::Result<Task> {
            let mut task = Task::new()?;
            (task.request.reports_files, task.request.plugin_version) = (true, plugin_version);
            if let Some(triple) = cc1.find("-triple").filter(|_| has_checkpoint) {
                task.request.checkpoint = Some(Checkpoint {
                    input: cc1.input().bytes().into(),
                    triple: triple.value().bytes().into(),
                });
                task.bitcode = Some(File::create(self.bitcode())?);
            }
            Ok(task)
        };

        let (own, others): (Vec<_>, Vec<_>) =
            job.virtual_texts().partition(|(path, _)| *path == cc1.input());
        if after_headers
            && cc1.is_gpu_source()
            && !(cc1.writes_ir() && self.has_met(Mishap::ShowsPositions))
        {
            work.lane.executor.epoch().settle();
            let source = own
                .first()
                .map_or_else(|| std::fs::read(cc1.input()), |(_, text)| Ok(text.to_vec()))?;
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
                source_is_virtual: !own.is_empty(),
                fat_binary: fat_binary.as_deref(),
                plugin_version,
            };
            let with_output = || {
                let mut task = new_task()?;
                task.stdout = Some(File::create(work.path(job.object()))?);
                Ok(task)
            };
            match prefix::fork(&subject, &with_output) {
                Ok((fork, prefix)) => return self.follow(fork, Some(&prefix), &own),
                Err(NoFork::Refused(why)) => work
                    .lane
                    .executor
                    .journal
                    .explain(&work.action.label, format_args!("from the text: {why}")),
                Err(lost) => return Err(lost),
            }
        }
        let (mut process, mut task) = (work.process(&work.action.commands[0]), new_task()?);
        process.args.extend(plugin_version.map(|_| joined("-fpass-plugin=", LIBRARY_PATH)));
        job.virtual_texts().try_for_each(|(path, text)| task.add_file(path, text))?;
        self.follow(launcher.fork_tool(work, &process, task)?, None, &[own, others].concat())
    }

    /// Sees a fork to the pass's end. `texts` are the files from memory that it reads itself.
    fn follow(
        &self,
        mut fork: Fork,
        prefix: Option<&Prefix>,
        texts: &[(&Path, &[u8])],
    ) -> Result<(Outcome, FilesRead), NoFork> {
        let Self { job, work, .. } = *self;
        let (cc1, subject) = (&job.pass.cc1, &work.action.label.subject);
        let event = fork.wait(|event| {
            format!(
                "{subject}: {}",
                if matches!(event, Event::AtCheckpoint) { "front end" } else { "compile" }
            )
        })?;
        if let Some(prefix) = prefix {
            if fork.opened.iter().any(|path| prefix.is_source(path)) {
                return Err(NoFork::Lost("the source includes itself".into()));
            }
            fork.opened.splice(..0, texts.is_empty().then(|| cc1.input().into()));
        }
        let record = |fork: &Fork| {
            if prefix.is_some_and(|prefix| !prefix.was_followed_by(&fork.opened)) {
                return Err(NoFork::Lost("clang has found another header than fatcc".into()));
            }
            let mut opened = fork.opened.clone();
            opened.retain(|path| !path.starts_with(&work.folder));
            let reading = Reading::of_opened(
                self.scans,
                work.lane.executor.epoch(),
                cc1,
                self.search,
                opened,
                texts,
            );
            Ok(FilesRead::of(work, cc1, &reading, prefix))
        };
        if let Event::Ended(finished) = event {
            let finished = self.vetted(finished, prefix)?;
            let record =
                if finished.status.success() { record(&fork)? } else { FilesRead::of_failure() };
            return Ok((self.link(work, finished)?, record));
        }

        let (read, said) =
            (record(&fork)?, without_summary(&self.messages(fork.messages()?, prefix)?));
        self.check_output(&self.bitcode(), prefix)?;
        let opened_so_far = fork.opened.len();
        // As `.incbin` makes it do, however that word is spelt in the source.
        let has_read_a_file = |fork: &Fork| {
            let is_own = |path: &Path| OPENED_BY_LLVM.iter().any(|own| path == Path::new(own));
            let file = fork.opened[opened_so_far..].iter().find(|path| !is_own(path));
            file.map(|file| Unrecordable::because(file, "is read by the back end"))
        };
        let (fork, lost) = (RefCell::new(fork), RefCell::new(None));
        let go_on = |back_end: &Work| {
            let mut fork = fork.borrow_mut();
            fork.resume()?;
            let Event::Ended(finished) = fork.wait(|_| format!("{subject}: back end"))? else {
                return Err(NoFork::Lost("clang has stopped twice".into()));
            };
            let mut finished = self.vetted(finished, prefix)?;
            finished.stderr =
                without_summary(&finished.stderr).get(said.len()..).unwrap_or_default().into();
            let asks_for_remarks = cc1.options.iter().any(|option| option.name.begins("-R"));
            let has_messages =
                !finished.stderr.is_empty() || fork.has_complained || asks_for_remarks;
            if finished.status.success() {
                fs_err::rename(work.path(job.object()), back_end.path(job.object()))?;
            }
            let mut outcome = self.link(back_end, finished)?;
            let of_messages = || Unrecordable("its messages depend on the source".into());
            outcome.unrecordable = has_read_a_file(&fork).or(has_messages.then(of_messages));
            Ok(outcome)
        };
        let recipe = |back_end: &Work| {
            go_on(back_end)
                .or_else(|failure| Ok((lost.replace(Some(failure)), Outcome::failed()).1))
        };
        let mut outcome = match &read.inputs {
            Ok(inputs) => {
                let files = inputs.iter().flat_map(|inputs| &inputs.files);
                let named =
                    files.filter(|file| file.role == Role::Tool).map(|file| file.digest).collect();
                let action =
                    back_end::action(job, work.action, &Artifact::open(self.bitcode())?, named);
                work.lane.run(&action, &recipe)?
            }
            Err(_) => recipe(work)?,
        };
        lost.take().map_or(Ok(()), Err)?;
        // The lines that a message quotes are read when it is printed.
        let fork = fork.borrow();
        let mut read = if outcome.printed.messages.is_empty() { read } else { record(&fork)? };
        read.inputs = has_read_a_file(&fork).map_or(read.inputs, Err);
        outcome.printed.messages.splice(..0, said);
        Ok((outcome, read))
    }

    /// The outcome of `work`, whose first command has ended like this.
    fn link(&self, work: &Work, clang: Finished) -> io::Result<Outcome> {
        let mut clang = Some(clang);
        work.run_commands(|_, process| {
            clang.take().map_or_else(|| self.launcher.run_tool(work, process), Ok)
        })
    }

    /// With clang's own messages, if nothing of the snapshot shows in those or in the output.
    fn vetted(&self, finished: Finished, prefix: Option<&Prefix>) -> Result<Finished, NoFork> {
        if finished.status.success() {
            self.check_output(&self.work.path(self.job.object()), prefix)?;
        }
        Ok(Finished { stderr: self.messages(finished.stderr, prefix)?, ..finished })
    }

    fn messages(&self, printed: Vec<u8>, prefix: Option<&Prefix>) -> Result<Vec<u8>, NoFork> {
        if contains(&printed, format!("'{LIBRARY_PATH}'")) {
            return Err(self.meet(Mishap::NoPlugin, "clang does not take fatcc's plugin"));
        }
        let Some(prefix) = prefix else { return Ok(printed) };
        prefix
            .messages(&printed)
            .ok_or_else(|| NoFork::Lost("a message would differ from clang's".into()))
    }

    fn check_output(&self, path: &Path, prefix: Option<&Prefix>) -> Result<(), NoFork> {
        let Some(_) = prefix else { return Ok(()) };
        let output = fs_err::read(path)?;
        if has_trace_of_stand_in(&output) {
            return Err(NoFork::Lost("the stand-in shows in the result".into()));
        }
        // The optimiser mixes the device library's assembly in, so the checkpoint tells more exactly.
        let is_first_ir = path == self.bitcode()
            || self.bitcode().metadata().map_or(true, |status| status.len() == 0);
        if self.job.pass.cc1.writes_ir()
            && is_first_ir
            && fatbin::bitcode::has_source_positions(&output)
        {
            return Err(self.meet(
                Mishap::ShowsPositions,
                "its IR has inline assembly, with clang's own positions",
            ));
        }
        Ok(())
    }

    fn bitcode(&self) -> PathBuf {
        self.work.folder.join("bitcode")
    }

    fn key_of(&self, mishap: Mishap) -> fatcc_engine::Digest {
        match mishap {
            Mishap::NoPlugin => Key::new("no plugin").digest(self.job.tools.digest).finish(),
            Mishap::ShowsPositions => {
                Key::new("shows positions").digest(self.work.action.key()).finish()
            }
        }
    }

    fn has_met(&self, mishap: Mishap) -> bool {
        self.work.lane.executor.cache().get::<()>(self.key_of(mishap)).is_ok()
    }

    fn meet(&self, mishap: Mishap, why: &str) -> NoFork {
        let _ = self
            .work
            .lane
            .executor
            .cache()
            .put(self.key_of(mishap), &mut Entry::of((), Vec::new()));
        NoFork::Lost(why.into())
    }
}
