//! fatcc as a launcher, whose first argument is a compiler.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fatbin::Data;

use crate::args::is_linkers_input;
use crate::bytes::Word;
use crate::persona::Persona;
use crate::toolchain::{Compiler, installation_of, is_this_program, on_path};

/// What to do when the first argument is a compiler.
pub enum Launch {
    As(Persona),
    /// fatcc has nothing to add to this program.
    Unchanged(PathBuf),
}

impl Launch {
    /// `None` if `first` is an option or an input, and not a program.
    pub fn of(first: &OsStr) -> Option<Launch> {
        let path = Path::new(first);
        let name = path.file_name()?;
        if first.begins("-") || first.begins("@") || is_linkers_input(path) {
            return None;
        }
        let persona = Persona::called(name);
        let program = match name == first {
            true if persona.is_none() && path.is_file() => return None,
            true => on_path(name).find(|path| is_program(path)),
            false if !is_program(path) => return None,
            false => Some(path.to_owned()).filter(|path| !is_this_program(path)),
        };
        Some(match (persona, program) {
            (Some(Persona::Hipcc), Some(path)) => match installation_of(&path) {
                Some(_) => Launch::As(Persona::InstalledHipcc(path)),
                None => Launch::Unchanged(path),
            },
            (Some(_), Some(path)) if Compiler::examine(&path).is_ok() => {
                Launch::As(Persona::InstalledClang(path))
            }
            (_, Some(path)) => Launch::Unchanged(path),
            (Some(persona), None) => Launch::As(persona),
            (None, None) if name == "fatcc" || name != first => Launch::As(Persona::Hipcc),
            (None, None) => return None,
        })
    }
}

/// On some file systems every file may be executed, and the C library hands a text to the shell.
fn is_program(path: &Path) -> bool {
    let may_run = |status: Metadata| status.is_file() && status.permissions().mode() & 0o111 != 0;
    path.metadata().is_ok_and(may_run)
        && Data::open(path)
            .map_or(true, |file| file.starts_with("#!") || fatbin::host_object::is_linked(&file))
}
