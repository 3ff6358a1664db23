//! Where `.hip_fatbin` goes in a program.
//!
//! Linkers put it among the constants, between code and its data. Past 2 GiB the one can then no
//! longer reach the other. Only 64-bit pointers lead to the section, so it can go after both.

use std::ffi::{OsStr, OsString};

use super::host_line::linker_words;
use crate::args::Request;
use crate::bytes::{Word, contains, words};
use crate::context::Context;
use crate::error::Result;
use crate::toolchain::on_path;

/// The gap of a page starts a new, read-only segment, so that `.bss` takes no space in the file.
const SCRIPT: &str = "SECTIONS {
  .hip_fatbin ALIGN(CONSTANT(MAXPAGESIZE)) + CONSTANT(MAXPAGESIZE) : { *(.hip_fatbin) }
} INSERT AFTER .bss;
";

/// The options that move the section, if the link is one that they suit.
pub(super) fn options(cx: &Context, request: &Request) -> Result<Vec<OsString>> {
    let is_own_layout = |word: &OsStr| {
        word.begins("-T") || word.begins("--script") || word == "-r" || word == "--relocatable"
    };
    if request.platform == crate::platform::Platform::Nvidia
        || request.flags().any(is_own_layout)
        || linker_words(request).iter().any(|word| is_own_layout(word))
        || request.has_flag_starting(&["--emit-static-lib", "-nostdlib", "-nostartfiles"])
        || request.triple().is_some_and(|triple| !contains(triple.bytes(), "linux"))
        || !linker_takes_scripts(request)
    {
        return Ok(Vec::new());
    }
    let script = cx.scratch_file("fatbin.ld", &SCRIPT.as_bytes().to_vec().into())?;
    Ok(words!["-Xlinker", "-T", "-Xlinker", script])
}

/// GNU ld and lld do.
fn linker_takes_scripts(request: &Request) -> bool {
    let named = request.last_value("--ld-path=").or(request.last_value("-fuse-ld="));
    let default = || on_path("ld").next()?.canonicalize().ok();
    let linker = named.map(Into::into).or_else(default).unwrap_or_default();
    let name = linker.file_name().unwrap_or_default();
    !["gold", "mold", "wild"].iter().any(|other| contains(name.bytes(), other))
}
