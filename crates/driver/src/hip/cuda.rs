//! What a command for NVIDIA's GPUs has of its own.

use std::ffi::OsString;
use std::path::Path;

use fatbin::{Data, host_object};
use fatcc_engine::write_output;

use super::invocation::Invocation;
use crate::bytes::{contains, joined, words};
use crate::error::{Error, Result};
use crate::messages::without_colour;

/// What follows the user's arguments in a link.
pub(super) fn link_options(invocation: &Invocation) -> Result<Vec<OsString>> {
    let Invocation { request, toolchain, .. } = invocation;
    let mut options = Vec::from_iter(request.is_relocatable().then(|| "--offload-link".into()));
    let Some(toolkit) = toolchain.toolkit.as_ref().filter(|_| request.persona.is_hipcc()) else {
        return Ok(options);
    };
    if request.has_flag("-r")
        || request.has_flag("--emit-static-lib")
        || request.has_flag("-no-hip-rt")
    {
        return Ok(options);
    }
    let missing = || {
        Error::user(
            format!("the toolkit in {} has no libcudart_static.a", toolkit.root.display()),
            "install cuda-cudart-static",
        )
    };
    let folder =
        toolkit.runtime.as_deref().and_then(|runtime| runtime.parent()).ok_or_else(missing)?;
    options.extend(words![joined("-L", folder), "-lcudart_static", "-ldl", "-lrt", "-lpthread"]);
    // HIP's module functions call the driver's library, which is linked only if they are used.
    let driver = folder.join("stubs/libcuda.so");
    if driver.is_file() && !request.has_flag("-static") {
        options.extend(words!["-Wl,--as-needed", "-x", "none", driver]);
    }
    Ok(options)
}

/// Writes the fat binary that the host's `object` holds.
pub(super) fn write_fat_binary(object: &Path, output: &Path) -> Result<()> {
    let empty = || Error::user("the source has no device code", "leave out --genco");
    let code = host_object::section(&Data::open(object)?, host_object::NVIDIA_SECTION)
        .ok_or_else(empty)?;
    Ok(write_output(output, |file| code.write_to(file))?)
}

/// The cause of a failed compile, if its first error lies with HIP's headers.
pub(super) fn blame_headers(invocation: &Invocation, messages: &[u8]) -> Option<Error> {
    let toolkit = invocation.toolchain.toolkit.as_ref()?;
    let plain = without_colour(messages);
    let first = plain.split(|&byte| byte == b'\n').find(|line| contains(line, "error: "))?;
    let cause = match invocation.toolchain.hip_root() {
        Some(root) if contains(first, "nvidia_detail/") => {
            format!(
                "the HIP headers in {} are not for NVIDIA's GPUs, or do not fit the toolkit in {}",
                root.display(),
                toolkit.root.display()
            )
        }
        None if contains(first, "'hip/") => "no HIP headers were found".into(),
        _ => return None,
    };
    Some(Error::user(
        cause,
        "set HIP_PATH to a prefix with include/hip/nvidia_detail from the toolkit's time; CUDA 12 takes HIP 5.7 or later",
    ))
}
