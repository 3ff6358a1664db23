//! Inline assembly carries clang's own number for its place in the source, for the back end's messages.

use crate::codes::block;
use crate::module::symbols;
use crate::stream::{Block, Item, text};
use crate::{MAGIC, Result};

pub(crate) const KIND: &[u8] = b"srcloc";

/// Whether `ir`, as bitcode or as text, may hold such a number. Those of AMD's device library do
/// not count: they were settled when that was built.
pub fn has_source_positions(ir: &[u8]) -> bool {
    match ir.starts_with(MAGIC) {
        true => in_bitcode(ir).unwrap_or(true),
        false => memchr::memmem::find(ir, KIND).is_some(),
    }
}

fn in_bitcode(bitcode: &[u8]) -> Result<bool> {
    let mut kind = None;
    let mut functions =
        symbols(bitcode)?.into_iter().filter(|symbol| symbol.is_function && symbol.is_defined);
    for item in Block::outermost(bitcode, block::MODULE)? {
        match item? {
            Item::Block(kinds) if kinds.kind == block::METADATA_KINDS => {
                for record in kinds.records() {
                    let values = record?.values;
                    kind = kind.or(values
                        .split_first()
                        .filter(|(_, name)| text(name) == KIND)
                        .map(|(&number, _)| number));
                }
            }
            Item::Block(body) if body.kind == block::FUNCTION => {
                // The library's helpers have no names.
                let is_librarys = functions.next().is_some_and(|function| {
                    function.name.is_empty() || function.name.starts_with(b"__ockl_")
                });
                let Some(kind) = kind.filter(|_| !is_librarys) else { continue };
                let attachments = body.inner(block::ATTACHMENTS).next().transpose()?;
                for record in attachments.into_iter().flat_map(Block::records) {
                    // A record ends in pairs of a kind and a node.
                    if record?.values.rchunks_exact(2).any(|pair| pair[0] == kind) {
                        return Ok(true);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(false)
}
