//! Sees a forked clang to the end of its pass, and checks that nothing of a snapshot shows.

use std::cell::RefCell;
use std::io;
use std::path::Path;

use fatcc_engine::{Artifact, Finished, Outcome, Role, Unrecordable, Work};
use fatcc_snapshot::{Access, Event, Fork, LIBRARY_PATH, NoFork, has_trace_of_stand_in};

use super::back_end;
use super::files_read::FilesRead;
use super::forked::Forked;
use super::mishap::Mishap;
use crate::bytes::{Word, contains};
use crate::headers::{Reading, opened_files};
use crate::messages::without_summary;
use crate::prefix::Prefix;

pub(super) struct Follower<'a> {
    pub forked: &'a Forked<'a>,
    pub prefix: Option<&'a Prefix>,
    /// The source, if fatcc has read it for clang.
    pub source: Option<Access>,
    /// The files from memory that the fork reads itself.
    pub texts: &'a [(&'a Path, &'a [u8])],
}

impl Follower<'_> {
    pub fn follow(&self, mut fork: Fork) -> Result<(Outcome, FilesRead), NoFork> {
        let Forked { job, work, .. } = *self.forked;
        let event = fork.wait(|event| {
            let part = if matches!(event, Event::AtCheckpoint) { "front end" } else { "compile" };
            format!("{}: {part}", work.action.label.subject)
        })?;
        if self.prefix.is_some_and(|prefix| prefix.has_read_source(&fork.accesses)) {
            return Err(NoFork::Lost("the source includes itself".into()));
        }
        if let Event::Ended(finished) = event {
            let finished = self.vetted(finished)?;
            let read = match finished.status.success() {
                true => self.files_read(&fork.accesses)?,
                false => FilesRead::unobserved(Vec::new()),
            };
            return Ok((self.link(work, finished)?, read));
        }

        let accesses = std::mem::take(&mut fork.accesses);
        let mut read = self.files_read(&accesses)?;
        let said = without_summary(&self.messages(fork.messages()?)?);
        self.check_output(&self.forked.bitcode())?;
        let (fork, lost) = (RefCell::new(fork), RefCell::new(None));
        let recipe = |back_end: &Work| {
            let outcome = self.go_on(&mut fork.borrow_mut(), back_end, &said);
            Ok(outcome.unwrap_or_else(|failure| (lost.replace(Some(failure)), Outcome::failed()).1))
        };
        let mut outcome = match &read.inputs {
            Ok(inputs) => {
                let files = inputs.iter().flat_map(|inputs| &inputs.files);
                let named = files.filter(|file| file.role == Role::Tool).map(|file| file.digest);
                let bitcode = Artifact::open(self.forked.bitcode())?;
                work.lane.run(&back_end::action(job, work, &bitcode, named.collect())?, &recipe)?
            }
            Err(_) => recipe(work)?,
        };
        lost.take().map_or(Ok(()), Err)?;
        // The lines that a message quotes are read when it is printed.
        if !outcome.printed.messages.is_empty() {
            read = self.files_read(&accesses)?;
        }
        read.inputs = read_by_back_end(&fork.borrow()).map_or(read.inputs, Err);
        outcome.printed.messages.splice(..0, said);
        Ok((outcome, read))
    }

    /// Has the fork, whose front end has `said` this, do the work of the back end.
    fn go_on(&self, fork: &mut Fork, back_end: &Work, said: &[u8]) -> Result<Outcome, NoFork> {
        let Forked { job, work, .. } = *self.forked;
        fork.resume()?;
        let Event::Ended(finished) =
            fork.wait(|_| format!("{}: back end", work.action.label.subject))?
        else {
            return Err(NoFork::Lost("clang has stopped twice".into()));
        };
        let mut finished = self.vetted(finished)?;
        finished.stderr =
            without_summary(&finished.stderr).get(said.len()..).unwrap_or_default().into();
        let asks_for_remarks = job.pass.cc1.options.iter().any(|option| option.name.begins("-R"));
        let has_messages = !finished.stderr.is_empty() || fork.has_complained || asks_for_remarks;
        if finished.status.success() {
            fs_err::rename(work.path(job.object()), back_end.path(job.object()))?;
        }
        let of_messages = || Unrecordable("its messages depend on the source".into());
        let unrecordable = read_by_back_end(fork).or(has_messages.then(of_messages));
        Ok(Outcome { unrecordable, ..self.link(back_end, finished)? })
    }

    fn files_read(&self, accesses: &[Access]) -> Result<FilesRead, NoFork> {
        let Forked { job, work, scans, search, .. } = *self.forked;
        if self.prefix.is_some_and(|prefix| !prefix.was_followed_by(accesses)) {
            return Err(NoFork::Lost("clang has found another header than fatcc".into()));
        }
        let outside = accesses.iter().filter(|access| !access.lies_in(&work.folder));
        let accesses: Vec<Access> = self.source.iter().chain(outside).cloned().collect();
        let epoch = work.lane.executor.epoch();
        let reading = Reading::observed(scans, epoch, &job.pass.cc1, search, &accesses, self.texts);
        Ok(FilesRead::observed(work, &reading, self.prefix))
    }

    /// The outcome of `work`, whose first command has ended like this.
    fn link(&self, work: &Work, clang: Finished) -> io::Result<Outcome> {
        let mut clang = Some(clang);
        work.run_commands(|_, process| {
            clang.take().map_or_else(|| self.forked.launcher.run_tool(work, process), Ok)
        })
    }

    /// With clang's own messages, if nothing of the snapshot shows in those or in the output.
    fn vetted(&self, finished: Finished) -> Result<Finished, NoFork> {
        if finished.status.success() {
            self.check_output(&self.forked.work.path(self.forked.job.object()))?;
        }
        Ok(Finished { stderr: self.messages(finished.stderr)?, ..finished })
    }

    fn messages(&self, printed: Vec<u8>) -> Result<Vec<u8>, NoFork> {
        if contains(&printed, format!("'{LIBRARY_PATH}'")) {
            return Err(Mishap::NoPlugin.happens(self.forked.work));
        }
        let Some(prefix) = self.prefix else { return Ok(printed) };
        prefix
            .messages(&printed)
            .ok_or_else(|| NoFork::Lost("a message would differ from clang's".into()))
    }

    fn check_output(&self, path: &Path) -> Result<(), NoFork> {
        let Some(_) = self.prefix else { return Ok(()) };
        let (output, bitcode) = (fs_err::read(path)?, self.forked.bitcode());
        if has_trace_of_stand_in(&output) {
            return Err(NoFork::Lost("the stand-in shows in the result".into()));
        }
        // The optimiser mixes the device library's assembly in, so the checkpoint tells more exactly.
        let is_first_ir =
            path == bitcode || bitcode.metadata().map_or(true, |status| status.len() == 0);
        if self.forked.job.needs_positions
            && is_first_ir
            && fatbin::bitcode::has_source_positions(&output)
        {
            return Err(Mishap::ShowsPositions.happens(self.forked.work));
        }
        Ok(())
    }
}

/// As `.incbin` makes it do, however that word is spelt in the source.
fn read_by_back_end(fork: &Fork) -> Option<Unrecordable> {
    let (file, _) = opened_files(&fork.accesses).next()?;
    Some(Unrecordable::because(file, "is read by the back end"))
}
