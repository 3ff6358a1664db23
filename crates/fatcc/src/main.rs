//! The `fatcc` command.

mod assemble;
mod binaries;
mod cache;
mod cmake;
mod config;
mod doctor;
mod hipconfig;
mod install;
mod moment;
mod opencl;
mod report;
mod rtc_builtins;
mod terminal;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use fatcc_driver::{
    DEVICE_LINKER, Error, Launch, Persona, Result, Settings, compile, note_unchanged,
    relay_device_link, variable,
};
use fatcc_engine::{Server, SlotPool};
use fatcc_remote::Invalid;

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

FATCC_EXPLAIN=1 says what became of each file, and `fatcc config` lists all settings.";

/// A GPU compiler driver: clang's code, without the work that builds repeat.
#[derive(Parser)]
#[command(name = "fatcc", override_usage = USAGE, after_help = COMPILING, arg_required_else_help = true)]
enum Command {
    /// Show where the last build's time went, and what would make it faster
    Report(report::Args),
    /// Show each setting, its value, and where that comes from
    Config(config::Args),
    /// Show, prune or empty the cache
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
    /// Remove what `install` has laid out
    Uninstall {
        /// The default is the prefix of this program
        prefix: Option<PathBuf>,
    },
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
            terminal::error(&error);
            ExitCode::from(error.exit_code())
        }
    }
}

fn run(name: &OsStr, args: Vec<OsString>, pool: SlotPool) -> Result<()> {
    fatcc_engine::clean_up_on_signals().map_err(Error::Io)?;
    if args == [fatcc_engine::WORKER_COMMAND] {
        return fatcc_driver::work();
    }
    let settings = Settings::from_environment()
        .and_then(|settings| Ok(Settings { server: server(&settings)?, ..settings }));
    // It shows where a bad value comes from.
    if settings.is_err() && args == ["config"] {
        config::run(&config::Args::default(), None)?;
    }
    let settings = settings?;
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

fn server(settings: &Settings) -> Result<Option<Arc<dyn Server>>> {
    fatcc_remote::server(variable, settings.remote_size).map_err(|Invalid { setting, expected }| {
        Error::user(
            format!("the setting {setting} cannot be used"),
            format!("set it to {expected}"),
        )
    })
}

/// It is an error if `word` is neither an option nor anything like a file.
fn check_not_mistyped(word: &OsStr) -> Result<()> {
    let is_bare = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && !word.contains(['.', '/'])
            && Path::new(word).symlink_metadata().is_err()
    };
    let Some(word) = word.to_str().filter(is_bare) else { return Ok(()) };
    let command = Command::command();
    let commands = command.get_subcommands().filter(|command| !command.is_hide_set());
    // `fatcc stats` means `fatcc cache stats`.
    let names = commands.flat_map(|command| {
        let (name, inner) =
            (command.get_name(), command.get_subcommands().map(clap::Command::get_name));
        [(name, name.to_owned())]
            .into_iter()
            .chain(inner.map(move |inner| (inner, format!("{name} {inner}"))))
    });
    let distances = names.map(|(name, whole)| (strsim::damerau_levenshtein(name, word), whole));
    let remedy = match distances.min().filter(|&(distance, _)| distance <= word.len().div_ceil(4)) {
        Some((_, close)) => format!("did you mean `fatcc {close}`?"),
        None => "`fatcc --help` lists the commands".into(),
    };
    Err(Error::user(format!("'{word}' is no command of fatcc, no file and no compiler"), remedy))
}

fn run_as_fatcc(mut args: Vec<OsString>, settings: &Settings, pool: SlotPool) -> Result<()> {
    let is_ours = |first: &str| {
        ["help", "--help", "-h"].contains(&first)
            || <Command as clap::Subcommand>::has_subcommand(first)
    };
    if let Some(first) = args.first().filter(|first| !first.to_str().is_some_and(is_ours)) {
        // These are programs too, but nobody would launch them.
        if args == ["clear"] || args == ["dir"] {
            check_not_mistyped(first)?;
        }
        return match Launch::of(first) {
            None => check_not_mistyped(first)
                .and_then(|()| compile(Persona::Hipcc, args, settings, pool)),
            Some(Launch::As(persona)) => compile(persona, args.split_off(1), settings, pool),
            Some(Launch::Unchanged(program)) => {
                let name = program.file_name().unwrap_or_default().display();
                note_unchanged(
                    settings,
                    &program,
                    &args[1..],
                    &format!("{name} runs unchanged: fatcc speeds up only clang and hipcc"),
                );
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
        Command::Report(args) => report::run(&args, settings),
        Command::Config(args) => config::run(&args, settings.cache_folder.as_deref()),
        Command::Uninstall { prefix } => install::uninstall(prefix, settings),
        Command::Cache(action) => cache::run(action, settings),
        Command::Assemble(args) => assemble::run(args, settings, pool),
        Command::Inspect(args) => with_one_for_no(binaries::inspect::run(args)),
        Command::Extract(args) => binaries::extract::run(&args),
        Command::Diff(args) => with_one_for_no(binaries::diff::run(&args)),
        Command::Thin(args) => binaries::thin::run(&args),
        Command::Bundle { args } => binaries::bundler::run(args),
        Command::Opencl(args) => opencl::run(args, settings, pool),
        Command::Install { prefix } => install::run(&prefix, &Command::command()),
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
        terminal::error(&error);
        if matches!(error, Error::Reported(_)) { error } else { Error::Reported(2) }
    })
}
