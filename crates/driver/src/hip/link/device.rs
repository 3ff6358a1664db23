//! Links device code, for all targets side by side, and bundles the results.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use fatbin::{Data, EntryId, TargetId, bundle};
use fatcc_engine::{Artifact, Digest, Entry, Key, side_by_side};

use crate::bytes::{Word, joined, replace, words};
use crate::clang::{self, Command, Listing};
use crate::context::{Context, Step};
use crate::error::{Error, Result};
use crate::farm;
use crate::hip::invocation::Invocation;
use crate::messages;
use crate::pass::link::Link;
use crate::pass::plan::stored_id;

/// Bitcode or an object for one GPU.
#[derive(Clone)]
pub(in crate::hip) struct Piece {
    /// Where it comes from, for messages.
    pub name: String,
    pub data: Data,
    pub digest: Digest,
}

/// What a target's code object is made from.
pub(in crate::hip) enum Work {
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
    lld: Link,
}

impl Piece {
    pub fn new(name: String, data: Data) -> std::io::Result<Self> {
        Ok(Self { name, digest: Digest::of_reader(data.reader())?, data })
    }
}

impl DevicePlan {
    /// `None` if clang would do more than run lld once for each target.
    pub fn ask(invocation: &Invocation, targets: &[TargetId]) -> Result<Option<Self>> {
        let Invocation { cx, toolchain, .. } = invocation;
        let args = [
            invocation.device_link_args(targets),
            words![cx.scratch_file("input.o", &Data::default())?],
        ]
        .concat();
        let listing = clang::dry_run(cx, &toolchain.clang, &args)?;
        if listing.is_none() {
            invocation.check_targets()?;
        }
        Ok(listing.and_then(|listing| Self::recognise(&listing, toolchain.clang.version)))
    }

    fn recognise(listing: &Listing, clang_version: u32) -> Option<Self> {
        let commands = &listing.commands;
        let bundler =
            commands.iter().find(|command| command.values("-bundle-align=").next().is_some())?;
        let unbundled: Vec<&OsStr> =
            commands.iter().flat_map(|command| command.values("-output=")).collect();
        let mut ids = bundler.values("-targets=").last()?.to_str()?.split(',');
        let host_id = stored_id(ids.next()?, clang_version)?;
        let link = |(id, output): (&str, &OsStr)| {
            let lld = commands.iter().find(|command| command.value_after("-o") == Some(output))?;
            lld.value_after("-flavor")?;
            let input = unbundled.iter().find(|&&file| lld.args.iter().any(|arg| arg == file))?;
            let target = EntryId::parse(id)?.target.parse().ok()?;
            Some(TargetLink {
                target,
                id: stored_id(id, clang_version)?,
                lld: Link::new(lld, input, output),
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
            let mut args = link.lld.args(inputs, Path::new(&format!("{}.co", link.target)));
            args.extend(keep.then(|| "-save-temps".into()));
            let command = Command { program: link.lld.program().into(), args };
            [format!("# device link for {}\n", link.target).into_bytes(), clang::quote(&command)]
                .concat()
        };
        self.links.iter().flat_map(line).collect()
    }

    /// The fat binary. `work` is in the order of the links. With `keep`, lld leaves its temporary
    /// files, under names that start so.
    pub fn run(&self, cx: &Context, work: Vec<Work>, keep: Option<&Path>) -> Result<Data> {
        let tools = self.links.first().and_then(|link| clang::tools(cx, &[link.lld.program()]));
        let jobs: Vec<_> = self.links.iter().zip(work).collect();
        let results = side_by_side(&jobs, |(link, work)| match work {
            Work::Done(code) => Ok((Vec::new(), Ok(code.clone()))),
            Work::Link { pieces, libraries } => link.run(cx, tools, pieces, libraries, keep),
        });
        let results = results.into_iter().collect::<Result<Vec<_>>>()?;
        let names: Vec<String> = self.links.iter().map(|link| link.target.to_string()).collect();
        let said: Vec<_> = names
            .iter()
            .zip(&results)
            .map(|(name, (said, _))| (name.as_str(), &said[..]))
            .collect();
        cx.print(&messages::merge(&said));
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
    /// lld's messages, and the code object.
    fn run(
        &self,
        cx: &Context,
        tools: Option<Digest>,
        pieces: &[Piece],
        libraries: &[Piece],
        keep: Option<&Path>,
    ) -> Result<(Vec<u8>, Result<Data>)> {
        let subject = format!("[{}]", self.target);
        let step = Step { subject: &subject, kind: "device link" };
        let digests =
            |pieces: &[Piece]| pieces.iter().map(|piece| piece.digest).collect::<Vec<_>>();
        let key = tools.filter(|_| self.lld.is_self_contained() && keep.is_none()).map(|tools| {
            let key = self.lld.add_to(clang::add_environment(Key::new(step.kind).digest(tools)));
            key.digests(digests(pieces)).digests(digests(libraries)).finish()
        });
        if let Some(code) = key.and_then(|key| cx.recall_anywhere::<()>(step, key)?.artifacts.pop())
        {
            return Ok((Vec::new(), Ok(Data::from_file(code.file())?)));
        }

        let folder = cx.engine.scratch_folder()?;
        let all: Vec<(PathBuf, &Piece)> = pieces
            .iter()
            .chain(libraries)
            .enumerate()
            .map(|(index, piece)| (folder.join(piece_name(index)), piece))
            .collect();
        for (path, piece) in &all {
            piece.data.write_to(&mut fs_err::File::create(path)?)?;
        }
        let args = |folder: &Path, output: &Path| {
            let mut inputs: Vec<OsString> =
                (0..all.len()).map(|index| folder.join(piece_name(index)).into()).collect();
            if !libraries.is_empty() {
                inputs.splice(
                    pieces.len()..pieces.len(),
                    words!["--no-whole-archive", "--start-lib"],
                );
                inputs.push("--end-lib".into());
            }
            inputs.extend(keep.map(|_| "-save-temps".into()));
            self.lld.args(&inputs, output)
        };
        let output = keep
            .map_or(folder.join("linked"), |start| joined(start, format!("-{}", self.id)).into());
        // The assembler may read a file that the bitcode names.
        let reads_files = |piece: &Piece| {
            piece.data.to_vec().map_or(true, |code| fatbin::bitcode::assembly_reads_files(&code))
        };
        let key = key.filter(|_| !pieces.iter().chain(libraries).any(reads_files));
        let for_farm = || {
            key.map(|_| Command {
                program: self.lld.program().into(),
                args: args(Path::new(""), Path::new(farm::OUTPUT)),
            })
        };
        let inputs: Vec<_> =
            all.iter().enumerate().map(|(index, (path, _))| (piece_name(index), &**path)).collect();
        let mut said = Vec::new();
        if !farm::run(cx, step, for_farm, &inputs, &output) {
            let finished = cx.engine.run(&clang::job(
                cx,
                step.to_string(),
                self.lld.program(),
                args(&folder, &output),
            )?)?;
            let rename = |text: Vec<u8>, (path, piece): &(PathBuf, &Piece)| {
                replace(&text, path.bytes(), piece.name.as_bytes())
            };
            said = all.iter().fold(finished.stderr, rename);
            if let Err(error) =
                Error::unless_success(&format!("lld, for {},", self.target), finished.status)
            {
                return Ok((said, Err(error)));
            }
        }
        let mut entry = Entry::of((), vec![Artifact::open(output)?]);
        // Messages name the inputs.
        if let Some(key) = key.filter(|_| said.is_empty()) {
            cx.remember_everywhere(step, key, &mut entry);
        }
        Ok((said, Ok(Data::from_file(entry.artifacts[0].file())?)))
    }
}

fn piece_name(index: usize) -> String {
    format!("{index}.o")
}
