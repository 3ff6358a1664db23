//! One of LLVM's objects for an AMD GPU, taken apart by function.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Rela64};

use super::frames::{self, Frame};
use super::note::Note;
use super::{Bytes, Function, Piece, Relocation};
use crate::data::Data;
use crate::elf::{Elf, Section, Symbol, Symbols};
use crate::error::{Error, Result, unsupported};

pub(super) const KERNEL_ALIGNMENT: u64 = 256;
pub(super) const DESCRIPTOR_LEN: u64 = 64;
/// How the names of all sections start that hold nothing for single functions but what is taken from them here.
const KNOWN_SECTIONS: [&str; 13] = [
    ".text",
    ".rodata",
    ".data",
    ".bss",
    ".rela.",
    ".group",
    ".note",
    ".comment",
    ".strtab",
    ".symtab",
    ".llvm_addrsig",
    ".AMDGPU.gpr_maximums",
    frames::SECTION,
];
/// A call's first relocation adds at most this much to the address of its callee.
const LARGEST_BIAS: u64 = 16;
/// The kinds of relocation for an address that is relative to the program counter.
const LOWER_HALF: u32 = 10;
const UPPER_HALF: u32 = 11;

pub(super) struct Object {
    pub elf: Elf,
    pub symbols: Symbols,
    pub note: Note,
    pub rows_by_name: HashMap<Vec<u8>, usize>,
    /// For each function's name, the rows of `NAME.kd`, `NAME.num_vgpr` and so on.
    companions: HashMap<Vec<u8>, Vec<usize>>,
    /// By their sections and offsets.
    pub functions: BTreeMap<(u32, u64), usize>,
    /// For each section, by their offsets.
    relocations: HashMap<u32, Vec<Rela64<LE>>>,
    descriptions: HashMap<Vec<u8>, usize>,
    /// By the sections and offsets of their functions.
    frames: HashMap<(Option<u32>, u64), Frame>,
}

pub(super) fn is_code(section: &Section) -> bool {
    section.header.sh_flags.get(LE).0 & elf::SHF_EXECINSTR.0 != 0
}

fn missing(what: &str) -> Error {
    Error::Unsupported(format!("its object lacks {what}"))
}

impl Object {
    pub fn parse(data: &Data) -> Result<Self> {
        let elf = Elf::parse_relocatable(data)?;
        let is_known = |name: &&[u8]| {
            name.is_empty() || KNOWN_SECTIONS.iter().any(|known| name.starts_with(known.as_bytes()))
        };
        if let Some(name) =
            elf.sections.iter().map(|section| elf.name(section)).find(|name| !is_known(name))
        {
            return unsupported(format!("its object has the section {}", name.escape_ascii()));
        }
        let note = Note::parse(
            &elf.sections[elf.position(".note").ok_or(missing("metadata"))?].data.to_vec()?,
        )?;
        let mut relocations = HashMap::new();
        for (_, table) in elf.of_type(elf::SHT_RELA) {
            let mut rows: Vec<Rela64<LE>> = table.table()?;
            rows.sort_by_key(|row| row.r_offset.get(LE));
            relocations.insert(table.header.sh_info.get(LE), rows);
        }
        let symbols = Symbols::of(&elf)?;
        let (mut rows_by_name, mut companions, mut functions) =
            (HashMap::new(), HashMap::<_, Vec<_>>::new(), BTreeMap::new());
        for (row, symbol) in symbols.rows.iter().enumerate() {
            let (name, kind) = (symbols.name(symbol), symbol.raw.st_info.st_type());
            let section = symbol
                .section
                .filter(|&number| elf.sections.get(number as usize).is_some_and(is_code));
            if let Some(section) = section.filter(|_| kind != elf::STT_SECTION) {
                if kind != elf::STT_FUNC
                    || functions.insert((section, symbol.raw.st_value.get(LE)), row).is_some()
                {
                    return unsupported("its code has a label, or an empty function");
                }
            } else if kind == elf::STT_FILE {
                continue;
            } else if symbol.raw.st_shndx.get(LE) == elf::SHN_ABS || name.ends_with(b".kd") {
                companions
                    .entry(name[..memchr::memrchr(b'.', name).unwrap_or(0)].to_vec())
                    .or_default()
                    .push(row);
            }
            rows_by_name.insert(name.to_vec(), row);
        }
        let descriptions = note.kernels.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        let mut object = Self {
            elf,
            symbols,
            note,
            rows_by_name,
            companions,
            functions,
            relocations,
            descriptions,
            frames: HashMap::new(),
        };
        if let Some(section) = object.elf.position(frames::SECTION) {
            let place = |relocation: &Relocation| {
                let symbol =
                    object.symbols.rows.get(relocation.target).copied().unwrap_or_default();
                (symbol.section, symbol.raw.st_value.get(LE).wrapping_add_signed(relocation.addend))
            };
            object.frames = frames::read(
                &object.as_written(section as u32, 0..object.elf.sections[section].data.len())?,
                place,
            )?;
        }
        Ok(object)
    }

    pub fn symbol(&self, row: usize) -> Result<&Symbol> {
        self.symbols.rows.get(row).ok_or_else(|| missing("a symbol"))
    }

    pub fn row_of(&self, name: &[u8]) -> Result<usize> {
        self.rows_by_name.get(name).copied().ok_or_else(|| missing("a function"))
    }

    /// The names and values of the symbols that count the registers of the largest called function.
    pub fn maximums(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let symbols = self
            .companions
            .get(&b"amdgpu"[..])
            .into_iter()
            .flatten()
            .map(|&row| &self.symbols.rows[row]);
        symbols
            .map(|symbol| (self.symbols.name(symbol), symbol.raw.st_value.get(LE)))
            .filter(|(name, _)| name.starts_with(b"amdgpu.max_"))
    }

    pub fn section_of(&self, symbol: &Symbol) -> Option<&Section> {
        self.elf.sections.get(symbol.section? as usize)
    }

    fn section_name(&self, symbol: &Symbol) -> &[u8] {
        self.section_of(symbol).map_or(&[], |section| self.elf.name(section))
    }

    /// The rows of a kernel's symbols, its own first, and its piece without those. The targets of its relocations are rows too.
    pub fn kernel(&self, name: &[u8]) -> Result<(Vec<usize>, Piece)> {
        let (row, descriptor) =
            (self.row_of(name)?, self.symbol(self.row_of(&[name, b".kd"].concat())?)?);
        let rows = self.with_companions(row);
        let is_usual = self
            .section_of(self.symbol(row)?)
            .is_some_and(|section| section.header.sh_addralign.get(LE) == KERNEL_ALIGNMENT)
            && self.section_name(descriptor) == b".rodata"
            && descriptor.raw.st_size.get(LE) == DESCRIPTOR_LEN;
        if !is_usual {
            return unsupported("a kernel is laid out in an unknown way");
        }
        let metadata = self.note.kernels
            [*self.descriptions.get(name).ok_or_else(|| missing("a kernel's metadata"))?]
        .1
        .clone();
        Ok((
            rows,
            Piece {
                flags: self.elf.header.e_flags.get(LE).0,
                function: self.function(row)?,
                descriptor: self.named_bytes(descriptor)?,
                symbols: Vec::new(),
                metadata,
                callees: Vec::new(),
                maximums: Vec::new(),
            },
        ))
    }

    pub fn with_companions(&self, row: usize) -> Vec<usize> {
        let companions = self.companions.get(self.symbols.name(&self.symbols.rows[row]));
        [row].into_iter().chain(companions.into_iter().flatten().copied()).collect()
    }

    pub fn function(&self, row: usize) -> Result<Function> {
        let symbol = self.symbol(row)?;
        Ok(Function {
            section: self.section_name(symbol).into(),
            code: self.named_bytes(symbol)?,
            frame: self.frames.get(&(symbol.section, symbol.raw.st_value.get(LE))).cloned(),
        })
    }

    fn named_bytes(&self, symbol: &Symbol) -> Result<Bytes> {
        let start = symbol.raw.st_value.get(LE);
        self.bytes(
            symbol.section.ok_or_else(|| missing("a definition"))?,
            start..start.saturating_add(symbol.raw.st_size.get(LE)),
        )
    }

    pub fn bytes(&self, section: u32, place: Range<u64>) -> Result<Bytes> {
        let mut bytes = self.as_written(section, place)?;
        let mut previous = None;
        for relocation in &mut bytes.relocations {
            *relocation = self.to_function(*relocation, previous.as_ref())?;
            previous = Some(*relocation);
        }
        Ok(bytes)
    }

    fn as_written(&self, section: u32, place: Range<u64>) -> Result<Bytes> {
        let data =
            &self.elf.sections.get(section as usize).ok_or_else(|| missing("a section"))?.data;
        let contents =
            data.read(place.start, place.end.saturating_sub(place.start), "a function")?;
        let rows = self.relocations.get(&section).map_or(&[][..], Vec::as_slice);
        let [first, end] = [place.start, place.end]
            .map(|offset| rows.partition_point(|row| row.r_offset.get(LE) < offset));
        let relocation = |row: &Rela64<LE>| {
            let (offset, info) = (row.r_offset.get(LE) - place.start, row.r_info.get(LE));
            Relocation {
                offset,
                kind: info as u32,
                target: (info >> 32) as usize,
                addend: row.r_addend.get(LE),
            }
        };
        Ok(Bytes {
            contents,
            relocations: rows.get(first..end).unwrap_or_default().iter().map(relocation).collect(),
        })
    }

    /// A local function is referred to by its section and its offset there, and it is going to move.
    fn to_function(
        &self,
        relocation: Relocation,
        previous: Option<&Relocation>,
    ) -> Result<Relocation> {
        let symbol = self.symbol(relocation.target)?;
        let is_of_code = symbol.raw.st_info.st_type() == elf::STT_SECTION
            && self.section_of(symbol).is_some_and(is_code);
        let Some(section) = symbol.section.filter(|_| is_of_code) else { return Ok(relocation) };
        let with = |target: usize| Relocation {
            target,
            addend: relocation.addend - self.symbols.rows[target].raw.st_value.get(LE) as i64,
            ..relocation
        };
        // The upper half of an address follows the lower, and is as much further from the program counter.
        let from_counter = |relocation: &Relocation| relocation.addend - relocation.offset as i64;
        let lower = previous.filter(|lower| {
            [lower.kind, relocation.kind] == [LOWER_HALF, UPPER_HALF]
                && self.symbols.rows[lower.target].section == Some(section)
                && from_counter(lower) == from_counter(&with(lower.target))
        });
        let place = relocation.addend as u64;
        let near =
            self.functions.range((section, place.saturating_sub(LARGEST_BIAS))..(section, place));
        let mut near = near.filter(|&(_, &row)| self.symbols.rows[row].is_local());
        match (lower, near.next(), near.next()) {
            (Some(lower), ..) => Ok(with(lower.target)),
            (None, Some((_, &only)), None) if relocation.kind != UPPER_HALF => Ok(with(only)),
            _ => unsupported("its code refers to the middle of a function"),
        }
    }
}
