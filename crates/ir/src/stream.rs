//! LLVM's bitstream container: nested blocks of records, with abbreviations.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use crate::codes::block;
use crate::{Error, MAGIC, Result, malformed};

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;
const CHOOSE_KIND: u64 = 1;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
/// LLVM's longest has about 30. Operands that take no space could otherwise make a record of any size.
const MOST_OPERANDS: u64 = 64;

type Abbreviation = Rc<[Operand]>;

/// A reader of one block. An inner block costs nothing unless it is read.
#[derive(Clone)]
pub(crate) struct Block<'a> {
    pub kind: u64,
    bits: Bits<'a>,
    width: u32,
    inherited: Rc<[Abbreviation]>,
    own: Vec<Abbreviation>,
    /// What inner blocks of each kind inherit.
    for_inner: Rc<HashMap<u64, Rc<[Abbreviation]>>>,
}

#[derive(Clone)]
pub(crate) enum Item<'a> {
    Block(Block<'a>),
    Record(Record<'a>),
}

#[derive(Clone, Default)]
pub(crate) struct Record<'a> {
    pub code: u64,
    pub values: Vec<u64>,
    pub blob: &'a [u8],
    /// If it has no abbreviation: the bit of the file at which its values start, in chunks of six.
    pub plain_start: Option<usize>,
}

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Char6,
    Array,
    Blob,
}

/// A position in `bytes`, which end where the block does.
#[derive(Clone)]
pub(crate) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

fn truncated() -> Error {
    Error::Malformed("the bitcode is truncated".into())
}

/// Characters, as records hold them.
pub(crate) fn text(values: &[u64]) -> Vec<u8> {
    values.iter().map(|&value| value as u8).collect()
}

impl<'a> Iterator for Block<'a> {
    type Item = Result<Item<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.read().transpose();
        if !matches!(item, Some(Ok(_))) {
            self.bits.position = self.bits.bytes.len() * 8;
        }
        item
    }
}

impl<'a> Block<'a> {
    /// The first block of this kind at the outermost level.
    pub fn outermost(bitcode: &'a [u8], kind: u64) -> Result<Self> {
        if !bitcode.starts_with(MAGIC) {
            return malformed("not LLVM bitcode");
        }
        let file = Self {
            kind: u64::MAX,
            bits: Bits { bytes: bitcode, position: MAGIC.len() * 8 },
            width: 2,
            inherited: Rc::default(),
            own: Vec::new(),
            for_inner: Rc::default(),
        };
        file.inner(kind).next().unwrap_or_else(|| {
            malformed(format!("the bitcode is truncated: block {kind} is missing"))
        })
    }

    pub fn inner(self, kind: u64) -> impl Iterator<Item = Result<Self>> {
        self.filter_map(move |item| match item {
            Ok(Item::Block(block)) if block.kind == kind => Some(Ok(block)),
            other => other.err().map(Err),
        })
    }

    /// Those that stand directly in it.
    pub fn records(self) -> impl Iterator<Item = Result<Record<'a>>> {
        self.filter_map(|item| match item {
            Ok(Item::Record(record)) => Some(Ok(record)),
            other => other.err().map(Err),
        })
    }

    fn read(&mut self) -> Result<Option<Item<'a>>> {
        while self.bits.left() > 0 {
            match self.bits.fixed(self.width)? {
                END_BLOCK => break,
                ENTER_BLOCK => match self.enter()? {
                    info if info.kind == block::INFO && self.kind == block::MODULE => {
                        self.for_inner = Rc::new(info.abbreviations_by_kind()?)
                    }
                    block => return Ok(Some(Item::Block(block))),
                },
                DEFINE_ABBREVIATION => self.define_abbreviation()?,
                PLAIN_RECORD => {
                    let (code, len) = (self.bits.variable(6)?, self.bits.variable(6)?);
                    let mut record =
                        Record { code, plain_start: Some(self.bits.position), ..Record::default() };
                    self.bits.array(Operand::Variable(6), len, &mut record.values)?;
                    return Ok(Some(Item::Record(record)));
                }
                id => {
                    return self
                        .abbreviated(id as usize - 4)
                        .map(|record| Some(Item::Record(record)));
                }
            }
        }
        Ok(None)
    }

    fn enter(&mut self) -> Result<Self> {
        let (kind, width) = (self.bits.variable(8)?, self.bits.width_within(4, 2..=32)?);
        self.bits.align();
        let len = self.bits.fixed(32)? * 4;
        let position = self.bits.position;
        self.bits.take(len)?;
        Ok(Self {
            kind,
            bits: Bits { bytes: &self.bits.bytes[..self.bits.position / 8], position },
            width,
            inherited: self.for_inner.get(&kind).cloned().unwrap_or_default(),
            own: Vec::new(),
            for_inner: Rc::clone(&self.for_inner),
        })
    }

    fn abbreviations_by_kind(mut self) -> Result<HashMap<u64, Rc<[Abbreviation]>>> {
        let (mut found, mut kind) = (HashMap::<u64, Vec<_>>::new(), 0);
        loop {
            let item = self.read()?;
            found.entry(kind).or_default().append(&mut self.own);
            match item {
                Some(Item::Record(record)) if record.code == CHOOSE_KIND => {
                    kind = record.values.first().copied().unwrap_or(0)
                }
                Some(_) => {}
                None => {
                    return Ok(found.into_iter().map(|(kind, list)| (kind, list.into())).collect());
                }
            }
        }
    }

    fn define_abbreviation(&mut self) -> Result<()> {
        let bits = &mut self.bits;
        let count = bits.variable(5)?;
        if count > MOST_OPERANDS {
            return malformed(format!("the bitcode has an abbreviation of {count} operands"));
        }
        let operand = |_| match bits.fixed(1)? {
            1 => bits.variable(8).map(Operand::Literal),
            _ => match bits.fixed(3)? {
                1 => bits.width_within(5, 0..=32).map(Operand::Fixed),
                2 => bits.width_within(5, 2..=32).map(Operand::Variable),
                3 => Ok(Operand::Array),
                4 => Ok(Operand::Char6),
                5 => Ok(Operand::Blob),
                _ => malformed("the bitcode has an unknown kind of operand"),
            },
        };
        self.own.push((0..count).map(operand).collect::<Result<_>>()?);
        Ok(())
    }

    fn abbreviated(&mut self, index: usize) -> Result<Record<'a>> {
        let Self { bits, inherited, own, .. } = self;
        let Some(operands) = inherited.get(index).or_else(|| own.get(index - inherited.len()))
        else {
            return malformed("the bitcode uses an abbreviation that it does not define");
        };
        let mut record = Record { values: Vec::with_capacity(operands.len()), ..Record::default() };
        let mut operands = operands.iter().copied();
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Array => {
                    let (element, len) =
                        (operands.next().ok_or_else(truncated)?, bits.variable(6)?);
                    bits.array(element, len, &mut record.values)?;
                }
                Operand::Blob => {
                    let len = bits.variable(6)?;
                    bits.align();
                    record.blob = bits.take(len)?;
                    bits.align();
                }
                scalar => record.values.push(bits.scalar(scalar)?),
            }
        }
        if !record.values.is_empty() {
            record.code = record.values.remove(0);
        }
        Ok(record)
    }
}

impl<'a> Bits<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// A number in chunks of `width` bits, whose highest says that another follows.
    pub fn variable(&mut self, width: u32) -> Result<u64> {
        let (more, mut value) = (1 << (width - 1), 0);
        for shift in (0..64).step_by(width as usize - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & (more - 1)) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
        }
        malformed("the bitcode has a number of more than 64 bits")
    }

    fn fixed(&mut self, width: u32) -> Result<u64> {
        if self.left() < width as usize {
            return Err(truncated());
        }
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let window = match rest.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let value = (window >> (self.position % 8)) & ((1 << width) - 1);
        self.position += width as usize;
        Ok(value)
    }

    fn array(&mut self, element: Operand, len: u64, values: &mut Vec<u64>) -> Result<()> {
        if matches!(element, Operand::Literal(_) | Operand::Fixed(0)) {
            return malformed("the bitcode has an array whose elements take no space");
        }
        values.reserve(len.min(64) as usize);
        (0..len).try_for_each(|_| self.scalar(element).map(|value| values.push(value)))
    }

    fn scalar(&mut self, operand: Operand) -> Result<u64> {
        match operand {
            Operand::Literal(value) => Ok(value),
            Operand::Fixed(width) => self.fixed(width),
            Operand::Variable(width) => self.variable(width),
            Operand::Char6 => Ok(CHAR6[self.fixed(6)? as usize].into()),
            Operand::Array | Operand::Blob => malformed("the bitcode has an array of arrays"),
        }
    }

    fn width_within(&mut self, chunk: u32, allowed: RangeInclusive<u64>) -> Result<u32> {
        match self.variable(chunk)? {
            width if allowed.contains(&width) => Ok(width as u32),
            width => malformed(format!("the bitcode has a field of {width} bits")),
        }
    }

    fn left(&self) -> usize {
        (self.bytes.len() * 8).saturating_sub(self.position)
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }

    fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let bytes =
            usize::try_from(len).ok().and_then(|len| rest.get(..len)).ok_or_else(truncated)?;
        self.position += bytes.len() * 8;
        Ok(bytes)
    }
}
