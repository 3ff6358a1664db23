//! Inline assembly carries clang's own number for its place in the source, for the back end's messages.

use super::stream::{Abbreviations, Item, Record};
use super::{MAGIC, MODULE_BLOCK, inner, records_of, symbols, top_level};
use crate::error::Result;

const KIND: &[u8] = b"srcloc";
const BLOCK_INFO_BLOCK: u64 = 0;
const FUNCTION_BLOCK: u64 = 12;
const ATTACHMENT_BLOCK: u64 = 16;
const KIND_BLOCK: u64 = 22;

/// Whether `ir`, as bitcode or as text, may hold such a number. Those of AMD's device library do
/// not count: they were settled when that was built.
pub fn has_source_positions(ir: &[u8]) -> bool {
    match ir.starts_with(MAGIC) {
        true => in_bitcode(ir).unwrap_or(true),
        false => ir.windows(KIND.len()).any(|word| word == KIND),
    }
}

fn in_bitcode(bitcode: &[u8]) -> Result<bool> {
    let (mut module, mut shared, mut kind) =
        (top_level(bitcode, MODULE_BLOCK)?, Abbreviations::default(), None);
    let mut functions =
        symbols(bitcode)?.into_iter().filter(|symbol| symbol.is_function && symbol.is_defined);
    while let Some(item) = module.next()? {
        match item {
            Item::Block(BLOCK_INFO_BLOCK, block) => {
                shared = block.abbreviations_for(FUNCTION_BLOCK)?
            }
            Item::Block(KIND_BLOCK, block) => {
                let is_it = |record: &&Record| {
                    record
                        .values
                        .iter()
                        .skip(1)
                        .copied()
                        .eq(KIND.iter().map(|&byte| u64::from(byte)))
                };
                kind = records_of(block)?.iter().find(is_it).map(|record| record.values[0]);
            }
            Item::Block(FUNCTION_BLOCK, block) => {
                // The library's helpers have no names.
                let is_librarys = functions.next().is_some_and(|function| {
                    function.name.is_empty() || function.name.starts_with(b"__ockl_")
                });
                let Some(kind) = kind.filter(|_| !is_librarys) else { continue };
                let attachments = inner(block.with(&shared), ATTACHMENT_BLOCK)?
                    .map_or(Ok(Vec::new()), records_of)?;
                // A record ends in pairs of a kind and a node.
                if attachments
                    .iter()
                    .any(|record| record.values.rchunks_exact(2).any(|pair| pair[0] == kind))
                {
                    return Ok(true);
                }
            }
            _ => {}
        }
    }
    Ok(false)
}
