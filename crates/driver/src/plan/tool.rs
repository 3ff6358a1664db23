//! The commands that follow clang, with slots in place of their files.

use std::ffi::OsStr;

use fatcc_engine::{Arg, Command, FileId};

use crate::bytes::{Word, contains, os};
use crate::clang::{self, ListedCommand};

/// The texts before and after `file` in an argument that names it, as `--image=file=FILE,arch=gfx90a` does.
pub(super) fn around_file<'a>(arg: &'a OsStr, file: &OsStr) -> Option<(&'a OsStr, &'a OsStr)> {
    let start = memchr::memmem::rfind(arg.bytes(), file.bytes())?;
    let (before, after) = (&arg.bytes()[..start], &arg.bytes()[start + file.len()..]);
    (matches!(before, [] | [.., b'=']) && matches!(after, [] | [b',', ..]))
        .then(|| (os(before), os(after)))
}

/// `listed`, with slots for these files.
pub(crate) fn with_slots(listed: &ListedCommand, inputs: &[&OsStr], output: &OsStr) -> Command {
    let describe = |arg: &OsStr| {
        let inputs = inputs.iter().enumerate().map(|(number, &path)| (path, FileId::Input(number)));
        let filled = inputs.chain([(output, FileId::Output(0))]).find_map(|(path, file)| {
            let (text, after) = around_file(arg, path)?;
            Some(Arg { text: text.into(), file: Some(file), after: after.into() })
        });
        filled.unwrap_or_else(|| arg.to_owned().into())
    };
    clang::command(&listed.program, listed.args.iter().map(|arg| describe(arg)))
}

/// Whether it reads and writes no files but those in its slots.
pub(crate) fn lld_is_self_contained(command: &Command) -> bool {
    const FLAGS: [&str; 7] = [
        "--start-lib",
        "--end-lib",
        "-o",
        "-shared",
        "--no-undefined",
        "--whole-archive",
        "--no-whole-archive",
    ];
    const WITH_VALUE: [&str; 2] = ["-flavor", "-m"];
    const PREFIXES: [&str; 3] = ["-plugin-opt=", "--lto-", "--compress-debug-sections="];
    let mut args = command.args.iter().filter(|arg| arg.file.is_none()).map(|arg| &arg.text);
    let names_no_file = |arg: &OsStr| !mentions(arg, &["/", "file", "-dir", "-path", "save-temps"]);
    while let Some(arg) = args.next() {
        let is_plain = FLAGS.iter().any(|flag| arg == flag)
            || (WITH_VALUE.iter().any(|flag| arg == flag) && args.next().is_some())
            || (arg == "-mllvm" && args.next().is_some_and(|value| names_no_file(value)))
|| (PREFIXES.iter().any(|prefix| arg.begins(prefix)) && names_no_file(arg))
// A folder of libraries is not read without a `-l`.
            || arg.begins("-L");
        if !is_plain {
            return false;
        }
    }
    true
}

/// The same for ptxas and fatbinary.
pub(super) fn nvidias_is_self_contained(command: &Command) -> bool {
    let mut args =
        command.args.iter().filter(|arg| arg.file.is_none() && arg.text != "--output-file");
    !args.any(|arg| mentions(&arg.text, &["/", "file", "-optf"]))
}

fn mentions(arg: &OsStr, signs: &[&str]) -> bool {
    signs.iter().any(|sign| contains(arg.bytes(), sign))
}
