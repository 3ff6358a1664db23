//! The command lines that clang's driver gets.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use fatbin::TargetId;
use fatcc_engine::{Action, Environment, Process, Work};

use super::defaults;
use super::hardening::for_host_only;
use crate::args::{Argument, Input, Kind, Mode, Request, Sides};
use crate::bytes::{joined, words};
use crate::clang::{self, ListedCommand};
use crate::error::{Error, Result};
use crate::persona::Persona;
use crate::platform::Platform;
use crate::session::Session;
use crate::targets;
use crate::toolchain::Toolchain;

/// A request, with everything settled that all of its inputs share.
pub(super) struct Invocation<'a> {
    pub session: &'a Session,
    pub request: &'a Request,
    pub toolchain: Toolchain,
    pub targets: Vec<TargetId>,
}

/// For each input of a request, the object that it has become, if any.
pub(super) type Replacements = [Option<PathBuf>];

/// Which of the user's options a run of clang gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A plan, of which fatcc does the dependency file and the compression itself.
    Plan,
    /// clang does the work.
    Run,
}

impl<'a> Invocation<'a> {
    pub fn new(session: &'a Session, request: &'a Request) -> Result<Self> {
        let has_sources = request.inputs().any(Input::is_gpu_source);
        let needs_targets = has_sources
            || request.is_relocatable()
            || request.hipcc.prints_compile_flags
            || request.offloads_other_inputs();
        let targets = if needs_targets { targets::choose(request)? } else { Vec::new() };
        let mut invocation =
            Self { session, request, toolchain: Toolchain::for_request(request)?, targets };
        if has_sources && request.persona.is_hipcc() && invocation.targets.is_empty() {
            let choice = match request.platform {
                Platform::Amd => format!(
                    "AMD GPU was found; compiling for clang's default, {}",
                    targets::clang_default(invocation.toolchain.clang.version)
                ),
                Platform::Nvidia => {
                    invocation.targets.push(targets::NVIDIA_DEFAULT.parse()?);
                    format!("NVIDIA GPU was found; compiling for {}", targets::NVIDIA_DEFAULT)
                }
            };
            if request.sides != Sides::Host && request.mode >= Mode::Check {
                session.console.print(
                    format!("fatcc: no --offload-arch was given and no {choice}\n").as_bytes(),
                );
            }
        }
        Ok(invocation)
    }

    /// Puts clang's refusal of a command in better words, if a target is the cause.
    pub fn check_targets(&self) -> Result<()> {
        for target in &self.targets {
            let mut probe = self.toolchain.options(self.request);
            probe.extend(words![
                "-x",
                self.request.platform.names()[2],
                "-c",
                "-nogpulib",
                "-nogpuinc",
                "/dev/null"
            ]);
            probe.push(format!("--offload-arch={target}").into());
            if clang::dry_run(&self.session.executor, &self.toolchain.clang, &probe)?.is_none() {
                return Err(targets::unsupported(target, self.toolchain.clang.version));
            }
        }
        Ok(())
    }

    /// What comes before the user's arguments.
    pub fn defaults(&self, targets: &[TargetId]) -> Vec<OsString> {
        let request = self.request;
        let mut args = match request.persona {
            Persona::InstalledClang(_) => Vec::new(),
            Persona::Clang { cxx: false } => words!["--driver-mode=gcc"],
            _ => words!["--driver-mode=g++"],
        };
        args.extend(self.toolchain.options(request));
        args.extend(targets.iter().map(|target| format!("--offload-arch={target}").into()));
        args.extend(defaults::for_nvidia(request, targets));
        let prints_flags = request.hipcc.prints_compile_flags || request.hipcc.prints_link_flags;
        if request.persona.is_hipcc()
            && !request.chooses_optimisation()
            && (request.mode != Mode::Query || prints_flags)
        {
            args.push("-O3".into());
        }
        args
    }

    fn targets_if(&self, wanted: bool) -> &[TargetId] {
        // Without a target of the user's, OpenMP stays on the host.
        let is_named = !self.request.targets.is_empty() && self.request.offloads_other_inputs();
        if wanted || is_named { &self.targets } else { &[] }
    }

    fn passes_on(&self, kind: Kind, purpose: Purpose) -> bool {
        match kind {
            Kind::Toolkit => self.toolchain.toolkit.is_none(),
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
            | Kind::DependencyFile
            | Kind::DependencyTarget { .. }
            | Kind::PhonyTargets
            | Kind::MissingHeadersAreGenerated => purpose == Purpose::Run,
            _ => true,
        }
    }

    /// An option as clang gets it, in a command that compiles device code or in one that does not.
    fn adapted(&self, option: &[OsString], has_gpu_source: bool) -> Vec<OsString> {
        let protects_host =
            has_gpu_source && !matches!(self.request.persona, Persona::InstalledClang(_));
        match protects_host.then(|| for_host_only(option, self.toolchain.clang.version)).flatten() {
            Some(_) if self.request.sides == Sides::Device => Vec::new(),
            for_host => for_host.unwrap_or_else(|| option.to_vec()),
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
        let mut args = self.defaults(self.targets_if(input.is_gpu_source()));
        args.extend(defaults::for_source(self.request, &self.toolchain, input));
        let links = self.request.mode == Mode::Link;
        let kept = self
            .request
            .options()
            .filter(|&(kind, _)| self.passes_on(kind, purpose) && !(links && kind == Kind::Linker));
        args.extend(kept.flat_map(|(_, words)| self.adapted(words, input.is_gpu_source())));
        // An option may be meant for another input, or for the link.
        if links || (!input.is_gpu_source() && self.request.inputs().count() > 1) {
            args.push("-Qunused-arguments".into());
        }
        let stops = self.request.options().any(|(kind, _)| matches!(kind, Kind::Stops(_)));
        if !stops && (self.request.mode != Mode::Dependencies || purpose == Purpose::Plan) {
            args.push("-c".into());
        }
        args.extend(cuid.filter(|_| input.is_gpu_source()).cloned());
        args.extend(output.into_iter().flat_map(|output| words!["-o", output]));
        args.extend(input_args(&mut None, input.language.as_deref(), &input.path));
        args
    }

    /// The options that bear on a device link for `targets`.
    pub fn device_link_args(&self, targets: &[TargetId]) -> Vec<OsString> {
        let mut args = self.defaults(targets);
        let kept = self.request.options().filter(|&(kind, _)| kind == Kind::General);
        args.extend(kept.flat_map(|(_, words)| words).cloned());
        [args, words!["-fgpu-rdc", "--hip-link", "-Qunused-arguments"]].concat()
    }

    /// The whole command. With `device_link`, clang links relocatable device code too.
    pub fn whole_args(&self, replacements: &Replacements, device_link: bool) -> Vec<OsString> {
        let request = self.request;
        let mut sources = request.inputs().zip(replacements);
        let source = sources
            .find_map(|(input, new)| (input.is_gpu_source() && new.is_none()).then_some(input));
        let mut args = self.defaults(self.targets_if(source.is_some() || device_link));
        args.extend(
            source
                .into_iter()
                .flat_map(|input| defaults::for_source(request, &self.toolchain, input)),
        );
        if request.links_hip() {
            args.push("-Qunused-arguments".into());
            // Old clangs would put HIP's shared runtime into a partial link.
            args.extend(
                (request.platform == Platform::Amd && (device_link || !request.has_flag("-r")))
                    .then(|| "--hip-link".into()),
            );
        }
        let mut replacements = replacements.iter();
        let mut language = None;
        for argument in &self.request.arguments {
            match argument {
                Argument::Option(Kind::Relocatable(_), _)
                    if request.links_hip() && !device_link => {}
                Argument::Option(_, words) if words[0] == "--hip-link" && request.links_hip() => {}
                Argument::Option(kind, words) if self.passes_on(*kind, Purpose::Run) => {
                    args.extend(self.adapted(words, source.is_some()))
                }
                Argument::Option(..) => {}
                Argument::Input(input) => {
                    args.extend(match replacements.next().and_then(Option::as_deref) {
                        Some(object) => input_args(&mut language, None, object),
                        None => input_args(&mut language, input.language.as_deref(), &input.path),
                    })
                }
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
        self.run_attached(
            name,
            &ListedCommand { program: self.toolchain.clang.path.clone(), args },
            None,
        )
    }

    pub fn run_attached(
        &self,
        name: &str,
        command: &ListedCommand,
        stdin: Option<&Path>,
    ) -> Result<()> {
        let mut environment = clang::with_old_compression(Environment::inherited());
        // clang's link of relocatable CUDA code looks for nvlink on PATH.
        if let Some(toolkit) = &self.toolchain.toolkit {
            let rest = std::env::var_os("PATH").unwrap_or_default();
            environment =
                environment.with("PATH", joined(toolkit.root.join("bin"), joined(":", rest)));
        }
        environment = environment.with(crate::toolchain::STARTED_BY_FATCC, "1");
        let action = Action {
            environment,
            only_waits: command.is_wrapper(),
            ..clang::action(name, "driver", &command.program, command.args.clone())
        };
        let attached = |work: &Work| {
            let process =
                Process { stdin: stdin.map(Path::to_owned), ..work.process(&action.commands[0]) };
            work.lane.share_core();
            work.outcome(work.run_on(process, [(); 3].map(|()| Stdio::inherit()))?)
        };
        Error::unless_success(name, self.session.executor.run_by(&action, &attached)?.status)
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
