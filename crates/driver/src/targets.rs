//! Which GPUs to compile for.

use fatbin::{Processor, TargetId};

use crate::args::{Choice, Request};
use crate::error::{Error, Result};
use crate::gpus;
use crate::platform::Platform;
use crate::settings::variable;

/// What clang compiles for when it is given no target.
pub(crate) fn clang_default(clang_version: u32) -> &'static str {
    if clang_version < 16 { "gfx803" } else { "gfx906" }
}

/// The oldest GPU that every supported CUDA toolkit compiles for.
pub(crate) const NVIDIA_DEFAULT: &str = "sm_75";

/// The targets in clang's order; empty if neither the user nor the machine names any.
pub(crate) fn choose(request: &Request) -> Result<Vec<TargetId>> {
    let Request { targets: choices, persona, platform, .. } = request;
    let parse_list = |list: &str| parse_list(list, *platform);
    let default = || match variable("HCC_AMDGPU_TARGET") {
        _ if !persona.is_hipcc() => Choice::Add(String::new()),
        _ if *platform == Platform::Nvidia => Choice::Add(gpus::nvidias().join(",")),
        Some(list) => Choice::Add(list.to_string_lossy().into_owned()),
        None => Choice::Add(gpus::installed().join(",")),
    };
    let has_additions = choices.iter().any(|choice| matches!(choice, Choice::Add(_)));
    let mut targets = Vec::new();
    for choice in (!has_additions).then(default).iter().chain(choices) {
        match choice {
            Choice::Add(list) => targets.extend(parse_list(list)?),
            Choice::Remove(list) if list == "all" => targets.clear(),
            Choice::Remove(list) => {
                let removed = parse_list(list)?;
                targets.retain(|target| !removed.contains(target));
            }
        }
    }
    targets.sort_by_cached_key(TargetId::to_string);
    targets.dedup();
    TargetId::check_together(&targets)?;
    Ok(targets)
}

/// The error for a target that clang refuses.
pub(crate) fn unsupported(target: &TargetId, clang_version: u32) -> Error {
    if target.processor.starts_with("sm_") {
        return Error::user(
            format!("clang {clang_version} with this CUDA toolkit cannot compile for '{target}'"),
            "check the name, or choose others with FATCC_CLANG and CUDA_PATH",
        );
    }
    if Processor::named(&target.processor).is_some() {
        return Error::user(
            format!("clang {clang_version} cannot compile for '{target}'"),
            "leave that target out, or choose another toolchain with ROCM_PATH or FATCC_CLANG",
        );
    }
    let remedy = match Processor::closest(&target.processor) {
        Some(close) => format!(
            "did you mean '{}'?",
            TargetId { processor: close.name.into(), ..target.clone() }
        ),
        None => "AMD targets look like gfx90a, gfx1100 or gfx11-generic".into(),
    };
    Error::user(format!("unknown GPU target '{target}'"), remedy)
}

/// Semicolons and spaces separate too: such lists come from CMake and from shell variables.
fn parse_list(list: &str, platform: Platform) -> Result<Vec<TargetId>> {
    let mut targets = Vec::new();
    for name in list.split(|c: char| c == ',' || c == ';' || c.is_whitespace()) {
        match name {
            // rocm_agent_enumerator's name for the CPU.
            "" | "gfx000" => {}
            "native" => {
                match if platform == Platform::Amd { gpus::installed() } else { gpus::nvidias() } {
                    names if names.is_empty() => {
                        return Err(Error::user(
                            "the target 'native' was given, but this machine has no such GPU",
                            "name the GPUs, for example with --offload-arch=gfx1100",
                        ));
                    }
                    names => targets.extend(parse_list(&names.join(","), platform)?),
                }
            }
            name => targets.push(name.parse()?),
        }
    }
    Ok(targets)
}
