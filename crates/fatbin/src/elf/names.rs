//! The one table in which LLVM's objects have the names of their sections and symbols.

use std::borrow::Cow;

use memchr::memmem;
use object::LittleEndian as LE;
use object::elf::{SHT_SYMTAB, Sym64};

use super::{Elf, text_at};
use crate::error::{Result, unsupported};

/// The table that LLVM writes for `names`, and where each is in it. It sorts them by their ends, so
/// that one can be the tail of another.
pub(crate) fn string_table(names: &[impl AsRef<[u8]>]) -> (Vec<u8>, Vec<u32>) {
    let name = |index: usize| names[index].as_ref();
    let mut order: Vec<usize> = (0..names.len()).filter(|&index| !name(index).is_empty()).collect();
    order.sort_unstable_by(|&one, &other| name(other).iter().rev().cmp(name(one).iter().rev()));
    let (mut table, mut offsets, mut last) = (vec![0], vec![0; names.len()], &[][..]);
    for index in order {
        if !last.ends_with(name(index)) {
            last = name(index);
            table.extend([last, b"\0"].concat());
        }
        offsets[index] = (table.len() - 1 - name(index).len()) as u32;
    }
    (table, offsets)
}

impl Elf {
    /// Gives this copy of `original` that one's names, with `new` for `old` in each.
    pub fn take_names(&mut self, original: &Elf, old: &[u8], new: &[u8]) -> Result<()> {
        let shares_names = |&(_, table): &(usize, &super::Section)| {
            table.header.sh_link.get(LE) as usize == self.names_index
        };
        let Some((index, table)) = original.of_type(SHT_SYMTAB).find(shares_names) else {
            return unsupported("the object's symbols have names of their own");
        };
        let mut symbols: Vec<Sym64<LE>> = table.table()?;
        let of_sections = self.sections.iter_mut().map(|section| &mut section.header.sh_name);
        let fields: Vec<_> =
            of_sections.chain(symbols.iter_mut().map(|symbol| &mut symbol.st_name)).collect();
        let mut names: Vec<Cow<[u8]>> =
            fields.iter().map(|field| text_at(&original.names, field.get(LE)).into()).collect();
        if string_table(&names).0 != original.names {
            return unsupported("the object's names are laid out in an unknown way");
        }
        let finder = memmem::Finder::new(old);
        for name in &mut names {
            for place in Vec::from_iter(finder.find_iter(name)) {
                name.to_mut()[place..place + new.len()].copy_from_slice(new);
            }
        }
        let (table, offsets) = string_table(&names);
        fields.into_iter().zip(offsets).for_each(|(field, offset)| field.set(LE, offset));
        self.names = table;
        self.sections[index].set_table(&symbols);
        Ok(())
    }
}
