//! Gives a program or a shared library a smaller `.hip_fatbin`.
//!
//! No address changes but those of the bundles. Whatever points at one is set right, or the file is refused.

use std::collections::BTreeSet;

use object::elf::{self, Rela64, Sym64};
use object::{LittleEndian as LE, U64, pod};

use super::references::{self, cannot_move};
use super::{Repacked, segments};
use crate::data::Data;
use crate::elf::{Elf, Section};
use crate::error::{Error, Result};
use crate::host_object::WRAPPER_SECTION;

/// Bytes to put in place of a range of the file, which is given by offset and length.
pub(super) type Patch = (u64, u64, Data);

pub(super) fn patch<T: pod::Pod>(offset: u64, value: &T) -> Patch {
    (offset, size_of::<T>() as u64, pod::bytes_of(value).to_vec().into())
}

struct Mover<'a> {
    elf: &'a Elf,
    /// The section of the bundles.
    index: usize,
    repacked: &'a Repacked,
    patches: Vec<Patch>,
    /// The old offsets of the bundles to which a pointer or a dynamic symbol leads.
    reached: BTreeSet<u64>,
}

pub(super) fn replace(file: &Data, elf: &Elf, index: usize, repacked: &Repacked) -> Result<Data> {
    if repacked.data.len() > elf.sections[index].data.len() {
        return Err(Error::Unsupported("the device code would grow".into()));
    }
    let mut mover = Mover { elf, index, repacked, patches: Vec::new(), reached: BTreeSet::new() };
    let is_wrappers = |section: &Section| elf.name(section) == WRAPPER_SECTION.as_bytes();
    for section in &elf.sections {
        match section.header.sh_type.get(LE) {
            _ if is_wrappers(section) => mover.wrappers(section)?,
            elf::SHT_RELA => mover.relocations(section)?,
            elf::SHT_RELR => mover.packed_relocations(section, is_wrappers)?,
            kind @ (elf::SHT_SYMTAB | elf::SHT_DYNSYM) => {
                mover.symbols(section, kind == elf::SHT_DYNSYM)?
            }
            _ => {}
        }
    }
    let moved: BTreeSet<u64> = repacked.moved_bundles().collect();
    if !moved.is_empty() {
        references::check_relocation_forms(elf)?;
        if !moved.is_subset(&mover.reached) {
            return Err(cannot_move(
                "one is found neither by HIP's registration nor by a dynamic symbol",
            ));
        }
        let has_moved =
            |address| mover.offset_of(address).is_some_and(|offset| moved.contains(&offset));
        references::check_unlisted(
            elf,
            |other| other == index || is_wrappers(&elf.sections[other]),
            has_moved,
        )?;
    }
    segments::shrink(&file.spliced(mover.patches)?, index, &repacked.data)
}

fn place_of_row<T>(section: &Section, row: usize) -> u64 {
    section.header.sh_offset.get(LE) + (row * size_of::<T>()) as u64
}

impl Mover<'_> {
    fn offset_of(&self, address: u64) -> Option<u64> {
        let section = &self.elf.sections[self.index];
        address
            .checked_sub(section.header.sh_addr.get(LE))
            .filter(|&offset| offset < section.data.len())
    }

    /// `None` for an address outside the bundles.
    fn new_address(&mut self, old: u64, is_seen_at_run_time: bool) -> Result<Option<u64>> {
        let Some(offset) = self.offset_of(old) else { return Ok(None) };
        self.reached.extend(is_seen_at_run_time.then_some(offset));
        Ok(Some((old - offset).wrapping_add(self.repacked.new_offset(offset)?)))
    }

    /// Without relocations, or with packed ones, the pointer stands in the wrapper itself.
    fn wrappers(&mut self, section: &Section) -> Result<()> {
        for (row, word) in section.table::<U64<LE>>()?.iter().enumerate().skip(1).step_by(3) {
            let new = self.new_address(word.get(LE), true)?;
            self.patches
                .extend(new.map(|new| patch(place_of_row::<u64>(section, row), &new.to_le())));
        }
        Ok(())
    }

    fn relocations(&mut self, section: &Section) -> Result<()> {
        let symbols = self.elf.sections.get(section.header.sh_link.get(LE) as usize);
        let symbols: Vec<Sym64<LE>> = symbols.map(Section::table).transpose()?.unwrap_or_default();
        for (row, mut relocation) in section.table::<Rela64<LE>>()?.into_iter().enumerate() {
            let (symbol, addend) =
                ((relocation.r_info.get(LE) >> 32) as usize, relocation.r_addend.get(LE));
            let base = match symbols.get(symbol).filter(|_| symbol != 0) {
                None => 0,
                Some(symbol) if usize::from(symbol.st_shndx.get(LE).0) == self.index => {
                    symbol.st_value.get(LE)
                }
                Some(_) => continue,
            };
            if let Some(new) = self.new_address(base.wrapping_add_signed(addend), true)? {
                let new_base =
                    if symbol == 0 { 0 } else { self.new_address(base, false)?.unwrap_or(base) };
                relocation.r_addend.set(LE, new.wrapping_sub(new_base) as i64);
                self.patches.push(patch(place_of_row::<Rela64<LE>>(section, row), &relocation));
            }
        }
        Ok(())
    }

    fn packed_relocations(
        &mut self,
        table: &Section,
        is_handled: impl Fn(&Section) -> bool,
    ) -> Result<()> {
        for place in
            references::packed_places(table.table::<U64<LE>>()?.iter().map(|word| word.get(LE)))
        {
            let holder = self.elf.sections.iter().find_map(|section| {
                let offset = place.checked_sub(section.header.sh_addr.get(LE))?;
                let is_loaded = section.header.sh_flags.get(LE).contains(elf::SHF_ALLOC);
                (is_loaded && offset < section.data.len()).then_some((section, offset))
            });
            if let Some((section, offset)) = holder.filter(|(section, _)| !is_handled(section))
                && let Some(new) =
                    self.new_address(section.data.number(offset, 8, "a pointer")?, true)?
            {
                self.patches.push(patch(section.header.sh_offset.get(LE) + offset, &new.to_le()));
            }
        }
        Ok(())
    }

    fn symbols(&mut self, section: &Section, are_dynamic: bool) -> Result<()> {
        for (row, mut symbol) in section.table::<Sym64<LE>>()?.into_iter().enumerate() {
            if usize::from(symbol.st_shndx.get(LE).0) == self.index
                && let Some(new) = self.new_address(symbol.st_value.get(LE), are_dynamic)?
            {
                symbol.st_value.set(LE, new);
                symbol.st_size.set(LE, 0);
                self.patches.push(patch(place_of_row::<Sym64<LE>>(section, row), &symbol));
            }
        }
        Ok(())
    }
}
