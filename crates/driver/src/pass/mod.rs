//! One pass over one source file: from the cache if it can be, and else by the shortest safe way.

mod back_end;
pub(crate) mod link;
pub(crate) mod nvidia;
pub(crate) mod plan;
mod portable;
mod runner;
mod virtual_files;

use fatcc_engine::{Artifact, Digest, Entry, Key};

use self::plan::Pass;
use self::portable::SharedPass;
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
    /// A copy of standard input, if that is the source.
    pub stdin: Option<&'a Artifact>,
    pub wants_dependencies: bool,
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
    let step = Step { subject: &subject, kind: "pass" };
    let rest = key_without_command(unit, pass, embedded);
    let key = pass.cc1.add_to(rest.clone()).finish();
    let shared = || SharedPass::new(unit.cx, &pass.cc1, &rest);
    let fetched = || {
        let mut entry = shared()?.fetch(step)?;
        unit.cx.remember(step, key, &mut entry);
        Some(entry)
    };
    if let Some(Entry { value: messages, mut artifacts, inputs }) =
        unit.cx.recall(step, key).or_else(fetched)
        && let Some(output) = artifacts.pop()
    {
        let listed = if unit.wants_dependencies { &inputs[..] } else { &[] };
        let dependencies = Dependency::all_in(listed).collect();
        return Compiled { messages, output: Ok(output), dependencies };
    }
    let store = |entry: &mut Entry<Vec<u8>>| {
        unit.cx.remember(step, key, entry);
        shared().inspect(|shared| shared.share(step, entry));
    };
    match Runner::new(unit, pass, embedded, &subject, &store) {
        Ok(runner) => runner.run(),
        Err(error) => Compiled::failed(Vec::new(), error),
    }
}

fn key_without_command(unit: Unit, pass: &Pass, embedded: Embedded) -> Key {
    let key = clang::add_environment(Key::new("pass").digest(unit.tools));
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
    key.texts(shows_folder.then(std::env::current_dir).into_iter().flatten())
}
