//! Stands for a link to fatcc in a wheel, which cannot hold links: it becomes fatcc, under its own name.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let error = std::env::current_exe().map_or_else(
        |error| error,
        |own| {
            // It is the environment's `bin/fatcc`, or in `libexec/fatcc` of the prefix.
            let path = if own.ends_with("bin/fatcc") {
                "../lib/fatcc/bin/fatcc"
            } else {
                "../../bin/fatcc"
            };
            let (program, mut args) = (own.with_file_name(path), std::env::args_os());
            let error =
                Command::new(&program).arg0(args.next().unwrap_or_default()).args(args).exec();
            io::Error::other(format!("cannot run {}: {error}", program.display()))
        },
    );
    eprintln!(
        "fatcc: error: {error}\nfatcc: hint: run `pip install --force-reinstall` on fatcc's wheel"
    );
    ExitCode::FAILURE
}
