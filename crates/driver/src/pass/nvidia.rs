//! From the PTX of each device pass to NVIDIA's fat binary: ptxas for each, then fatbinary.

use std::ffi::OsString;
use std::path::Path;

use fatcc_engine::{Artifact, Entry, Key};
use serde::{Deserialize, Serialize};

use super::Unit;
use crate::bytes::{Word, contains, joined, os, replace};
use crate::clang::{self, Command};
use crate::context::Step;
use crate::error::{Error, Result};

/// A command whose result depends on its inputs alone, and is cached by them.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Tool {
    program: OsString,
    /// Each argument's text, and the file whose name follows that.
    args: Vec<(OsString, Option<Slot>)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Slot {
    Input(usize),
    Output,
}

impl Tool {
    /// `None` if the command names other files.
    pub fn new(command: &Command, inputs: &[OsString], output: &OsString) -> Option<Self> {
        let slots = || {
            inputs
                .iter()
                .enumerate()
                .map(|(index, path)| (path, Slot::Input(index)))
                .chain([(output, Slot::Output)])
        };
        let describe = |arg: &OsString| {
            let filled = slots().find_map(|(path, slot)| {
                Some((os(arg.bytes().strip_suffix(path.bytes())?).to_owned(), Some(slot)))
            });
            let names_file = arg != "--output-file"
                && ["/", "file", "-optf"].iter().any(|sign| contains(arg.bytes(), sign));
            filled.or_else(|| (!names_file).then(|| (arg.clone(), None)))
        };
        Some(Self {
            program: command.program.clone().into(),
            args: command.args.iter().map(describe).collect::<Option<_>>()?,
        })
    }

    pub fn command(&self, inputs: &[impl AsRef<Path>], output: &Path) -> Command {
        let fill = |(text, slot): &(OsString, Option<Slot>)| match *slot {
            Some(Slot::Input(index)) => joined(text, inputs[index].as_ref()),
            Some(Slot::Output) => joined(text, output),
            None => text.clone(),
        };
        Command { program: self.program.clone().into(), args: self.args.iter().map(fill).collect() }
    }

    /// Adds the tool's messages to `messages`.
    pub fn run(
        &self,
        unit: Unit,
        step: Step,
        inputs: &[Artifact],
        messages: &mut Vec<u8>,
    ) -> Result<Artifact> {
        let cx = unit.cx;
        let digests: Vec<String> = inputs.iter().map(|input| input.digest().to_string()).collect();
        let key = Key::new(step.kind)
            .digest(unit.tools)
            .texts(self.command(&digests, Path::new("output")).args)
            .finish();
        if let Some(Entry { value, mut artifacts, .. }) = cx.recall_anywhere::<Vec<u8>>(step, key)
            && let Some(output) = artifacts.pop()
        {
            messages.extend(value);
            return Ok(output);
        }
        let output = cx.engine.scratch_folder()?.join("output");
        let command = self.command(&inputs.iter().map(Artifact::path).collect::<Vec<_>>(), &output);
        let mut job = clang::job(cx, step.to_string(), &command.program, command.args)?;
        job.environment = job.environment.with("TMPDIR", cx.engine.scratch_folder()?);
        let finished = cx.engine.run(&job)?;
        let said =
            inputs.iter().fold([finished.stderr, finished.stdout].concat(), |text, input| {
                replace(&text, input.path().bytes(), b"<PTX>")
            });
        messages.extend(&said);
        Error::unless_success(&step.to_string(), finished.status)?;
        let mut entry = Entry::of(said, vec![Artifact::open(output)?]);
        cx.remember_everywhere(step, key, &mut entry);
        Ok(entry.artifacts.remove(0))
    }
}
