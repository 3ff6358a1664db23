//! A module's numbered lists of types, attributes, constants, metadata and globals.

use std::collections::HashMap;

use super::{PRIVATE_NAME, layout};
use crate::codes::{block, constant, kind_of_type, metadata, module};
use crate::module::{Symbol, names};
use crate::rename::metadata_strings;
use crate::stream::{Block, Item, Record, text};
use crate::{Error, Result, unsupported};

const AMD_KERNEL: u64 = 91;
const INTERNAL: u64 = 3;
const PRIVATE: u64 = 9;
// Address spaces.
const GDS: u64 = 2;
const LDS: u64 = 3;

pub(super) struct Global<'a> {
    pub symbol: Symbol<'a>,
    pub record: Record<'a>,
    pub has_comdat: bool,
    pub body: Option<Block<'a>>,
    /// Pairs of a kind and a node.
    pub attachments: Vec<u64>,
}

pub(super) enum Metadata<'a> {
    String(&'a [u8]),
    Node(Record<'a>),
}

/// Of the module, or of one function, whose own are numbered after the module's.
#[derive(Default)]
pub(super) struct Pool<'a> {
    /// Each with its type.
    pub constants: Vec<(u64, Record<'a>)>,
    pub metadata: Vec<Metadata<'a>>,
}

#[derive(Default)]
pub(super) struct Tables<'a> {
    /// These are the first values. The constants follow.
    pub globals: Vec<Global<'a>>,
    pub pool: Pool<'a>,
    pub types: Vec<Record<'a>>,
    pub attribute_lists: Vec<Record<'a>>,
    /// Without their own numbers.
    pub attribute_groups: HashMap<u64, Vec<u64>>,
    pub metadata_kinds: HashMap<u64, Vec<u8>>,
    pub sections: Vec<Record<'a>>,
    pub sync_scopes: Vec<Record<'a>>,
    pub bundle_tags: Vec<Record<'a>>,
    /// The producer, the triple, the data layout and the named metadata.
    pub surroundings: Vec<Record<'a>>,
    pub source_name: Vec<u8>,
    /// Whether private variables have no symbols. Otherwise they are as internal ones.
    pub hides_private: bool,
}

pub(super) fn damaged() -> Error {
    Error::Malformed("the bitcode refers to something that it does not have".into())
}

pub(super) fn unknown<T>(what: &str, code: u64) -> Result<T> {
    unsupported(format!("it has {what} of an unknown kind ({code})"))
}

impl Global<'_> {
    pub fn is_kernel(&self) -> bool {
        self.symbol.is_function && self.symbol.is_defined && self.record.values[3] == AMD_KERNEL
    }

    /// Whether it is a function that is there for the outside, as a kernel is.
    pub fn is_root(&self) -> bool {
        self.symbol.is_function && self.symbol.is_defined && !self.symbol.is_local
    }

    pub fn is_callee(&self) -> bool {
        self.symbol.is_function && self.symbol.is_defined && self.symbol.is_local
    }

    pub fn is_shared_memory(&self) -> bool {
        !self.symbol.is_function && self.record.values[3] >> 2 == LDS
    }

    pub fn is_data(&self) -> bool {
        !self.symbol.is_function && !self.is_shared_memory()
    }

    pub fn is_internal(&self) -> bool {
        self.record.values[5] == INTERNAL
    }

    pub fn is_private(&self) -> bool {
        self.record.values[5] == PRIVATE
    }
}

impl<'a> Pool<'a> {
    pub fn add_constants(&mut self, block: Block<'a>) -> Result<()> {
        let mut of_type = 0;
        for record in block.records() {
            match record? {
                Record { code: constant::SET_TYPE, values, .. } => {
                    of_type = *values.first().ok_or_else(damaged)?
                }
                record => self.constants.push((of_type, record)),
            }
        }
        Ok(())
    }

    /// Returns the records that are neither strings nor nodes.
    pub fn add_metadata(&mut self, block: Block<'a>) -> Result<Vec<Record<'a>>> {
        let mut others = Vec::new();
        for record in block.records() {
            let record = record?;
            match record.code {
                metadata::STRINGS => self
                    .metadata
                    .extend(metadata_strings(&record)?.into_iter().map(Metadata::String)),
                metadata::NAME | metadata::NAMED_NODE | metadata::OF_GLOBAL => others.push(record),
                code if metadata::INDEXES.contains(&code) => {}
                code if layout::of_metadata(code).is_some() => {
                    self.metadata.push(Metadata::Node(record))
                }
                _ => return unsupported("it has debug information"),
            }
        }
        Ok(others)
    }
}

impl<'a> Tables<'a> {
    pub fn of(bitcode: &'a [u8]) -> Result<Self> {
        let surroundings =
            Block::outermost(bitcode, block::IDENTIFICATION)?.records().collect::<Result<_>>()?;
        let (names, mut tables, mut bodies) =
            (names(bitcode)?, Self { surroundings, ..Self::default() }, Vec::new());
        for item in Block::outermost(bitcode, block::MODULE)? {
            match item? {
                Item::Record(record) => tables.add_record(record, names)?,
                Item::Block(body) if body.kind == block::FUNCTION => bodies.push(body),
                Item::Block(block) => tables.add_block(block)?,
            }
        }
        let mut bodies = bodies.into_iter();
        for function in tables
            .globals
            .iter_mut()
            .filter(|global| global.symbol.is_function && global.symbol.is_defined)
        {
            function.body = Some(bodies.next().ok_or_else(damaged)?);
        }
        Ok(tables)
    }

    pub fn is_hidden(&self, global: &Global) -> bool {
        self.hides_private && global.is_private()
    }

    /// As an object has it.
    pub fn symbol_name(&self, number: usize) -> Vec<u8> {
        let global = &self.globals[number];
        if self.is_hidden(global) {
            format!("{PRIVATE_NAME}{number}").into()
        } else {
            global.symbol.name.into()
        }
    }

    fn add_record(&mut self, record: Record<'a>, names: &'a [u8]) -> Result<()> {
        match record.code {
            module::VARIABLE | module::FUNCTION => {
                let symbol = Symbol::of(&record, names)?;
                if !symbol.is_function && record.values[3] >> 2 == GDS {
                    return unsupported("it uses GDS");
                }
                let has_comdat = record
                    .values
                    .get(if symbol.is_function { 14 } else { 13 })
                    .is_some_and(|&comdat| comdat != 0);
                self.globals.push(Global {
                    symbol,
                    record,
                    has_comdat,
                    body: None,
                    attachments: Vec::new(),
                });
            }
            module::VERSION | module::TRIPLE | module::DATA_LAYOUT => {
                self.hides_private |= record.code == module::DATA_LAYOUT
                    && memchr::memmem::find(&text(&record.values), b"m:e").is_some();
                self.surroundings.push(record);
            }
            module::SECTION_NAME => self.sections.push(record),
            module::SOURCE_NAME => self.source_name = text(&record.values),
            module::COMDAT | module::SYMBOLS_OFFSET | module::NAME_HASHES => {}
            module::ASSEMBLY => return unsupported("it has assembly outside of its functions"),
            code => return unknown("an alias, or a record", code),
        }
        Ok(())
    }

    fn add_block(&mut self, block: Block<'a>) -> Result<()> {
        let all = |block: Block<'a>| block.records().collect::<Result<Vec<_>>>();
        let numbered =
            |record: Record| Some((*record.values.first()?, record.values[1..].to_vec()));
        match block.kind {
            block::TYPES => {
                self.types = all(block)?;
                self.types.retain(|record| {
                    ![kind_of_type::COUNT, kind_of_type::NAME].contains(&record.code)
                });
            }
            block::ATTRIBUTE_LISTS => self.attribute_lists = all(block)?,
            block::ATTRIBUTE_GROUPS => {
                self.attribute_groups = all(block)?.into_iter().filter_map(numbered).collect()
            }
            block::METADATA_KINDS => {
                self.metadata_kinds = all(block)?
                    .into_iter()
                    .filter_map(numbered)
                    .map(|(kind, name)| (kind, text(&name)))
                    .collect()
            }
            block::SYNC_SCOPES => self.sync_scopes = all(block)?,
            block::BUNDLE_TAGS => self.bundle_tags = all(block)?,
            block::CONSTANTS => self.pool.add_constants(block)?,
            block::METADATA => {
                for record in self.pool.add_metadata(block)? {
                    match (record.code, record.values.split_first()) {
                        (metadata::OF_GLOBAL, Some((&number, pairs))) => {
                            self.globals.get_mut(number as usize).ok_or_else(damaged)?.attachments =
                                pairs.into()
                        }
                        _ => self.surroundings.push(record),
                    }
                }
            }
            block::VALUE_NAMES => {}
            kind => return unknown("a block", kind),
        }
        Ok(())
    }
}
