//! Gives a program or a shared library a smaller `.hip_fatbin`.
//!
//! No address changes but those of the bundles, and whatever points at one is set right.

use object::elf::{self, Rela64, Sym64};
use object::{LittleEndian as LE, pod};

use super::{Repacked, segments};
use crate::data::Data;
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::host_object::WRAPPER_SECTION;

/// Bytes to put in place of a range of the file, which is given by offset and length.
pub(super) type Patch = (u64, u64, Data);

pub(super) fn patch<T: pod::Pod>(offset: u64, value: &T) -> Patch {
    (offset, size_of::<T>() as u64, pod::bytes_of(value).to_vec().into())
}

pub(super) fn replace(file: &Data, elf: &Elf, index: usize, repacked: &Repacked) -> Result<Data> {
    let section = &elf.sections[index];
    let (address, len) = (section.header.sh_addr.get(LE), section.data.len());
    if repacked.data.len() > len {
        return Err(Error::Unsupported("the device code would grow".into()));
    }
    let moved = |old: u64| -> Result<Option<u64>> {
        let inside = old.checked_sub(address).filter(|&offset| offset < len);
        inside.map(|offset| Ok(address.wrapping_add(repacked.new_offset(offset)?))).transpose()
    };
    let mut patches = Vec::new();
    for section in &elf.sections {
        let at = |row: usize, size: usize| section.header.sh_offset.get(LE) + (row * size) as u64;
        match section.header.sh_type.get(LE) {
            // Without relocations, or with packed ones, the pointer stands in the wrapper itself.
            _ if elf.name(section) == WRAPPER_SECTION.as_bytes() => {
                for (row, word) in
                    section.table::<object::U64<LE>>()?.iter().enumerate().skip(1).step_by(3)
                {
                    patches.extend(moved(word.get(LE))?.map(|new| patch(at(row, 8), &new.to_le())));
                }
            }
            elf::SHT_RELA => {
                for (row, mut relocation) in section.table::<Rela64<LE>>()?.into_iter().enumerate()
                {
                    if relocation.r_info.get(LE) >> 32 == 0
                        && let Some(new) = moved(relocation.r_addend.get(LE) as u64)?
                    {
                        relocation.r_addend.set(LE, new as i64);
                        patches.push(patch(at(row, size_of::<Rela64<LE>>()), &relocation));
                    }
                }
            }
            elf::SHT_SYMTAB | elf::SHT_DYNSYM => {
                for (row, mut symbol) in section.table::<Sym64<LE>>()?.into_iter().enumerate() {
                    if usize::from(symbol.st_shndx.get(LE).0) == index
                        && let Some(new) = moved(symbol.st_value.get(LE))?
                    {
                        symbol.st_value.set(LE, new);
                        symbol.st_size.set(LE, 0);
                        patches.push(patch(at(row, size_of::<Sym64<LE>>()), &symbol));
                    }
                }
            }
            _ => {}
        }
    }
    segments::shrink(&file.spliced(patches)?, index, &repacked.data)
}
