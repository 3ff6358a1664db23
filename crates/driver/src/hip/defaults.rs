//! The options that hipcc puts before the user's.

use std::ffi::OsString;

use fatbin::TargetId;

use crate::args::{Input, Request};
use crate::bytes::words;
use crate::persona::Persona;
use crate::platform::Platform;
use crate::settings::variable;
use crate::toolchain::Toolchain;

/// Those that only some of its releases add.
pub(super) fn for_source(request: &Request, toolchain: &Toolchain, input: &Input) -> Vec<OsString> {
    let is_before = |first| {
        matches!(request.persona, Persona::InstalledHipcc(_))
            && toolchain.hip_release().is_some_and(|release| release < first)
    };
    let mut options = Vec::new();
    if !input.is_gpu_source() || toolchain.toolkit.is_some() || !request.persona.is_hipcc() {
        return options;
    }
    if is_before((5, 4)) {
        options.push("-std=c++11".into());
    }
    if request.hipcc.inlines_all.unwrap_or_else(|| is_before((6, 1)))
        && request.last_value("-O") != Some("0".as_ref())
    {
        options.extend(inline_all());
    }
    // Later releases allow this always, and refuse the option.
    if toolchain.clang.version < 16
        && variable("HIP_CLANG_HCC_COMPAT_MODE").is_some_and(|value| value == "1")
    {
        options.extend(words!["-Xclang", "-fallow-half-arguments-and-returns"]);
    }
    options
}

pub(super) fn inline_all() -> Vec<OsString> {
    words!["-mllvm", "-amdgpu-early-inline-all=true", "-mllvm", "-amdgpu-function-calls=false"]
}

/// With PTX for the newest target, the driver can compile for later GPUs.
pub(super) fn for_nvidia(request: &Request, targets: &[TargetId]) -> Vec<OsString> {
    let mut options = Vec::new();
    if request.platform != Platform::Nvidia || !request.persona.is_hipcc() {
        return options;
    }
    // A name with a letter at its end is for one GPU alone, and has no number.
    let newest = targets.iter().max_by_key(|target| {
        target.processor.strip_prefix("sm_").and_then(|number| number.parse::<u32>().ok())
    });
    if let Some(newest) = newest {
        options.extend(words![
            "--start-no-unused-arguments",
            "--no-cuda-include-ptx=all",
            format!("--cuda-include-ptx={newest}"),
            "--end-no-unused-arguments"
        ]);
    }
    options.extend(request.is_relocatable().then(|| "--offload-new-driver".into()));
    options
}
