//! Reads the commands that clang would run as a graph, joined by the names of their files.

use std::ffi::{OsStr, OsString};

use fatbin::EntryId;

use super::Declined;
use super::graph::{BundleEntry, Embedding, FatBinary, Graph, Node, NodeId, Pass, Tool};
use super::tool::{around_file, lld_is_self_contained, nvidias_is_self_contained, with_slots};
use crate::bytes::Word;
use crate::clang::{Cc1, Class, ListedCommand, Listing};

/// The graph so far, and the file that each of its nodes writes.
#[derive(Default)]
struct Importer {
    nodes: Vec<Node>,
    files: Vec<OsString>,
}

pub(super) fn import(listing: &Listing, clang_version: u32) -> Result<Graph, Declined> {
    let mut importer = Importer::default();
    for command in &listing.commands {
        let name = command.program.file_name().unwrap_or_default();
        let (node, file) = match Cc1::parse(command) {
            Some(cc1) => importer.pass(&cc1)?,
            None if name.begins("clang-offload-bundler") => {
                importer.bundle(command, clang_version).ok_or_else(unfamiliar)?
            }
            None if command.is_packager() => importer.tool(Tool::Packager, command)?,
            None if command.is_wrapper() && command.args.iter().any(|arg| arg == "-r") => {
                importer.tool(Tool::Wrapper, command)?
            }
            None if command.is_lld() => importer.tool(Tool::Lld, command)?,
            None if name == "ptxas" => importer.tool(Tool::Ptxas, command)?,
            None if name == "fatbinary" => importer.tool(Tool::Fatbinary, command)?,
            None => return Err(unfamiliar()),
        };
        importer.nodes.push(node);
        importer.files.push(file);
    }
    let Importer { mut nodes, mut files } = importer;
    let output = files.pop().ok_or_else(unfamiliar)?;
    // A file that nothing takes would be a second output.
    let taken: Vec<NodeId> = nodes.iter_mut().flat_map(Node::inputs_mut).map(|id| *id).collect();
    match (0..files.len()).all(|node| taken.contains(&node)) {
        true => Ok(Graph { nodes, output, messages: listing.messages.clone() }),
        false => Err(unfamiliar()),
    }
}

impl Importer {
    fn writer_of(&self, file: &OsStr) -> Option<NodeId> {
        self.files.iter().rposition(|written| written == file)
    }

    fn pass(&self, cc1: &Cc1) -> Result<(Node, OsString), Declined> {
        if let Some(option) = cc1.unsupported() {
            let name = option.name.around(b'=').map_or(&*option.name, |(name, _)| name);
            return Err(Declined::Option(name.display().to_string()));
        }
        if cc1.language() == "cuda" && cc1.has("-fgpu-rdc") {
            return Err("relocatable CUDA code".into());
        }
        // clang then names static symbols after the source's inode.
        if cc1.has("-fgpu-rdc") && cc1.find("-cuid=").is_none_or(|id| id.value().is_empty()) {
            return Err("relocatable code without a unit ID".into());
        }
        if self.writer_of(cc1.input().as_os_str()).is_some() {
            return Err(unfamiliar());
        }
        let output = cc1.of_class(Class::Output).last().ok_or_else(unfamiliar)?.value().into();
        let (fat_binary, embedding) = match cc1.of_class(Class::FatBinary).collect::<Vec<_>>()[..] {
            [] => (FatBinary::None, Embedding::ForRuntime),
            [option] => (
                FatBinary::Of(self.writer_of(option.value()).ok_or_else(unfamiliar)?),
                if option.name.begins("-fembed") {
                    Embedding::ForLink
                } else {
                    Embedding::ForRuntime
                },
            ),
            _ => return Err(unfamiliar()),
        };
        let cc1 = cc1.without(|option| {
            matches!(option.class, Class::Output | Class::Colour | Class::FatBinary)
        });
        Ok((
            Node::Pass(Pass {
                name: pass_name(&cc1),
                cc1,
                fat_binary,
                embedding,
                feeds_lld: false,
                link: None,
                real_id: None,
            }),
            output,
        ))
    }

    fn tool(&self, tool: Tool, listed: &ListedCommand) -> Result<(Node, OsString), Declined> {
        let (option, is_self_contained, refusal): (_, fn(&_) -> _, _) = match tool {
            Tool::Lld => {
                ("-o", lld_is_self_contained, "an extra input or option for the device link")
            }
            // All that the wrapper reads is found anew each time.
            Tool::Packager | Tool::Wrapper => ("-o", |_| true, ""),
            Tool::Ptxas => (
                "--output-file",
                nvidias_is_self_contained,
                "an option for ptxas that names a file",
            ),
            Tool::Fatbinary => {
                ("--create", nvidias_is_self_contained, "an option for fatbinary that names a file")
            }
        };
        let output = listed.value_after(option).ok_or_else(unfamiliar)?;
        let is_taken =
            |file: &OsString| listed.args.iter().any(|arg| around_file(arg, file).is_some());
        let inputs: Vec<NodeId> =
            (0..self.files.len()).filter(|&node| is_taken(&self.files[node])).collect();
        let files: Vec<&OsStr> = inputs.iter().map(|&node| &*self.files[node]).collect();
        let command = with_slots(listed, &files, output);
        match is_self_contained(&command) {
            true => Ok((Node::Tool { tool, command, inputs }, output.into())),
            false => Err(refusal.into()),
        }
    }

    fn bundle(&self, bundler: &ListedCommand, clang_version: u32) -> Option<(Node, OsString)> {
        bundler.values("-type=").all(|kind| kind == "o").then_some(())?;
        let ids = bundler.values("-targets=").last()?.to_str()?.split(',');
        let entry = |(id, input): (&str, &OsStr)| {
            let (id, contents) = (stored_id(id, clang_version)?, self.writer_of(input));
            (contents.is_some() || input == "/dev/null").then_some(BundleEntry { id, contents })
        };
        let entries: Vec<_> =
            ids.zip(bundler.values("-input=")).map(entry).collect::<Option<_>>()?;
        let contents = || entries.iter().filter_map(|entry| Some(&self.nodes[entry.contents?]));
        let is_host_object = |node: &Node| matches!(node, Node::Pass(Pass { cc1, .. }) if !cc1.is_device() && cc1.has("-emit-obj"));
        let node = if contents().all(|node| matches!(node, Node::Tool { tool: Tool::Lld, .. })) {
            let alignment = bundler.values("-bundle-align=").last();
            let alignment = alignment.and_then(|text| text.to_str()?.parse().ok()).unwrap_or(1);
            Node::Bundle { entries, alignment }
        } else {
            contents().any(is_host_object).then_some(())?;
            Node::Sections { entries }
        };
        Some((node, bundler.values("-output=").last()?.into()))
    }
}

/// The target ID that a device pass compiles for, or `host`.
pub(crate) fn pass_name(cc1: &Cc1) -> String {
    let Some(mut name) = cc1.processor().filter(|_| cc1.is_device()) else { return "host".into() };
    for feature in ["sramecc", "xnack"] {
        let features = cc1.options.iter().filter(|option| option.name == "-target-feature");
        if let Some(&[sign]) = features
            .filter_map(|option| option.value().bytes().strip_suffix(feature.as_bytes()))
            .next_back()
        {
            name += &format!(":{feature}{}", char::from(sign));
        }
    }
    name
}

/// Until 17 the bundler stored IDs as it got them, and its readers expect no other form.
pub(crate) fn stored_id(id: &str, clang_version: u32) -> Option<String> {
    if clang_version < 17 {
        Some(id.to_owned())
    } else {
        EntryId::parse(id).map(|id| id.to_string())
    }
}

fn unfamiliar() -> Declined {
    "clang's plan has a shape that fatcc does not know".into()
}
