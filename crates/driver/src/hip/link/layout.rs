//! Where `.hip_fatbin` goes in a program.
//!
//! Linkers put it among the constants, between code and its data. Past 2 GiB the one can then no
//! longer reach the other. Only 64-bit pointers lead to the section, so it can go after both.

use std::ffi::OsString;
use std::path::Path;

use crate::args::response;
use crate::bytes::{Word, contains, words};
use crate::clang;
use crate::error::Result;
use crate::hip::invocation::Invocation;
use crate::platform::Platform;
use crate::scratch::scratch_file;

/// The gap of a page starts a new, read-only segment, so that `.bss` takes no space in the file.
const SCRIPT: &str = "SECTIONS {
  .hip_fatbin ALIGN(CONSTANT(MAXPAGESIZE)) + CONSTANT(MAXPAGESIZE) : { *(.hip_fatbin) }
} INSERT AFTER .bss;
";

/// The options that move the section, if the link that `args` ask for is one that they suit.
pub(super) fn options(invocation: &Invocation, args: &[OsString]) -> Result<Vec<OsString>> {
    let Invocation { session, request, toolchain, .. } = invocation;
    if request.platform == Platform::Nvidia
        || request.has_flag_starting(&["--emit-static-lib", "-nostdlib", "-nostartfiles"])
        || request.triple().is_some_and(|triple| !contains(triple.bytes(), "linux"))
    {
        return Ok(Vec::new());
    }
    let listing = clang::dry_run(&session.executor, &toolchain.clang, args)?;
    let Some(link) = listing.and_then(|mut listing| listing.commands.pop()) else {
        return Ok(Vec::new());
    };
    let is_own_layout = |word: &OsString| {
        ["-T", "--script", "-script"].iter().any(|start| word.begins(start))
            || word == "-r"
            || word == "--relocatable"
    };
    // The new offload driver has a wrapper run the linker.
    let linker = link.values("--linker-path=").last().map_or(&*link.program, Path::new);
    if !takes_scripts(linker) || response::expand(link.args)?.iter().any(is_own_layout) {
        return Ok(Vec::new());
    }
    let script = scratch_file(&session.executor, "fatbin.ld", &SCRIPT.as_bytes().to_vec().into())?;
    Ok(words!["-Xlinker", "-T", "-Xlinker", script])
}

/// GNU ld and lld do.
fn takes_scripts(linker: &Path) -> bool {
    let linker = linker.canonicalize().unwrap_or_default();
    let name = linker.file_name().unwrap_or_default();
    !["gold", "mold", "wild"].iter().any(|other| contains(name.bytes(), other))
}
