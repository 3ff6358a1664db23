//! One input of a command: compiled by fatcc's own plan if it is HIP and that is safe, else by clang.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use fatcc_engine::{Artifact, write_output};

use super::invocation::{Invocation, Purpose};
use super::package::{Package, Packager};
use super::{cuid, dependencies, template, verify};
use crate::args::{Input, Kind, Mode, is_regular_file};
use crate::bytes::{Word, os, replace};
use crate::clang::{self, Cc1, Listing, Planned};
use crate::error::{Error, Result};
use crate::output::remove_old_output;
use crate::plan::{self, Declined, Graph};
use crate::scratch::{copy_of, scratch_file};

pub(super) const NOT_HIP: &str = "the input is not HIP";

pub(super) struct Compilation<'a> {
    invocation: &'a Invocation<'a>,
    pub input: &'a Input,
    /// The host's object, if that is not what the command is to write.
    object: Option<PathBuf>,
    /// clang names side outputs after the program only if it compiles and links in one command.
    is_left_to_link: AtomicBool,
    cuid: Option<OsString>,
    /// Every pass reads the source, and a pipe can be read only once.
    stdin: Option<Artifact>,
}

/// How far a source has come when it must wait for its turn to print.
pub(super) enum Progress {
    Built(Package, PathBuf),
    Shown(Vec<u8>),
    LeftToClang(Declined),
}

impl<'a> Compilation<'a> {
    /// `repeat` counts the earlier uses of the same path in the command.
    pub fn new(invocation: &'a Invocation, input: &'a Input, repeat: usize) -> Result<Self> {
        let mut source = Self {
            invocation,
            input,
            object: None,
            is_left_to_link: AtomicBool::new(false),
            cuid: cuid::option(invocation.request, &input.path, repeat),
            stdin: None,
        };
        if invocation.request.mode == Mode::Link || invocation.request.extracts_fat_binary() {
            let name =
                Path::new(input.path.file_name().unwrap_or("source".as_ref())).with_extension("o");
            // It exists from the start, since clang's driver wants that even for a dry run.
            source.object =
                Some(scratch_file(&invocation.session.executor, name, &fatbin::Data::default())?);
        }
        if input.is_stdin() && input.is_gpu_source() && !invocation.request.dry_run {
            source.stdin = Some(copy_of(&invocation.session.executor, &mut io::stdin())?);
        }
        Ok(source)
    }

    /// `None` if the link is to take the source itself.
    pub fn object_to_link(&self) -> Option<PathBuf> {
        self.object.clone().filter(|_| !self.is_left_to_link.load(Ordering::Relaxed))
    }

    fn output(&self) -> Option<&Path> {
        self.object.as_deref().or(self.invocation.request.output.as_deref())
    }

    fn name(&self) -> String {
        self.input.path.display().to_string()
    }

    /// Does all that prints nothing, and so can go on beside other sources.
    pub fn start(&self) -> Result<Progress> {
        let Invocation { session, request, .. } = self.invocation;
        let Planned { plan, tools } = match self.plan()? {
            Ok(planned) => planned,
            Err(reason) => return Ok(Progress::LeftToClang(reason)),
        };
        let output = self.output().unwrap_or(Path::new(&plan.output)).to_owned();
        if request.dry_run {
            return Ok(Progress::Shown(plan.show(&output)));
        }
        let packager = Packager {
            executor: &session.executor,
            passes: &session.passes,
            graph: &plan,
            late_name: None,
            tools: &tools,
            stdin: self.stdin.as_ref(),
            wants_dependencies: request.dependencies.wanted,
            compression: request.compression(),
        };
        let mut package = packager.build_named(self.cuid.as_deref());
        // clang's driver would give standard input to its first pass alone.
        if session.verify && self.stdin.is_none() {
            let args = |output: &Path| {
                self.invocation.compile_args(
                    self.input,
                    self.cuid.as_ref(),
                    Some(output),
                    Purpose::Plan,
                )
            };
            if let Err(error) = verify::check(self.invocation, &plan, &package, args) {
                package.contents = Err(error);
            }
        }
        Ok(Progress::Built(package, output))
    }

    fn plan(&self) -> Result<std::result::Result<Planned<Graph>, Declined>> {
        let Invocation { session, request, toolchain, .. } = self.invocation;
        let needs_driver = request.options().find(|&(kind, _)| kind == Kind::NeedsDriver);
        let reason = match needs_driver {
            _ if !self.input.is_gpu_source() => NOT_HIP.into(),
            _ if request.mode < Mode::Assembly => "no code is generated".into(),
            _ if !self.input.is_stdin() && !is_regular_file(&self.input.path) => {
                "the input is not a regular file".into()
            }
            Some((_, words)) => Declined::Option(words[0].display().to_string()),
            None => {
                // The name of a temporary object would keep the plan from being found again.
                let output = self
                    .object
                    .as_deref()
                    .and_then(Path::file_name)
                    .map(Path::new)
                    .or(self.output());
                if let Some(planned) =
                    template::plan(self.invocation, self.input, self.cuid.as_ref(), output)?
                {
                    return Ok(Ok(planned));
                }
                let args = self.invocation.compile_args(
                    self.input,
                    self.cuid.as_ref(),
                    output,
                    Purpose::Plan,
                );
                let recognise = |listing: &Listing| plan::plan(listing, toolchain.clang.version);
                match clang::planned(
                    &session.executor,
                    &self.name(),
                    &toolchain.clang,
                    &args,
                    recognise,
                )? {
                    Some(Planned { plan: Ok(mut plan), tools }) => {
                        self.record_real_command(&mut plan, output)?;
                        return Ok(Ok(Planned { plan, tools }));
                    }
                    Some(Planned { plan: Err(reason), .. }) => reason,
                    None => {
                        self.invocation.check_targets()?;
                        "clang refuses the arguments".into()
                    }
                }
            }
        };
        Ok(Err(reason))
    }

    /// With `-frecord-command-line`, the output must not show the command that asked for the plan.
    fn record_real_command(&self, plan: &mut Graph, output: Option<&Path>) -> Result<()> {
        if plan.passes().all(|pass| pass.cc1.recorded_command().is_none()) {
            return Ok(());
        }
        let args =
            self.invocation.compile_args(self.input, self.cuid.as_ref(), output, Purpose::Run);
        let commands = self.listing(&args)?.unwrap_or_default().commands;
        let cc1 = commands.iter().find_map(Cc1::parse);
        if let Some(line) = cc1.as_ref().and_then(Cc1::recorded_command) {
            let line = replace(line.bytes(), b" -###", b"");
            plan.passes_mut().for_each(|pass| pass.cc1.record_command(os(&line)));
        }
        Ok(())
    }

    /// Prints the messages and writes the outputs.
    pub fn finish(&self, progress: Progress) -> Result<()> {
        let request = self.invocation.request;
        let written = self.write(progress);
        let Some(object) =
            self.object.as_ref().filter(|_| request.extracts_fat_binary() && !request.dry_run)
        else {
            return written;
        };
        let default = || Path::new(object.file_name().unwrap_or_default()).with_extension("fatbin");
        let output = request.output.clone().unwrap_or_else(default);
        written
            .and_then(|()| super::cuda::write_fat_binary(object, &output))
            .inspect_err(|_| remove_old_output(&output))
    }

    fn write(&self, progress: Progress) -> Result<()> {
        let Invocation { session, request, .. } = self.invocation;
        match progress {
            Progress::Shown(text) => {
                session.console.print(&text);
                Ok(())
            }
            Progress::LeftToClang(reason) => {
                session.left_to_clang(&self.name(), &reason);
                let can_wait = matches!(reason, Declined::Option(_))
                    && request.mode == Mode::Link
                    && self.stdin.is_none();
                self.is_left_to_link.store(can_wait, Ordering::Relaxed);
                if can_wait { Ok(()) } else { self.leave_to_clang() }
            }
            Progress::Built(Package { messages, contents, dependencies }, output) => {
                session.console.print(&messages);
                let write = || {
                    let contents = contents.map_err(|error| {
                        super::cuda::blame_headers(self.invocation, &messages).unwrap_or(error)
                    })?;
                    if request.dependencies.wanted {
                        dependencies::write_beside_output(request, self.input, &dependencies)?;
                    }
                    Ok(write_output(&output, |file| contents.write_to(file))?)
                };
                write().inspect_err(|_| remove_old_output(&output))
            }
        }
    }

    fn leave_to_clang(&self) -> Result<()> {
        let args = self.invocation.compile_args(
            self.input,
            self.cuid.as_ref(),
            self.output(),
            Purpose::Run,
        );
        match self
            .stdin
            .as_ref()
            .map(|copy| Ok::<_, Error>((copy, self.listing(&args)?)))
            .transpose()?
        {
            // clang's driver would give its first pass all of the input, and the others none.
            Some((copy, Some(listing))) => {
                self.invocation.session.console.print(&listing.messages);
                let run = |command| {
                    self.invocation.run_attached(&self.name(), command, Some(copy.path()))
                };
                listing.commands.iter().try_for_each(run)?;
            }
            _ => self.invocation.run_driver(&self.name(), args)?,
        }
        self.complete_dependencies()
    }

    /// clang's own dependency file has only the host's headers.
    pub fn complete_dependencies(&self) -> Result<()> {
        let request = self.invocation.request;
        let can_read_again = is_regular_file(&self.input.path) || self.stdin.is_some();
        if request.dependencies.wanted
            && self.input.is_gpu_source()
            && can_read_again
            && !request.dry_run
            && request.mode != Mode::Dependencies
            && let Some(headers) = self.headers(true)?
        {
            dependencies::write_beside_output(request, self.input, &headers)?;
        }
        Ok(())
    }

    /// What `-M` and `-MM` print.
    pub fn dependency_rule(&self) -> Result<Vec<u8>> {
        match self.headers(false)? {
            Some(headers) => dependencies::rule(self.invocation.request, self.input, &headers),
            None => self.leave_to_clang().map(|()| Vec::new()),
        }
    }

    fn headers(&self, quietly: bool) -> Result<Option<Vec<crate::headers::Dependency>>> {
        let args =
            self.invocation.compile_args(self.input, self.cuid.as_ref(), None, Purpose::Plan);
        let commands = self.listing(&args)?.unwrap_or_default().commands;
        let passes = commands.iter().filter_map(Cc1::parse);
        let passes: Vec<_> =
            passes.filter(|cc1| cc1.input() == self.input.path && cc1.language() != "ir").collect();
        let list = || {
            dependencies::by_preprocessing(self.invocation, &passes, self.stdin.as_ref(), quietly)
        };
        (!passes.is_empty()).then(list).transpose()
    }

    fn listing(&self, args: &[OsString]) -> Result<Option<Listing>> {
        clang::dry_run(&self.invocation.session.executor, &self.invocation.toolchain.clang, args)
    }
}
