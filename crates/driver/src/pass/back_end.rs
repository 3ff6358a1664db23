//! From a pass's bitcode to its result. That is known by the bitcode, so an edit that leaves the
//! code as it was skips this, the longer half of the pass.

use fatcc_engine::{Action, ActionInput, Artifact, Digest, FileId, Label, Reach};

use super::job::PassJob;
use crate::bytes::words;
use crate::clang::{Class, Effect};

/// The action for what is left of `pass` once its front end has made `bitcode`.
///
/// `pragma_files` may turn the back end's warnings on or off, which bitcode does not show.
pub(super) fn action(
    job: &PassJob,
    pass: &Action,
    bitcode: &Artifact,
    named_files: Vec<Digest>,
    pragma_files: &[Digest],
) -> Action {
    let cc1 = job.pass.cc1.without(|option| {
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
    let bitcode_suffices = cc1.is_device()
        && cc1.causing(Effect::BackEndNeedsSource).is_none()
        && cc1.named_files().is_empty()
        && pragma_files.is_empty();
    let mut command = cc1.command_without_input(job.object());
    command
        .args
        .extend(words!["-x", "ir"].into_iter().map(Into::into).chain([FileId::Input(0).into()]));
    Action {
        label: Label { kind: "back end", ..pass.label.clone() },
        commands: [command].into_iter().chain(job.pass.link.clone()).collect(),
        inputs: vec![ActionInput::of_artifact("bitcode", bitcode)],
        facts: [&named_files, pragma_files].concat(),
        reach: if bitcode_suffices { Reach::Worker } else { Reach::Shared },
        ..pass.clone()
    }
}
