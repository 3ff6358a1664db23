//! One snapshot of clang that has read up to a cut, and how it is made from a shallower one.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fatcc_engine::{
    Action, Digest, Inputs, Key, Miss, Outcome, Recipe, Role, Unrecordable, Work, decode, encode,
};
use fatcc_snapshot::{NoFork, Snapshot, Task};
use serde::{Deserialize, Serialize};

use super::cuts::{Cut, FIRST_TAG};
use super::messages::DIRECTIVES;
use super::stand_in::StandInPass;
use crate::bytes::joined;
use crate::headers::{Dependency, Guard, Mentions, Reading, folder_of};

#[derive(Clone)]
pub(crate) struct Level {
    pub facts: Facts,
    /// What it has read, unless that cannot be pinned down. It then serves one compile.
    pub inputs: Result<Vec<Arc<Inputs>>, Unrecordable>,
}

/// Each holds for all that the snapshot and those before it have read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Facts {
    /// This one last.
    pub(super) snapshots: Vec<Snapshot>,
    #[serde(with = "serde_bytes")]
    pub(super) messages: Vec<u8>,

    /// The CPU time that reading has taken. As stored, it lacks that of the last snapshot.
    pub(super) cost: Duration,
    pub(super) asks_include_level: bool,
    pub(super) warns_of_unused_macros: bool,
    pub mentions: Mentions,
    /// Its files, where `inputs` do not list them.
    loose_files: Vec<(OsString, Role)>,
    /// clang knows a file again by its inode, so a copy with the same contents will not do.
    identities: Digest,
}

impl Level {
    pub(super) fn of(outcome: Outcome) -> io::Result<Self> {
        let facts: Facts = decode(&outcome.printed.answer)?;
        Ok(Self {
            facts: Facts { cost: facts.cost + outcome.printed.cost, ..facts },
            inputs: outcome.unrecordable.map_or(Ok(outcome.discovered), Err),
        })
    }

    pub fn dependencies(&self) -> Vec<Dependency> {
        let loose = self
            .facts
            .loose_files
            .iter()
            .map(|(path, role)| Dependency { path: path.into(), role: *role });
        Dependency::all_in(self.inputs.as_deref().unwrap_or_default()).chain(loose).collect()
    }

    pub(super) fn snapshot(&self) -> &Snapshot {
        &self.facts.snapshots[self.facts.snapshots.len() - 1]
    }

    /// A task for a fork that goes on from `cut`, which this has reached, with these directives.
    pub(super) fn task(
        &self,
        pass: &StandInPass,
        cut: &Cut,
        directives: &[u8],
        mut task: Task,
    ) -> io::Result<Task> {
        // The files that include a hoisted header will skip it only if its guard is still defined.
        let mut text = Vec::new();
        for (_, guard) in &cut.hoisted {
            if let Guard::Macro(name) = guard {
                text.extend(
                    [
                        format!("#line {FIRST_TAG}\n#ifndef ").as_bytes(),
                        name,
                        b"\n#error\n#endif\n",
                    ]
                    .concat(),
                );
            }
        }
        task.add_file(
            &directives_file(pass, self.facts.snapshots.len() - 1),
            &[&text, directives].concat(),
        )?;
        task.request.unseen = cut.open_guards.iter().chain(&pass.late_macros).cloned().collect();
        pass.add_virtual_files(&mut task)?;
        Ok(task)
    }
}

/// Each snapshot waits where clang opens the next of these, and each includes the one after it.
fn directives_file(pass: &StandInPass, depth: usize) -> PathBuf {
    joined(folder_of(pass.cc1.input()), format!("{DIRECTIVES}{depth}")).into()
}

pub(super) struct LevelRecipe<'a> {
    pub pass: &'a StandInPass<'a>,
    pub cut: &'a Cut,
    /// Without one, clang is started.
    pub base: Option<(&'a Level, &'a Cut)>,
    failure: RefCell<Option<NoFork>>,
}

impl<'a> LevelRecipe<'a> {
    pub fn new(pass: &'a StandInPass, cut: &'a Cut, base: Option<(&'a Level, &'a Cut)>) -> Self {
        Self { pass, cut, base, failure: RefCell::default() }
    }

    pub fn action(&self) -> Action {
        let mut action = self.pass.stand_in_action.clone();
        action.facts.push(self.cut.digest());
        action
    }

    pub fn resident(&self) -> Option<Level> {
        Level::of(self.pass.lane.peek(&self.action(), self)?).ok()
    }

    pub fn resident_or_made(&self) -> Result<Level, NoFork> {
        let outcome = self.pass.lane.run(&self.action(), self)?;
        self.failure.take().map_or_else(|| Ok(Level::of(outcome)?), Err)
    }

    fn pause(&self, work: &Work) -> Result<Outcome, NoFork> {
        let Self { pass, cut, base, .. } = *self;
        let mut facts = base.map(|(level, _)| level.facts.clone()).unwrap_or_default();
        let trigger = format!("{DIRECTIVES}{}", facts.snapshots.len());
        let mut directives = base.map(|(_, earlier)| cut.text_after(earlier)).unwrap_or_default();
        directives.extend(format!("#line {FIRST_TAG}\n#include \"{}\"\n", &trigger[1..]).bytes());
        let mut task = match base {
            Some((level, earlier)) => level.task(pass, earlier, &directives, Task::new()?)?,
            None => pass.first_task()?,
        };
        task.request.reports_accesses = true;
        let name =
            work.action.label.job("snapshot").with(format_args!("up to {}", cut.last_header));
        let (snapshot, fork) = pass.launcher.pause(task, &trigger, name, |task| match base {
            Some((level, _)) => pass.launcher.fork(work.lane, level.snapshot(), task),
            None => pass.launcher.start(work, task),
        })?;
        facts.snapshots.push(snapshot);
        facts.messages.extend(fork.messages()?);

        let (epoch, file) = (work.lane.executor.epoch(), directives_file(pass, 0));
        let virtual_files = pass.virtual_files.iter().filter(|_| base.is_none());
        let texts: Vec<_> = virtual_files.copied().chain([(&*file, &directives[..])]).collect();
        let reading = Reading::observed(
            pass.scans,
            epoch,
            &pass.stand_in,
            pass.search,
            &fork.accesses,
            &texts,
        );
        let earlier = base.map(|(level, _)| level.dependencies()).unwrap_or_default();
        let below = base.map_or(Ok(Vec::new()), |(level, _)| level.inputs.clone());
        let inputs = below.and_then(|below| reading.record(&below));
        for scan in reading.scans() {
            facts.asks_include_level |= scan.asks_include_level;
            facts.warns_of_unused_macros |= scan.warns_of_unused_macros;
            facts.mentions.extend(&scan.mentions);
        }
        match &inputs {
            Ok(inputs) => facts.identities = self.identities(inputs),
            Err(_) => {
                let files = earlier.iter().chain(reading.dependencies());
                facts.loose_files =
                    files.map(|file| (file.path.clone().into(), file.role)).collect();
            }
        }
        Ok(Outcome::answering(encode(&facts)?).depending_on(inputs))
    }

    fn identities(&self, inputs: &[Arc<Inputs>]) -> Digest {
        let files = inputs.iter().flat_map(|inputs| &inputs.files).map(|file| &*file.path);
        let paths = files
            .chain(self.pass.search.folders())
            .chain([folder_of(self.pass.cc1.input()), Path::new(".")]);
        let identity =
            |path: &Path| path.metadata().map_or([0; 2], |status| [status.dev(), status.ino()]);
        paths
            .flat_map(identity)
            .fold(Key::new("identities"), |key, number| key.bytes(&number.to_le_bytes()))
            .finish()
    }
}

impl Recipe for LevelRecipe<'_> {
    fn make(&self, work: &Work) -> io::Result<Outcome> {
        Ok(self.pause(work).unwrap_or_else(|failure| {
            self.failure.replace(Some(failure));
            Outcome::failed()
        }))
    }

    fn check(&self, stored: &Outcome) -> Result<(), Miss> {
        let level = Level::of(stored.clone()).map_err(|_| Miss::Damaged)?;
        let registry = &self.pass.launcher.registry;
        if !registry.answers(level.snapshot()) {
            return Err(Miss::Because("the snapshot has ended".into()));
        }
        if level.facts.identities != self.identities(&stored.discovered) {
            return Err(Miss::Because("a header or a folder has been replaced".into()));
        }
        Ok(())
    }
}
