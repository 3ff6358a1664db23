//! What hipcc prints.

use std::ffi::OsString;
use std::io::Write;

use super::invocation::Invocation;
use crate::args::Kind;
use crate::bytes::{Word, words};
use crate::error::Result;
use crate::installation::Installation;

/// Prints what the options and `HIPCC_VERBOSE` ask for. True if that is all there is to do.
pub(super) fn print_answers(invocation: &Invocation, args: &[OsString]) -> Result<bool> {
    let Invocation { session, request, toolchain, .. } = invocation;
    let options = &request.hipcc;
    let mut out = std::io::stdout();
    let line = |words: &[OsString]| words.iter().map(Word::bytes).collect::<Vec<_>>().join(&b' ');
    for warning in &options.warnings {
        session.console.print(format!("fatcc: warning: {warning}\n").as_bytes());
    }
    if options.verbosity & 2 != 0 {
        let [platform, runtime, _] = request.platform.names();
        writeln!(out, "HIP_PLATFORM={platform}\nHIP_COMPILER=clang\nHIP_RUNTIME={runtime}")?;
        for (name, path) in Installation::of(toolchain).paths() {
            out.write_all(&[name.as_bytes(), b"=", path.bytes(), b"\n"].concat())?;
        }
    }
    if options.verbosity & 4 != 0 {
        out.write_all(&[b"hipcc-args: ", &line(args)[..], b"\n"].concat())?;
    }
    if options.verbosity & 1 != 0 {
        let command =
            invocation.whole_args(&vec![None; request.inputs().count()], request.is_relocatable());
        out.write_all(
            &[b"hipcc-cmd: ", toolchain.clang.path.bytes(), b" ", &line(&command), b"\n"].concat(),
        )?;
    }
    let version = || toolchain.hip_version().unwrap_or_default();
    if options.prints_version {
        writeln!(out, "{}", version())?;
    } else if request.persona.is_hipcc() && request.has_flag("--version") {
        writeln!(out, "HIP version: {}\nfatcc {}", version(), env!("CARGO_PKG_VERSION"))?;
    }
    let given = |wanted: Kind| {
        request
            .options()
            .filter(move |&(kind, _)| kind == wanted)
            .flat_map(|(_, words)| words.to_vec())
    };
    if options.prints_compile_flags {
        let mut flags = invocation.defaults(&invocation.targets).split_off(1);
        flags.extend(given(Kind::General));
        out.write_all(&[b" ", &line(&flags)[..]].concat())?;
    }
    if options.prints_link_flags {
        let flags = [invocation.defaults(&[]), words!["--hip-link"], given(Kind::Linker).collect()]
            .concat();
        out.write_all(&[b" ", &line(&flags)[..]].concat())?;
    }
    out.flush()?;
    Ok(options.prints_version || options.prints_compile_flags || options.prints_link_flags)
}
