//! The link: device code first, if it is relocatable, and then the host's by clang.

pub(super) mod device;
mod host_line;
mod layout;
mod relocatable;
mod units;
pub(super) mod wrapped;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use fatcc_engine::PartialOutput;

use super::invocation::Invocation;
use crate::bytes::words;
use crate::error::{Error, Result};
use crate::explanation::THE_LINK;
use crate::platform::Platform;

/// `objects` are what the HIP sources among the inputs have become.
pub(super) fn run(
    invocation: &Invocation,
    mut objects: Vec<Option<PathBuf>>,
    output: &Path,
) -> Result<()> {
    let Invocation { session, request, .. } = invocation;
    let mut extra = Vec::new();
    let mut linked = None;
    let mut clang_links_devices = false;
    let is_wrapped = request.platform == Platform::Amd
        && request.is_relocatable()
        && wrapped::is_used(invocation)?;
    if request.platform == Platform::Nvidia {
        clang_links_devices = request.is_relocatable();
        extra = super::cuda::link_options(invocation)?;
    } else if is_wrapped {
        clang_links_devices = true;
    } else if request.is_relocatable() {
        match relocatable::link(invocation, &mut objects, output)? {
            Ok(done) => {
                if !request.has_flag("--emit-static-lib") {
                    extra.push("-Wl,--no-whole-archive".into());
                }
                extra.extend(done.objects.iter().flat_map(|object| words!["-x", "none", object]));
                linked = Some(done);
            }
            Err(reason) => {
                session.left_to_clang("the device link", &reason);
                clang_links_devices = true;
            }
        }
    }
    extra.extend(runtime_options(invocation));
    let mut args = [invocation.whole_args(&objects, clang_links_devices), extra].concat();
    args.extend(layout::options(invocation, &args)?);
    let _partial = (!request.dry_run).then(|| PartialOutput::at(output));
    let ended = if is_wrapped {
        wrapped::link(invocation, args)
    } else {
        invocation.run_driver(THE_LINK, args)
    };
    ended.map_err(|error| {
        let inputs: Vec<PathBuf> = request.inputs().map(|input| input.path.clone()).collect();
        match units::find(&inputs).unwrap_or_default().first().filter(|_| !request.is_relocatable())
        {
            Some(unit) => Error::user(
                format!("{} has relocatable device code", unit.name),
                "link with -fgpu-rdc",
            ),
            None => error,
        }
    })?;
    if request.dry_run {
        return Ok(());
    }
    linked.map_or(Ok(()), |linked| linked.finish(output))?;
    host_line::drop_temporary_dependencies(&session.executor, request)
}

/// From release 23 on, clang looks for HIP's runtime only in `lib`, where distributions do not have it.
fn runtime_options(invocation: &Invocation) -> Vec<OsString> {
    let Invocation { request, toolchain, .. } = invocation;
    let is_wanted = toolchain.clang.version >= 23
        && request.platform == Platform::Amd
        && !["-r", "--emit-static-lib", "-no-hip-rt", "-nostdlib"]
            .iter()
            .any(|flag| request.has_flag(flag));
    let is_elsewhere =
        |runtime: &PathBuf| runtime.parent().is_some_and(|folder| !folder.ends_with("lib"));
    let runtime = is_wanted.then(|| toolchain.hip_runtime()).flatten().filter(is_elsewhere);
    runtime.map(|runtime| words!["-no-hip-rt", "-x", "none", runtime]).unwrap_or_default()
}
