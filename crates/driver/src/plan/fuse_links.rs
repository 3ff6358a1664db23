//! Makes lld a part of the pass whose object it links. A hit then takes one look-up, and the cache
//! holds the code once.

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
        for arg in link.args.iter_mut().filter(|arg| arg.file == Some(FileId::Input(0))) {
            arg.file = Some(FileId::Intermediate(0));
        }
        // For one object, starting threads takes longer than they save.
        if pass.cc1.has("-emit-obj") {
            link.args.extend(words!["--threads=1"].into_iter().map(Into::into));
        }
        pass.link = Some(link);
        graph.remove(position, input);
    }
}
