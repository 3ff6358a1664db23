//! The work on one source file, as data.

use std::ffi::OsString;

use fatcc_engine::{Arg, Command};
use serde::{Deserialize, Serialize};

use crate::bytes::joined;
use crate::clang::Cc1;

/// A position in [`Graph::nodes`].
pub(crate) type NodeId = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Graph {
    /// In clang's order, so each comes after its inputs. The last gives the result.
    pub nodes: Vec<Node>,
    /// Where clang would put the result.
    pub output: OsString,
    /// The driver's own warnings.
    pub messages: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Node {
    Pass(Pass),
    Tool {
        tool: Tool,
        command: Command,
        inputs: Vec<NodeId>,
    },
    /// A fat binary.
    Bundle {
        entries: Vec<BundleEntry>,
        alignment: u64,
    },
    /// The host's object with a section for each entry: `-fgpu-rdc`.
    Sections {
        entries: Vec<BundleEntry>,
    },
    /// The host's object, with the fat binary in place of its placeholder.
    Embed {
        host: NodeId,
        fat_binary: NodeId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Tool {
    Lld,
    Ptxas,
    Fatbinary,
    /// Puts bitcode into the container that a relocatable host object embeds.
    Packager,
    /// Links the device code that a host object embeds, as clang 21 does for each source.
    Wrapper,
}

/// One run of clang over the source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pass {
    /// A target ID, or `host`.
    pub name: String,
    /// Without its output, colour and fat binary.
    pub cc1: Cc1,
    pub fat_binary: FatBinary,
    pub embedding: Embedding,
    /// Its result is bitcode that only lld gets to see.
    pub feeds_lld: bool,
    /// Finishes what clang has left in the first intermediate file, as lld does.
    pub link: Option<Command>,
    /// The option with the unit ID, if `cc1` has a stand-in for that.
    pub real_id: Option<OsString>,
}

/// How a pass embeds device code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Embedding {
    ForRuntime,
    ForLink,
}

impl Embedding {
    /// The option that names `file`.
    pub fn option(self, file: Arg) -> Vec<Arg> {
        match self {
            Self::ForRuntime => vec![OsString::from("-fcuda-include-gpubinary").into(), file],
            Self::ForLink => {
                vec![Arg { text: joined("-fembed-offload-object=", file.text), ..file }]
            }
        }
    }

    pub fn words(self, path: impl Into<OsString>) -> Vec<OsString> {
        self.option(path.into().into()).into_iter().map(|arg| arg.text).collect()
    }
}

/// What a pass embeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FatBinary {
    None,
    Placeholder,
    Of(NodeId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BundleEntry {
    pub id: String,
    /// The host's entry in a fat binary is empty.
    pub contents: Option<NodeId>,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lld => "lld",
            Self::Ptxas => "ptxas",
            Self::Fatbinary => "fatbinary",
            Self::Packager => "packager",
            Self::Wrapper => "linker wrapper",
        }
    }
}

impl Pass {
    /// What messages call its result.
    pub fn object_name(&self) -> String {
        format!("{}-{}.o", self.cc1.input().file_stem().unwrap_or_default().display(), self.name)
    }
}

impl Node {
    /// The nodes whose results it takes.
    pub fn inputs_mut(&mut self) -> Vec<&mut NodeId> {
        match self {
            Self::Pass(Pass { fat_binary: FatBinary::Of(node), .. }) => vec![node],
            Self::Pass(_) => Vec::new(),
            Self::Tool { inputs, .. } => inputs.iter_mut().collect(),
            Self::Bundle { entries, .. } | Self::Sections { entries } => {
                entries.iter_mut().filter_map(|entry| entry.contents.as_mut()).collect()
            }
            Self::Embed { host, fat_binary } => vec![host, fat_binary],
        }
    }
}

impl Graph {
    pub fn passes(&self) -> impl Iterator<Item = &Pass> {
        self.nodes
            .iter()
            .filter_map(|node| if let Node::Pass(pass) = node { Some(pass) } else { None })
    }

    pub fn passes_mut(&mut self) -> impl Iterator<Item = &mut Pass> {
        self.nodes
            .iter_mut()
            .filter_map(|node| if let Node::Pass(pass) = node { Some(pass) } else { None })
    }

    /// The pass that is all of the graph.
    pub fn into_only_pass(mut self) -> Result<Pass, super::Declined> {
        match self.nodes.pop() {
            Some(Node::Pass(pass)) if self.nodes.is_empty() => Ok(pass),
            _ => Err("options that ask for several results".into()),
        }
    }

    /// The pass that a node's result comes from, by way of its first input.
    pub fn pass_behind(&self, node: NodeId) -> Option<&Pass> {
        match &self.nodes[node] {
            Node::Pass(pass) => Some(pass),
            Node::Tool { inputs, .. } => self.pass_behind(*inputs.first()?),
            _ => None,
        }
    }

    /// Removes a node. Those that took its result take that of `heir`, an earlier one.
    pub(super) fn remove(&mut self, removed: NodeId, heir: NodeId) -> Node {
        let node = self.nodes.remove(removed);
        for input in self.nodes.iter_mut().flat_map(Node::inputs_mut) {
            *input = if *input == removed { heir } else { *input - usize::from(*input > removed) };
        }
        node
    }
}
