//! Has lld optimise its bitcode, and then generates the code kernel by kernel.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use fatcc_engine::{Action, FileId, Finished, Work};
use fatcc_snapshot::{Checkpoint, Event, Generator, Launcher, Order, Task};

use super::disguise::Disguise;
use super::kernels::{self, LLD_OBJECT, Tool};
use crate::bytes::{Word, contains, joined, words};

/// What lld calls the module that it has linked together.
const MODULE: &str = "ld-temp.o";
/// How the options start that choose lld's levels and its GPU. Any other `-plugin-opt=` is for LLVM itself.
const SETTINGS: [&str; 3] = ["O", "mcpu=", "mattr="];

/// Whether the action's command links `pieces`, and makes one piece of code from them.
pub(super) fn may_cut(action: &Action, pieces: &[Vec<u8>]) -> bool {
    let args: Vec<&OsString> = action.commands[0].args.iter().map(|arg| &arg.text).collect();
    let of_plugin = args
        .iter()
        .filter_map(|arg| arg.after("-plugin-opt="))
        .filter(|option| !SETTINGS.iter().any(|start| option.begins(start)));
    let for_llvm =
        args.windows(2).filter(|pair| pair[0] == "-mllvm").map(|pair| pair[1].as_os_str());
    let is_usual = |arg: &&OsString| match arg.after("--lto-") {
        Some(option) => option == "partitions=1" || option.begins("O") || option.begins("CGO"),
        None => **arg != "--start-lib",
    };
    let release = pieces.first().and_then(|piece| fatcc_ir::llvm_version(piece).ok());
    pieces.iter().map(Vec::len).sum::<usize>() >= kernels::FEWEST_BYTES
        && args.iter().all(is_usual)
        && kernels::knows(release)
        && kernels::allows(of_plugin.chain(for_llvm))
        && pieces
            .iter()
            .all(|piece| fatcc_ir::source_checksums(piece).is_ok_and(|sums| sums.is_empty()))
        && !pieces.iter().any(|piece| fatcc_ir::has_assembler_directives(piece))
// lld drops those, but not when it is told to save its module.
&& pieces.iter().all(|piece| fatcc_ir::has_value_names(piece) == Ok(false))
}

/// Does the work, whose inputs are `pieces`.
pub(super) fn link(work: &Work, launcher: &Launcher, pieces: &[Vec<u8>]) -> io::Result<Finished> {
    let Action { commands, environment, label, .. } = work.action;
    // Each fork works in a folder of its own.
    let output = PathBuf::from(work.path(FileId::Output(0)).file_name().unwrap_or_default());
    let place = |file| {
        if file == FileId::Output(0) {
            Ok(output.clone())
        } else {
            std::path::absolute(work.path(file))
        }
    };
    let mut process = commands[0].process(environment, |file| place(file).unwrap_or_default());
    process.args.extend(words![
        "--threads=1",
        "--save-temps=precodegen",
        joined("--lto-obj-path=", LLD_OBJECT)
    ]);
    let (mut task, bitcode) = (Task::new()?, work.folder.join("bitcode"));
    (task.folder, task.bitcode) = (Some(work.folder.clone()), Some(File::create(&bitcode)?));
    task.request.generator = Some(Generator::Lld(".precodegen.bc".into()));
    task.request.checkpoint =
        Some(Checkpoint { input: MODULE.into(), triple: "amdgcn".into(), ..Checkpoint::default() });
    let mut fork = launcher.fork_tool(work, &process, task)?;
    if let Event::Ended(finished) = fork.wait(|_| label.job("lld's optimiser"))? {
        return Ok(finished);
    }

    // The inputs are no part of a kernel's key.
    let mut command = commands[0].clone();
    command.args.retain(|arg| arg.file.is_none());
    let identity =
        Action { commands: vec![command], inputs: Vec::new(), ..work.action.clone() }.key();
    let (messages, tool) = (
        fork.messages()?,
        Tool {
            identity,
            disguise: &Disguise::default(),
            on_worker: None,
            has_function_sections: true,
        },
    );
    let may_go_on = !contains(&messages, "error: ");
    if let Some(object) = may_go_on
        .then(|| kernels::generate(work, &mut fork, &bitcode, tool, &known_symbols(pieces)))
        .transpose()?
        .flatten()
    {
        let joined = work.folder.join("joined");
        object.write_to(&mut File::create(&joined)?)?;
        let mut command = commands[0].clone();
        command.args.retain(|arg| !matches!(arg.file, Some(FileId::Input(1..))));
        let mut process = command.process(environment, |file| {
            if file == FileId::Input(0) { joined.clone() } else { work.path(file) }
        });
        process.args.push("--threads=1".into());
        let linked = launcher.run_tool(work, process)?;
        if linked.status.success() && linked.stderr.is_empty() {
            return Ok(Finished { stderr: messages, ..linked });
        }
    }
    fork.resume(&Order::Finish)?;
    match fork.wait(|_| label.job(label.kind))? {
        Event::Ended(finished) => Ok(finished),
        _ => Err(io::Error::other("lld has not ended")),
    }
}

/// In the order in which lld meets them: for each file, what it defines first, and functions first.
fn known_symbols(pieces: &[Vec<u8>]) -> Vec<&[u8]> {
    let of_piece = |piece| {
        let mut symbols = fatcc_ir::symbols(piece).unwrap_or_default();
        symbols.sort_by_key(|symbol| (!symbol.is_defined, !symbol.is_function));
        symbols.into_iter().filter(|symbol| !symbol.is_local).map(|symbol| symbol.name)
    };
    pieces.iter().map(Vec::as_slice).flat_map(of_piece).collect()
}
