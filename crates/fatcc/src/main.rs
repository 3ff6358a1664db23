//! The `fatcc` command.

mod cache;
mod report;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use fatcc_driver::{Error, Result, Settings};
use fatcc_engine::Sharing;

const USAGE: &str = "\
fatcc [OPTIONS] FILE...    Compile and link, with hipcc's and clang's options
       fatcc COMMAND";

const COMPILING: &str = "\
Compiling:
  fatcc --offload-arch=gfx90a --offload-arch=gfx1100 -c kernel.hip
  fatcc --offload-arch=gfx1100 main.hip util.cpp -o app

  --offload-arch=ID[,ID]  The GPUs to compile for
  --genco                 Write only the device code, as a bundle
  --offload-compress      Compress the device code
  -parallel-jobs=N        Run at most N compilers at a time
  -###                    Print the plan and run nothing
  --help-hidden           List clang's options, all of which are passed on

Environment:
  FATCC_CLANG, ROCM_PATH, HIP_CLANG_PATH            Choose the toolchain
  FATCC_CACHE=0, FATCC_CACHE_DIR, FATCC_CACHE_SIZE  Turn off, move or limit the cache
  FATCC_JOBS=N                                      Run at most N compilers at a time
  FATCC_EXPLAIN=1, FATCC_TRACE=FILE                 Say why each job ran; write a timeline";

/// A GPU compiler driver: clang's code, several times faster than hipcc.
#[derive(Parser)]
#[command(name = "fatcc", override_usage = USAGE, after_help = COMPILING, arg_required_else_help = true)]
enum Command {
    /// Show or empty the cache
    #[command(subcommand)]
    Cache(cache::Action),
}

fn main() -> ExitCode {
    #[allow(unsafe_code)]
    // SAFETY: no file has been opened yet.
    let sharing = unsafe { Sharing::from_environment() };
    match run(std::env::args_os().skip(1).collect(), sharing) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report::error(&error);
            ExitCode::from(error.exit_code())
        }
    }
}

fn run(args: Vec<OsString>, sharing: Sharing) -> Result<()> {
    fatcc_engine::clean_up_on_signals().map_err(Error::Io)?;
    let settings = Settings::from_environment()?;
    let is_ours = |first: &str| {
        ["help", "--help", "-h"].contains(&first)
            || <Command as clap::Subcommand>::has_subcommand(first)
    };
    if args.first().is_some_and(|first| !first.to_str().is_some_and(is_ours)) {
        return fatcc_driver::compile(args, &settings, sharing);
    }
    match Command::parse() {
        Command::Cache(action) => cache::run(action, &settings),
    }
}
