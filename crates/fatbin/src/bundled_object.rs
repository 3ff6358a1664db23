//! The object of a `-fgpu-rdc` compile: the host's object, with a section for each entry.

use object::elf::{SHF_EXCLUDE, SHT_PROGBITS};

use crate::bundle::{Entry, MAGIC};
use crate::data::Data;
use crate::elf::Elf;
use crate::error::{Error, Result};

/// Adds the entries to the host's. The host's own section holds a single zero.
pub fn write(entries: &[Entry]) -> Result<Data> {
    let host = entries.iter().find(|entry| entry.is_host());
    let host = host.ok_or_else(|| Error::Unsupported("there is no host object".into()))?;
    let mut elf = Elf::parse_relocatable(&host.data)?;
    for entry in entries {
        let data = if entry.is_host() { Data::from(vec![0]) } else { entry.data.clone() };
        elf.add(format!("{MAGIC}{}", entry.id), SHT_PROGBITS, SHF_EXCLUDE, 1, data);
    }
    Ok(elf.write())
}

/// The entries of an ELF file; none if it is not bundled. The host's holds its single zero.
pub fn read(object: &Data) -> Result<Vec<Entry>> {
    Ok(entries_of(&Elf::parse(object)?).map(|(_, entry)| entry).collect())
}

/// Each entry, with the number of its section.
pub(crate) fn entries_of(elf: &Elf) -> impl Iterator<Item = (usize, Entry)> {
    elf.sections.iter().enumerate().filter_map(|(index, section)| {
        let id = String::from_utf8_lossy(elf.name(section).strip_prefix(MAGIC.as_bytes())?);
        Some((index, Entry { id: id.into_owned(), data: section.data.clone() }))
    })
}

/// The host's object, without the entries.
pub fn host(object: &Data) -> Result<Data> {
    let mut elf = Elf::parse_relocatable(object)?;
    elf.remove(|name| name.starts_with(MAGIC.as_bytes()))?;
    Ok(elf.write())
}
