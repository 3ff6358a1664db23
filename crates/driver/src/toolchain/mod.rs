//! A clang, an lld, HIP headers and device libraries that belong together.

mod compiler;
mod cuda;
mod pip;
mod search;
pub(crate) mod spirv;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use self::compiler::NEWEST_TESTED;
pub(crate) use self::compiler::{
    Compiler, STARTED_BY_FATCC, is_stand_in, is_this_program, on_path,
};
pub use self::cuda::Toolkit;
use crate::args::{Input, Request};
use crate::bytes::{Word, joined, words};
use crate::error::{Error, Result};
use crate::persona::Persona;
use crate::platform::Platform;
use crate::settings::variable;

const HIP_HEADER: &str = "include/hip/hip_runtime.h";

#[derive(Debug)]
pub(crate) struct Toolchain {
    pub clang: Compiler,
    /// The prefix of the HIP headers. `None` only if the command does without them.
    root: Option<PathBuf>,
    /// Where the user says that HIP is, apart from the rest.
    hip_path: Option<PathBuf>,
    /// `None` if the command does without them, or says itself where they are.
    pub device_libraries: Option<PathBuf>,
    /// For NVIDIA's GPUs, unless clang is to find it.
    pub toolkit: Option<Toolkit>,
}

/// What a command needs, and what the user has settled.
#[derive(Debug, Default)]
struct Needs {
    root: Option<(&'static str, PathBuf)>,
    /// Prefixes to try before the usual ones.
    hints: Vec<PathBuf>,
    headers: bool,
    device_libraries: bool,
    /// Where the user says that the device libraries are.
    library_folders: Vec<PathBuf>,
}

impl Toolchain {
    pub fn for_request(request: &Request) -> Result<Self> {
        if let Persona::InstalledClang(path) = &request.persona {
            let refusal =
                |why| Error::user(format!("{}: {why}", path.display()), "name a clang after fatcc");
            return Ok(Self::of(Compiler::examine(path).map_err(refusal)?, None, None));
        }
        Self::search(request, None)
    }

    /// With `clang`, if one is given.
    pub fn search(request: &Request, clang: Option<Compiler>) -> Result<Self> {
        let from_variable = || {
            variable("HIP_PATH").map(PathBuf::from).filter(|path| path.join(HIP_HEADER).is_file())
        };
        let hip_path = request.last_value("--hip-path=").map(PathBuf::from).or_else(from_variable);
        if request.platform == Platform::Nvidia {
            return Self::for_nvidia(request, clang, hip_path);
        }
        let hints =
            hip_path.iter().flat_map(|path| path.ancestors().take(2)).map(Path::to_owned).collect();
        let of_hipcc = || match &request.persona {
            Persona::InstalledHipcc(path) => Some(("the hipcc", installation_of(path)?)),
            _ => None,
        };
        let needs_hip = request.persona.is_hipcc()
            || request.inputs().any(Input::is_gpu_source)
            || request.triple().is_some_and(|triple| triple.begins("amdg"));
        let option =
            |name: &'static str| Some((name, request.last_value(&format!("{name}="))?.into()));
        let setting = |name: &'static str| Some((name, variable(name)?.into()));
        let options = ["--hip-device-lib-path=", "--rocm-device-lib-path="];
        let named =
            request.flags().filter_map(|flag| options.iter().find_map(|option| flag.after(option)));
        let mut library_folders: Vec<PathBuf> = named.map(PathBuf::from).collect();
        library_folders
            .extend(variable("HIP_DEVICE_LIB_PATH").iter().flat_map(std::env::split_paths));
        let found = search::find(
            clang,
            &Needs {
                root: option("--rocm-path").or_else(|| setting("ROCM_PATH")).or_else(of_hipcc),
                hints,
                headers: needs_hip
                    && hip_path.is_none()
                    && !request.has_flag_starting(&["-nogpuinc", "-nocudainc", "--no-offload-inc"]),
                device_libraries: needs_hip
                    && library_folders.is_empty()
                    && !request.has_flag_starting(&["-nogpulib", "-nocudalib", "--no-offloadlib"]),
                library_folders,
            },
        )?;
        Ok(Self { hip_path, ..found })
    }

    /// HIP is only headers there, and plain CUDA does without.
    fn for_nvidia(
        request: &Request,
        clang: Option<Compiler>,
        hip_path: Option<PathBuf>,
    ) -> Result<Self> {
        let clang = clang
            .map_or_else(search::chosen_clang, |clang| Ok(Some(clang)))?
            .or_else(|| search::clangs("clang++").next());
        let clang = clang.ok_or_else(|| {
            Error::user("found no clang", "install clang 19 or later, or set FATCC_CLANG")
        })?;
        let likely = ["ROCM_PATH", "CONDA_PREFIX"]
            .into_iter()
            .filter_map(variable)
            .map(PathBuf::from)
            .chain(["/opt/rocm", "/usr/local", "/usr"].map(PathBuf::from));
        let root = hip_path.into_iter().chain(likely).find(|root| root.join(HIP_HEADER).is_file());
        let toolkit = Toolkit::find(request.last_value("--cuda-path=").map(Path::new))?;
        Ok(Self { toolkit: Some(toolkit), ..Self::of(clang, root, None) })
    }

    fn of(clang: Compiler, root: Option<PathBuf>, device_libraries: Option<PathBuf>) -> Self {
        Self { clang, root, hip_path: None, device_libraries, toolkit: None }
    }

    pub fn rocm_root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// The prefix of the HIP headers and runtime.
    pub fn hip_root(&self) -> Option<&Path> {
        self.hip_path.as_deref().or(self.root.as_deref())
    }

    /// `libamdhip64.so`
    pub fn hip_runtime(&self) -> Option<PathBuf> {
        let folders = library_folders(self.hip_root()?);
        folders.iter().map(|folder| folder.join("libamdhip64.so")).find(|path| path.exists())
    }

    /// The options that point clang at this toolchain. They go first, so the user's own win.
    pub fn options(&self, request: &Request) -> Vec<OsString> {
        [
            words!["--start-no-unused-arguments"],
            self.bare_options(request),
            words!["--end-no-unused-arguments"],
        ]
        .concat()
    }

    pub fn bare_options(&self, request: &Request) -> Vec<OsString> {
        let mut options = Vec::new();
        if let Some(toolkit) = &self.toolkit {
            options.push(joined("--cuda-path=", &toolkit.root));
            if request.persona.is_hipcc() {
                options.extend(words!["-Wno-unknown-cuda-version", "-D__HIP_PLATFORM_NVIDIA__="]);
                let headers = self.hip_root().filter(|&root| root != Path::new("/usr"));
                options.extend(headers.map(|root| joined("-isystem", root.join("include"))));
            }
            return options;
        }
        if let Some(root) = self.hip_root() {
            options.push(joined("--rocm-path=", root));
        }
        // clang 15 and 16 do not know where Debian keeps the version, and then take HIP for one so
        // old that they leave out their own HIP headers.
        if self.clang.version < 17
            && let Some(version) = self.hip_version()
        {
            options.push(format!("--hip-version={version}").into());
        }
        if let Some(folder) = &self.device_libraries {
            options.push(joined("--hip-device-lib-path=", folder));
            // Libraries from an older LLVM lack the code object version that is now the default.
            let supports =
                |version: u32| folder.join(format!("oclc_abi_version_{version}00.bc")).exists();
            if self.clang.version >= 20
                && !supports(6)
                && supports(5)
                && !request.has_flag_starting(&["-mcode-object-version"])
            {
                options.push("-mcode-object-version=5".into());
            }
        }

        options
    }

    /// The major and minor number of HIP's version.
    pub fn hip_release(&self) -> Option<(u32, u32)> {
        let version = self.hip_version()?;
        let mut numbers = version.split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// `MAJOR.MINOR.PATCH`
    pub fn hip_version(&self) -> Option<String> {
        let root = self.hip_root()?;
        let text = ["share/hip/version", "bin/.hipVersion"]
            .iter()
            .find_map(|file| std::fs::read_to_string(root.join(file)).ok())?;
        let field = |name: &str| {
            let lines = text.lines().filter_map(|line| line.split_once('='));
            lines
                .map(|(key, value)| (key.trim(), value.trim()))
                .find(|&(key, _)| key == name)
                .map(|(_, value)| value)
        };
        Some(
            [field("HIP_VERSION_MAJOR")?, field("HIP_VERSION_MINOR")?, field("HIP_VERSION_PATCH")?]
                .join("."),
        )
    }
}

/// The root that a hipcc belongs to. `None` for one that stands apart, such as a user's own script.
pub(crate) fn installation_of(hipcc: &Path) -> Option<PathBuf> {
    let around = || {
        let real = hipcc.canonicalize().ok()?;
        real.ancestors()
            .skip(2)
            .take(2)
            .find(|root| root.join(HIP_HEADER).is_file())
            .map(Path::to_owned)
    };
    pip::root_behind(hipcc).or_else(around)
}

/// Where a prefix may keep its libraries.
pub(crate) fn library_folders(root: &Path) -> [PathBuf; 3] {
    ["lib", &format!("lib/{}-linux-gnu", host_architecture()), "lib64"]
        .map(|folder| root.join(folder))
}

/// As a target triple names it.
pub(crate) fn host_architecture() -> String {
    std::env::consts::ARCH.replace("powerpc64", "powerpc64le")
}
