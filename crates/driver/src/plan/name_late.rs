//! Compiles under one fixed unit ID. The ID reaches the code only as a hash in a few names, and the
//! real one is put there last, so it costs no miss.

use std::ffi::OsStr;

use super::graph::{Graph, Pass};
use crate::bytes::Word;
use crate::clang::{first_unknown, unit_hash};

const OPTION: &str = "-cuid=";
const STAND_IN: &str = "fatcc";

/// The hashes to exchange in the results.
pub(crate) struct LateName {
    pub stand_in: String,
    pub real: String,
}

/// `graph` with the stand-in, if `option` is what all of its passes have and they allow that.
pub(crate) fn name_late(graph: &Graph, option: &OsStr) -> Option<(Graph, LateName)> {
    let name = LateName {
        stand_in: unit_hash(STAND_IN.as_bytes()),
        real: unit_hash(option.after(OPTION)?.bytes()),
    };
    let allows = |Pass { cc1, feeds_lld, .. }: &Pass| {
        let is_ptx = cc1.find("-triple").is_some_and(|triple| triple.value().begins("nvptx"));
        // Bitcode for LTO, and from 23 on any, has hashes of its names, which lld does not pass on.
        let has_hashes = cc1.find("-flto").is_some() || cc1.release() > Some(22);
        let is_bitcode = cc1.is_device()
            && cc1.has("-emit-llvm-bc")
            && cc1.has("-discard-value-names")
            && if *feeds_lld { !cc1.has("-flto=thin") } else { !has_hashes };
        cc1.find(OPTION).is_some_and(|given| given.name == option)
            && (cc1.has("-emit-obj") || is_bitcode || is_ptx)
            && first_unknown(cc1).is_none()
    };
    if name.real.len() != name.stand_in.len() || !graph.passes().all(allows) {
        return None;
    }
    let mut graph = graph.clone();
    for pass in graph.passes_mut() {
        pass.real_id = Some(option.into());
        let ids = pass.cc1.options.iter_mut().filter(|given| given.name.begins(OPTION));
        ids.for_each(|given| given.name = format!("{OPTION}{STAND_IN}").into());
    }
    Some((graph, name))
}
