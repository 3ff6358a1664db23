//! The code of single kernels: taken from the objects that they were generated in, and joined into
//! one that lld links to the very code object that it would make of the whole module's.
//!
//! The objects are LLVM's for parts of one module, as [`fatcc_ir::cut`] describes them: the base, and
//! batches of kernels. In each, the local variables have been made global, so that relocations name
//! them. Anything unexpected is [`Unsupported`](crate::Error::Unsupported).

mod frames;
mod join;
mod note;
mod object;

use std::collections::HashMap;

use ::object::LittleEndian as LE;
use serde::{Deserialize, Serialize};

pub use self::join::join;
use self::object::Object;
use crate::data::Data;
use crate::error::{Error, Result};

/// One kernel's part of an object. It names nothing by its number in the module or the object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    /// Those of its object. Any one function can set `xnack` for all.
    flags: u32,
    function: Function,
    descriptor: Bytes,
    /// The kernel's own first. The others are its descriptor's, and the counts of its resources.
    symbols: Vec<OwnSymbol>,
    #[serde(with = "serde_bytes")]
    metadata: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Function {
    section: Vec<u8>,
    code: Bytes,
    frame: Option<frames::Frame>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Bytes {
    #[serde(with = "serde_bytes")]
    contents: Vec<u8>,
    relocations: Vec<Relocation>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Relocation {
    offset: u64,
    kind: u32,
    /// A row of an object's symbols, or in a piece, a place in the list of what the kernel reaches.
    target: usize,
    addend: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OwnSymbol {
    /// What follows the kernel's name.
    ending: Vec<u8>,
    /// Its row as ELF has it, without its name.
    row: Vec<u8>,
}

/// An object with some of a module's kernels.
pub struct Batch(Object);

impl Batch {
    /// Reads it, and checks that it has no unknown kind of section.
    pub fn parse(object: &Data) -> Result<Self> {
        Object::parse(object).map(Self)
    }

    /// `reaches` are the symbols that the kernel may refer to, its own first.
    pub fn piece(&self, reaches: &[Vec<u8>]) -> Result<Piece> {
        let (object, name) = (&self.0, reaches.first().map_or(&[][..], Vec::as_slice));
        let (rows, mut piece) = object.kernel(name)?;
        let places: HashMap<&[u8], usize> = reaches.iter().map(Vec::as_slice).zip(0..).collect();
        for relocation in
            piece.function.code.relocations.iter_mut().chain(&mut piece.descriptor.relocations)
        {
            let place = places.get(object.symbols.name(object.symbol(relocation.target)?));
            relocation.target = *place
                .ok_or_else(|| Error::Unsupported("its code refers to more than its IR".into()))?;
        }
        for row in rows {
            let symbol = object.symbol(row)?;
            let ending = object.symbols.name(symbol)[name.len()..].to_vec();
            let mut raw = symbol.raw;
            raw.st_name.set(LE, 0);
            piece.symbols.push(OwnSymbol { ending, row: ::object::pod::bytes_of(&raw).into() });
        }
        Ok(piece)
    }
}
