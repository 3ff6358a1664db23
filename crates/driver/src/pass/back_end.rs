//! From a pass's bitcode to its result. That is known by the bitcode, so an edit that leaves the
//! code as it was skips this, the longer half of the pass.

use fatcc_engine::{Action, ActionInput, Artifact, Digest, FileId, Key, Label, Reach, Work};

use super::job::PassJob;
use crate::bytes::{Word, words};
use crate::clang::{Cc1Option, Class, Effect};

/// The action for what is left of `work` once its front end has made `bitcode`.
pub(super) fn action(
    job: &PassJob,
    work: &Work,
    bitcode: &Artifact,
    named_files: Vec<Digest>,
) -> std::io::Result<Action> {
    let pass = work.action;
    // A worker has not seen the source's pragmas, so it must show every warning that LLVM raises.
    let sets_warnings = |option: &Cc1Option| option.name.begins("-W") || option.name == "-w";
    let warnings = job.pass.cc1.options.iter().filter(|option| sets_warnings(option));
    let warnings = Key::new("warnings").texts(warnings.map(|option| &option.name)).finish();
    let cc1 = job.pass.cc1.without(sets_warnings).without(|option| {
        // Their whole effect is in the bitcode.
        matches!(
            option.class,
            Class::Macro
                | Class::Search(_)
                | Class::ForcedInclude
                | Class::Library
                | Class::HipOnly
        )
    });
    let bitcode_suffices = work.lane.executor.has_workers()
        && cc1.is_device()
        && cc1.causing(Effect::BackEndNeedsSource).is_none()
        && cc1.named_files().is_empty()
        && !fatbin::bitcode::assembly_reads_files(&fs_err::read(bitcode.path())?);
    let mut command = cc1.command_without_input(job.object());
    command
        .args
        .extend(words!["-x", "ir"].into_iter().map(Into::into).chain([FileId::Input(0).into()]));
    Ok(Action {
        label: Label { kind: "back end", ..pass.label.clone() },
        commands: [command].into_iter().chain(job.pass.link.clone()).collect(),
        inputs: vec![ActionInput::of_artifact("bitcode", bitcode)],
        facts: [named_files, vec![warnings]].concat(),
        reach: if bitcode_suffices { Reach::Worker } else { Reach::Shared },
        ..pass.clone()
    })
}
