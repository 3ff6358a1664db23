//! One pass over one source file: from the cache if it can be, and else by the shortest safe way.

mod back_end;
mod failures;
pub(crate) mod link;
pub(crate) mod nvidia;
pub(crate) mod plan;
mod runner;
mod trust;
mod virtual_files;

use std::path::Path;

use fatcc_engine::{Artifact, Digest, Entry, Key};

pub(crate) use self::failures::Failures;
use self::plan::Pass;
use self::runner::Runner;
pub(crate) use self::virtual_files::VirtualFile;
use crate::clang;
use crate::context::{Context, Step};
use crate::error::{Error, Result};
use crate::headers::Dependency;

/// What the passes of a file share.
#[derive(Clone, Copy)]
pub(crate) struct Unit<'a> {
    pub cx: &'a Context,
    pub tools: Digest,
    pub hip_root: Option<&'a Path>,
    /// A copy of standard input, if that is the source.
    pub stdin: Option<&'a Artifact>,
    pub wants_dependencies: bool,
    pub failures: &'a Failures,
}

/// What a pass gets in a file of fatcc's making.
#[derive(Clone, Copy)]
pub(crate) enum Embedded<'a> {
    Nothing,
    Placeholder,
    FatBinary(&'a Artifact),
    Files(&'a [VirtualFile]),
}

pub(crate) const PLACEHOLDER: &[u8] = b"fatcc puts the fat binary here";

pub(crate) struct Compiled {
    pub messages: Vec<u8>,
    pub output: Result<Artifact>,
    pub dependencies: Vec<Dependency>,
}

impl Compiled {
    fn failed(messages: Vec<u8>, error: Error) -> Self {
        Self { messages, output: Err(error), dependencies: Vec::new() }
    }
}

pub(crate) fn compile(unit: Unit, pass: &Pass, embedded: Embedded) -> Compiled {
    let subject = format!("{} [{}]", pass.cc1.input().display(), pass.name);
    let key = key(unit, pass, embedded);
    if let Some(Entry { value: messages, mut artifacts, inputs }) =
        unit.cx.recall(Step { subject: &subject, kind: "pass" }, key)
        && let Some(output) = artifacts.pop()
    {
        let listed = if unit.wants_dependencies { &inputs[..] } else { &[] };
        let dependencies = Dependency::all_in(listed).collect();
        return Compiled { messages, output: Ok(output), dependencies };
    }
    match Runner::new(unit, pass, embedded, subject, key) {
        Ok(runner) => runner.run(),
        Err(error) => Compiled::failed(Vec::new(), error),
    }
}

fn key(unit: Unit, pass: &Pass, embedded: Embedded) -> Digest {
    let key = pass.cc1.add_to(clang::add_environment(Key::new("pass").digest(unit.tools)));
    let key = pass.add_link_to(key).digests(unit.stdin.map(Artifact::digest));
    let key = match embedded {
        Embedded::Nothing => key,
        Embedded::Placeholder => key.bytes(PLACEHOLDER),
        Embedded::Files(files) => {
            files.iter().fold(key, |key, file| key.text(&file.path).bytes(&file.text))
        }
        Embedded::FatBinary(fat_binary) => key.digest(fat_binary.digest()),
    };
    let shows_folder = pass.cc1.has("-fdiagnostics-absolute-paths");
    key.texts(shows_folder.then(std::env::current_dir).into_iter().flatten()).finish()
}
