//! A pass as a snapshot runs it: with stand-ins for all that tells one source from another.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use fatcc_engine::{Action, Digest, Key, Label, Lane, Reach, Stamp};
use fatcc_snapshot::{
    LIBRARY_PATH, Launcher, Source, StandIn, Task, stand_in_name, stand_in_text, stand_in_unit_id,
};
use md5::{Digest as _, Md5};

use crate::bytes::{Word, joined, os};
use crate::clang::{self, Cc1, Class};
use crate::headers::{Scans, SearchPath};
use crate::plan::Embedding;

/// Where the host finds what it embeds.
const FAT_BINARY: &str = "/fatcc/fatbin";

/// A pass that is to be compiled by a fork.
pub(crate) struct SourcePass<'a> {
    pub lane: &'a Lane<'a>,
    pub launcher: &'a Launcher,
    pub scans: &'a Scans,
    pub search: &'a SearchPath,
    /// The pass's own action.
    pub action: &'a Action,
    pub cc1: &'a Cc1,
    pub source: &'a [u8],
    /// The files that exist only in clang's view, but for the source.
    pub virtual_files: &'a [(&'a Path, &'a [u8])],
    /// `None` if it is from memory.
    pub source_stamp: Option<Stamp>,
    pub fat_binary: Option<&'a [u8]>,
    pub embedding: Embedding,
    /// With one, forks can stop at a checkpoint.
    pub plugin_version: Option<u32>,
}

/// A pass, once it is settled which macros its snapshots do without.
pub(super) struct StandInPass<'a> {
    original: &'a SourcePass<'a>,
    pub late_macros: BTreeSet<Vec<u8>>,
    pub stand_in: Cc1,
    /// That of a snapshot, but for its cut.
    pub stand_in_action: Action,
    stand_in_text: Vec<u8>,
}

impl<'a> std::ops::Deref for StandInPass<'a> {
    type Target = SourcePass<'a>;

    fn deref(&self) -> &Self::Target {
        self.original
    }
}

impl<'a> StandInPass<'a> {
    pub fn new(original: &'a SourcePass<'a>, late_macros: BTreeSet<Vec<u8>>) -> io::Result<Self> {
        let SourcePass { cc1, action, .. } = original;
        let mut stand_in = cc1.without(|option| {
            option.class == Class::Macro && late_macros.contains(option.macro_name())
        });
        let (name, input) = (stand_in_name(), cc1.input().bytes());
        let folder = os(&input[..input.len() - cc1.input().file_name().unwrap_or_default().len()]);
        stand_in.rename(&PathBuf::from(joined(folder, &name)), name.as_ref());
        for option in stand_in.options.iter_mut().filter(|option| option.name.begins("-cuid=")) {
            option.name = joined("-cuid=", stand_in_unit_id());
        }
        let mut extra =
            Vec::from_iter(original.plugin_version.map(|_| joined("-fpass-plugin=", LIBRARY_PATH)));
        extra.extend(original.fat_binary.iter().flat_map(|_| original.embedding.words(FAT_BINARY)));
        let args = stand_in.clone().with(extra).args(Path::new("-"));

        let stand_in_text = stand_in_text(original.source.len());
        let place =
            Key::new("place").text(std::env::current_dir()?).text(stand_in_text.len().to_string());
        let files = original
            .virtual_files
            .iter()
            .fold(place, |key, (path, text)| key.text(path).bytes(text));
        let stand_in_action = Action {
            label: Label { kind: "snapshot", ..action.label.clone() },
            tools: action.tools.clone(),
            facts: vec![original.launcher.world, files.finish()],
            reach: Reach::Local,
            ..clang::action("", "", cc1.program(), args)
        };
        Ok(Self { original, late_macros, stand_in, stand_in_action, stand_in_text })
    }

    /// Stands for the options but for their macros, and for the source's folder.
    pub fn history_key(original: &SourcePass) -> io::Result<Digest> {
        let macros = original.cc1.of_class(Class::Macro).map(|option| option.macro_name().into());
        Ok(Key::new("history")
            .digest(StandInPass::new(original, macros.collect())?.stand_in_action.key())
            .finish())
    }

    /// For the clang that all of its snapshots come from.
    pub fn first_task(&self) -> io::Result<Task> {
        let mut task = Task::new()?;
        task.add_file(self.stand_in.input(), &self.stand_in_text)?;
        self.add_virtual_files(&mut task)?;
        let unit_hash = clang::unit_hash(stand_in_unit_id().as_bytes());
        task.request.stand_in =
            Some(StandIn { unit_hash, checksum: self.checksum(&self.stand_in_text) });
        task.request.plugin_version = self.plugin_version;
        Ok(task)
    }

    pub fn add_virtual_files(&self, task: &mut Task) -> io::Result<()> {
        self.virtual_files.iter().try_for_each(|(path, text)| task.add_file(path, text))
    }

    /// Makes `task` compile the source, from `position` on.
    pub fn add_source(
        &self,
        task: &mut Task,
        position: usize,
        may_be_numbered: bool,
    ) -> io::Result<()> {
        let (input, text) = (self.cc1.input(), task.add_contents(self.source)?);

        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        task.request.source = Some(Source {
            name: input.file_name().unwrap_or_default().bytes().into(),
            unit_id: self
                .cc1
                .find("-cuid=")
                .map(|option| option.value().bytes().into())
                .unwrap_or_default(),
            checksum: self.checksum(self.source),
            modified: input.metadata().map_or(now, |status| status.mtime()),
            text,
            position,
            may_be_numbered,
        });
        self.fat_binary.map_or(Ok(()), |contents| task.add_file(Path::new(FAT_BINARY), contents))
    }

    /// The directives that stand for the options of the late macros.
    pub fn late_definitions(&self) -> Vec<u8> {
        let mut text = b"#line 1 \"<command line>\"\n".to_vec();
        for option in self
            .cc1
            .of_class(Class::Macro)
            .filter(|option| self.late_macros.contains(option.macro_name()))
        {
            let (name, body) =
                option.value().around(b'=').unwrap_or((option.value(), "1".as_ref()));
            text.extend(match option.name.begins("-D") {
                true => [b"#define ", name.bytes(), b" ", body.bytes(), b"\n"].concat(),
                false => [b"#undef ", option.value().bytes(), b"\n"].concat(),
            });
        }
        text
    }

    /// As debug information has it. Without that, clang works out none.
    fn checksum(&self, text: &[u8]) -> String {
        hex::encode(Md5::digest(if self.cc1.find("-dwarf-version=").is_some() {
            text
        } else {
            b"no checksum"
        }))
    }
}
