//! The actions from a pass's bitcode to its result. They are known by the bitcode, so an edit that
//! leaves the code as it was skips them, and so does another folder or a related GPU.

use fatcc_engine::{Action, ActionInput, Digest, FileId, InputFile, Key, Label, Reach, Work};

use super::disguise::Disguise;
use super::job::PassJob;
use super::kernels;
use crate::bytes::{Word, contains, words};
use crate::clang::{Cc1, Cc1Option, Class, Effect};
use crate::depfile::spelling;
use crate::related::Gpu;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Whole,
    Optimiser,
    CodeGeneration,
    /// The same without the link, for some of the kernels.
    Kernels,
}

pub(super) struct BackEnd<'a> {
    job: &'a PassJob<'a>,
    pass: &'a Work<'a>,
    cc1: Cc1,
    facts: Vec<Digest>,
}

impl<'a> BackEnd<'a> {
    /// `read` is what the front end has read.
    pub fn new<'f>(
        job: &'a PassJob,
        pass: &'a Work,
        read: impl Iterator<Item = &'f InputFile>,
    ) -> Self {
        // A worker has not seen the source's pragmas, so it must show every warning that LLVM raises.
        let sets_warnings = |option: &Cc1Option| option.name.begins("-W") || option.name == "-w";
        let warnings = job.pass.cc1.options.iter().filter(|option| sets_warnings(option));
        let warnings = Key::new("warnings").texts(warnings.map(|option| &option.name));
        let is_known = job.has_known_options();
        let cc1 = job.pass.cc1.without(sets_warnings).without(|option| match option.class {
            // Their whole effect is in the bitcode.
            Class::Macro | Class::Search(_) | Class::ForcedInclude | Class::HipOnly => true,
            // Another option may have the libraries linked in later.
            Class::UnitName | Class::Library => is_known,
            _ => is_known && contains(option.name.bytes(), "-prefix-map="),
        });
        let named = cc1.named_files();
        let files =
            read.filter(|file| named.iter().any(|path| spelling(path) == spelling(&file.path)));
        let origin = Key::new("origin").bytes(&[job.hides_origin().into()]);
        let facts =
            files.map(|file| file.digest).chain([warnings.finish(), origin.finish()]).collect();
        Self { job, pass, cc1, facts }
    }

    /// Whether a clang that reads nothing but `bitcode` does what the pass's own would.
    pub fn needs_only(&self, bitcode: &[u8]) -> bool {
        self.cc1.is_device()
            && self.job.has_known_options()
            && self.cc1.causing(Effect::BackEndNeedsSource).is_none()
            && self.cc1.named_files().is_empty()
            && !fatcc_ir::has_assembler_directives(bitcode)
    }

    /// Whether its code may be generated kernel by kernel.
    pub fn may_cut(&self, bitcode: &[u8]) -> bool {
        let cc1 = &self.cc1;
        let for_llvm =
            cc1.options.iter().filter(|option| option.name == "-mllvm").map(Cc1Option::value);
        if self.job.pass.link.is_none() || !kernels::knows(cc1.release()) {
            return false;
        }
        let why = if cc1.has_positions() {
            "it has debug information"
        } else if Gpu::of(cc1).is_none()
            || cc1.has("-fno-unique-section-names")
            || !kernels::allows(for_llvm)
        {
            "an option is not known to allow that"
        } else if fatcc_ir::has_assembler_directives(bitcode) {
            "its assembly has directives"
        } else {
            return true;
        };
        kernels::explain_one_piece(self.pass, why);
        false
    }

    /// `bitcode` is in `disguise`. Only a back end that needs only that may be run in parts.
    pub fn action(&self, part: Part, disguise: &Disguise, bitcode: Vec<u8>) -> Action {
        let (cc1, link) = (self.cc1.clone(), self.job.pass.link.clone());
        let (kind, cc1, link) = match part {
            Part::Whole => ("back end", cc1, link),
            Part::Optimiser => {
                let cc1 = cc1.without(|option| option.class == Class::Action);
                ("optimiser", cc1.with(words!["-emit-llvm-bc", "-emit-llvm-uselists"]), None)
            }
            Part::CodeGeneration => {
                ("code generation", cc1.with(words!["-disable-llvm-passes"]), link)
            }
            Part::Kernels => ("kernels", cc1.with(words!["-disable-llvm-passes"]), None),
        };
        let mut command = cc1.command_without_input(if link.is_some() {
            FileId::Intermediate(0)
        } else {
            FileId::Output(0)
        });
        command.args.extend(
            words!["-x", "ir"].into_iter().map(Into::into).chain([FileId::Input(0).into()]),
        );
        Action {
            label: Label { kind, ..self.pass.action.label.clone() },
            commands: [command]
                .into_iter()
                .chain(link)
                .map(|command| disguise.command(command))
                .collect(),
            inputs: vec![ActionInput::of_bytes("bitcode", bitcode)],
            facts: self.facts.clone(),
            reach: if part == Part::Whole { Reach::Shared } else { Reach::Worker },
            ..self.pass.action.clone()
        }
    }
}
