//! An ELF file as a list of sections whose contents stay where they are until they are asked for.
//!
//! A relocatable file can be edited and laid out again. Sections of types unknown here, such as
//! `.llvm_addrsig`, stay valid without being parsed, because symbols keep their numbers.

mod dynamic;
mod edit;
mod names;
mod symbols;

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::FileHeader as _;
use object::{LittleEndian as LE, pod};

pub(crate) use self::dynamic::dynamic_tables;
pub(crate) use self::symbols::{Definition, Symbol, Symbols};
use crate::data::Data;
use crate::error::{Error, Result, malformed};

pub(crate) const MAGIC: &[u8] = b"\x7fELF";
const FILE_HEADER_LEN: u64 = size_of::<FileHeader64<LE>>() as u64;
const SECTION_HEADER_LEN: u64 = size_of::<SectionHeader64<LE>>() as u64;
/// Keeps a damaged alignment from asking for endless padding.
const MAX_ALIGNMENT: u64 = 1 << 30;

pub(crate) struct Elf {
    pub header: FileHeader64<LE>,
    pub sections: Vec<Section>,
    names: Vec<u8>,
    names_index: usize,
}

#[derive(Clone)]
pub(crate) struct Section {
    pub header: SectionHeader64<LE>,
    pub data: Data,
}

impl Elf {
    pub fn parse(file: &Data) -> Result<Self> {
        let bytes = file.read(0, FILE_HEADER_LEN, "the ELF header")?;
        let header = match FileHeader64::<LE>::parse(&*bytes) {
            Ok(header) if header.is_little_endian() => *header,
            _ => return Err(Error::Unsupported("not a 64-bit little-endian ELF file".into())),
        };
        if header.e_shoff(LE) == 0 {
            return Err(Error::Unsupported("the ELF file has no section table".into()));
        }
        let section_headers = |count: u64| -> Result<Vec<SectionHeader64<LE>>> {
            let len = count.saturating_mul(SECTION_HEADER_LEN);
            let bytes = file.read(header.e_shoff(LE), len, "the section table")?;
            Ok(pod::slice_from_all_bytes(&bytes).map(<[_]>::to_vec).unwrap_or_default())
        };
        // Numbers too large for the file header stand in the null section.
        let Some(null) = section_headers(1)?.pop() else { return malformed("no section table") };
        let count = match header.e_shnum(LE) {
            0 => null.sh_size.get(LE),
            count => count.into(),
        };
        let names_index = match header.e_shstrndx(LE) {
            elf::SHN_XINDEX => null.sh_link.get(LE) as usize,
            index => index.0.into(),
        };
        let section = |header: SectionHeader64<LE>| {
            if header.sh_addralign.get(LE) > MAX_ALIGNMENT {
                return malformed("a section's alignment is larger than 1 GiB");
            }
            let data = match has_contents(&header) {
                true => {
                    file.slice(header.sh_offset.get(LE), header.sh_size.get(LE), "a section")?
                }
                false => Data::default(),
            };
            Ok(Section { header, data })
        };
        let sections =
            section_headers(count)?.into_iter().map(section).collect::<Result<Vec<_>>>()?;
        let names = match sections.get(names_index) {
            Some(section) if names_index > 0 && has_contents(&section.header) => {
                section.data.to_vec()?
            }
            _ => return malformed("the table of section names is missing"),
        };
        Ok(Self { header, sections, names, names_index })
    }

    /// Like [`parse`](Self::parse), for a file that is to be edited.
    pub fn parse_relocatable(file: &Data) -> Result<Self> {
        let elf = Self::parse(file)?;
        if !elf.is_relocatable() {
            return Err(Error::Unsupported("not a relocatable object".into()));
        }
        Ok(elf)
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(LE) == elf::ET_REL
    }

    pub fn name(&self, section: &Section) -> &[u8] {
        text_at(&self.names, section.header.sh_name.get(LE))
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.sections.iter().position(|section| self.name(section) == name.as_bytes())
    }

    pub fn of_type(&self, kind: elf::SectionType) -> impl Iterator<Item = (usize, &Section)> {
        let sections = self.sections.iter().enumerate();
        sections.filter(move |(_, section)| section.header.sh_type.get(LE) == kind)
    }
}

impl Section {
    /// Where it lies in the file that it was read from.
    pub fn place(&self) -> std::ops::Range<usize> {
        let start = if self.data.is_empty() { 0 } else { self.header.sh_offset.get(LE) as usize };
        start..start + self.data.len() as usize
    }

    pub fn is_compressed(&self) -> bool {
        self.header.sh_flags.get(LE).0 & elf::SHF_COMPRESSED.0 != 0
    }

    /// The contents as a table of `T`.
    pub fn table<T: pod::Pod>(&self) -> Result<Vec<T>> {
        match pod::slice_from_all_bytes(&self.data.to_vec()?) {
            Ok(rows) => Ok(rows.to_vec()),
            Err(()) => malformed("a section's size is not a multiple of its entries' size"),
        }
    }

    pub fn set_table<T: pod::Pod>(&mut self, rows: &[T]) {
        self.data = pod::bytes_of_slice(rows).to_vec().into();
    }
}

/// The NUL-terminated text at `offset` of a string table.
fn text_at(table: &[u8], offset: u32) -> &[u8] {
    let start = table.get(offset as usize..).unwrap_or_default();
    std::ffi::CStr::from_bytes_until_nul(start).map_or(start, std::ffi::CStr::to_bytes)
}

fn has_contents(header: &SectionHeader64<LE>) -> bool {
    ![elf::SHT_NULL, elf::SHT_NOBITS].contains(&header.sh_type.get(LE))
}
