//! The user's dependency file. clang's own leaves out the headers that only device code includes.

use std::io::Write;
use std::path::{Path, PathBuf};

use fatcc_engine::{ActionInput, Artifact, Role, side_by_side, write_output};

use super::invocation::Invocation;
use crate::args::{Input, Mode, Request};
use crate::bytes::{Word, words};
use crate::clang::{self, Cc1, Class};
use crate::depfile;
use crate::error::{Error, Result};
use crate::headers::Dependency;
use crate::messages;
use crate::plan::pass_name;

/// The rule for `input`. Its headers are sorted: their order must not show how they were compiled.
pub(super) fn rule(
    request: &Request,
    input: &Input,
    dependencies: &[Dependency],
) -> Result<Vec<u8>> {
    let options = &request.dependencies;
    let source = depfile::spelling(&input.path);
    let wanted =
        dependencies.iter().filter(|file| options.system_headers || file.role == Role::Source);
    let mut headers: Vec<&Path> =
        wanted.map(|file| file.path.as_path()).filter(|&path| path != source).collect();
    headers.sort_unstable_by_key(|&path| path.bytes());
    headers.dedup_by_key(|&mut path| path.bytes());
    let output = request.output.clone().filter(|_| request.mode > Mode::Dependencies);
    let default_target =
        [depfile::escape(output.unwrap_or_else(|| in_working_folder(input, "o")).bytes())];
    let targets = if options.targets.is_empty() { &default_target[..] } else { &options.targets };
    depfile::write(targets, (!input.is_stdin()).then_some(source), &headers, options.phony_targets)
}

/// Writes the file that `-MD` asks for.
pub(super) fn write_beside_output(
    request: &Request,
    input: &Input,
    dependencies: &[Dependency],
) -> Result<()> {
    let beside_output = || {
        request
            .output
            .as_ref()
            .map_or_else(|| in_working_folder(input, "d"), |output| output.with_extension("d"))
    };
    let path = request.dependencies.file.clone().unwrap_or_else(beside_output);
    let rule = rule(request, input, dependencies)?;
    Ok(write_output(&path, |file| file.write_all(&rule))?)
}

fn in_working_folder(input: &Input, extension: &str) -> PathBuf {
    Path::new(input.path.file_name().unwrap_or_default()).with_extension(extension)
}

/// Preprocesses for every pass, side by side, and lists what any of them read.
pub(super) fn by_preprocessing(
    invocation: &Invocation,
    passes: &[Cc1],
    stdin: Option<&Artifact>,
    quietly: bool,
) -> Result<Vec<Dependency>> {
    let Invocation { session, request, .. } = invocation;
    let preprocess = |cc1: &Cc1| -> Result<_> {
        let listed = session.executor.scratch_folder()?.join("listed");
        let cc1 = cc1.without(|option| {
            matches!(option.class, Class::Action | Class::Output | Class::Colour | Class::FatBinary)
                || option.name.begins("-M")
                || ["-E", "-fsyntax-only", "-sys-header-deps"]
                    .iter()
                    .any(|name| option.name == *name)
        });
        let mut extra = words!["-Eonly", "-dependency-file", listed, "-MT", "x"];
        extra.extend(request.dependencies.system_headers.then(|| "-sys-header-deps".into()));
        extra.extend(request.dependencies.missing_are_generated.then(|| "-MG".into()));
        let subject = format!("{} [{}]", cc1.input().display(), pass_name(&cc1));
        let args = cc1.clone().with(extra).args(Path::new("/dev/null"));
        let mut action = clang::action(subject, "list headers", cc1.program(), args);
        action.inputs.extend(stdin.map(|copy| ActionInput::of_artifact("<stdin>", copy)));
        action.commands[0].stdin = stdin.map(|_| 0);
        Ok((session.executor.run(&action)?, listed))
    };
    let runs = side_by_side(passes, preprocess).into_iter().collect::<Result<Vec<_>>>()?;
    if !quietly || runs.iter().any(|(finished, _)| !finished.status.success()) {
        let names: Vec<String> = passes.iter().map(pass_name).collect();
        let said: Vec<_> = names
            .iter()
            .zip(&runs)
            .map(|(name, (finished, _))| (name.as_str(), &finished.printed.messages[..]))
            .collect();
        session.console.print(&messages::merge(&said));
    }
    let mut dependencies = Vec::new();
    for (finished, listed) in runs {
        Error::unless_success("clang", finished.status)?;
        let paths = depfile::parse(&fs_err::read(listed)?);
        dependencies.extend(paths.into_iter().map(|path| Dependency { path, role: Role::Source }));
    }
    Ok(dependencies)
}
