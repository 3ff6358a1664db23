//! What hipcc prints, and the options that only some of its releases add.

use std::ffi::OsString;
use std::io::Write;

use super::invocation::Invocation;
use crate::args::{Input, Kind};
use crate::bytes::{Word, words};
use crate::error::Result;
use crate::installation::Installation;
use crate::persona::Persona;
use crate::settings::variable;

/// The options for one source that go before the user's.
pub(super) fn source_options(invocation: &Invocation, input: &Input) -> Vec<OsString> {
    let Invocation { request, toolchain, .. } = invocation;
    let is_before = |first| {
        matches!(request.persona, Persona::InstalledHipcc(_))
            && toolchain.hip_release().is_some_and(|release| release < first)
    };
    let mut options = Vec::new();
    if !input.is_gpu_source() || toolchain.toolkit.is_some() || !request.persona.is_hipcc() {
        return options;
    }
    if is_before((5, 4)) {
        options.push("-std=c++11".into());
    }
    if request.hipcc.inlines_all.unwrap_or_else(|| is_before((6, 1)))
        && request.last_value("-O") != Some("0".as_ref())
    {
        options.extend(inline_all());
    }
    // Later releases allow this always, and refuse the option.
    if toolchain.clang.version < 16
        && variable("HIP_CLANG_HCC_COMPAT_MODE").is_some_and(|value| value == "1")
    {
        options.extend(words!["-Xclang", "-fallow-half-arguments-and-returns"]);
    }
    options
}

pub(super) fn inline_all() -> Vec<OsString> {
    words!["-mllvm", "-amdgpu-early-inline-all=true", "-mllvm", "-amdgpu-function-calls=false"]
}

/// Prints what the options and `HIPCC_VERBOSE` ask for. True if that is all there is to do.
pub(super) fn print_answers(invocation: &Invocation, args: &[OsString]) -> Result<bool> {
    let Invocation { cx, request, toolchain, .. } = invocation;
    let options = &request.hipcc;
    let mut out = std::io::stdout();
    let line = |words: &[OsString]| words.iter().map(Word::bytes).collect::<Vec<_>>().join(&b' ');
    for warning in &options.warnings {
        cx.print(format!("fatcc: warning: {warning}\n").as_bytes());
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
