//! Which compiler fatcc stands in for: by the name it is called under, or by its first argument.

use std::ffi::OsStr;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Persona {
    /// hipcc 7, on the toolchain that fatcc finds.
    #[default]
    Hipcc,
    /// The hipcc at this path, with its installation and its release's defaults.
    InstalledHipcc(PathBuf),
    /// `clang++` or `clang`, on the toolchain that fatcc finds.
    Clang { cxx: bool },
    /// The clang at this path, with nothing added.
    InstalledClang(PathBuf),
}

impl Persona {
    /// The persona of a compiler with this file name, such as `amdclang++` or `clang-21`.
    pub fn called(name: &OsStr) -> Option<Self> {
        let stem =
            name.to_str()?.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
        match stem.rsplit('-').next()? {
            "hipcc" | "hipcc.bin" | "hipcc.pl" => Some(Self::Hipcc),
            "clang++" | "amdclang++" => Some(Self::Clang { cxx: true }),
            "clang" | "amdclang" => Some(Self::Clang { cxx: false }),
            _ => None,
        }
    }

    pub(crate) fn is_hipcc(&self) -> bool {
        matches!(self, Self::Hipcc | Self::InstalledHipcc(_))
    }
}
