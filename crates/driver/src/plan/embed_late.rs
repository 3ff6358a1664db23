//! Compiles the host around a placeholder, so that it need not wait for the device code, and its
//! result outlasts a change there. Only the bytes of one section depend on the fat binary.

use super::graph::{FatBinary, Graph, Node};
use crate::clang::Effect;

pub(super) fn rewrite(graph: &mut Graph) {
    let host = graph.nodes.len() - 1;
    if let Node::Pass(pass) = &mut graph.nodes[host]
        && let FatBinary::Of(fat_binary) = pass.fat_binary
        && pass.cc1.causing(Effect::NeedsRealFatBinary).is_none()
    {
        pass.fat_binary = FatBinary::Placeholder;
        graph.nodes.push(Node::Embed { host, fat_binary });
    }
}
