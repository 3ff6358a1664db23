//! Leaves out the options that name the working folder, where they have no effect. The same pass in
//! another build folder is then the same command.

use super::graph::Graph;
use crate::bytes::Word;
use crate::clang::first_unknown;

pub(super) fn rewrite(graph: &mut Graph) {
    for pass in graph.passes_mut() {
        // Only CodeView has the object's name.
        let cc1 = pass.cc1.without(|option| option.name.begins("-object-file-name"));
        if first_unknown(&cc1).is_some() {
            continue;
        }
        pass.cc1 = cc1.without(|option| {
            option.name == "-dumpdir"
                || option.name.begins("-fcoverage-compilation-dir")
                || option.name.begins("-fdebug-compilation-dir") && !cc1.has_positions()
        });
    }
}
