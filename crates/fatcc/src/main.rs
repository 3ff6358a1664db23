//! The `fatcc` command.

mod assemble;
mod binaries;
mod cache;
mod cmake;
mod doctor;
mod hipconfig;
mod install;
mod opencl;
mod report;
mod rtc_builtins;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use fatcc_driver::{
    DEVICE_LINKER, Error, Launch, Persona, Result, Settings, compile, relay_device_link, variable,
};
use fatcc_engine::{Server, SlotPool};
use fatcc_remote::{Client, Config, Invalid};

const USAGE: &str = "\
fatcc [OPTIONS] FILE...    Compile and link, with hipcc's and clang's options
       fatcc COMPILER [ARGS]...   Be a launcher for clang or hipcc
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
  FATCC_SNAPSHOTS=0                                 Leave no paused compilers behind
  FATCC_REMOTE, FATCC_REMOTE_MODE                   Share the cache, or use a build farm
  FATCC_JOBS=N                                      Run at most N compilers at a time
  FATCC_EXPLAIN=1, FATCC_TRACE=FILE                 Say why each job ran; write a timeline
  FATCC_VERIFY=1                                    Also run plain clang, and compare";

/// A GPU compiler driver: clang's code, several times faster than hipcc.
#[derive(Parser)]
#[command(name = "fatcc", override_usage = USAGE, after_help = COMPILING, arg_required_else_help = true)]
enum Command {
    /// Show or empty the cache
    #[command(subcommand)]
    Cache(cache::Action),
    /// Turn device bitcode, assembly or code objects into a host object
    Assemble(assemble::Args),
    /// Show the targets and kernels of a binary, or what a GPU would run
    Inspect(binaries::inspect::Args),
    /// Write a binary's code objects to a folder
    Extract(binaries::extract::Args),
    /// Show the kernels that differ between two binaries, and exit with 1 if any do
    Diff(binaries::diff::Args),
    /// Drop the code for other GPUs from a binary
    Thin(binaries::thin::Args),
    /// Do what clang-offload-bundler does, with its options
    #[command(disable_help_flag = true)]
    Bundle {
        #[arg(allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Check the toolchain, GPUs and cache, and name the remedy for each problem
    Doctor,
    /// Compile OpenCL C to SPIR-V, to a device's own binary, or for AMD GPUs
    Opencl(opencl::Args),
    /// Write the header that kernels get when they are compiled at run time
    RtcBuiltins(rtc_builtins::Args),
    /// Lay out fatcc, its CMake packages and its other names under a prefix
    Install { prefix: PathBuf },
    #[command(hide = true)]
    OpenclDevice { name: String },
    #[command(hide = true)]
    CmakeFacts {
        #[arg(long)]
        compiler: OsString,
    },
}

fn main() -> ExitCode {
    #[allow(unsafe_code)]
    // SAFETY: no file has been opened yet.
    let pool = unsafe { SlotPool::from_environment() };
    fatcc_engine::limits::allow_many_open_files();
    let mut args = std::env::args_os();
    let name = PathBuf::from(args.next().unwrap_or_default());
    let result = match name.ends_with(DEVICE_LINKER) {
        true => relay_device_link(&name, args.collect()),
        false => run(name.file_name().unwrap_or_default(), args.collect(), pool),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report::error(&error);
            ExitCode::from(error.exit_code())
        }
    }
}

fn run(name: &OsStr, args: Vec<OsString>, pool: SlotPool) -> Result<()> {
    fatcc_engine::clean_up_on_signals().map_err(Error::Io)?;
    if args == [fatcc_engine::WORKER_COMMAND] {
        return fatcc_driver::work();
    }
    let settings = Settings { server: server()?, ..Settings::from_environment()? };
    cmake::announce_package(&args)?;
    match (name.to_str(), Persona::called(name)) {
        (Some("cl_offline_compiler" | "cl_offline_compiler.sh"), _) => {
            run_as_fatcc([vec!["opencl".into()], args].concat(), &settings, pool)
        }
        (Some("roc-obj-ls"), _) => binaries::roc_obj::list(),
        (Some("roc-obj-extract"), _) => binaries::roc_obj::extract(),
        (Some(name), _) if name.starts_with("clang-offload-bundler") => {
            binaries::bundler::run(args)
        }
        (Some("hipconfig"), _) => hipconfig::run(&args),
        (Some("hc-kernel-assemble"), _) => assemble::run_as_script(&settings, pool),
        (_, Some(Persona::Hipcc)) if args.is_empty() => {
            Err(Error::user("no arguments were given", "see hipcc --help"))
        }
        (_, Some(persona)) => compile(persona, args, &settings, pool),
        _ => run_as_fatcc(args, &settings, pool),
    }
}

fn server() -> Result<Option<Arc<dyn Server>>> {
    let config = Config::read(variable).map_err(|Invalid { setting, expected }| {
        Error::user(
            format!("the setting {setting} cannot be used"),
            format!("set it to {expected}"),
        )
    })?;
    Ok(config.map(|config| Arc::new(Client::new(config)) as _))
}

fn run_as_fatcc(mut args: Vec<OsString>, settings: &Settings, pool: SlotPool) -> Result<()> {
    let is_ours = |first: &str| {
        ["help", "--help", "-h"].contains(&first)
            || <Command as clap::Subcommand>::has_subcommand(first)
    };
    if let Some(first) = args.first().filter(|first| !first.to_str().is_some_and(is_ours)) {
        return match Launch::of(first) {
            None => compile(Persona::Hipcc, args, settings, pool),
            Some(Launch::As(persona)) => compile(persona, args.split_off(1), settings, pool),
            Some(Launch::Unchanged(program)) => {
                let error = std::process::Command::new(&program).args(&args[1..]).exec();
                Err(Error::user(
                    format!("cannot run {}: {error}", program.display()),
                    "name a compiler, or an input",
                ))
            }
        };
    }
    if args.first().is_some_and(|first| first == "opencl") {
        args = opencl::with_options_last(args);
    }
    match Command::parse_from([vec!["fatcc".into()], args].concat()) {
        Command::Cache(action) => cache::run(action, settings),
        Command::Assemble(args) => assemble::run(args, settings, pool),
        Command::Inspect(args) => with_one_for_no(binaries::inspect::run(args)),
        Command::Extract(args) => binaries::extract::run(&args),
        Command::Diff(args) => with_one_for_no(binaries::diff::run(&args)),
        Command::Thin(args) => binaries::thin::run(&args),
        Command::Bundle { args } => binaries::bundler::run(args),
        Command::Opencl(args) => opencl::run(args, settings, pool),
        Command::Install { prefix } => install::run(&prefix, Command::command()),
        Command::CmakeFacts { compiler } => cmake::print_facts(compiler.as_ref()),
        Command::OpenclDevice { name } => {
            Ok(std::io::stdout()
                .write_all(fatcc_driver::describe_opencl_device(&name).as_bytes())?)
        }
        Command::RtcBuiltins(args) => rtc_builtins::run(&args, settings, pool),
        Command::Doctor => doctor::run(settings),
    }
}

/// Where exit code 1 is an answer, a failure has 2.
fn with_one_for_no(result: Result<()>) -> Result<()> {
    result.map_err(|error| {
        report::error(&error);
        if matches!(error, Error::Reported(_)) { error } else { Error::Reported(2) }
    })
}
