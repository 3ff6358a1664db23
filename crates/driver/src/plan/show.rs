//! What `-###` prints.

use std::path::{Path, PathBuf};

use fatcc_engine::{Command, Environment, FileId};

use super::graph::{FatBinary, Graph, Node, NodeId, Tool};
use crate::bytes::Word;
use crate::clang::quote;

impl Graph {
    /// The commands that the result is equal to, with comments for what fatcc does itself.
    pub fn show(&self, output: &Path) -> Vec<u8> {
        let mut text = self.messages.clone();
        for (id, node) in self.nodes.iter().enumerate() {
            let line = |command: &Command, inputs: &[NodeId]| {
                let process = command.process(&Environment::default(), |file| match file {
                    FileId::Input(number) => self.file(inputs[number]),
                    FileId::Intermediate(_) => self.file(id).with_extension("o"),
                    FileId::Output(_) => self.file(id),
                });
                quote(&process.program, &process.args)
            };
            match node {
                Node::Pass(pass) => {
                    text.extend(format!("# pass for {}\n", pass.name).bytes());
                    let embedded = match pass.fat_binary {
                        FatBinary::None => None,
                        FatBinary::Placeholder => Some("placeholder".into()),
                        FatBinary::Of(node) => Some(self.file(node)),
                    };
                    let option = embedded.iter().flat_map(|file| pass.embedding.words(file));
                    let cc1 = pass.cc1.clone().with(option.collect());
                    text.extend(quote(
                        cc1.program(),
                        &cc1.args(&self.file(id).with_extension("o")),
                    ));
                    text.extend(pass.link.iter().flat_map(|link| line(link, &[])));
                }
                Node::Tool { command, inputs, .. } => text.extend(line(command, inputs)),
                Node::Bundle { entries, .. } | Node::Sections { entries } => {
                    let ids: Vec<_> = entries.iter().map(|entry| entry.id.as_str()).collect();
                    text.extend(format!("# fatcc bundles {}\n", ids.join(",")).bytes());
                }
                Node::Embed { .. } => {
                    text.extend(b"# fatcc puts the fat binary in place of the placeholder\n")
                }
            }
        }
        [&text[..], b"# fatcc writes ", output.bytes(), b"\n"].concat()
    }

    /// A name for a node's result.
    fn file(&self, node: NodeId) -> PathBuf {
        let extension = match &self.nodes[node] {
            Node::Pass(pass) if pass.link.is_none() => "o",
            Node::Pass(_) | Node::Tool { tool: Tool::Lld, .. } => "co",
            Node::Tool { tool: Tool::Ptxas, .. } => "cubin",
            Node::Tool { tool: Tool::Wrapper, .. } => "linked.o",
            _ => return "fatbin".into(),
        };
        format!("{}.{extension}", self.pass_behind(node).map_or("", |pass| &pass.name)).into()
    }
}
