//! An action that has to run, with a folder for its files.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::SystemTime;

use super::lane::Lane;
use super::portable::Portable;
use super::shared;
use crate::action::{Action, Command, FileId, Reach};
use crate::bytes::replace;
use crate::miss::Miss;
use crate::outcome::Outcome;
use crate::process::{Capture, Finished, Process};
use crate::records::JobName;
use crate::store::Artifact;

/// Well below Linux's limits on one argument and on all together.
const LONGEST_COMMAND_LINE: usize = 100_000;

/// A way to get what an action's commands would give. It may expand into further actions.
pub trait Recipe {
    fn make(&self, work: &Work) -> io::Result<Outcome>;

    /// Why a stored outcome is of no use, though its inputs hold.
    fn check(&self, _stored: &Outcome) -> Result<(), Miss> {
        Ok(())
    }

    /// How commands in other folders can share the result.
    fn portable(&self) -> Option<Box<dyn Portable>> {
        None
    }
}

impl<F: Fn(&Work) -> io::Result<Outcome>> Recipe for F {
    fn make(&self, work: &Work) -> io::Result<Outcome> {
        self(work)
    }
}

/// Runs the commands as they stand.
pub struct Plainly;

impl Recipe for Plainly {
    fn make(&self, work: &Work) -> io::Result<Outcome> {
        work.run_commands(|_, process| work.run(process))
    }
}

pub struct Work<'a> {
    pub lane: &'a Lane<'a>,
    pub action: &'a Action,
    /// It is new, and private.
    pub folder: PathBuf,
    inputs: Vec<PathBuf>,
}

impl<'a> Work<'a> {
    pub(super) fn new(lane: &'a Lane<'a>, action: &'a Action) -> io::Result<Self> {
        let folder = lane.executor.scratch_folder()?;
        let inputs = action.inputs.iter().enumerate();
        let inputs =
            inputs.map(|(n, input)| input.place(&folder.join(FileId::Input(n).file_name())));
        Ok(Self { lane, action, inputs: inputs.collect::<io::Result<_>>()?, folder })
    }

    pub(super) fn make(&self, recipe: &dyn Recipe) -> io::Result<Outcome> {
        if self.action.reach == Reach::Worker && shared::execute(self) {
            return self.outcome(Finished::default());
        }
        self.lane.take_slot()?;
        let mut outcome = recipe.make(self)?;
        let messages = &mut outcome.printed.messages;
        for (file, _) in self.action.named_files() {
            *messages = replace(messages, self.path(file).as_os_str().as_bytes(), &mark(file));
        }
        Ok(outcome)
    }

    /// Stored messages have marks for the action's files, whose names are not part of its key.
    pub(super) fn name_files(action: &Action, messages: &mut Vec<u8>) {
        for (file, name) in action.named_files() {
            *messages = replace(messages, &mark(file), name.as_bytes());
        }
    }

    pub fn path(&self, file: FileId) -> PathBuf {
        match file {
            FileId::Input(number) => self.inputs[number].clone(),
            _ => self.folder.join(file.file_name()),
        }
    }

    pub fn process(&self, command: &Command) -> Process {
        let mut process = command.process(&self.action.environment, |file| self.path(file));
        // There, its temporary files go even if it is killed.
        process.environment = process.environment.with("TMPDIR", &self.folder);
        process
    }

    /// Has `run` see to each command, which it gets with its number, and gathers the results.
    pub fn run_commands(
        &self,
        mut run: impl FnMut(usize, Process) -> io::Result<Finished>,
    ) -> io::Result<Outcome> {
        let mut all = Finished::default();
        for (number, command) in self.action.commands.iter().enumerate() {
            let finished = run(number, self.process(command))?;
            all.stdout.extend(finished.stdout);
            all.stderr.extend(finished.stderr);
            all.status = finished.status;
            if !all.status.success() {
                break;
            }
        }
        self.outcome(all)
    }

    /// The outcome, once the commands have written their outputs or have failed.
    pub fn outcome(&self, finished: Finished) -> io::Result<Outcome> {
        let mut outcome = Outcome { status: finished.status, ..Outcome::default() };
        (outcome.printed.answer, outcome.printed.messages) = (finished.stdout, finished.stderr);
        for output in self.action.outputs().filter(|_| finished.status.success()) {
            outcome.outputs.push(Artifact::open(self.path(output))?);
        }
        Ok(outcome)
    }

    /// Runs a process, and collects what it prints.
    pub fn run(&self, process: Process) -> io::Result<Finished> {
        let [stdout, stderr] = [Capture::new()?, Capture::new()?];
        let streams = [Stdio::null(), stdout.0.try_clone()?.into(), stderr.0.try_clone()?.into()];
        let finished = self.run_on(process, streams)?;
        Ok(Finished { stdout: stdout.contents()?, stderr: stderr.contents()?, ..finished })
    }

    /// Runs a process on these as its standard input, output and error.
    pub fn run_on(&self, mut process: Process, streams: [Stdio; 3]) -> io::Result<Finished> {
        if self.action.only_waits {
            self.lane.release_slot()
        } else {
            self.lane.take_slot()?
        }

        self.lane.executor.journal.listener.starting(&process);
        if process.args.iter().map(|arg| arg.len() + 1).sum::<usize>() > LONGEST_COMMAND_LINE {
            let file = self.folder.join("arguments");
            fs_err::write(&file, process.response_file())?;
            process = process.with_response_file(file);
        }
        let start = SystemTime::now();
        let finished = process.run(streams, self.lane.turn)?;
        self.lane.record(self.job_name(&process), start, finished.usage);
        Ok(finished)
    }

    /// What the timeline calls a process of this action.
    pub fn job_name(&self, process: &Process) -> JobName {
        let Action { label, commands, .. } = self.action;
        match process.program.file_name() {
            Some(name) if commands[0].program != process.program => {
                label.job(name.display().to_string())
            }
            _ => label.job(label.kind),
        }
    }
}

fn mark(file: FileId) -> Vec<u8> {
    format!("<fatcc's {}>", file.file_name()).into_bytes()
}
