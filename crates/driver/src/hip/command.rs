//! A compiler command, from its arguments to its outputs.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;

use fatbin::archive;
use fatcc_engine::{SlotPool, in_order, write_output};

use super::invocation::Invocation;
use super::source::{Compilation, NOT_HIP, Progress};
use super::{hipcc, link};
use crate::args::{Input, Mode, Request};
use crate::bytes::Word;
use crate::error::{Error, Result};
use crate::explanation::THE_LINK;
use crate::output::{check_output, remove_old_result};
use crate::persona::Persona;
use crate::session::{Session, note_unchanged};
use crate::settings::Settings;
use crate::toolchain::{STARTED_BY_FATCC, Toolchain};

/// Does what the compiler that `persona` stands for does with these arguments.
pub fn compile(
    persona: Persona,
    args: Vec<OsString>,
    settings: &Settings,
    pool: SlotPool,
) -> Result<()> {
    if std::env::var_os(STARTED_BY_FATCC).is_some() {
        return Err(Error::user(
            "the program that fatcc took for clang leads back to fatcc",
            "set FATCC_CLANG to the real clang",
        ));
    }
    // These choose one of clang's inner tools, and must stay first.
    if !persona.is_hipcc() && args.first().is_some_and(|first| first.begins("-cc1")) {
        let request = Request { persona, ..Request::default() };
        return Err(become_clang(&Toolchain::for_request(&request)?.clang.path, args));
    }
    let request = Request::parse(args.clone(), persona)?;
    if let Persona::InstalledClang(clang) = &request.persona
        && !request.inputs().any(Input::is_gpu_source)
        && !request.links_hip()
    {
        note_unchanged(settings, clang, &args, NOT_HIP);
        return Err(become_clang(clang, args));
    }
    if let Some(output) =
        request.output.as_deref().filter(|_| !request.dry_run && request.mode != Mode::Query)
    {
        check_output(output, request.inputs().map(|input| &*input.path))?;
    }
    let session = Session::new(settings, pool, request.job_limit, request.colour());
    let result = Invocation::new(&session, &request).and_then(|invocation| {
        if hipcc::print_answers(&invocation, &args)? { Ok(()) } else { run(&invocation) }
    });
    let inputs: Vec<_> = request.inputs().map(|input| input.path.display().to_string()).collect();
    let output = request.output.as_ref().map(|path| format!(" -o {}", path.display()));
    let is_question = inputs.is_empty() || request.mode == Mode::Query || request.dry_run;
    let name = format!("fatcc {}{}", inputs.join(" "), output.unwrap_or_default());
    if is_question {
        session.finish_unrecorded(&name)
    } else {
        session.finish(&name)
    }
    result
}

fn become_clang(clang: &Path, args: Vec<OsString>) -> Error {
    std::process::Command::new(clang).args(args).exec().into()
}

pub(super) fn run(invocation: &Invocation) -> Result<()> {
    let Invocation { session, request, .. } = invocation;
    let is_one_file_too_few = request.output.is_some()
        && request.inputs().count() > 1
        && (Mode::Preprocess..Mode::Link).contains(&request.mode);
    if request.mode == Mode::Query
        || is_one_file_too_few
        || !(request.inputs().any(Input::is_gpu_source) || request.links_hip())
    {
        let unchanged = vec![None; request.inputs().count()];
        let name = match request.inputs().next() {
            _ if request.mode == Mode::Link => THE_LINK.into(),
            Some(input) if request.mode != Mode::Query && !is_one_file_too_few => {
                let name = input.path.display().to_string();
                session.left_to_clang(&name, &NOT_HIP.into());
                name
            }
            _ => "clang".into(),
        };
        return invocation.run_driver(&name, invocation.whole_args(&unchanged, false));
    }

    let inputs: Vec<&Input> = request
        .inputs()
        .filter(|input| input.is_gpu_source() || request.mode != Mode::Link)
        .collect();
    let mut uses = std::collections::HashMap::new();
    let sources = inputs.iter().map(|input| {
        let repeat = *uses.entry(&input.path).and_modify(|count| *count += 1).or_default();
        Compilation::new(invocation, input, repeat)
    });
    let sources = sources.collect::<Result<Vec<_>>>()?;
    if request.mode == Mode::Dependencies && !request.dry_run {
        let rules = sources.iter().map(Compilation::dependency_rule).collect::<Result<Vec<_>>>()?;
        let path = request
            .dependencies
            .file
            .as_deref()
            .or(request.output.as_deref())
            .unwrap_or(Path::new("-"));
        return Ok(write_output(path, |file| file.write_all(&rules.concat()))?);
    }

    let result = compile_all(session, &sources);
    if request.mode != Mode::Link {
        return result;
    }
    let mut objects = sources.iter().map(Compilation::object_to_link);
    let replacements = request
        .inputs()
        .map(|input| input.is_gpu_source().then(|| objects.next()).flatten().flatten());
    let output = request.output.as_deref().unwrap_or(Path::new("a.out"));
    let linked = result.and_then(|()| link::run(invocation, replacements.collect(), output));
    let mut left = sources.iter().filter(|source| source.object_to_link().is_none());
    let linked = linked.and_then(|()| left.try_for_each(Compilation::complete_dependencies));
    if linked.is_err() && !request.dry_run {
        remove_old_result(output, |old| old.starts_with(b"\x7fELF") || archive::is_archive(&old));
    }
    linked
}

/// Sources finish in order, so that messages do. Like clang, it goes on after one that fails.
fn compile_all(session: &Session, sources: &[Compilation]) -> Result<()> {
    let mut result = Ok(());
    let mut finish = |source: &Compilation, progress: Result<Progress>| {
        let finished = progress.and_then(|progress| source.finish(progress));
        if matches!(result, Ok(()) | Err(Error::Reported(_))) && finished.is_err() {
            result = finished;
        }
    };
    let ran_short = |progress: &Result<Progress>| match progress {
        Ok(Progress::Built(package, _)) => package.contents.as_ref().is_err_and(Error::is_shortage),
        other => other.as_ref().is_err_and(Error::is_shortage),
    };
    let at_once = if sources.len() > 1 { session.executor.cores() * 2 } else { 1 };
    let mut postponed = Vec::new();
    in_order(sources, at_once, Compilation::start, |source, progress| {
        match postponed.is_empty() && !ran_short(&progress) {
            true => finish(source, progress),
            false => postponed.push(source),
        }
    });
    // One source at a time needs less, and clang by itself the least.
    for source in postponed {
        let mut progress = source.start();
        if ran_short(&progress) {
            session.passes.end_snapshots();
            progress =
                Ok(Progress::LeftToClang("the limit on processes or open files is low".into()));
        }
        finish(source, progress);
    }
    result
}
