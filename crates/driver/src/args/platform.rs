//! Finds out whose GPUs a command is for.

use fatbin::{Data, host_object};

use super::{Choice, Mode, Request, is_regular_file};
use crate::error::{Error, Result};
use crate::gpus;
use crate::platform::Platform;
use crate::settings::variable;

impl Platform {
    /// By the targets, then by `HIP_PLATFORM`, then by the inputs, then by the machine.
    pub(crate) fn of(request: &Request) -> Result<Self> {
        let lists = request
            .targets
            .iter()
            .filter_map(|choice| if let Choice::Add(list) = choice { Some(list) } else { None });
        let names: Vec<&str> = lists.flat_map(|list| list.split([',', ';', ' '])).collect();
        let first =
            |start: &str| names.iter().find(|name| name.starts_with(start) && **name != "gfx000");
        let has_cuda =
            request.inputs().any(|input| input.language.as_deref() == Some("cuda".as_ref()));
        let stated = variable("HIP_PLATFORM").filter(|_| request.persona.is_hipcc());
        let stated = stated.map(|value| match value.to_str().map(str::trim) {
            Some("amd" | "hcc") => Ok(Self::Amd),
            Some("nvidia" | "nvcc") => Ok(Self::Nvidia),
            _ => Err(Error::user(
                format!("HIP_PLATFORM is set to '{}'", value.display()),
                "set it to amd or nvidia",
            )),
        });
        Ok(match (first("gfx"), first("sm_"), stated.transpose()?) {
            (Some(amd), Some(nvidia), _) => {
                return Err(Error::user(
                    format!(
                        "{amd} and {nvidia} cannot share a binary: each needs its own vendor's runtime"
                    ),
                    "build once for AMD's targets and once for NVIDIA's",
                ));
            }
            (Some(amd), _, Some(Self::Nvidia)) => {
                return Err(Error::user(
                    format!("{amd} is an AMD GPU, and HIP_PLATFORM is nvidia"),
                    "unset HIP_PLATFORM, or name targets such as sm_90",
                ));
            }
            (Some(_), ..) => Self::Amd,
            (_, Some(_), _) => Self::Nvidia,
            (.., Some(stated)) => stated,
            _ if has_cuda || request.platform == Self::Nvidia => Self::Nvidia,
            _ if request.persona.is_hipcc()
                && (links_cuda(request) || gpus::are_only_nvidias()) =>
            {
                Self::Nvidia
            }
            _ => Self::Amd,
        })
    }
}

fn links_cuda(request: &Request) -> bool {
    let mut files =
        request.inputs().filter(|input| input.language.is_none() && is_regular_file(&input.path));
    request.mode == Mode::Link
        && files.any(|input| {
            Data::open(&input.path).is_ok_and(|file| {
                host_object::section(&file, host_object::NVIDIA_SECTION).is_some()
            })
        })
}
