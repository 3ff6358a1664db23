//! What a module says of itself: its producer, its symbols and its functions' attributes.

use crate::codes::{block, module};
use crate::stream::{Block, Record, text};
use crate::{Error, Result, malformed};

/// Those of PTX, SPIR and AMD.
const KERNEL_CONVENTIONS: [u64; 3] = [71, 76, 91];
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

impl<'a> Symbol<'a> {
    /// `names` is the module's table of strings.
    pub(crate) fn of(record: &Record, names: &'a [u8]) -> Result<Self> {
        let nameless = || Error::Malformed("a bitcode symbol has no name".into());
        let &[offset, len, _, convention, body, linkage, ..] = record.values.as_slice() else {
            return Err(nameless());
        };
        let name = names.get(offset as usize..).and_then(|rest| rest.get(..len as usize));
        let is_function = record.code == module::FUNCTION;
        // The field is "is a prototype" for a function, and the initialiser for a variable.
        Ok(Self {
            name: name.ok_or_else(nameless)?,
            is_function,
            is_defined: (body == 0) == is_function,
            is_local: LOCAL_LINKAGES.contains(&linkage),
            is_kernel: is_function && KERNEL_CONVENTIONS.contains(&convention),
        })
    }
}

/// The major version of the LLVM that wrote `bitcode`. An older LLVM cannot read it.
pub fn llvm_version(bitcode: &[u8]) -> Result<u32> {
    let producer = text(&first_record(bitcode, block::IDENTIFICATION)?.values);
    let from_digits = producer.into_iter().map(char::from).skip_while(|c| !c.is_ascii_digit());
    let digits: String = from_digits.take_while(char::is_ascii_digit).collect();
    digits.parse().or_else(|_| malformed("the bitcode does not name its producer"))
}

/// The functions and global variables of `bitcode`, in the module's order.
pub fn symbols(bitcode: &[u8]) -> Result<Vec<Symbol<'_>>> {
    let (names, mut symbols) = (names(bitcode)?, Vec::new());
    for record in Block::outermost(bitcode, block::MODULE)?.records() {
        let record = record?;
        if [module::VARIABLE, module::FUNCTION].contains(&record.code) {
            symbols.push(Symbol::of(&record, names)?);
        }
    }
    Ok(symbols)
}

/// Whether any function has names for its arguments or other values.
pub fn has_value_names(bitcode: &[u8]) -> Result<bool> {
    let mut bodies = Block::outermost(bitcode, block::MODULE)?.inner(block::FUNCTION);
    bodies.try_fold(false, |found, body| {
        Ok(found || body?.inner(block::VALUE_NAMES).next().is_some())
    })
}

/// The first value that a function gives the attribute `key`.
pub fn attribute(bitcode: &[u8], key: &str) -> Result<Option<String>> {
    let groups = attribute_groups(bitcode)?;
    let first = groups.iter().find_map(|group| Some(text(&group.values[value_of(key, group)?])));
    Ok(first.map(|value| String::from_utf8_lossy(&value).into()))
}

pub(crate) fn attribute_groups(bitcode: &[u8]) -> Result<Vec<Record<'_>>> {
    let groups = Block::outermost(bitcode, block::MODULE)?.inner(block::ATTRIBUTE_GROUPS).next();
    groups.map_or(Ok(Vec::new()), |groups| groups?.records().collect())
}

/// Where in the group the attribute `key` has its value.
pub(crate) fn value_of(key: &str, group: &Record) -> Option<std::ops::Range<usize>> {
    const KEY_AND_VALUE: u8 = 4;
    let start = [KEY_AND_VALUE].into_iter().chain(key.bytes()).chain([0]);
    let start: Vec<u64> = start.map(u64::from).collect();
    let first = group.values.windows(start.len()).position(|part| part == start)? + start.len();
    Some(first..first + group.values[first..].iter().position(|&value| value == 0)?)
}

pub(crate) fn names(bitcode: &[u8]) -> Result<&[u8]> {
    Ok(first_record(bitcode, block::STRINGS)?.blob)
}

fn first_record(bitcode: &[u8], kind: u64) -> Result<Record<'_>> {
    Block::outermost(bitcode, kind)?.records().next().unwrap_or(Ok(Record::default()))
}
