//! Runs a graph: its processes side by side, and its packaging here.

use std::ffi::OsStr;
use std::io;
use std::sync::OnceLock;

use fatbin::{Data, bundle, bundled_object, compressed, host_object};
use fatcc_engine::{Artifact, Command, Executor, Lane, Tools, Turn, side_by_side};

use super::tool_job::ToolJob;
use crate::bytes::contains;
use crate::error::{Error, Result};
use crate::headers::Dependency;
use crate::messages;
use crate::pass::{PassJob, Passes};
use crate::plan::{BundleEntry, FatBinary, Graph, LateName, Node, NodeId, Pass, Tool, name_late};
use crate::related::{Gpu, Stage};

const PLACEHOLDER: &[u8] = b"fatcc puts the fat binary here";

/// The result of compiling one source file, or of one node.
pub(super) struct Package {
    pub messages: Vec<u8>,
    pub contents: Result<Data>,
    pub dependencies: Vec<Dependency>,
}

#[derive(Clone, Copy)]
pub(super) struct Packager<'a> {
    pub executor: &'a Executor,
    pub passes: &'a Passes,
    pub graph: &'a Graph,
    /// If the graph has a stand-in for the unit ID.
    pub late_name: Option<&'a LateName>,
    pub tools: &'a Tools,
    /// A copy of standard input, if that is the source.
    pub stdin: Option<&'a Artifact>,
    pub wants_dependencies: bool,
    /// A zstd level.
    pub compression: Option<i32>,
}

struct Progress<'a> {
    packager: &'a Packager<'a>,
    results: Vec<OnceLock<Package>>,
    /// One for each pass, in their order.
    turns: Vec<Turn>,
    /// For each node that is a pass, the GPUs for which it stands.
    alike: Vec<OnceLock<Vec<Gpu>>>,
}

impl Packager<'_> {
    /// `own_id` is the option with the unit ID, if fatcc has chosen that.
    pub fn build_named(&self, own_id: Option<&OsStr>) -> Package {
        let late = own_id
            .filter(|_| self.executor.has_cache())
            .and_then(|option| name_late(self.graph, option));
        let Some((graph, name)) = late else { return self.build() };
        let package = Packager { graph: &graph, late_name: Some(&name), ..*self }.build();
        if let Err(Error::Binary(fatbin::Error::Unsupported(why))) = &package.contents {
            self.executor.journal.explain(
                self.graph.output.display(),
                format_args!("again, with its own unit ID: {why}"),
            );
            return self.build();
        }
        Package { messages: name.put_into_messages(&package.messages), ..package }
    }

    /// Like clang, it reports nothing past the first failure.
    fn build(&self) -> Package {
        let nodes = &self.graph.nodes;
        let results = nodes.iter().map(|_| OnceLock::new()).collect();
        let alike = nodes.iter().map(|_| OnceLock::new()).collect();
        let progress = Progress {
            packager: self,
            results,
            alike,
            turns: Turn::series(self.graph.passes().count()),
        };
        let is_process = |&id: &NodeId| matches!(nodes[id], Node::Pass(_) | Node::Tool { .. });
        side_by_side(&Vec::from_iter((0..nodes.len()).filter(is_process)), |&id| {
            drop(progress.contents(id))
        });
        let _ = progress.contents(nodes.len() - 1);

        let mut said: Vec<(&str, Vec<u8>)> = Vec::new();
        let mut whole = Package::of(Ok(Data::default()));
        for (id, result) in progress.results.into_iter().enumerate() {
            let Some(package) = result.into_inner().filter(|_| whole.contents.is_ok()) else {
                continue;
            };
            if let Some(pass) = self.graph.pass_behind(id) {
                match said.iter_mut().find(|(name, _)| *name == pass.name) {
                    Some((_, messages)) => messages.extend(package.messages),
                    None => said.push((&pass.name, package.messages)),
                }
            }
            whole.dependencies.extend(package.dependencies);
            whole.contents = package.contents;
        }
        let failed = said.last().map(|&(name, _)| name).filter(|_| whole.contents.is_err());
        let said: Vec<_> = said.iter().map(|(name, messages)| (*name, &messages[..])).collect();
        Package {
            messages: [self.graph.messages.clone(), messages::merge_up_to(&said, failed)].concat(),
            ..whole
        }
    }
}

impl Package {
    pub fn of(contents: Result<Data>) -> Self {
        Self { messages: Vec::new(), contents, dependencies: Vec::new() }
    }
}

impl Progress<'_> {
    /// A node's result, which is made on the first call.
    fn contents(&self, id: NodeId) -> Result<Data> {
        let package = self.results[id].get_or_init(|| {
            let package = self.make(id).unwrap_or_else(|error| Package::of(Err(error)));
            let _ = self.alike[id].set(Vec::new());
            if package.contents.is_err() {
                self.turns[self.passes_before(id + 1)..].iter().for_each(Turn::cancel);
            }
            self.turns[self.passes_before(id)..self.passes_before(id + 1)]
                .iter()
                .for_each(Turn::pass);
            package
        });
        // The node itself has the cause.
        package.contents.as_ref().cloned().map_err(|_| Error::Reported(1))
    }

    fn passes_before(&self, id: NodeId) -> usize {
        self.packager.graph.nodes[..id].iter().filter(|node| matches!(node, Node::Pass(_))).count()
    }

    fn make(&self, id: NodeId) -> Result<Package> {
        let Packager { executor, graph, compression, .. } = self.packager;
        let contents = match &graph.nodes[id] {
            Node::Pass(pass) => {
                let embedded = match pass.fat_binary {
                    FatBinary::None => None,
                    FatBinary::Placeholder => Some(PLACEHOLDER.to_vec().into()),
                    FatBinary::Of(node) => Some(self.contents(node)?),
                };
                let job = PassJob {
                    fat_binary: embedded,
                    alike: Some(&self.alike[id]),
                    ..self.job(pass)
                };
                self.wait_for_sibling(id, &job);
                let package = self.compile(id, job)?;
                return Ok(if pass.feeds_lld { package } else { self.named(package, None) });
            }
            Node::Tool { tool, command, inputs } => {
                let package = self.run_tool(id, *tool, command, inputs)?;
                return Ok(if *tool == Tool::Lld {
                    self.named(package, Some(self.contents(inputs[0])?))
                } else {
                    package
                });
            }
            Node::Bundle { entries, alignment } => {
                compress(executor, bundle::write(&self.filled(entries)?, *alignment), *compression)?
            }
            Node::Sections { entries } => bundled_object::write(&self.filled(entries)?)?,
            &Node::Embed { host, fat_binary } => {
                let fat_binary = self.contents(fat_binary)?;
                let object = host_object::replace_placeholder(
                    &self.contents(host)?,
                    PLACEHOLDER,
                    &fat_binary,
                );
                match (object, graph.pass_behind(host)) {
                    // The host turns out to need the real fat binary.
                    (Err(fatbin::Error::Unsupported(_)), Some(pass)) => {
                        let job = PassJob { fat_binary: Some(fat_binary), ..self.job(pass) };
                        self.named(self.compile(host, job)?, None).contents?
                    }
                    (object, _) => object?,
                }
            }
        };
        Ok(Package::of(Ok(contents)))
    }

    /// If the first GPU of its class turns out to stand for it, the cache will have its result.
    fn wait_for_sibling(&self, id: NodeId, job: &PassJob) {
        let (siblings, own) = (job.siblings(), Gpu::of(&job.pass.cc1));
        let is_sibling = |node: &Node| matches!(node, Node::Pass(pass) if Gpu::of(&pass.cc1).is_some_and(|gpu| siblings.contains(&gpu)));
        let earlier = &self.packager.graph.nodes[..if siblings.is_empty() { 0 } else { id }];
        let Some(first) =
            earlier.iter().position(is_sibling).filter(|_| self.packager.executor.has_cache())
        else {
            return;
        };
        self.turns[self.passes_before(id)].start(|| ());
        if own.is_some_and(|own| self.alike[first].wait().contains(&own)) {
            drop(self.contents(first));
        }
    }

    /// With the real unit ID. `input` is what lld has linked.
    fn named(&self, package: Package, input: Option<Data>) -> Package {
        let Some(name) = self.packager.late_name else { return package };
        let rename = |code| Ok(name.put_into(&code, input.as_ref().unwrap_or(&code))?);
        Package { contents: package.contents.and_then(rename), ..package }
    }

    fn filled(&self, entries: &[BundleEntry]) -> Result<Vec<bundle::Entry>> {
        let fill = |entry: &BundleEntry| {
            let data = entry.contents.map(|node| self.contents(node)).transpose()?;
            Ok(bundle::Entry { id: entry.id.clone(), data: data.unwrap_or_default() })
        };
        entries.iter().map(fill).collect()
    }

    fn job<'p>(&'p self, pass: &'p Pass) -> PassJob<'p> {
        let &Packager { graph, tools, stdin, wants_dependencies, .. } = self.packager;
        let shares_optimiser = Gpu::of(&pass.cc1).is_some_and(|own| {
            let others = own
                .class(Stage::Optimiser)
                .into_iter()
                .filter(|other| !own.class(Stage::CodeGeneration).contains(other));
            others.into_iter().any(|other| {
                graph.passes().any(|pass| pass.name.split(':').next() == Some(other.name))
            })
        });
        PassJob { stdin, wants_dependencies, shares_optimiser, ..PassJob::new(pass, tools) }
    }

    fn compile(&self, id: NodeId, job: PassJob) -> Result<Package> {
        let Packager { executor, passes, .. } = self.packager;
        let result =
            passes.compile(&Lane::in_turn(executor, &self.turns[self.passes_before(id)]), &job)?;
        Ok(Package {
            messages: result.messages,
            contents: result.output,
            dependencies: result.dependencies,
        })
    }

    fn run_tool(
        &self,
        id: NodeId,
        tool: Tool,
        command: &Command,
        inputs: &[NodeId],
    ) -> Result<Package> {
        let pass =
            self.packager.graph.pass_behind(id).ok_or(io::Error::other("a tool has no input"))?;
        let job = ToolJob { packager: self.packager, tool, command, pass };
        let package =
            job.run(inputs.iter().map(|&node| self.contents(node)).collect::<Result<_>>()?)?;
        // lld prints clang's own number for the place of some inline assembly.
        if pass.feeds_lld && contains(&package.messages, " at line ") {
            let exact =
                self.compile(inputs[0], PassJob { needs_positions: true, ..self.job(pass) })?;
            return job.run(vec![exact.contents?]);
        }
        Ok(package)
    }
}

pub(super) fn compress(executor: &Executor, bundle: Data, level: Option<i32>) -> Result<Data> {
    let Some(level) = level else { return Ok(bundle) };
    let pack = || compressed::Packer::new(level)?.pack(&bundle);
    Ok(executor.journal.span("package", "compress", pack)?)
}
