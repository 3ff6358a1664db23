//! An object that holds nothing but named constants.

use object::elf::SHF_ALLOC;
use object::write;

use crate::data::Data;
use crate::elf::{Definition, Elf, Symbols};
use crate::error::{Error, Result};

const ALIGNMENT: u64 = 8;

/// An ELF object for the host `triple`, with the constants one after another in `section`.
pub fn elf(triple: &str, section: &str, constants: &[(&str, &[u8])]) -> Result<Data> {
    let mut contents = Data::default();
    let mut places = Vec::new();
    for &(name, bytes) in constants {
        contents.align(ALIGNMENT);
        places.push((name, contents.len(), bytes.len() as u64));
        contents.append(&bytes.to_vec().into());
    }
    let mut elf = Elf::empty(triple)?;
    let section = Some(elf.set(section, SHF_ALLOC, ALIGNMENT, contents));
    let mut symbols = Symbols::of(&elf)?;
    symbols.define(places.into_iter().map(|(name, value, size)| Definition {
        name,
        section,
        value,
        size,
        protected: false,
    }))?;
    symbols.store(&mut elf)?;
    Ok(elf.write())
}

/// The same for 64-bit Windows on x86.
pub fn coff(section: &str, constants: &[(&str, &[u8])]) -> Result<Data> {
    let mut object = write::Object::new(
        object::BinaryFormat::Coff,
        object::Architecture::X86_64,
        object::Endianness::Little,
    );
    let section = object.add_section(Vec::new(), section.into(), object::SectionKind::ReadOnlyData);
    for &(name, bytes) in constants {
        let value = object.append_section_data(section, bytes, ALIGNMENT);
        object.add_symbol(write::Symbol {
            name: name.into(),
            value,
            size: bytes.len() as u64,
            kind: object::SymbolKind::Data,
            scope: object::SymbolScope::Dynamic,
            weak: false,
            section: write::SymbolSection::Section(section),
            flags: object::SymbolFlags::None,
        });
    }
    Ok(object.write().map_err(|error| Error::Unsupported(error.to_string()))?.into())
}
