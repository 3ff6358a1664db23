//! Links device code, for all targets side by side, and bundles the results.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use fatbin::{Data, EntryId, TargetId, bundle};
use fatcc_engine::{Arg, Command, Environment, FileId, Label, Lane, Tools, side_by_side};

use super::wrapped;
use crate::bytes::{joined, words};
use crate::clang::{self, Listing};
use crate::error::{Error, Result};
use crate::hip::invocation::Invocation;
use crate::messages;
use crate::pass::{Piece, output_of};
use crate::plan::{stored_id, with_slots};
use crate::scratch::scratch_file;
use crate::session::Session;

/// What a target's code object is made from.
pub(in crate::hip) enum TargetCode {
    Link { pieces: Vec<Piece>, libraries: Vec<Piece> },
    Done(Data),
}

/// The commands that clang would run.
pub(in crate::hip) struct DevicePlan {
    pub host_triple: String,
    host_id: String,
    pub links: Vec<TargetLink>,
}

pub(in crate::hip) struct TargetLink {
    pub target: TargetId,
    id: String,
    lld: Command,
}

impl DevicePlan {
    /// `None` if clang would do more than run lld once for each target.
    pub fn ask(invocation: &Invocation, targets: &[TargetId]) -> Result<Option<Self>> {
        let Invocation { session, toolchain, .. } = invocation;
        let listing = if wrapped::is_used(invocation)? {
            // For a source, the wrapper shows its commands without real device code.
            let source =
                words!["-fno-gpu-rdc", "-nogpuinc", "-nogpulib", "-c", "-x", "hip", "/dev/null"];
            let args = [invocation.device_link_args(targets), source].concat();
            clang::dry_run_through_wrapper(&session.executor, &toolchain.clang, &args)?
        } else {
            let input = scratch_file(&session.executor, "input.o", &Data::default())?;
            let args = [invocation.device_link_args(targets), words![input]].concat();
            clang::dry_run(&session.executor, &toolchain.clang, &args)?
        };
        if listing.is_none() {
            invocation.check_targets()?;
        }
        Ok(listing.and_then(|listing| Self::recognise(&listing, toolchain.clang.version)))
    }

    fn recognise(listing: &Listing, clang_version: u32) -> Option<Self> {
        let commands = &listing.commands;
        let bundler =
            commands.iter().find(|command| command.values("-bundle-align=").next().is_some())?;
        let before_lld = commands.iter().filter(|command| !command.is_lld());
        let unbundled: Vec<&OsStr> = before_lld
            .flat_map(|command| command.values("-output=").chain(command.value_after("-o")))
            .collect();
        let mut ids = bundler.values("-targets=").last()?.to_str()?.split(',');
        let host_id = stored_id(ids.next()?, clang_version)?;
        let link = |(id, output): (&str, &OsStr)| {
            let lld = commands.iter().find(|command| command.value_after("-o") == Some(output))?;
            lld.is_lld().then_some(())?;
            let input = unbundled.iter().find(|&&file| lld.args.iter().any(|arg| arg == file))?;
            let target = EntryId::parse(id)?.target.parse().ok()?;
            Some(TargetLink {
                target,
                id: stored_id(id, clang_version)?,
                lld: with_slots(lld, &[input], output),
            })
        };
        Some(Self {
            host_triple: listing.facts("Target").next()?.to_str()?.into(),
            host_id,
            links: ids.zip(bundler.values("-input=").skip(1)).map(link).collect::<Option<_>>()?,
        })
    }

    /// The commands, for `-###`.
    pub fn text(&self, inputs: &[&str], keep: bool) -> Vec<u8> {
        let line = |link: &TargetLink| {
            let place = |file| match file {
                FileId::Input(number) => PathBuf::from(inputs[number]),
                _ => format!("{}.co", link.target).into(),
            };
            let lld = link.command(inputs.len(), 0, keep).process(&Environment::default(), place);
            [
                format!("# device link for {}\n", link.target).into_bytes(),
                clang::quote(&lld.program, &lld.args),
            ]
            .concat()
        };
        self.links.iter().flat_map(line).collect()
    }

    /// The fat binary. `work` is in the order of the links. With `keep`, lld leaves its temporary
    /// files, under names that start so.
    pub fn run(
        &self,
        session: &Session,
        work: Vec<TargetCode>,
        keep: Option<&Path>,
    ) -> Result<Data> {
        let executor = &session.executor;
        let programs = Vec::from_iter(self.links.first().map(|link| link.lld.program.clone()));
        let tools = Tools::of(&Lane::new(executor), &programs);
        let jobs: Vec<_> = self.links.iter().zip(work).collect();
        let results = side_by_side(&jobs, |(link, work)| match work {
            TargetCode::Done(code) => Ok((Vec::new(), Ok(code.clone()))),
            TargetCode::Link { pieces, libraries } => {
                link.run(session, &tools, pieces, libraries, keep)
            }
        });
        let results = results.into_iter().collect::<Result<Vec<_>>>()?;
        let names: Vec<String> = self.links.iter().map(|link| link.target.to_string()).collect();
        let said: Vec<_> = names
            .iter()
            .zip(&results)
            .map(|(name, (said, _))| (name.as_str(), &said[..]))
            .collect();
        session.console.print(&messages::merge(&said));
        let failed: Vec<&str> = names
            .iter()
            .zip(&results)
            .filter(|(_, (_, code))| code.is_err())
            .map(|(name, _)| name.as_str())
            .collect();
        let mut entries = vec![bundle::Entry { id: self.host_id.clone(), data: Data::default() }];
        for (link, (_, code)) in self.links.iter().zip(results) {
            let data = code.map_err(|error| match error {
                Error::Reported(_) => Error::user(
                    format!("the device link failed for {}", failed.join(", ")),
                    "lld's messages above say why",
                ),
                other => other,
            })?;
            entries.push(bundle::Entry { id: link.id.clone(), data });
        }
        Ok(bundle::write(&entries, bundle::HIP_ALIGNMENT))
    }
}

impl TargetLink {
    /// lld's command, for so many inputs, of which the last are libraries.
    fn command(&self, pieces: usize, libraries: usize, keep: bool) -> Command {
        let mut inputs: Vec<Arg> =
            (0..pieces + libraries).map(|n| FileId::Input(n).into()).collect();
        let text = |word: &str| Arg::from(std::ffi::OsString::from(word));
        if libraries > 0 {
            inputs.splice(pieces..pieces, ["--no-whole-archive", "--start-lib"].map(text));
            inputs.push(text("--end-lib"));
        }
        inputs.extend(keep.then(|| text("-save-temps")));
        let fill = |arg: &Arg| match arg.file {
            Some(FileId::Input(_)) => inputs.clone(),
            _ => vec![arg.clone()],
        };
        Command { args: self.lld.args.iter().flat_map(fill).collect(), ..self.lld.clone() }
    }

    /// lld's messages, and the code object.
    fn run(
        &self,
        session: &Session,
        tools: &Tools,
        pieces: &[Piece],
        libraries: &[Piece],
        keep: Option<&Path>,
    ) -> Result<(Vec<u8>, Result<Data>)> {
        let mut command = self.command(pieces.len(), libraries.len(), keep.is_some());
        // lld names its temporary files after its output.
        let kept = keep.map(|start| joined(start, format!("-{}", self.id)));
        for (arg, path) in
            command.args.iter_mut().filter(|arg| arg.file == Some(FileId::Output(0))).zip(&kept)
        {
            *arg = path.clone().into();
        }
        let (label, lane) = (
            Label { subject: format!("[{}]", self.target), kind: "device link" },
            Lane::new(&session.executor),
        );
        let outcome = session.passes.run_lld(
            &lane,
            label.clone(),
            command,
            tools,
            &[pieces, libraries].concat(),
        )?;
        let code = match kept {
            Some(path) if outcome.status.success() => Ok(Data::open(path.as_ref())?),
            _ => output_of(&label, &outcome),
        };
        Ok((outcome.printed.messages, code))
    }
}
