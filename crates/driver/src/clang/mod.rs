//! Talking to clang: asking for its plan, and taking its `-cc1` lines apart.

mod cc1;
mod cc1_options;
mod dry_run;
mod identity;
mod listing;

use std::ffi::OsString;
use std::io;
use std::path::Path;

use fatcc_engine::{Environment, Job, Key};

pub(crate) use self::cc1::{Cc1, Cc1Option};
pub(crate) use self::cc1_options::{Class, Effect, SearchKind};
pub(crate) use self::dry_run::{DryRun, dry_run, planned, planned_as, refusal};
pub(crate) use self::identity::{identity, tools, unique_tools};
pub(crate) use self::listing::{Command, Listing, quote};
use crate::args::response;
use crate::bytes::{joined, words};
use crate::context::Context;

/// Well below Linux's limits on one argument and on all together.
const LONGEST_COMMAND_LINE: usize = 100_000;

/// A job for one of LLVM's tools, whose result may be cached.
pub(crate) fn job(
    cx: &Context,
    name: String,
    program: &Path,
    args: Vec<OsString>,
) -> io::Result<Job> {
    if cx.echo {
        cx.print(&quote(&Command { program: program.into(), args: args.clone() }));
    }
    let mut job =
        Job { name, program: program.into(), args, environment: tool_environment(), stdin: None };
    if job.args.iter().map(|arg| arg.len() + 1).sum::<usize>() > LONGEST_COMMAND_LINE {
        // These choose the tool's personality, before it reads response files.
        let kept = match job.args[0].to_str() {
            Some("-cc1") => 1,
            Some("-flavor") => 2,
            _ => 0,
        };
        let file = cx.engine.scratch_folder()?.join("arguments");
        fs_err::write(&file, response::join(&job.args.split_off(kept)))?;
        job.args.push(joined("@", file));
    }
    Ok(job)
}

/// The `-cc1` options that write every file that is read to `depfile`, for [`crate::depfile::parse`].
pub(crate) fn list_headers(depfile: &Path) -> Vec<OsString> {
    words!["-dependency-file", depfile, "-MT", "x", "-sys-header-deps"]
}

/// Adds the environment that every [`job`] has.
pub(crate) fn add_environment(key: Key) -> Key {
    tool_environment().add_to(key)
}

/// The driver has turned the variables that matter into options. What is left lets a tool start
/// and tell the time.
pub(crate) fn tool_environment() -> Environment {
    Environment::reduced(|name| ["LD_LIBRARY_PATH", "LD_PRELOAD", "TZ"].contains(&name))
        // LLVM's tools spend a sixth of their time on page faults, which huge pages save.
        .with("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x1000000")
}
