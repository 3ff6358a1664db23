//! Asks clang's driver what it would run, and remembers the answer.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatcc_engine::{
    Action, Environment, Executor, Inputs, Key, Outcome, Plainly, Process, Reach, Recipe, Recorder,
    Role, Tools, Unrecordable, Work, decode, encode, identify,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::action;
use super::cc1::Cc1;
use super::cc1_options::{Class, SearchKind};
use super::listing::{ListedCommand, Listing};
use super::wrapper;
use crate::args::response;
use crate::bytes::{Word, contains, os, words};
use crate::error::{Error, Result};
use crate::toolchain::{Compiler, STARTED_BY_FATCC};

/// A plan made from clang's answer.
#[derive(Serialize, Deserialize)]
pub(crate) struct Planned<T> {
    pub plan: T,
    /// The programs that the plan runs.
    pub tools: Tools,
}

/// Runs `clang -### args`. `None` if clang refuses the arguments.
pub(crate) fn dry_run(
    executor: &Executor,
    clang: &Compiler,
    args: &[OsString],
) -> Result<Option<Listing>> {
    let outcome = executor.run(&question("clang", clang, args)?)?;
    Ok(accepted(&outcome))
}

/// Like [`dry_run`], with the commands of the linker wrapper in its place where those can be told.
pub(crate) fn dry_run_through_wrapper(
    executor: &Executor,
    clang: &Compiler,
    args: &[OsString],
) -> Result<Option<Listing>> {
    let found = RefCell::new(None);
    let ask = |work: &Work| {
        let mut listing = accepted(&Plainly.make(work)?);
        listing.iter_mut().try_for_each(|listing| wrapper::look_inside(work, listing))?;
        found.replace(listing);
        Ok(Outcome::default())
    };
    executor.run_by(&question("clang", clang, args)?, &ask)?;
    Ok(found.take())
}

/// Like [`dry_run`], followed by `interpret`, but only if the cache does not have the result.
pub(crate) fn planned<T: Serialize + DeserializeOwned>(
    executor: &Executor,
    subject: &str,
    clang: &Compiler,
    args: &[OsString],
    interpret: impl Fn(&Listing) -> T,
) -> Result<Option<Planned<T>>> {
    planned_as(executor, subject, clang, args, || Ok(args.to_vec()), interpret)
}

/// The same, where `args` stand in the key for `real_args`, which name temporary files.
pub(crate) fn planned_as<T: Serialize + DeserializeOwned>(
    executor: &Executor,
    subject: &str,
    clang: &Compiler,
    args: &[OsString],
    real_args: impl Fn() -> io::Result<Vec<OsString>>,
    interpret: impl Fn(&Listing) -> T,
) -> Result<Option<Planned<T>>> {
    let mut action = Action { reach: Reach::Local, ..question(subject, clang, args)? };
    // One question has another stored answer for each way to read it.
    action.facts.push(Key::new(std::any::type_name::<T>()).finish());
    let ask = |work: &Work| {
        // With -v the driver also says where it looked. It passes the option on, which is undone.
        let real_args = real_args()?;
        let ask = |first: Vec<OsString>| {
            let process = Process {
                args: [first, real_args.clone()].concat(),
                ..work.process(&action.commands[0])
            };
            io::Result::Ok(accepted(&work.outcome(work.run(process)?)?))
        };
        let Some(mut listing) = ask(words!["-###", "-v"])? else {
            return Ok(Outcome::failed());
        };
        for command in &mut listing.commands {
            if let Some(index) = command.args.iter().position(|arg| arg == "-v") {
                command.args.remove(index);
            }
        }
        // The linker wrapper gets it in several other spellings.
        if listing.commands.iter().any(ListedCommand::is_wrapper) {
            listing.commands = ask(words!["-###"])?.unwrap_or_default().commands;
        }
        wrapper::look_inside(work, &mut listing)?;
        let (tools, discovered) = tools_and_inputs(work, clang, args, &listing);
        let answer = encode(&Planned { plan: interpret(&listing), tools })?;
        Ok(Outcome::answering(answer).depending_on(discovered))
    };
    let outcome = executor.run_by(&action, &ask)?;
    Ok(outcome.status.success().then(|| decode(&outcome.printed.answer)).transpose()?)
}

fn tools_and_inputs(
    work: &Work,
    clang: &Compiler,
    args: &[OsString],
    listing: &Listing,
) -> (Tools, std::result::Result<Vec<Arc<Inputs>>, Unrecordable>) {
    if !work.lane.executor.has_cache() {
        return (Tools::default(), Ok(Vec::new()));
    }
    let mut programs: Vec<OsString> =
        listing.commands.iter().map(|command| command.program.clone().into()).collect();
    programs.retain(|program| !contains(program.bytes(), "clang-offload-bundler"));
    programs.sort();
    programs.dedup();
    match identify(work.lane, &programs) {
        Ok((tools, inputs)) => {
            let consulted = what_was_consulted(work.lane.executor, clang, args, listing);
            (tools, consulted.map(|consulted| [inputs, vec![Arc::new(consulted)]].concat()))
        }
        Err(why) => (Tools::unique(), Err(why)),
    }
}

/// The error for `args`, which clang refuses, and what it says of them.
pub(crate) fn refusal(
    executor: &Executor,
    clang: &Compiler,
    args: &[OsString],
) -> (Vec<u8>, Error) {
    let said = question("clang", clang, args).and_then(|action| executor.run(&action));
    let said = said.map(|outcome| Listing::parse(&outcome.printed.messages).messages);
    (
        said.unwrap_or_default(),
        Error::user("clang refuses the options", "its message above says which"),
    )
}

fn question(subject: &str, clang: &Compiler, args: &[OsString]) -> io::Result<Action> {
    let environment = if clang.is_script { Environment::inherited() } else { driver_environment() };
    Ok(Action {
        environment: environment.with(STARTED_BY_FATCC, "1"),
        facts: vec![Key::new("folder").text(std::env::current_dir()?).finish()],
        ..action(subject, "plan", &clang.path, [words!["-###"], args.to_vec()].concat())
    })
}

fn accepted(answer: &Outcome) -> Option<Listing> {
    let listing = Listing::parse(&answer.printed.messages);
    (answer.status.success() && !listing.has_errors()).then_some(listing)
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
    executor: &Executor,
    clang: &Compiler,
    args: &[OsString],
    listing: &Listing,
) -> std::result::Result<Inputs, Unrecordable> {
    if clang.is_script {
        return Err(Unrecordable::because(&clang.path, "is a script"));
    }
    let mut recorder = Recorder::new(executor.epoch());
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
    places.extend(listing.consulted.iter().cloned());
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
    // Each line of such a file is split by itself, and may be a comment.
    let text = crate::bytes::plain_lines(&text);
    let joined = crate::bytes::replace(&text, b"\\\n", b"");
    if joined.len() < text.len() && text.contains(&b'#') {
        return Err(unclear());
    }
    let lines = joined.split(|&byte| byte == b'\n');
    for word in
        lines.filter(|line| !line.trim_ascii_start().starts_with(b"#")).flat_map(response::split)
    {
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
