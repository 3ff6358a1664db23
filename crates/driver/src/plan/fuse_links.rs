//! Makes lld a part of the pass whose object it links. A hit then takes one look-up, and the cache
//! holds the code once. Where lld generates the code from bitcode, it stays a job of its own.

use fatcc_engine::FileId;

use super::graph::{Graph, Node, Tool};
use crate::bytes::words;

pub(super) fn rewrite(graph: &mut Graph) {
    for position in (0..graph.nodes.len()).rev() {
        let Node::Tool { tool: Tool::Lld, command, inputs } = &graph.nodes[position] else {
            continue;
        };
        let (&[input], mut link) = (&inputs[..], command.clone()) else { continue };
        let Node::Pass(pass) = &mut graph.nodes[input] else { continue };
        if pass.cc1.writes_ir() {
            pass.feeds_lld = true;
            continue;
        }
        for arg in link.args.iter_mut().filter(|arg| arg.file == Some(FileId::Input(0))) {
            arg.file = Some(FileId::Intermediate(0));
        }
        // For one object, starting threads takes longer than they save.
        link.args.extend(words!["--threads=1"].into_iter().map(Into::into));
        pass.link = Some(link);
        graph.remove(position, input);
    }
}
