//! One pass for several GPUs that get the same code, where the source cannot tell them apart.

use std::path::PathBuf;
use std::sync::Arc;

use fatcc_engine::{FileId, Finished, Inputs, Label, Outcome, Plainly, Recorder, Role};

use super::files_read::FilesRead;
use super::forked::Forked;
use super::job::PassJob;
use crate::bytes::{Word, contains, joined, os};
use crate::clang::Class;
use crate::headers::NAMES_OF_GPU;
use crate::related::{Gpu, Stage, retarget};

/// The words by which a source could tell this pass from a sibling's.
pub(super) fn telling_words(job: &PassJob) -> Vec<String> {
    let macros = Vec::from_iter(job.siblings().into_iter().map(Gpu::macro_name));
    if macros.is_empty() {
        macros
    } else {
        macros.into_iter().chain(NAMES_OF_GPU.map(Into::into)).collect()
    }
}

/// The GPUs for which the front end would have made the same `bitcode`. `versions` are those that
/// the device libraries in it cannot tell apart.
pub(super) fn alike(job: &PassJob, read: &FilesRead, versions: &[u32], bitcode: &[u8]) -> Vec<Gpu> {
    let (Some(own), Some(mentions), Ok(_)) = (Gpu::of(&job.pass.cc1), &read.mentions, &read.inputs)
    else {
        return Vec::new();
    };
    let mut alike = job.siblings();
    alike.retain(|other| {
        other.isa_version().is_some_and(|version| versions.contains(&version))
            && !mentions.tell_apart(&own.macro_name(), &other.macro_name())
            && !NAMES_OF_GPU.iter().any(|name| mentions.has(name))
    });
    if alike.len() > 1 && !fatcc_ir::has_assembler_directives(bitcode) { alike } else { Vec::new() }
}

/// What a pass stores of that. A message that names one GPU is not for the others.
pub(super) fn answer(alike: &[Gpu], messages: &[u8]) -> Vec<u8> {
    let names: Vec<&str> = alike.iter().map(|gpu| gpu.name).collect();
    if names.iter().any(|name| contains(messages, name)) {
        Vec::new()
    } else {
        names.join(" ").into()
    }
}

/// The outcome of the pass, if the cache has that of a sibling which stands for it.
pub(super) fn outcome(forked: &Forked) -> Option<Outcome> {
    let Forked { job, work, .. } = forked;
    let own = Gpu::of(&job.pass.cc1)?;
    let stored_for = |sibling: Gpu| {
        let mut action = work.action.clone();
        action.commands.iter_mut().for_each(|command| retarget(command, own, sibling));
        let stored = work.lane.peek(&action, &Plainly)?;
        contains(&stored.printed.answer, own.name).then_some((sibling, stored))
    };
    let (sibling, mut stored) =
        job.siblings().into_iter().filter(|&gpu| gpu != own).find_map(stored_for)?;
    let head = |gpu| forked.prober().head(gpu, Stage::CodeGeneration);
    (head(own) == head(sibling)).then_some(())?;
    stored.discovered.push(Arc::new(own_library(forked, own, sibling)?));
    let code = fs_err::read(stored.outputs.first()?.path()).ok()?;
    fs_err::write(
        work.path(FileId::Output(0)),
        fatbin::rename::processor(&code, sibling.name, own.name).ok()?,
    )
    .ok()?;
    let outputs = work.outcome(Finished::default()).ok()?.outputs;
    work.lane
        .executor
        .journal
        .explain(&work.action.label, format_args!("the same as for {}", sibling.name));
    work.lane
        .save(&Label { kind: "related GPU", ..work.action.label.clone() }, stored.printed.cost);
    Some(Outcome { outputs, ..stored })
}

/// The one input that the sibling's pass has not read. It must differ from that one's in the version alone.
fn own_library(Forked { job, work, .. }: &Forked, own: Gpu, sibling: Gpu) -> Option<Inputs> {
    let mut recorder = Recorder::new(work.lane.executor.epoch());
    for option in job.pass.cc1.of_class(Class::Library) {
        let Some(folder) = option.value().bytes().strip_suffix(own.library().as_bytes()) else {
            continue;
        };
        let paths = [own, sibling].map(|gpu| PathBuf::from(joined(os(folder), gpu.library())));
        let versions = fatcc_ir::sole_difference(
            &fs_err::read(&paths[0]).ok()?,
            &fs_err::read(&paths[1]).ok()?,
        )
        .ok()?;
        (versions == [own.isa_version()?, sibling.isa_version()?].map(u64::from)).then_some(())?;
        recorder.read(&paths[0], Role::Tool).ok()?;
    }
    Some(recorder.finish())
}
