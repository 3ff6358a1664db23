//! Which compiler fatcc stands in for: by the name it is called under, or by its first argument.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fatbin::Data;

use crate::args::is_linkers_input;
use crate::bytes::Word;
use crate::toolchain::{Compiler, is_this_program, on_path};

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

/// What to do when the first argument is a compiler.
pub enum Launch {
    As(Persona),
    /// fatcc has nothing to add to this program.
    Unchanged(PathBuf),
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

    /// `None` if `first` is an option or an input, and not a program.
    pub fn launching(first: &OsStr) -> Option<Launch> {
        let path = Path::new(first);
        let name = path.file_name()?;
        if first.begins("-") || first.begins("@") || is_linkers_input(path) {
            return None;
        }
        let persona = Self::called(name);
        let program = match name == first {
            true if persona.is_none() && path.is_file() => return None,
            true => on_path(name).find(|path| is_program(path)),
            false if !is_program(path) => return None,
            false => Some(path.to_owned()).filter(|path| !is_this_program(path)),
        };
        Some(match (persona, program) {
            (Some(Self::Hipcc), Some(path)) => Launch::As(Self::InstalledHipcc(path)),
            (Some(_), Some(path)) if Compiler::examine(&path).is_ok() => {
                Launch::As(Self::InstalledClang(path))
            }
            (_, Some(path)) => Launch::Unchanged(path),
            (Some(persona), None) => Launch::As(persona),
            (None, None) if name == "fatcc" || name != first => Launch::As(Self::Hipcc),
            (None, None) => return None,
        })
    }

    pub(crate) fn is_hipcc(&self) -> bool {
        matches!(self, Self::Hipcc | Self::InstalledHipcc(_))
    }
}

/// On some file systems every file may be executed, and the C library hands a text to the shell.
fn is_program(path: &Path) -> bool {
    let may_run = |status: Metadata| status.is_file() && status.permissions().mode() & 0o111 != 0;
    path.metadata().is_ok_and(may_run)
        && Data::open(path)
            .map_or(true, |file| file.starts_with("#!") || fatbin::host_object::is_linked(&file))
}
