//! CMake's `target_precompile_headers`. One precompiled header cannot serve the passes of a HIP
//! source, so its header is read as text, and a snapshot does the rest.

use std::ffi::OsString;
use std::path::Path;

use crate::bytes::Word;

/// `words` without the options that make or load such a header. Its own command then compiles an
/// empty source.
pub(super) fn as_text(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_cmakes =
        |word: &OsString| Path::new(word).file_name().is_some_and(|name| name.begins("cmake_pch."));
    let find = |words: &[OsString], option: &str| {
        words
            .windows(4)
            .position(|four| four[..3] == ["-Xclang", option, "-Xclang"] && is_cmakes(&four[3]))
    };
    let Some(header) = find(&words, "-include") else { return words };
    if let Some(load) = find(&words, "-include-pch") {
        words.drain(load..load + 4);
    } else if header >= 2 && words[header - 1] == "-emit-pch" {
        words.drain(header - 2..header + 4);
        for (old, new) in [("c++-header", "c++"), ("c-header", "c")] {
            words.iter_mut().filter(|word| *word == old).for_each(|word| *word = new.into());
        }
    }
    words.retain(|word| word != "-fpch-instantiate-templates");
    words
}
