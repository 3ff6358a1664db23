//! The toolchain that a plain compile would use, for those who ask about it.

use std::path::PathBuf;

use crate::args::Request;
use crate::error::Result;
use crate::persona::Persona;
use crate::toolchain::{Toolchain, on_path};

#[derive(Debug)]
pub struct Installation {
    pub clang: PathBuf,
    pub clang_version: u32,
    pub lld: Option<PathBuf>,
    pub rocm_root: PathBuf,
    pub hip_root: PathBuf,
    /// `MAJOR.MINOR.PATCH`
    pub hip_version: Option<String>,
    /// `None` if a variable tells clang where they are.
    pub device_libraries: Option<PathBuf>,
    /// `libamdhip64.so`
    pub runtime: Option<PathBuf>,
}

impl Installation {
    pub fn find() -> Result<Self> {
        Ok(Self::of(&Toolchain::for_request(&Request::parse(Vec::new(), Persona::Hipcc)?)?))
    }

    pub(crate) fn of(toolchain: &Toolchain) -> Self {
        let hip_root = toolchain.hip_root().map(PathBuf::from).unwrap_or_default();
        let libraries = crate::toolchain::library_folders(&hip_root);
        Self {
            clang: toolchain.clang.path.clone(),
            clang_version: toolchain.clang.version,
            lld: toolchain.clang.own_lld().or_else(|| on_path("lld").next()),
            rocm_root: toolchain.rocm_root().unwrap_or(&hip_root).into(),
            hip_version: toolchain.hip_version(),
            device_libraries: toolchain.device_libraries.clone(),
            runtime: libraries
                .iter()
                .map(|folder| folder.join("libamdhip64.so"))
                .find(|path| path.exists()),
            hip_root,
        }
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
