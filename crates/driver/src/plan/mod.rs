//! From clang's listing to the graph that fatcc runs. Nothing here starts a process or keeps state.

mod drop_folders;
mod embed_late;
mod fuse_links;
mod graph;
mod import;
mod name_late;
mod show;
#[cfg(test)]
mod tests;
mod tool;

pub(crate) use self::graph::{BundleEntry, Embedding, FatBinary, Graph, Node, NodeId, Pass, Tool};
pub(crate) use self::import::{pass_name, stored_id};
pub(crate) use self::name_late::{LateName, name_late};
pub(crate) use self::tool::{lld_is_self_contained, with_slots};
use crate::clang::Listing;

/// Why clang does the whole job.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, thiserror::Error)]
pub(crate) enum Declined {
    /// It reads or writes files that fatcc cannot follow.
    #[error("the option {0}")]
    Option(String),
    #[error("{0}")]
    Because(String),
}

impl From<&str> for Declined {
    fn from(reason: &str) -> Self {
        Self::Because(reason.into())
    }
}

/// clang's own commands as a graph, after each shortcut has rewritten it.
pub(crate) fn plan(listing: &Listing, clang_version: u32) -> Result<Graph, Declined> {
    let mut graph = import::import(listing, clang_version)?;
    fuse_links::rewrite(&mut graph);
    embed_late::rewrite(&mut graph);
    drop_folders::rewrite(&mut graph);
    Ok(graph)
}
