//! A pass with all that it reads from fatcc, and the action that it amounts to.

use std::io;
use std::path::Path;
use std::sync::OnceLock;

use fatbin::Data;
use fatcc_engine::{Action, ActionInput, Artifact, FileId, Key, Label, Reach, Tools};

use super::virtual_files::VirtualFile;

use crate::bytes::Word;
use crate::clang;
use crate::plan::Pass;
use crate::related::{Gpu, Stage};
use crate::scratch::action_input;

pub(crate) struct PassJob<'a> {
    pub pass: &'a Pass,
    pub tools: &'a Tools,
    /// A copy of standard input, if that is the source.
    pub stdin: Option<&'a Artifact>,
    /// What the host embeds.
    pub fat_binary: Option<Data>,
    pub virtual_files: &'a [VirtualFile],
    pub wants_dependencies: bool,
    /// Whether its result must have clang's own numbers for places in the source, as IR shows them.
    pub needs_positions: bool,
    /// Whether the command has a GPU that shares its optimiser, but not its code.
    pub shares_optimiser: bool,
    /// Gets the GPUs that need no pass of their own, as soon as that is known.
    pub alike: Option<&'a OnceLock<Vec<Gpu>>>,
}

impl<'a> PassJob<'a> {
    pub fn new(pass: &'a Pass, tools: &'a Tools) -> Self {
        Self {
            pass,
            tools,
            stdin: None,
            fat_binary: None,
            virtual_files: &[],
            wants_dependencies: false,
            needs_positions: pass.cc1.writes_ir() && !pass.feeds_lld,
            shares_optimiser: false,
            alike: None,
        }
    }

    pub(super) fn has_known_options(&self) -> bool {
        clang::first_unknown(&self.pass.cc1).is_none()
    }

    /// Whether the result has no use for the source's folder, or for places in the source.
    pub(super) fn hides_origin(&self) -> bool {
        // For NVIDIA's GPUs, LLVM names constructors by a hash of the source's path.
        let is_nvidias =
            self.pass.cc1.find("-triple").is_some_and(|triple| triple.value().begins("nvptx"));
        !self.needs_positions && !is_nvidias && self.has_known_options()
    }

    /// The GPUs, its own included, that may share all of the pass. None if that is only its own.
    pub fn siblings(&self) -> Vec<Gpu> {
        let is_code =
            !self.needs_positions && !self.pass.cc1.writes_text() && self.pass.cc1.is_optimised();
        let class =
            Gpu::of(&self.pass.cc1).filter(|_| is_code).map(|gpu| gpu.class(Stage::CodeGeneration));
        class.filter(|class| class.len() > 1).unwrap_or_default()
    }

    /// Whether it has a stand-in for its unit ID, and that is part of its kernels' names.
    pub(super) fn may_learn_unit_id(&self) -> bool {
        self.pass.real_id.is_some() && self.pass.cc1.has("-fgpu-rdc")
    }

    pub(super) fn virtual_texts(&self) -> impl Iterator<Item = (&'a Path, &'a [u8])> + use<'a> {
        self.virtual_files.iter().map(|file| (&*file.path, &file.text[..]))
    }

    pub(super) fn stdin_text(&self) -> io::Result<Option<Vec<u8>>> {
        self.stdin.map(|copy| fs_err::read(copy.path())).transpose()
    }

    /// All that clang reads from no file, given what [`stdin_text`](Self::stdin_text) returns.
    pub(super) fn texts<'t>(
        &'t self,
        stdin: Option<&'t [u8]>,
    ) -> impl Iterator<Item = (&'t Path, &'t [u8])> {
        let from_memory = self.virtual_files.iter().map(|file| (&*file.path, &file.text[..]));
        stdin.map(|text| (self.pass.cc1.input(), text)).into_iter().chain(from_memory)
    }

    /// Where clang writes.
    pub(super) fn object(&self) -> FileId {
        if self.pass.link.is_some() { FileId::Intermediate(0) } else { FileId::Output(0) }
    }

    /// Sources of one name in many folders, such as `main.hip`, must not wait for each other or crowd each other out.
    pub(super) fn action(&self) -> io::Result<Action> {
        let mut action = self.action_in_any_folder()?;
        if self.is_found_from_here() {
            action.facts.push(Key::new("folder").text(std::env::current_dir()?).finish());
        }
        Ok(action)
    }

    /// Whether the source is a file with a relative path.
    pub(super) fn is_found_from_here(&self) -> bool {
        self.pass.cc1.input().is_relative() && self.stdin.is_none()
    }

    pub(super) fn action_in_any_folder(&self) -> io::Result<Action> {
        let Pass { name, cc1, link, .. } = self.pass;
        let (mut command, mut inputs) = (cc1.command(self.object()), Vec::new());
        if let Some(copy) = self.stdin {
            command.stdin = Some(inputs.len());
            inputs.push(ActionInput::of_artifact("<stdin>", copy));
        }
        if let Some(fat_binary) = &self.fat_binary {
            command.args.extend(self.pass.embedding.option(FileId::Input(inputs.len()).into()));
            inputs.push(action_input("fatbin", fat_binary)?);
        }
        let mut facts: Vec<_> = self.virtual_files.iter().map(VirtualFile::digest).collect();
        if cc1.has("-fdiagnostics-absolute-paths") {
            facts.push(Key::new("folder").text(std::env::current_dir()?).finish());
        }
        facts.extend(self.needs_positions.then(|| Key::new("positions").finish()));

        Ok(Action {
            label: Label { subject: format!("{} [{name}]", cc1.input().display()), kind: "pass" },
            commands: [command].into_iter().chain(link.clone()).collect(),
            environment: clang::tool_environment(),
            tools: self.tools.clone(),
            inputs,
            intermediates: vec![self.pass.object_name()],
            facts,
            reach: Reach::Shared,
            only_waits: false,
        })
    }
}
