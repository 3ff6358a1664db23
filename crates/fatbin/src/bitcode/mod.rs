//! Reads the producer and the symbols of LLVM bitcode, of any LLVM release since 5.

mod stream;

use self::stream::{Block, Item, Record};
use crate::error::{Error, Result, malformed};

/// The first bytes of bitcode.
pub const MAGIC: &[u8] = b"BC\xc0\xde";

const MODULE_BLOCK: u64 = 8;
const IDENTIFICATION_BLOCK: u64 = 13;
const STRING_TABLE_BLOCK: u64 = 23;
const VARIABLE_RECORD: u64 = 7;
const FUNCTION_RECORD: u64 = 8;

/// A function or global variable of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// The name, mangled.
    pub name: &'a [u8],
    /// Whether it is a function.
    pub is_function: bool,
    /// Whether the module defines it, or only refers to it.
    pub is_defined: bool,
}

/// The major version of the LLVM that wrote `bitcode`. An older LLVM cannot read it.
pub fn llvm_version(bitcode: &[u8]) -> Result<u32> {
    let producer = records(bitcode, IDENTIFICATION_BLOCK)?.into_iter().next().unwrap_or_default();
    let text = producer.values.iter().map(|&value| char::from(value as u8));
    let digits: String =
        text.skip_while(|c| !c.is_ascii_digit()).take_while(char::is_ascii_digit).collect();
    digits.parse().or_else(|_| malformed("the bitcode does not name its producer"))
}

/// The functions and global variables of `bitcode`, in the module's order.
pub fn symbols(bitcode: &[u8]) -> Result<Vec<Symbol<'_>>> {
    let names = records(bitcode, STRING_TABLE_BLOCK)?.first().map_or(&[][..], |record| record.blob);
    let symbol = |record: &Record| {
        let &[offset, len, _, _, body, ..] = record.values.as_slice() else { return None };
        let name = names.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(len).ok()?)?;
        let is_function = record.code == FUNCTION_RECORD;
        // The field is "is a prototype" for a function, and the initialiser for a variable.
        Some(Symbol { name, is_function, is_defined: (body == 0) == is_function })
    };
    records(bitcode, MODULE_BLOCK)?
        .iter()
        .filter(|record| [VARIABLE_RECORD, FUNCTION_RECORD].contains(&record.code))
        .map(|record| symbol(record).ok_or(Error::Malformed("a bitcode symbol has no name".into())))
        .collect()
}

/// The records that stand directly in the first top-level block of this kind.
fn records(bitcode: &[u8], wanted: u64) -> Result<Vec<Record<'_>>> {
    let Some(body) = bitcode.strip_prefix(MAGIC) else { return malformed("not LLVM bitcode") };
    let mut top = Block::top(body);
    while let Some(item) = top.next()? {
        if let Item::Block(id, mut block) = item
            && id == wanted
        {
            let mut records = Vec::new();
            while let Some(item) = block.next()? {
                if let Item::Record(record) = item {
                    records.push(record);
                }
            }
            return Ok(records);
        }
    }
    malformed(format!("the bitcode is truncated: block {wanted} is missing"))
}
