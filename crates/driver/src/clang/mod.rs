//! Talking to clang: asking for its plan, and taking its `-cc1` lines apart.

mod cc1;
mod cc1_options;
mod dry_run;
mod known_options;
mod listing;
mod wrapper;

use std::ffi::OsString;
use std::path::Path;

use fatcc_engine::{Action, Arg, Command, Environment};
use md5::{Digest as _, Md5};

pub(crate) use self::cc1::{Cc1, Cc1Option};
pub(crate) use self::cc1_options::{Class, Effect, SearchKind};
pub(crate) use self::dry_run::{
    Planned, dry_run, dry_run_through_wrapper, planned, planned_as, refusal,
};
pub(crate) use self::known_options::first_unknown;
pub(crate) use self::listing::{ListedCommand, Listing, quote};
use crate::bytes::words;

/// An action that runs one of LLVM's tools.
pub(crate) fn action(
    subject: impl Into<String>,
    kind: &'static str,
    program: &Path,
    args: impl IntoIterator<Item: Into<Arg>>,
) -> Action {
    Action { environment: tool_environment(), ..Action::new(subject, kind, command(program, args)) }
}

pub(crate) fn command(program: &Path, args: impl IntoIterator<Item: Into<Arg>>) -> Command {
    let command = Command::new(program, args);
    // These choose the tool's personality, before it reads response files.
    let leading_args = match command.args.first().and_then(|first| first.text.to_str()) {
        Some("-cc1") => 1,
        Some("-flavor") => 2,
        _ => 0,
    };
    Command { leading_args, ..command }
}

/// The `-cc1` options that write every file that is read to `depfile`, for [`crate::depfile::parse`].
pub(crate) fn list_headers(depfile: &Path) -> Vec<OsString> {
    words!["-dependency-file", depfile, "-MT", "x", "-sys-header-deps"]
}

/// What stands for a unit ID in the names of symbols.
pub(crate) fn unit_hash(id: &[u8]) -> String {
    format!("{:x}", u128::from_le_bytes(Md5::digest(id).into()) as u64)
}

/// That of LLVM's interface for pass plugins.
pub(crate) fn plugin_version(release: Option<u32>) -> u32 {
    if release < Some(22) { 1 } else { 2 }
}

/// The driver has turned the variables that matter into options.
pub(crate) fn tool_environment() -> Environment {
    // LLVM's tools spend a sixth of their time on page faults, which huge pages save.
    Environment::minimal()
        .with("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x1000000")
}

/// Has the bundler write format 2, which more releases of ROCm read, unless the user has chosen one.
pub(crate) fn with_old_compression(environment: Environment) -> Environment {
    const VARIABLE: &str = "COMPRESSED_BUNDLE_FORMAT_VERSION";
    if std::env::var_os(VARIABLE).is_some() { environment } else { environment.with(VARIABLE, "2") }
}
