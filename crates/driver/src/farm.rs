//! Jobs on a build farm, at both ends. A worker needs only the toolchain: fatcc sends itself along,
//! to check there that the tools are the same before it runs them.

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use fatcc_engine::{Blob, Digest, Entry, Fault, NoResult, RemoteJob, RemoteMode, Roots, Sharing};
use serde::{Deserialize, Serialize};

use crate::bytes::words;
use crate::clang::{self, Command};
use crate::context::{Context, Step};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::toolchain::Toolchain;

/// The argument with which a worker starts fatcc.
pub const WORKER_COMMAND: &str = "farm-job";
/// The file that a job's command must write.
pub(crate) const OUTPUT: &str = "output";
const ORDER: &str = "order";

/// With less bitcode, the way to a worker and back takes about as long as the job.
const SMALLEST: u64 = 32 << 10;
const HAS_MESSAGES: u8 = 80;
const TOOLS_DIFFER: u8 = 81;
const TOOL_WAS_KILLED: u8 = 82;

#[derive(Serialize, Deserialize)]
struct Order {
    tools: Digest,
    program: OsString,
    args: Vec<OsString>,
}

/// Has a worker run `command` beside `inputs`, under their new names, and says whether that has
/// written `output`. A job that fails or prints anything is left to be run here, for its messages.
pub(crate) fn run(
    cx: &Context,
    step: Step,
    command: impl FnOnce() -> Option<Command>,
    inputs: &[(String, &Path)],
    output: &Path,
) -> bool {
    let ran = cx.ask_remote(step, RemoteMode::Execute, ["job run", "job kept here"], |remote| {
        let kept = |why: &str| NoResult::Miss(why.into());
        let weight = inputs
            .iter()
            .filter_map(|(_, path)| path.metadata().ok())
            .map(|status| status.len())
            .sum();
        if weight < SMALLEST {
            return Err(kept("it is too small to gain"));
        }
        let job = command().and_then(|command| job(cx, command, inputs, weight));
        remote.execute(
            &job.ok_or_else(|| kept("it needs more than its bitcode"))?,
            output,
            workers_fault,
        )
    });
    ran.is_some()
}

fn workers_fault(exit_code: i32) -> Option<Fault> {
    Some(match u8::try_from(exit_code) {
        Ok(0 | HAS_MESSAGES) => return None,
        Ok(TOOLS_DIFFER) => Fault::Lasting("a worker refused a job, because its clang, lld or their libraries differ from those here".into()),
        Ok(1 | 126 | 127) => Fault::Lasting(format!("a worker cannot run fatcc (exit code {exit_code})")),
        _ => Fault::Single("a job was killed on its worker".into()),
    })
}

fn job(
    cx: &Context,
    Command { program, args }: Command,
    files: &[(String, &Path)],
    weight: u64,
) -> Option<RemoteJob> {
    let order = Order { tools: clang::tools(cx, &[&program])?, program: program.into(), args };
    let mut inputs = vec![(ORDER.into(), Blob::Bytes(postcard::to_stdvec(&order).ok()?.into()))];
    for (name, path) in files.iter().chain([&("fatcc".into(), Path::new("/proc/self/exe"))]) {
        inputs.push((name.clone(), Blob::File(Arc::new(File::open(path).ok()?))));
    }
    let variables = clang::tool_environment().variables.into_iter();
    let environment =
        variables.map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Some(RemoteJob {
        args: vec!["./fatcc".into(), WORKER_COMMAND.into()],
        environment: environment.collect::<Option<_>>()?,
        inputs,
        output: OUTPUT.into(),
        weight,
    })
}

/// Carries out the order in the working folder.
pub fn work() -> Result<()> {
    let Ok(Order { tools, program, args }) = postcard::from_bytes(&fs_err::read(ORDER)?) else {
        return Err(Error::user(
            "the order cannot be read",
            "leave this command to the workers of a build farm",
        ));
    };
    // The worker has shared out its cores already.
    let cx = Context::new(&Settings::for_worker(), Sharing::Serial, None, None);
    let program = Path::new(&program);
    if clang::identity(&cx, &[program]) != Some(tools) {
        return Err(Error::Reported(TOOLS_DIFFER));
    }
    let finished = cx.engine.run(&clang::job(&cx, "job".into(), program, args)?)?;
    match finished.status.code() {
        Some(0) if finished.stderr.is_empty() => Ok(()),
        Some(_) => Err(Error::Reported(HAS_MESSAGES)),
        None => Err(Error::Reported(TOOL_WAS_KILLED)),
    }
}

/// Tries all that the remote's mode allows, whatever went wrong before, and says what works.
pub fn check_remote(settings: &Settings) -> Result<String> {
    let cx = Context::new(settings, Sharing::Machine, None, None);
    let Some((remote, server)) = cx.engine.remote().zip(settings.server.as_ref()) else {
        return Err(Error::user(
            "it is not used, because there is no cache",
            "turn the cache on, or unset FATCC_REMOTE",
        ));
    };
    let failed = |remedy: &'static str| {
        move |(NoResult::Miss(why) | NoResult::Fault(why) | NoResult::Resting(why))| {
            Error::user(format!("{}: {why}", server.name()), remedy)
        }
    };
    remote.end_rest();
    let key = clang::unique_tools();
    if let Err(fault @ NoResult::Fault(_)) = remote.get::<()>(key, &Roots::default()) {
        return Err(failed(
            "check that it runs, and the address, instance, headers and certificates",
        )(fault));
    }
    let mut works = "read from";
    if remote.mode() >= RemoteMode::Write {
        let written = remote.put(key, &Roots::default(), &Entry::of((), Vec::new()));
        written
            .and_then(|()| remote.get::<()>(key, &Roots::default()))
            .map_err(failed("get the right to write there, or set FATCC_REMOTE_MODE=read"))?;
        works = "read from and written to";
    }
    if remote.mode() == RemoteMode::Execute {
        let clang = Toolchain::for_request(&Default::default())?.clang.path.canonicalize()?;
        let args =
            words!["-cc1", "-E", format!("-DUNIQUE={key}"), "-o", OUTPUT, "-x", "c", "/dev/null"];
        let job = job(&cx, Command { program: clang, args }, &[], 0).ok_or_else(|| {
            Error::user("clang cannot be fingerprinted", "set FATCC_CLANG to the real clang")
        })?;
        let ran = remote.execute(&job, &cx.engine.scratch_folder()?.join(OUTPUT), workers_fault);
        ran.map_err(failed("start workers that have this toolchain at the same paths and match FATCC_REMOTE_PLATFORM"))?;
        works = "read from and written to, and runs jobs with this clang";
    }
    Ok(format!("{} can be {works}", server.name()))
}
