//! Reads the producer and the symbols of LLVM bitcode, of any LLVM release since 5.

mod positions;
mod stream;

pub use self::positions::has_source_positions;
use self::stream::{Block, Item, Record};
use crate::error::{Error, Result, malformed};
use crate::target::TargetId;

/// The first bytes of bitcode.
pub const MAGIC: &[u8] = b"BC\xc0\xde";

const MODULE_BLOCK: u64 = 8;
const IDENTIFICATION_BLOCK: u64 = 13;
const STRING_TABLE_BLOCK: u64 = 23;
const VARIABLE_RECORD: u64 = 7;
const FUNCTION_RECORD: u64 = 8;
/// Those of PTX, SPIR and AMD.
const KERNEL_CONVENTIONS: [u64; 3] = [71, 76, 91];
const ATTRIBUTE_BLOCK: u64 = 10;
/// Appending, internal, private and available externally.
const LOCAL_LINKAGES: [u64; 4] = [2, 3, 9, 12];

/// A function or global variable of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// The name, mangled.
    pub name: &'a [u8],
    /// Whether it is a function.
    pub is_function: bool,
    /// Whether the module defines it, or only refers to it.
    pub is_defined: bool,
    /// Whether other modules cannot see it.
    pub is_local: bool,
    /// Whether it has a kernel's calling convention.
    pub is_kernel: bool,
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
        let &[offset, len, _, convention, body, linkage, ..] = record.values.as_slice() else {
            return None;
        };
        let name = names.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(len).ok()?)?;
        let is_function = record.code == FUNCTION_RECORD;
        // The field is "is a prototype" for a function, and the initialiser for a variable.
        Some(Symbol {
            name,
            is_function,
            is_defined: (body == 0) == is_function,
            is_local: LOCAL_LINKAGES.contains(&linkage),
            is_kernel: is_function && KERNEL_CONVENTIONS.contains(&convention),
        })
    };
    records(bitcode, MODULE_BLOCK)?
        .iter()
        .filter(|record| [VARIABLE_RECORD, FUNCTION_RECORD].contains(&record.code))
        .map(|record| symbol(record).ok_or(Error::Malformed("a bitcode symbol has no name".into())))
        .collect()
}

/// The processor that the functions of `bitcode` were compiled for, if they name one.
pub fn processor(bitcode: &[u8]) -> Result<Option<String>> {
    attribute(bitcode, b"target-cpu\0")
}

/// That processor, with the settings of `xnack` and `sramecc` that the functions need.
pub fn target(bitcode: &[u8]) -> Result<Option<TargetId>> {
    let features = attribute(bitcode, b"target-features\0")?.unwrap_or_default();
    let setting = |name: &str| {
        features.split(',').find_map(|feature| feature.strip_suffix(name)).map(|sign| sign == "+")
    };
    let plain = processor(bitcode)?.and_then(|name| name.parse().ok());
    Ok(plain.map(|plain| TargetId {
        xnack: setting("xnack"),
        sramecc: setting("sramecc"),
        ..plain
    }))
}

/// The first value that a function gives the attribute `key`.
fn attribute(bitcode: &[u8], key: &[u8]) -> Result<Option<String>> {
    let Some(groups) = inner(top_level(bitcode, MODULE_BLOCK)?, ATTRIBUTE_BLOCK)? else {
        return Ok(None);
    };
    Ok(records_of(groups)?.iter().find_map(|group| {
        let text: Vec<u8> = group.values.iter().map(|&value| value as u8).collect();
        let start = text.windows(key.len()).position(|part| part == key)? + key.len();
        Some(
            text[start..]
                .iter()
                .take_while(|&&byte| byte != 0)
                .map(|&byte| char::from(byte))
                .collect(),
        )
    }))
}

/// Whether inline assembly in `bitcode` may use `.incbin` or `.include`.
pub fn assembly_reads_files(bitcode: &[u8]) -> bool {
    // Assembly is stored a character at a time, each as two chunks of six bits, at any bit offset.
    let encode = |text: &[u8]| {
        text.iter()
            .rev()
            .fold(0u128, |bits, &c| bits << 12 | u128::from(c >> 5) << 6 | 32 | u128::from(c & 31))
    };
    let wanted = [encode(b".incbin"), encode(b".includ")];
    // The assembler takes capitals too, whose only other bit is this one.
    let lower_case = encode(b"\0      ") & !encode(&[0; 7]);
    let mut window = 0u128;
    bitcode.iter().any(|&byte| {
        window = window >> 8 | u128::from(byte) << 88;
        (0..8).any(|shift| wanted.contains(&(window >> shift & ((1 << 84) - 1) | lower_case)))
    })
}

/// The records that stand directly in the first top-level block of this kind.
fn records(bitcode: &[u8], wanted: u64) -> Result<Vec<Record<'_>>> {
    records_of(top_level(bitcode, wanted)?)
}

fn top_level(bitcode: &[u8], wanted: u64) -> Result<Block<'_>> {
    let Some(body) = bitcode.strip_prefix(MAGIC) else { return malformed("not LLVM bitcode") };
    inner(Block::top(body), wanted)?.ok_or_else(|| {
        Error::Malformed(format!("the bitcode is truncated: block {wanted} is missing"))
    })
}

fn inner(mut outer: Block<'_>, wanted: u64) -> Result<Option<Block<'_>>> {
    while let Some(item) = outer.next()? {
        if let Item::Block(id, block) = item
            && id == wanted
        {
            return Ok(Some(block));
        }
    }
    Ok(None)
}

fn records_of(mut block: Block<'_>) -> Result<Vec<Record<'_>>> {
    let mut records = Vec::new();
    while let Some(item) = block.next()? {
        if let Item::Record(record) = item {
            records.push(record);
        }
    }
    Ok(records)
}
