//! From a device pass's bitcode to its code object. The result is known by the bitcode, so an edit
//! that leaves the device code as it was skips this, the longer half of the pass.

use std::path::Path;

use fatcc_engine::{Artifact, Digest, Entry, Inputs, Key};

use super::runner::{Attempt, Runner};
use crate::clang::{self, Cc1, Class, Command, Effect};
use crate::error::Result;
use crate::farm;
use crate::headers::Reading;

const KIND: &str = "back end";

pub(super) struct BackEnd<'a> {
    pub runner: &'a Runner<'a>,
    pub reading: &'a Reading<'a>,
    /// `None` if they cannot be pinned down.
    pub named_files: Option<&'a Inputs>,
    pub bitcode: &'a Path,
}

pub(super) struct Generated {
    output: Artifact,
    /// The key to store it under, if it is new and depends on nothing else.
    key: Option<Digest>,
    read_source_again: bool,
}

impl From<Artifact> for Generated {
    fn from(output: Artifact) -> Self {
        Self { output, key: None, read_source_again: false }
    }
}

impl Generated {
    /// A source that changed between its two readings gave code for other bitcode.
    pub fn remember(self, runner: &Runner, source_is_unchanged: bool) -> Artifact {
        let mut entry = Entry::of((), vec![self.output]);
        if let Some(key) = self.key.filter(|_| source_is_unchanged || !self.read_source_again) {
            runner.unit.cx.remember_everywhere(runner.step(KIND), key, &mut entry);
        }
        entry.artifacts.remove(0)
    }
}

impl BackEnd<'_> {
    /// `messages` are the front end's, and become those of the whole pass.
    pub fn generate(&self, messages: &mut Vec<u8>) -> Attempt<Generated> {
        let runner = self.runner;
        let cx = runner.unit.cx;
        let mut key = self.key()?;
        if let Some(output) =
            key.and_then(|key| cx.recall_anywhere::<()>(runner.step(KIND), key)?.artifacts.pop())
        {
            return Ok(output.into());
        }

        let front_ends_messages = messages.clone();
        let object = self.bitcode.with_file_name("second");
        let mut read_source_again = runner.cc1.causing(Effect::BackEndNeedsSource).is_some()
            || !self.steering_files().is_empty();
        let ran_on_farm = self.run_on_farm(!read_source_again && key.is_some(), &object);
        if !read_source_again && !ran_on_farm {
            let command = self.command().reading("ir", self.bitcode);
            let finished = runner.run_tool(KIND, command.program(), command.args(&object))?;
            if !finished.status.success() || !finished.stderr.is_empty() {
                cx.explain(
                    runner.step(KIND),
                    "again from the source, which its messages point into",
                );
                (read_source_again, key) = (true, None);
            }
        }
        if read_source_again {
            *messages = runner.run_on_source("compile", &runner.cc1, &object)?;
        }
        let output = runner.link(object, messages)?;
        // A message has a position in the source, which the bitcode does not pin down.
        Ok(Generated {
            output,
            key: key.filter(|_| *messages == front_ends_messages),
            read_source_again,
        })
    }

    fn run_on_farm(&self, bitcode_suffices: bool, object: &Path) -> bool {
        let command = || {
            let cc1 = self.command().reading("ir", "bitcode");
            let args = (bitcode_suffices && cc1.named_files().is_empty())
                .then(|| cc1.args(Path::new(farm::OUTPUT)))?;
            Some(Command { program: cc1.program().into(), args })
        };
        farm::run(
            self.runner.unit.cx,
            self.runner.step(KIND),
            command,
            &[("bitcode".into(), self.bitcode)],
            object,
        )
    }

    /// The pass without the options whose whole effect is in the bitcode.
    fn command(&self) -> Cc1 {
        self.runner.cc1.without(|option| {
            matches!(
                option.class,
                Class::Macro
                    | Class::Search(_)
                    | Class::ForcedInclude
                    | Class::Library
                    | Class::HipOnly
            )
        })
    }

    /// The files whose pragmas turn the back end's warnings on or off. Bitcode does not hold that.
    fn steering_files(&self) -> Vec<Digest> {
        let mut files = self.reading.steering_files();
        files.sort();
        files.dedup();
        files
    }

    fn key(&self) -> Result<Option<Digest>> {
        let Some(named) = self.named_files.filter(|_| !self.reading.assembler_may_read_files())
        else {
            return Ok(None);
        };
        let key = clang::add_environment(Key::new(KIND).digest(self.runner.unit.tools));
        let key = self.runner.pass.add_link_to(self.command().add_to(key));
        let key =
            key.digests(named.files.iter().map(|file| file.digest)).digests(self.steering_files());
        Ok(Some(key.digest(Digest::of_reader(fs_err::File::open(self.bitcode)?)?).finish()))
    }
}
