//! The command lines that clang's driver gets.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use fatbin::TargetId;
use fatcc_engine::{Environment, Job};

use crate::args::{Argument, Input, Kind, Mode, Request, Sides};
use crate::bytes::{Word, words};
use crate::clang::{self, Command};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::targets;
use crate::toolchain::Toolchain;

/// A request, with everything settled that all of its inputs share.
pub(super) struct Invocation<'a> {
    pub cx: &'a Context,
    pub request: &'a Request,
    pub toolchain: Toolchain,
    targets: Vec<TargetId>,
}

/// Which of the user's options a run of clang gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A plan, of which fatcc does the dependency file and the compression itself.
    Plan,
    /// clang does the work.
    Run,
}

impl<'a> Invocation<'a> {
    pub fn new(cx: &'a Context, request: &'a Request) -> Result<Self> {
        let needs_targets =
            request.inputs().any(Input::is_hip) || request.has_flag_starting(&["-fgpu-rdc"]);
        let targets = if needs_targets { targets::choose(&request.targets)? } else { Vec::new() };
        let invocation = Self { cx, request, toolchain: Toolchain::for_request(request)?, targets };
        if needs_targets
            && invocation.targets.is_empty()
            && request.sides != Sides::Host
            && request.mode >= Mode::Check
        {
            let default = targets::clang_default(invocation.toolchain.clang.version);
            cx.print(format!("fatcc: no --offload-arch was given and no AMD GPU was found; compiling for clang's default, {default}\n").as_bytes());
        }
        Ok(invocation)
    }

    /// Puts clang's refusal of a command in better words, if a target is the cause.
    pub fn check_targets(&self) -> Result<()> {
        for target in &self.targets {
            let mut probe = words!["-x", "hip", "-c", "-nogpulib", "-nogpuinc", "/dev/null"];
            probe.push(format!("--offload-arch={target}").into());
            if clang::dry_run(self.cx, &self.toolchain.clang, &probe)?.is_none() {
                return Err(targets::unsupported(target, self.toolchain.clang.version));
            }
        }
        Ok(())
    }

    /// What comes before the user's arguments.
    fn defaults(&self, with_hip: bool) -> Vec<OsString> {
        let mut args = words!["--driver-mode=g++"];
        args.extend(self.toolchain.options(self.request));
        if with_hip {
            args.extend(
                self.targets.iter().map(|target| format!("--offload-arch={target}").into()),
            );
        }
        if !self.request.chooses_optimisation() && self.request.mode != Mode::Query {
            args.push("-O3".into());
        }
        args
    }

    fn passes_on(&self, kind: Kind, purpose: Purpose) -> bool {
        match kind {
            Kind::Output
            | Kind::AddTargets
            | Kind::RemoveTargets
            | Kind::Jobs
            | Kind::DryRun
            | Kind::Language => false,
            Kind::Compress(_) | Kind::CompressionLevel => {
                purpose == Purpose::Run && self.toolchain.clang.version >= 18
            }
            Kind::Dependencies { .. }
            | Kind::DependenciesTo { .. }
            | Kind::DependencyFile
            | Kind::DependencyTarget { .. }
            | Kind::PhonyTargets
            | Kind::MissingHeadersAreGenerated => purpose == Purpose::Run,
            _ => true,
        }
    }

    /// Compiles one input, and stops where the user asked, or at the object if that was a link.
    pub fn compile_args(
        &self,
        input: &Input,
        cuid: Option<&OsString>,
        output: Option<&Path>,
        purpose: Purpose,
    ) -> Vec<OsString> {
        let mut args = self.defaults(input.is_hip());
        let links = self.request.mode == Mode::Link;
        let kept = self
            .request
            .options()
            .filter(|&(kind, _)| self.passes_on(kind, purpose) && !(links && kind == Kind::Linker));
        args.extend(kept.flat_map(|(_, words)| words).cloned());
        // An option may be meant for another input, or for the link.
        if links || (!input.is_hip() && self.request.inputs().count() > 1) {
            args.push("-Qunused-arguments".into());
        }
        let stops = self.request.options().any(|(kind, _)| matches!(kind, Kind::Stops(_)));
        if !stops && (self.request.mode != Mode::Dependencies || purpose == Purpose::Plan) {
            args.push("-c".into());
        }
        args.extend(cuid.filter(|_| input.is_hip()).cloned());
        args.extend(output.into_iter().flat_map(|output| words!["-o", output]));
        args.extend(input_args(&mut None, input.language.as_deref(), &input.path));
        args
    }

    /// The whole command, with `replacement` giving the objects of inputs that are compiled already.
    pub fn whole_args(&self, replacement: impl Fn(&Input) -> Option<&'a Path>) -> Vec<OsString> {
        let has_hip =
            self.request.inputs().any(|input| input.is_hip() && replacement(input).is_none());
        let is_relocatable = self
            .request
            .flags()
            .rev()
            .find(|flag| flag.bytes().ends_with(b"gpu-rdc"))
            .is_some_and(|flag| flag == "-fgpu-rdc");
        let mut args = self.defaults(has_hip || is_relocatable);
        if self.request.mode == Mode::Link {
            args.extend(words!["--hip-link", "-Qunused-arguments"]);
        }
        let mut language = None;
        for argument in &self.request.arguments {
            match argument {
                Argument::Option(kind, words) if self.passes_on(*kind, Purpose::Run) => {
                    args.extend(words.iter().cloned())
                }
                Argument::Option(..) => {}
                Argument::Input(input) => args.extend(match replacement(input) {
                    Some(object) => input_args(&mut language, None, object),
                    None => input_args(&mut language, input.language.as_deref(), &input.path),
                }),
            }
        }
        args.extend(self.request.output.iter().flat_map(|output| words!["-o", output]));
        args
    }

    /// Lets clang's driver do the work, on this process's streams.
    pub fn run_driver(&self, name: &str, mut args: Vec<OsString>) -> Result<()> {
        if self.request.dry_run {
            args.insert(0, "-###".into());
        }
        self.run_attached(name, &Command { program: self.toolchain.clang.path.clone(), args }, None)
    }

    pub fn run_attached(&self, name: &str, command: &Command, stdin: Option<&Path>) -> Result<()> {
        let job = clang::job(self.cx, name.into(), &command.program, command.args.clone())?;
        // In the scratch folder, clang's temporary files go even if it is killed.
        let mut environment =
            Environment::inherited().with("TMPDIR", self.cx.engine.scratch_folder()?);
        if std::env::var_os("COMPRESSED_BUNDLE_FORMAT_VERSION").is_none() {
            environment = environment.with("COMPRESSED_BUNDLE_FORMAT_VERSION", "2");
        }
        let status = self.cx.engine.run_attached(&Job {
            environment,
            stdin: stdin.map(Path::to_owned),
            ..job
        })?;
        Error::unless_success(name, status)
    }
}

/// `path`, after an `-x` if `language` is not the one in force.
fn input_args<'a>(
    in_force: &mut Option<&'a OsStr>,
    language: Option<&'a OsStr>,
    path: &Path,
) -> Vec<OsString> {
    match std::mem::replace(in_force, language) == language {
        true => words![path],
        false => words!["-x", language.unwrap_or("none".as_ref()), path],
    }
}
