//! Asks clang's driver what it would run, and remembers the answer.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatcc_engine::{Digest, Entry, Environment, Inputs, Key, Recorder, Role, Unrecordable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cc1::Cc1;
use super::cc1_options::{Class, SearchKind};
use super::listing::Listing;
use super::{identity, job};
use crate::args::response;
use crate::bytes::{Word, contains, os, words};
use crate::context::{Context, Step};
use crate::error::{Error, Result};
use crate::toolchain::{Compiler, STARTED_BY_FATCC};

/// A plan made from clang's answer.
#[derive(Serialize, Deserialize)]
pub(crate) struct DryRun<T> {
    pub plan: T,
    /// Stands for the tools in every key.
    pub tools: Digest,
}

/// Runs `clang -### args`. `None` if clang refuses the arguments.
pub(crate) fn dry_run(
    cx: &Context,
    clang: &Compiler,
    args: &[OsString],
) -> Result<Option<Listing>> {
    ask(cx, clang, [words!["-###"], args.to_vec()].concat())
}

/// Like [`dry_run`], followed by `interpret`, but only if the cache does not have the result.
pub(crate) fn planned<T: Serialize + DeserializeOwned>(
    cx: &Context,
    subject: &str,
    clang: &Compiler,
    args: &[OsString],
    interpret: impl FnOnce(&Listing) -> T,
) -> Result<Option<DryRun<T>>> {
    planned_as(cx, subject, clang, args, || Ok(args.to_vec()), interpret)
}

/// The same, where `args` stand in the key for `real_args`, which name temporary files.
pub(crate) fn planned_as<T: Serialize + DeserializeOwned>(
    cx: &Context,
    subject: &str,
    clang: &Compiler,
    args: &[OsString],
    real_args: impl FnOnce() -> Result<Vec<OsString>>,
    interpret: impl FnOnce(&Listing) -> T,
) -> Result<Option<DryRun<T>>> {
    let step = Step { subject, kind: "plan" };
    let key = Key::new("plan").text(&clang.path).texts(args).text(std::env::current_dir()?);
    let key = driver_environment().add_to(key).finish();
    if let Some(entry) = cx.recall(step, key) {
        return Ok(Some(entry.value));
    }

    // With -v the driver also says where it looked. It passes the option on, which is undone.
    let Some(mut listing) = ask(cx, clang, [words!["-###", "-v"], real_args()?].concat())? else {
        return Ok(None);
    };
    for command in &mut listing.commands {
        if let Some(index) = command.args.iter().position(|arg| arg == "-v") {
            command.args.remove(index);
        }
    }
    let plan = interpret(&listing);
    if !cx.has_cache() {
        return Ok(Some(DryRun { plan, tools: Digest::of(b"") }));
    }

    let mut programs: Vec<&Path> =
        listing.commands.iter().map(|command| command.program.as_path()).collect();
    programs.retain(|program| !contains(program.bytes(), "clang-offload-bundler"));
    programs.sort();
    programs.dedup();
    let (tools, inputs) = match identity::of(cx, &programs) {
        Ok((tools, inputs)) => (
            tools,
            what_was_consulted(cx, clang, args, &listing)
                .map(|consulted| vec![inputs, Arc::new(consulted)]),
        ),
        Err(why) => (identity::unique_tools(), Err(why)),
    };
    let mut entry =
        Entry { value: DryRun { plan, tools }, artifacts: Vec::new(), inputs: Vec::new() };
    match inputs {
        Ok(inputs) => {
            entry.inputs = inputs;
            cx.remember(step, key, &mut entry);
        }
        Err(Unrecordable(why)) => cx.explain(step, format_args!("not stored: {why}")),
    }
    Ok(Some(entry.value))
}

/// Prints why clang refuses `args`.
pub(crate) fn refusal(cx: &Context, clang: &Compiler, args: Vec<OsString>) -> Error {
    let said = job(cx, "clang".into(), &clang.path, [words!["-###"], args].concat()).and_then(
        |mut job| {
            job.environment = job.environment.with("TMPDIR", cx.engine.scratch_folder()?);
            cx.engine.run(&job)
        },
    );
    cx.print(&said.map(|finished| Listing::parse(&finished.stderr).messages).unwrap_or_default());
    Error::user("clang refuses the options", "its message above says which")
}

fn ask(cx: &Context, clang: &Compiler, args: Vec<OsString>) -> Result<Option<Listing>> {
    let mut job = job(cx, "clang -###".into(), &clang.path, args)?;
    let environment = if clang.is_script { Environment::inherited() } else { driver_environment() };
    // Even a dry run makes temporary files.
    job.environment =
        environment.with("TMPDIR", cx.engine.scratch_folder()?).with(STARTED_BY_FATCC, "1");
    let answer = cx.engine.run(&job)?;
    let listing = Listing::parse(&answer.stderr);
    Ok((answer.status.success() && !listing.has_errors()).then_some(listing))
}

/// The driver sees only the variables that it is known to read, and all are part of the key.
fn driver_environment() -> Environment {
    const PREFIXES: [&str; 10] =
        ["CCC_", "CC_", "CLANG_", "HIP_", "ROCM_", "CUDA_", "LD_", "RC_", "OBJC", "CONDA_BUILD"];
    const NAMES: [&str; 12] = [
        "PATH",
        "PWD",
        "HOME",
        "XDG_CONFIG_HOME",
        "TZ",
        "COMPILER_PATH",
        "LIBRARY_PATH",
        "CPATH",
        "C_INCLUDE_PATH",
        "CPLUS_INCLUDE_PATH",
        "SOURCE_DATE_EPOCH",
        "DEVICE_LIB_PATH",
    ];
    Environment::reduced(|name| {
        NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    })
}

/// The places that the driver's answer depends on. Asking again is cheap, so whole folders are
/// watched: installing any package into one of them brings a fresh answer.
fn what_was_consulted(
    cx: &Context,
    clang: &Compiler,
    args: &[OsString],
    listing: &Listing,
) -> std::result::Result<Inputs, Unrecordable> {
    if clang.is_script {
        return Err(Unrecordable::because(&clang.path, "is a script"));
    }
    let mut recorder = Recorder::new(cx.engine.epoch());
    let mut words = args.to_vec();
    for file in listing.facts("Configuration file") {
        read_configuration(&mut recorder, file, &mut words, 0)?;
    }
    if words.iter().any(|word| word.bytes().ends_with(b"=native")) {
        return Err(Unrecordable("an option asks about this machine".into()));
    }

    let parent = |path: &Path| path.parent().map(Path::to_owned);
    let mut places: Vec<PathBuf> =
        vec![clang.path.clone(), clang.resource_folder.join("share"), "/opt/rh".into()];
    places.extend(parent(&clang.path).into_iter().chain(listing.facts("InstalledDir").cloned()));
    for label in ["System configuration file directory", "User configuration file directory"] {
        places.extend(listing.facts(label).cloned());
    }
    for gcc in listing.facts("Found candidate GCC installation") {
        places.extend(gcc.ancestors().take(4).map(Path::to_owned));
    }
    for (index, word) in words.iter().enumerate() {
        let value = |name: &str| match word.after(name)? {
            rest if rest.is_empty() => words.get(index + 1).map(PathBuf::from),
            rest => Some(rest.after("=").unwrap_or(rest).into()),
        };
        for root in ["--rocm-path", "--hip-path"].into_iter().filter_map(value) {
            places.extend(["share/hip/version", "bin/.hipVersion"].map(|file| root.join(file)));
        }
        places.extend(value("--cuda-path").map(|root| root.join("include/cuda.h")));
        places.extend(
            [
                "-B",
                "--hip-device-lib-path",
                "--rocm-device-lib-path",
                "--sysroot",
                "--gcc-toolchain",
            ]
            .into_iter()
            .filter_map(value),
        );
        // The driver prefers the user's own precompiled form of such a header.
        for header in ["-include", "--include"].into_iter().filter_map(value) {
            places.extend(
                [".pch", ".gch"].map(|suffix| PathBuf::from(crate::bytes::joined(&header, suffix))),
            );
        }
    }
    for list in ["HIP_DEVICE_LIB_PATH", "COMPILER_PATH"].into_iter().filter_map(std::env::var_os) {
        places.extend(std::env::split_paths(&list));
    }
    for command in &listing.commands {
        places.extend(parent(&command.program));
        for option in Cc1::parse(command).iter().flat_map(|cc1| &cc1.options) {
            match option.class {
                Class::Library | Class::Search(SearchKind::Toolchain) => {
                    places.extend(parent(Path::new(option.value())))
                }
                // Were it to become a file, it would be a header map.
                Class::Search(_) => recorder.looked_for(Path::new(option.value()))?,
                _ => {}
            }
        }
    }
    for place in places {
        recorder.watch(&place)?;
    }
    Ok(recorder.finish())
}

/// Records a configuration file and those that it includes, and adds their words to `words`.
fn read_configuration(
    recorder: &mut Recorder,
    file: &Path,
    words: &mut Vec<OsString>,
    depth: usize,
) -> std::result::Result<(), Unrecordable> {
    let unclear =
        || Unrecordable::because(file, "includes other files in a way that fatcc does not follow");
    recorder.read(file, Role::Tool)?;
    let text = std::fs::read(file).map_err(|_| unclear())?;
    let folder = file.parent().ok_or_else(unclear)?;
    for word in response::split(&text) {
        let word = os(&crate::bytes::replace(word.bytes(), b"<CFGDIR>", folder.bytes())).to_owned();
        match word.after("@") {
            Some(_) if depth > 8 => return Err(unclear()),
            Some(name) => read_configuration(recorder, &folder.join(name), words, depth + 1)?,
            None if word.begins("--config") => return Err(unclear()),
            None => words.push(word),
        }
    }
    Ok(())
}
