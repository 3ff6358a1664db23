//! LLVM's bitstream container: nested blocks of records, with abbreviations.

use crate::error::{Error, Result, malformed};

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;
const CHOOSE_KIND: u64 = 1;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

/// A reader of one block. One that uses the abbreviations of a BLOCKINFO block must be given them.
pub(super) struct Block<'a> {
    bytes: &'a [u8],
    bit: usize,
    width: u32,
    abbreviations: Vec<Vec<Operand>>,
}

#[derive(Default)]
pub(super) struct Abbreviations(Vec<Vec<Operand>>);

pub(super) enum Item<'a> {
    Block(u64, Block<'a>),
    Record(Record<'a>),
}

#[derive(Default)]
pub(super) struct Record<'a> {
    pub code: u64,
    pub values: Vec<u64>,
    pub blob: &'a [u8],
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

fn truncated() -> Error {
    Error::Malformed("the bitcode is truncated".into())
}

impl<'a> Block<'a> {
    /// The outermost level, after the magic.
    pub fn top(bytes: &'a [u8]) -> Self {
        Self { bytes, bit: 0, width: 2, abbreviations: Vec::new() }
    }

    /// The next record or inner block. An inner block costs nothing unless it is read.
    pub fn next(&mut self) -> Result<Option<Item<'a>>> {
        while self.bits_left() > 0 {
            match self.fixed(self.width)? {
                END_BLOCK => break,
                ENTER_BLOCK => {
                    let (id, width) = (self.variable(8)?, self.width_up_to(4, 2..=32)?);
                    self.align();
                    let words = self.fixed(32)?;
                    let bytes = self.take(words * 4)?;
                    return Ok(Some(Item::Block(id, Block { width, ..Block::top(bytes) })));
                }
                DEFINE_ABBREVIATION => self.define_abbreviation()?,
                PLAIN_RECORD => {
                    let code = self.variable(6)?;
                    let values = self.array(Operand::Variable(6))?;
                    return Ok(Some(Item::Record(Record { code, values, blob: &[] })));
                }
                id => return self.abbreviated(id).map(|record| Some(Item::Record(record))),
            }
        }
        Ok(None)
    }

    /// The abbreviations that this BLOCKINFO block defines for blocks of one kind.
    pub fn abbreviations_for(mut self, kind: u64) -> Result<Abbreviations> {
        let (mut found, mut current) = (Vec::new(), None);
        loop {
            let item = self.next()?;
            found.extend(self.abbreviations.drain(..).filter(|_| current == Some(kind)));
            match item {
                Some(Item::Record(record)) if record.code == CHOOSE_KIND => {
                    current = record.values.first().copied()
                }
                Some(_) => {}
                None => return Ok(Abbreviations(found)),
            }
        }
    }

    pub fn with(self, shared: &Abbreviations) -> Self {
        Self { abbreviations: shared.0.clone(), ..self }
    }

    fn define_abbreviation(&mut self) -> Result<()> {
        let mut operands = Vec::new();
        for _ in 0..self.variable(5)? {
            operands.push(match self.fixed(1)? {
                1 => Operand::Literal(self.variable(8)?),
                _ => match self.fixed(3)? {
                    1 => Operand::Fixed(self.width_up_to(5, 0..=32)?),
                    2 => Operand::Variable(self.width_up_to(5, 2..=32)?),
                    3 => Operand::Array,
                    4 => Operand::Char6,
                    5 => Operand::Blob,
                    _ => return malformed("the bitcode has an unknown kind of operand"),
                },
            });
        }
        self.abbreviations.push(operands);
        Ok(())
    }

    fn abbreviated(&mut self, id: u64) -> Result<Record<'a>> {
        let Some(operands) = self.abbreviations.get(id as usize - 4).cloned() else {
            return malformed("the bitcode uses an abbreviation that it does not define");
        };
        let mut record = Record::default();
        let mut operands = operands.into_iter();
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Array => {
                    record.values.extend(self.array(operands.next().ok_or_else(truncated)?)?);
                }
                Operand::Blob => {
                    let len = self.variable(6)?;
                    self.align();
                    record.blob = self.take(len)?;
                    self.align();
                }
                scalar => record.values.push(self.scalar(scalar)?),
            }
        }
        if !record.values.is_empty() {
            record.code = record.values.remove(0);
        }
        Ok(record)
    }

    fn array(&mut self, element: Operand) -> Result<Vec<u64>> {
        let len = self.variable(6)?;
        if matches!(element, Operand::Literal(_) | Operand::Fixed(0)) {
            return malformed("the bitcode has an array whose elements take no space");
        }
        (0..len).map(|_| self.scalar(element)).collect()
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

    fn width_up_to(&mut self, chunk: u32, allowed: std::ops::RangeInclusive<u64>) -> Result<u32> {
        match self.variable(chunk)? {
            width if allowed.contains(&width) => Ok(width as u32),
            width => malformed(format!("the bitcode has a field of {width} bits")),
        }
    }

    fn bits_left(&self) -> usize {
        (self.bytes.len() * 8).saturating_sub(self.bit)
    }

    fn fixed(&mut self, width: u32) -> Result<u64> {
        if self.bits_left() < width as usize {
            return Err(truncated());
        }
        let window = self.bytes.iter().skip(self.bit / 8).take(5);
        let window = window.rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let value = (window >> (self.bit % 8)) & ((1 << width) - 1);
        self.bit += width as usize;
        Ok(value)
    }

    fn variable(&mut self, width: u32) -> Result<u64> {
        let more = 1 << (width - 1);
        let mut value = 0;
        for shift in (0..64).step_by(width as usize - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & (more - 1)) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
        }
        malformed("the bitcode has a number of more than 64 bits")
    }

    fn align(&mut self) {
        self.bit = self.bit.next_multiple_of(32);
    }

    fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let rest = self.bytes.get(self.bit / 8..).unwrap_or_default();
        let bytes =
            usize::try_from(len).ok().and_then(|len| rest.get(..len)).ok_or_else(truncated)?;
        self.bit += bytes.len() * 8;
        Ok(bytes)
    }
}
