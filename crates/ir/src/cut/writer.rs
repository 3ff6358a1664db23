//! Writes each global out by itself, free of the module's numbering, and takes a digest of that.
//!
//! Whatever it refers to gets the next free number when it is first met, and is written afterwards.
//! So the text tells both what each thing is and which are the same, and nothing recurses.

use std::collections::HashMap;

use super::tables::{Metadata, Pool, Tables, damaged, unknown};
use super::{Key, layout};
use crate::assembly::{assembly_of, defines_symbol};
use crate::codes::{block, instruction, kind_of_type, metadata};
use crate::positions::KIND as POSITION;
use crate::stream::{Block, Item, Record, text};
use crate::{Result, malformed, unsupported};

/// In the second field of a call.
const IS_TAIL_CALL: u64 = 1 | 1 << 14;
const HAS_MATH_FLAGS: u64 = 1 << 17;
/// A hash of a symbol's name and its file's, which is only for the linker.
const NAME_HASH: &[u8] = b"guid";

/// What is known of one global.
#[derive(Default)]
pub(super) struct Summary {
    pub digest: Key,
    /// The globals that it names, in the order in which its digest numbers them.
    pub refers_to: Vec<usize>,
    /// Those of them that it uses other than by calling them.
    pub addresses: Vec<usize>,
    /// Those that it calls in tail position.
    pub tail_calls: Vec<usize>,
    pub weight: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Table {
    Global,
    Constant,
    Type,
    Metadata,
    Attributes,
    /// Of inline assembly in the source. The code depends only on which are equal.
    Position,
}

struct Writer<'t, 'a> {
    tables: &'t Tables<'a>,
    own: &'t Pool<'a>,
    arguments: u64,
    /// The number that the next instruction's result gets.
    next_value: u64,
    numbers: HashMap<(Table, u64), u64>,
    met: Vec<(Table, u64)>,
    text: Vec<u8>,
    summary: Summary,
}

/// A digest of what bears on all of the module, and a summary of each global.
pub(super) fn summarise(tables: &Tables, use_orders: &[u128]) -> Result<(Key, Vec<Summary>)> {
    let none = Pool::default();
    let mut writer = Writer::new(tables, &none, 0);
    for record in &tables.surroundings {
        match record.code {
            metadata::NAMED_NODE => {
                record.values.iter().for_each(|&node| writer.refer(Table::Metadata, node))
            }
            _ => writer.record("", record)?,
        }
    }
    let surroundings = writer.finish()?;
    if !surroundings.refers_to.is_empty() {
        return unsupported("its metadata names a symbol");
    }
    let mut use_orders = use_orders.iter();
    let summary = |number: usize| {
        let global = &tables.globals[number];
        let mut own = Pool::default();
        let (mut instructions, mut attachments, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for item in global.body.clone().into_iter().flatten() {
            match item? {
                Item::Record(record) => instructions.push(record),
                Item::Block(inner) if inner.kind == block::VALUE_NAMES => {
                    names = inner.records().collect::<Result<_>>()?
                }
                Item::Block(inner) => add_to_function(inner, &mut own, &mut attachments)?,
            }
        }
        let arguments = if global.body.is_some() {
            signature(tables, global.record.values[2])?.1.len()
        } else {
            0
        };
        let mut writer = Writer::new(tables, &own, arguments as u64);
        // The names of LDS decide its layout, and the others' may be numbered across the module.
        let is_local = global.is_internal() || global.is_private();
        writer.bytes(if is_local && !global.is_shared_memory() { b"" } else { global.symbol.name });
        writer.record(
            if global.symbol.is_function { layout::FUNCTION } else { layout::VARIABLE },
            &global.record,
        )?;
        writer.attachments(&global.attachments)?;
        writer.argument_names(names);
        if global.body.is_some() {
            writer.bytes(&use_orders.next().ok_or_else(damaged)?.to_le_bytes());
        }
        instructions.iter().try_for_each(|instruction| writer.instruction(instruction))?;
        attachments.iter().try_for_each(|record| writer.attachments(&record.values))?;
        Ok(Summary { weight: instructions.len(), ..writer.finish()? })
    };
    Ok((surroundings.digest, (0..tables.globals.len()).map(summary).collect::<Result<_>>()?))
}

fn add_to_function<'a>(
    inner: Block<'a>,
    own: &mut Pool<'a>,
    attachments: &mut Vec<Record<'a>>,
) -> Result<()> {
    match inner.kind {
        block::CONSTANTS => own.add_constants(inner),
        block::METADATA => own.add_metadata(inner).map(drop),
        block::ATTACHMENTS => {
            inner.records().try_for_each(|record| record.map(|record| attachments.push(record)))
        }

        kind => unknown("a block", kind),
    }
}

/// The types of a function type's result and parameters.
fn signature<'t>(tables: &'t Tables, number: u64) -> Result<(u64, &'t [u64])> {
    let record =
        tables.types.get(number as usize).filter(|record| record.code == kind_of_type::FUNCTION);
    match record.ok_or_else(damaged)?.values[..] {
        [0, result, ref parameters @ ..] => Ok((result, parameters)),
        _ => unsupported("a function takes any number of arguments"),
    }
}

impl<'t, 'a> Writer<'t, 'a> {
    fn new(tables: &'t Tables<'a>, own: &'t Pool<'a>, arguments: u64) -> Self {
        let next_value = (tables.globals.len() + tables.pool.constants.len() + own.constants.len())
            as u64
            + arguments;
        let (numbers, met, text, summary) = Default::default();
        Self { tables, own, arguments, next_value, numbers, met, text, summary }
    }

    fn finish(mut self) -> Result<Summary> {
        let mut next = 0;
        while let Some(&(table, number)) = self.met.get(next) {
            self.entry(table, number as usize)?;
            next += 1;
        }
        Ok(Summary { digest: blake3::hash(&self.text).into(), ..self.summary })
    }

    fn entry(&mut self, table: Table, number: usize) -> Result<()> {
        let (Tables { globals, pool, types, attribute_lists, .. }, own) = (self.tables, self.own);
        let described = |layout: Option<&'static str>, record: &Record| {
            layout.map_or_else(|| unknown("a type or constant", record.code), Ok)
        };
        match table {
            Table::Global => self.summary.refers_to.push(number),
            Table::Position => {}
            Table::Constant => {
                let index = number - globals.len();
                let local =
                    || own.constants.get(index - pool.constants.len() - self.arguments as usize);
                let (of_type, record) =
                    pool.constants.get(index).or_else(local).ok_or_else(damaged)?;
                if assembly_of(record).is_some_and(|assembly| defines_symbol(&assembly)) {
                    return unsupported("its assembly has a label or a symbol");
                }
                self.refer(Table::Type, *of_type);
                self.record(described(layout::of_constant(record.code), record)?, record)?;
            }
            Table::Type => {
                let record = types.get(number).ok_or_else(damaged)?;
                self.record(described(layout::of_type(record.code), record)?, record)?;
            }
            Table::Metadata => match pool
                .metadata
                .get(number)
                .or_else(|| own.metadata.get(number - pool.metadata.len()))
                .ok_or_else(damaged)?
            {
                Metadata::String(string) => (self.number(metadata::STRINGS), self.bytes(string)).0,
                Metadata::Node(record) => {
                    self.record(described(layout::of_metadata(record.code), record)?, record)?
                }
            },
            Table::Attributes => {
                let groups = &attribute_lists.get(number).ok_or_else(damaged)?.values;
                self.number(groups.len() as u64);
                groups.iter().try_for_each(|&group| self.attribute_group(group))?;
            }
        }
        Ok(())
    }

    fn attribute_group(&mut self, number: u64) -> Result<()> {
        let group = self.tables.attribute_groups.get(&number).and_then(|group| group.split_first());
        let (&parameter, mut rest) = group.ok_or_else(damaged)?;
        [parameter, rest.len() as u64].into_iter().for_each(|number| self.number(number));
        while let [kind, ..] = *rest {
            let Some((len, ends_in_type)) = layout::of_attribute(rest) else {
                return unknown("an attribute", kind);
            };
            self.fields(if ends_in_type { "nnT" } else { "" }, &rest[..len])?;
            rest = &rest[len..];
        }
        Ok(())
    }

    /// A kernel's metadata has them.
    fn argument_names(&mut self, mut names: Vec<Record>) {
        const OF_VALUE: u64 = 1;
        let first = (self.tables.globals.len() + self.tables.pool.constants.len()) as u64;
        names.retain(|name| {
            name.code == OF_VALUE
                && name
                    .values
                    .first()
                    .is_some_and(|value| (first..first + self.arguments).contains(value))
        });
        names.sort_by_key(|name| name.values[0]);
        self.number(names.len() as u64);
        for name in names {
            self.number(name.values[0] - first);
            self.bytes(&text(&name.values[1..]));
        }
    }

    /// They may start with the position of their instruction.
    fn attachments(&mut self, fields: &[u64]) -> Result<()> {
        let (position, pairs) = fields.split_at(fields.len() % 2);
        self.fields("", position)?;
        for pair in pairs.chunks_exact(2) {
            let kind = self.tables.metadata_kinds.get(&pair[0]).ok_or_else(damaged)?;
            if kind != NAME_HASH {
                self.bytes(kind);
                self.refer(
                    if kind == POSITION { Table::Position } else { Table::Metadata },
                    pair[1],
                );
            }
        }
        self.bytes(b"");
        Ok(())
    }

    fn instruction(&mut self, record: &Record) -> Result<()> {
        let has_result = match layout::of_instruction(record.code) {
            Some((layout, has_result)) => self.record(layout, record).map(|()| has_result)?,
            None if record.code == instruction::CALL => self.call(&record.values)?,
            None => return unknown("an instruction", record.code),
        };
        self.next_value += u64::from(has_result);
        Ok(())
    }

    /// Says whether it has a result.
    fn call(&mut self, fields: &[u64]) -> Result<bool> {
        let flags = *fields.get(1).ok_or_else(damaged)?;
        let (start, rest) = fields
            .split_at_checked(2 + usize::from(flags & HAS_MATH_FLAGS != 0))
            .ok_or_else(damaged)?;
        let [of_type, callee, ref arguments @ ..] = *rest else { return Err(damaged()) };
        self.number(instruction::CALL);
        self.fields("L", start)?;
        self.refer(Table::Type, of_type);
        match (self.table_of(self.back(callee)), self.back(callee)) {
            // LLVM takes a call with another type for one through a pointer.
            (Some(Table::Global), function)
                if self.tables.globals[function as usize].record.values[2] == of_type =>
            {
                self.summary
                    .tail_calls
                    .extend((flags & IS_TAIL_CALL != 0).then_some(function as usize));
                self.refer(Table::Global, function);
            }
            (Some(Table::Constant), constant) if self.is_assembly(constant) => {
                self.refer(Table::Constant, constant)
            }
            _ => return unsupported("it calls a function through a pointer"),
        }
        let (result, parameters) = signature(self.tables, of_type)?;
        let is = |number: u64, kind| {
            self.tables.types.get(number as usize).is_some_and(|record| record.code == kind)
        };
        if parameters.len() != arguments.len() {
            return malformed("a call has the wrong number of arguments");
        }
        let are_metadata: Vec<bool> =
            parameters.iter().map(|&parameter| is(parameter, kind_of_type::METADATA)).collect();
        let has_result = !is(result, kind_of_type::VOID);
        for (&argument, is_metadata) in arguments.iter().zip(are_metadata) {
            if is_metadata {
                self.refer(Table::Metadata, self.back(argument))
            } else {
                self.value(self.back(argument))
            }
        }
        Ok(has_result)
    }

    fn is_assembly(&self, value: u64) -> bool {
        let first =
            (self.tables.globals.len() + self.tables.pool.constants.len()) as u64 + self.arguments;
        let own = value.checked_sub(first).and_then(|index| self.own.constants.get(index as usize));
        own.is_some_and(|(_, record)| record.code == crate::codes::constant::ASSEMBLY)
    }

    fn record(&mut self, layout: &str, record: &Record) -> Result<()> {
        self.number(record.code);
        self.fields(layout, &record.values)
    }

    fn fields(&mut self, layout: &str, fields: &[u64]) -> Result<()> {
        let (once, repeated) = layout.split_once('*').unwrap_or((layout, "n"));
        let (mut letters, mut fields) =
            (once.bytes().chain(repeated.bytes().cycle()), fields.iter().copied());
        self.number(fields.len() as u64);
        while let (Some(field), Some(letter)) = (fields.next(), letters.next()) {
            let Tables { sections, sync_scopes, bundle_tags, .. } = self.tables;
            let name = |names: &'t [Record<'a>], number: u64| {
                Ok(&names.get(number as usize).ok_or_else(damaged)?.values)
            };
            match letter {
                b'-' => {}
                b'0' if field != 0 => {
                    return unsupported(
                        "a symbol has a section, a partition or a prefix of its own",
                    );
                }
                b'b' => self.number((field != 0).into()),
                b'a' | b'M' | b'L' | b'C' if field == 0 => self.number(0),
                b'T' => self.refer(Table::Type, field),
                b'A' => self.value(field),
                b'a' => self.value(field - 1),
                b'M' => self.refer(Table::Metadata, field - 1),
                b'L' => self.refer(Table::Attributes, field - 1),
                b'C' => (self.number(1), self.fields("", name(sections, field - 1)?)?).0,
                b'S' => self.fields("", name(sync_scopes, field)?)?,
                b'B' => self.fields("", name(bundle_tags, field)?)?,
                // A phi's flags make a last field that has no block after it.
                b'p' if fields.len() == 0 => self.number(field),
                b'p' => self.value(self.back(if field & 1 == 0 {
                    field >> 1
                } else {
                    (field >> 1).wrapping_neg()
                })),
                b'v' => self.value(self.back(field)),
                b'V' => {
                    self.value(self.back(field));
                    if self.back(field) >= self.next_value {
                        self.refer(Table::Type, fields.next().ok_or_else(damaged)?);
                    }
                }
                _ => self.number(field),
            }
        }
        Ok(())
    }

    /// The value at this distance, which is taken modulo 2³².
    fn back(&self, distance: u64) -> u64 {
        (self.next_value.wrapping_sub(distance) as u32).into()
    }

    /// `None` for an argument or an instruction.
    fn table_of(&self, value: u64) -> Option<Table> {
        let globals = self.tables.globals.len() as u64;
        let shared = globals + self.tables.pool.constants.len() as u64;
        let own =
            shared + self.arguments..shared + self.arguments + self.own.constants.len() as u64;
        if value < globals {
            Some(Table::Global)
        } else {
            (value < shared || own.contains(&value)).then_some(Table::Constant)
        }
    }

    fn value(&mut self, value: u64) {
        let Some(table) = self.table_of(value) else {
            let local =
                value - (self.tables.globals.len() + self.tables.pool.constants.len()) as u64;
            let skipped = if local < self.arguments { 0 } else { self.own.constants.len() as u64 };
            return self.number((local - skipped) * 2 + 2);
        };
        self.summary.addresses.extend((table == Table::Global).then_some(value as usize));
        self.refer(table, value);
    }

    /// References are odd, and tell their table.
    fn refer(&mut self, table: Table, number: u64) {
        let own_number = *self
            .numbers
            .entry((table, number))
            .or_insert_with(|| (self.met.len() as u64, self.met.push((table, number))).0);
        self.number((own_number * 8 + table as u64) * 2 + 1);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.text.extend(bytes);
    }

    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.text.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.text.push(number as u8);
    }
}
