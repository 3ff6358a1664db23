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

use std::collections::{BTreeMap, HashMap};

use ::object::LittleEndian as LE;
use fatcc_ir::Kernel;
use serde::{Deserialize, Serialize};

pub use self::join::join;
use self::object::Object;
use crate::data::Data;
use crate::error::{Error, Result};

const INSTRUCTION_ALIGNMENT: u64 = 4;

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
    /// Its own functions, in LLVM's order.
    callees: Vec<Callee>,
    /// The symbols that count the registers of the largest called function, if it has own ones.
    maximums: Vec<(Vec<u8>, u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Callee {
    /// In the list of what the kernel reaches.
    place: usize,
    function: Function,
    alignment: u64,
    symbols: Vec<OwnSymbol>,
    /// Whether its code depends on where it starts in a section that it shares.
    is_pinned: bool,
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

impl Piece {
    /// Whether it is of no use, since only the base can generate one of its functions.
    pub fn is_pinned(&self) -> bool {
        self.callees.iter().any(|callee| callee.is_pinned)
    }

    fn relocations(&mut self) -> impl Iterator<Item = &mut Relocation> {
        let callees = self.callees.iter_mut().map(|callee| &mut callee.function.code);
        [&mut self.function.code, &mut self.descriptor]
            .into_iter()
            .chain(callees)
            .flat_map(|bytes| &mut bytes.relocations)
    }
}

/// An object with some of a module's kernels.
pub struct Batch(Object);

impl Batch {
    /// Reads it, and checks that it has no unknown kind of section.
    pub fn parse(object: &Data) -> Result<Self> {
        Object::parse(object).map(Self)
    }

    /// `is_set_apart` if its own functions have sections here that they lack in the whole module.
    pub fn piece(&self, kernel: &Kernel, is_set_apart: bool) -> Result<Piece> {
        let object = &self.0;
        let (rows, mut piece) = object.kernel(&kernel.name)?;
        piece.symbols = self.own_symbols(&rows)?;
        let own = kernel
            .own_functions
            .iter()
            .map(|&place| Ok((object.row_of(&kernel.reaches[place])?, place)));
        for (row, place) in own.collect::<Result<BTreeMap<_, _>>>()? {
            piece.callees.push(self.callee(row, place, is_set_apart)?);
        }
        if kernel.is_owner() {
            piece.maximums = object.maximums().map(|(name, value)| (name.into(), value)).collect();
        }
        let places: HashMap<&[u8], usize> =
            kernel.reaches.iter().map(Vec::as_slice).zip(0..).collect();
        for relocation in piece.relocations() {
            let place = places.get(object.symbols.name(object.symbol(relocation.target)?));
            relocation.target = *place
                .ok_or_else(|| Error::Unsupported("its code refers to more than its IR".into()))?;
        }
        Ok(piece)
    }

    fn callee(&self, row: usize, place: usize, is_set_apart: bool) -> Result<Callee> {
        let (object, symbol) = (&self.0, self.0.symbol(row)?);
        let alignment =
            object.section_of(symbol).map_or(1, |section| section.header.sh_addralign.get(LE));
        let mut function = object.function(row)?;
        let start = function.section.strip_suffix(object.symbols.name(symbol));
        let is_pinned = match is_set_apart {
            true => start != Some(b".text.") || alignment > INSTRUCTION_ALIGNMENT,
            false => start.is_none() || symbol.raw.st_value.get(LE) != 0,
        };
        // A section with the function's name gets that of the module at hand when it is joined.
        function.section =
            if is_set_apart { b".text".into() } else { start.unwrap_or_default().into() };
        Ok(Callee {
            place,
            function,
            alignment,
            symbols: self.own_symbols(&object.with_companions(row))?,
            is_pinned,
        })
    }

    /// `rows` are a function's own, and then those whose names start with its name.
    fn own_symbols(&self, rows: &[usize]) -> Result<Vec<OwnSymbol>> {
        let object = &self.0;
        let own = |&row: &usize| {
            let (symbol, name) =
                (object.symbol(row)?, object.symbols.name(object.symbol(rows[0])?));
            let mut raw = symbol.raw;
            raw.st_name.set(LE, 0);
            Ok(OwnSymbol {
                ending: object.symbols.name(symbol)[name.len()..].to_vec(),
                row: ::object::pod::bytes_of(&raw).into(),
            })
        };
        rows.iter().map(own).collect()
    }
}
