//! The compilation-unit ID, which keeps the file-local symbols of different objects apart.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use fatcc_engine::Key;

use crate::args::Request;
use crate::bytes::Word;
use crate::prefix_map;

/// The `-cuid` option, unless the user has chosen one.
///
/// clang's default hashes every argument, so one more target would change the code for all the
/// others. This one depends only on where the source and the output are. `repeat` tells apart the
/// uses of one source in a single link.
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
    // Without -o, a script may compile one source with several macros, and rename each object.
    let macros = request.options().map(|(_, words)| words).filter(|words| {
        request.output.is_none() && (words[0].begins("-D") || words[0].begins("-U"))
    });
    let id = Key::new("cuid").text(place(source)).text(place(output)).text(repeat.to_string());
    let id = id.texts(macros.flatten()).finish();
    Some(format!("-cuid={id:.16}").into())
}
