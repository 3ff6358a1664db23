//! The toolchain that a plain compile would use, for those who ask about it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::args::Request;
use crate::error::Result;
use crate::persona::Persona;
use crate::platform::Platform;
use crate::toolchain::{Compiler, Toolchain, is_stand_in, on_path};

#[derive(Debug)]
pub struct Installation {
    pub platform: Platform,
    /// The root of the CUDA toolkit.
    pub toolkit: Option<PathBuf>,
    pub clang: PathBuf,
    pub clang_version: u32,
    pub clang_resources: PathBuf,
    /// The options that point plain clang at this toolchain.
    pub options: Vec<OsString>,
    pub lld: Option<PathBuf>,
    pub rocm_root: PathBuf,
    pub hip_root: PathBuf,
    /// `MAJOR.MINOR.PATCH`
    pub hip_version: Option<String>,
    /// `None` if a variable tells clang where they are.
    pub device_libraries: Option<PathBuf>,
    /// `libamdhip64.so`, or `libcudart_static.a`.
    pub runtime: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompilerKind {
    Fatcc,
    Clang,
    Other,
}

impl Installation {
    pub fn find() -> Result<Self> {
        Ok(Self::of(&Toolchain::for_request(&Request::parse(Vec::new(), Persona::Hipcc)?)?))
    }

    /// The program of this name that goes with the toolchain for `platform`, or else one on `PATH`.
    pub fn tool(platform: Platform, name: &str) -> Option<PathBuf> {
        let find =
            |persona| Toolchain::for_request(&Request { platform, persona, ..Request::default() });
        let toolchain = find(Persona::Hipcc).or_else(|_| find(Persona::Clang { cxx: true }));
        let own = |toolchain: Toolchain| match &toolchain.toolkit {
            Some(toolkit) => Some(toolkit.root.join("bin").join(name)).filter(|tool| tool.exists()),
            None => toolchain.clang.own_tool(name),
        };
        toolchain.ok().and_then(own).or_else(|| on_path(name).next())
    }

    /// The installation around `compiler` if that is a clang, and else the usual one.
    pub fn around(compiler: &Path) -> Result<(Self, CompilerKind)> {
        let clang = Compiler::examine(compiler).ok();
        let kind = match &clang {
            Some(_) => CompilerKind::Clang,
            None if is_stand_in(compiler) => CompilerKind::Fatcc,
            None => CompilerKind::Other,
        };
        let request = Request::parse(Vec::new(), Persona::Hipcc)?;
        Ok((Self::of(&Toolchain::search(&request, clang)?), kind))
    }

    pub(crate) fn of(toolchain: &Toolchain) -> Self {
        let hip_root = toolchain.hip_root().map(PathBuf::from).unwrap_or_default();

        let toolkit = toolchain.toolkit.clone();
        Self {
            platform: if toolkit.is_some() { Platform::Nvidia } else { Platform::Amd },
            runtime: toolkit
                .as_ref()
                .map_or_else(|| toolchain.hip_runtime(), |toolkit| toolkit.runtime.clone()),
            toolkit: toolkit.map(|toolkit| toolkit.root),
            clang: toolchain.clang.path.clone(),
            clang_version: toolchain.clang.version,
            clang_resources: toolchain.clang.resource_folder.clone(),
            options: toolchain.bare_options(&Request::default()),
            lld: toolchain.clang.own_lld().or_else(|| on_path("lld").next()),
            rocm_root: toolchain.rocm_root().unwrap_or(&hip_root).into(),
            hip_version: toolchain.hip_version(),
            device_libraries: toolchain.device_libraries.clone(),
            hip_root,
        }
    }

    pub fn include_folders(&self) -> Vec<PathBuf> {
        let roots = [&self.hip_root]
            .into_iter()
            .chain(&self.toolkit)
            .filter(|root| !root.as_os_str().is_empty());
        roots.map(|root| root.join("include")).collect()
    }

    /// The folder of clang.
    pub fn clang_folder(&self) -> PathBuf {
        self.clang.parent().map(PathBuf::from).unwrap_or_default()
    }

    /// The paths under hipcc's names for them.
    pub fn paths(&self) -> [(&'static str, PathBuf); 6] {
        let library_folder = self.runtime.as_ref().and_then(|runtime| runtime.parent());
        [
            ("HIP_PATH", self.hip_root.clone()),
            ("ROCM_PATH", self.rocm_root.clone()),
            ("HIP_CLANG_PATH", self.clang_folder()),
            ("HIP_INCLUDE_PATH", self.hip_root.join("include")),
            ("HIP_LIB_PATH", library_folder.map(PathBuf::from).unwrap_or_default()),
            ("DEVICE_LIB_PATH", self.device_libraries.clone().unwrap_or_default()),
        ]
    }
}
