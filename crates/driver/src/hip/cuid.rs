//! The compilation-unit ID, which keeps the file-local symbols of different objects apart.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use fatcc_engine::Key;

use crate::args::{Kind, Request};
use crate::bytes::{Word, contains, joined, os};
use crate::clang::unit_hash;
use crate::prefix_map;

/// The `-cuid` option, unless the user has chosen one.
///
/// clang's default hashes every argument, so one more target would change the code for all the
/// others. This one depends on where the source and the output are, and on the options that may
/// make another variant of the code. `repeat` tells apart the uses of one source in a single link.
pub(super) fn option(request: &Request, source: &Path, repeat: usize) -> Option<OsString> {
    if request.has_flag_starting(&["-cuid=", "-fuse-cuid=none", "-fuse-cuid=random"]) {
        return None;
    }
    let pairs = || {
        let options = ["-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="];
        request.flags().filter_map(move |flag| options.iter().find_map(|option| flag.after(option)))
    };
    // The user's prefix may name the working directory as the shell does, through links.
    let real_folder = std::env::current_dir().unwrap_or_default();
    let shells_folder = std::env::var_os("PWD").map(PathBuf::from).filter(|folder| {
        pairs().next().is_some()
            && folder.is_absolute()
            && folder.canonicalize().is_ok_and(|real| real == real_folder)
    });
    let place = |path: &Path| {
        let spellings = shells_folder
            .iter()
            .chain([&real_folder])
            .map(|folder| folder.join(path).components().collect::<PathBuf>());
        let mut mapped = spellings
            .map(|path| (prefix_map::apply(pairs(), path.as_os_str()), path))
            .collect::<Vec<_>>();
        let index =
            mapped.iter().position(|(new, old)| new != old.as_os_str()).unwrap_or(mapped.len() - 1);
        mapped.swap_remove(index).0
    };
    let default_output = Path::new(source.file_name().unwrap_or_default()).with_extension("o");
    let output = request.output.as_deref().unwrap_or(&default_output);
    // A script may compile one source in several ways, and move each object away.
    let variant = request
        .options()
        .filter(|(kind, words)| *kind == Kind::General && !leaves_the_code_alone(&words[0]));
    let mapped = variant.flat_map(|(_, words)| words).map(|word| {
        let start = word.bytes().iter().position(|&byte| byte == b'/').unwrap_or(word.len());
        let (option, path) = word.bytes().split_at(start);
        joined(os(option), prefix_map::apply(pairs(), os(path)))
    });
    let id = Key::new("cuid").text(place(source)).text(place(output)).text(repeat.to_string());
    let id = id.texts(mapped).finish();
    // Its hash must be as long as the stand-in's, whose place it takes.
    let mut ids = std::iter::successors(Some(id), |&id| Some(Key::new("cuid").digest(id).finish()))
        .map(|id| format!("{id:.16}"));
    ids.find(|id| unit_hash(id.as_bytes()).len() == 16).map(|id| joined("-cuid=", id))
}

fn leaves_the_code_alone(option: &OsStr) -> bool {
    let parts = ["-prefix-map=", "-diagnostics", "-fmessage-length="];
    let name = option.bytes().split_inclusive(|&byte| byte == b'=').next().unwrap_or_default();
    option.begins("-W") && !option.begins("-Wp,")
        || option.begins("-f") && parts.iter().any(|part| contains(name, part))
}
