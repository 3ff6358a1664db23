//! The symbol table of an ELF file. Symbols are added only at its end, so relocations stay valid.

use std::collections::HashSet;

use object::elf::{self, Rela64, Sym64, SymbolInfo, SymbolOther, SymbolSection};
use object::{LittleEndian as LE, U32};

use super::{Elf, Section, text_at};
use crate::data::Data;
use crate::error::{Error, Result, malformed};

pub(crate) struct Symbols {
    /// The number of the table's section.
    table: Option<usize>,
    pub rows: Vec<Symbol>,
    names: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Symbol {
    pub raw: Sym64<LE>,
    /// `None` if it is undefined, absolute or common.
    pub section: Option<u32>,
}

/// A global variable to define.
pub(crate) struct Definition<'a> {
    pub name: &'a str,
    /// `None` makes it absolute.
    pub section: Option<usize>,
    pub value: u64,
    pub size: u64,
    /// Whether no other library can stand in for it.
    pub protected: bool,
}

impl Symbol {
    pub fn is_undefined(&self) -> bool {
        self.section.is_none() && self.raw.st_shndx.get(LE) == elf::SHN_UNDEF
    }

    /// The bytes that it names; none if its section has no contents.
    pub fn contents(&self, elf: &Elf) -> Result<Data> {
        let section = self.section.and_then(|number| elf.sections.get(number as usize));
        let Some(section) = section.filter(|section| !section.data.is_empty()) else {
            return Ok(Data::default());
        };
        let offset = self.raw.st_value.get(LE).wrapping_sub(section.header.sh_addr.get(LE));
        section.data.slice(offset, self.raw.st_size.get(LE), "a symbol")
    }

    pub fn is_local(&self) -> bool {
        self.raw.st_info.st_bind() == elf::STB_LOCAL
    }
}

impl Symbols {
    /// The full table, or else the dynamic one.
    pub fn of(elf: &Elf) -> Result<Self> {
        Self::read(elf, elf.of_type(elf::SHT_SYMTAB).chain(elf.of_type(elf::SHT_DYNSYM)).next())
    }

    pub fn dynamic(elf: &Elf) -> Result<Self> {
        Self::read(elf, elf.of_type(elf::SHT_DYNSYM).next())
    }

    fn read(elf: &Elf, found: Option<(usize, &Section)>) -> Result<Self> {
        let Some((index, table)) = found else {
            return Ok(Self {
                table: None,
                rows: vec![Symbol::default()],
                names: elf.names.clone(),
            });
        };
        let names = match table.header.sh_link.get(LE) as usize {
            link if link == elf.names_index => elf.names.clone(),
            link if link > 0 && link < elf.sections.len() => elf.sections[link].data.to_vec()?,
            _ => return malformed("the table of symbol names is missing"),
        };
        let large = elf.of_type(elf::SHT_SYMTAB_SHNDX).next().map(|(_, table)| table.table());
        let large: Vec<U32<LE>> = large.transpose()?.unwrap_or_default();
        let rows = table.table::<Sym64<LE>>()?.into_iter().enumerate().map(|(row, raw)| {
            let section = match raw.st_shndx.get(LE) {
                elf::SHN_XINDEX => large.get(row).map(|number| number.get(LE)),
                number => number.index().map(u32::from),
            };
            Symbol { raw, section }
        });
        Ok(Self { table: Some(index), rows: rows.collect(), names })
    }

    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        text_at(&self.names, symbol.raw.st_name.get(LE))
    }

    pub fn rename(&mut self, row: usize, name: &[u8]) {
        self.rows[row].raw.st_name.set(LE, self.names.len() as u32);
        self.names.extend(name.iter().chain(&[0]));
    }

    /// Defines the symbols, in the places of undefined ones with their names if there are such.
    pub fn define<'a>(
        &mut self,
        definitions: impl IntoIterator<Item = Definition<'a>>,
    ) -> Result<()> {
        let globals = self.rows.iter().enumerate().filter(|(_, symbol)| !symbol.is_local());
        let rows: std::collections::HashMap<Vec<u8>, usize> =
            globals.map(|(row, symbol)| (self.name(symbol).to_vec(), row)).collect();
        for Definition { name, section, value, size, protected } in definitions {
            let row = match rows.get(name.as_bytes()) {
                Some(&row) if self.rows[row].is_undefined() => row,
                Some(_) => return Err(Error::Unsupported(format!("{name} is defined already"))),
                None => {
                    self.rows.push(Symbol::default());
                    self.rename(self.rows.len() - 1, name.as_bytes());
                    self.rows.len() - 1
                }
            };
            let symbol = &mut self.rows[row];
            symbol.section = section.map(|section| section as u32);
            symbol.raw.st_shndx.set(LE, elf::SHN_ABS);
            symbol.raw.st_info = SymbolInfo::new(elf::STB_GLOBAL, elf::STT_OBJECT);
            if protected && symbol.raw.st_other.visibility() == elf::STV_DEFAULT {
                symbol.raw.st_other = SymbolOther::default().with_visibility(elf::STV_PROTECTED);
            }
            symbol.raw.st_value.set(LE, value);
            symbol.raw.st_size.set(LE, size);
        }
        Ok(())
    }

    /// Takes back the definitions of the `unwanted` global symbols. One that nothing refers to
    /// goes altogether, if no other would change its number.
    pub fn undefine(&mut self, elf: &Elf, unwanted: impl Fn(&[u8], &Symbol) -> bool) -> Result<()> {
        let mut used = HashSet::new();
        for (_, section) in elf.of_type(elf::SHT_RELA) {
            used.extend(section.table::<Rela64<LE>>()?.iter().map(|row| row.r_info.get(LE) >> 32));
        }
        for row in (0..self.rows.len()).rev() {
            let symbol = self.rows[row];
            if symbol.is_local() || symbol.is_undefined() || !unwanted(self.name(&symbol), &symbol)
            {
                continue;
            }
            self.rows[row] = symbol.without_definition();
            if row + 1 == self.rows.len() && !used.contains(&(row as u64)) {
                self.rows.pop();
            }
        }
        Ok(())
    }

    pub(super) fn renumber_sections(&mut self, renumbered: impl Fn(u32) -> Option<u32>) {
        for symbol in &mut self.rows {
            match symbol.section.map(&renumbered) {
                Some(None) => *symbol = symbol.without_definition(),
                section => symbol.section = section.flatten(),
            }
        }
    }

    pub fn store(mut self, elf: &mut Elf) -> Result<()> {
        let mut large = vec![U32::new(LE, 0); self.rows.len()];
        for (symbol, large) in self.rows.iter_mut().zip(&mut large) {
            if let Some(section) = symbol.section {
                symbol.raw.st_shndx.set(LE, SymbolSection::new(section));
                if section >= elf::SHN_LORESERVE.into() {
                    large.set(LE, section);
                }
            }
        }
        let names = self
            .table
            .map_or(elf.names_index, |table| elf.sections[table].header.sh_link.get(LE) as usize);
        match names == elf.names_index {
            true => elf.names = self.names,
            false => elf.sections[names].data = self.names.into(),
        }
        let add_table = |elf: &mut Elf, name, kind, link: usize, row_len: usize| {
            let index = elf.add(name, kind, elf::SectionFlags(0), 8, Data::default());
            elf.sections[index].header.sh_link.set(LE, link as u32);
            elf.sections[index].header.sh_entsize.set(LE, row_len as u64);
            index
        };
        let table = self.table.unwrap_or_else(|| {
            add_table(elf, ".symtab", elf::SHT_SYMTAB, names, size_of::<Sym64<LE>>())
        });
        let locals = self.rows.iter().take_while(|symbol| symbol.is_local()).count();
        elf.sections[table].header.sh_info.set(LE, locals as u32);
        elf.sections[table]
            .set_table(&self.rows.iter().map(|symbol| symbol.raw).collect::<Vec<_>>());

        let existing = elf.of_type(elf::SHT_SYMTAB_SHNDX).next().map(|(index, _)| index);
        let is_needed = large.iter().any(|section| section.get(LE) != 0);
        let added =
            || is_needed.then(|| add_table(elf, ".symtab_shndx", elf::SHT_SYMTAB_SHNDX, table, 4));
        if let Some(index) = existing.or_else(added) {
            elf.sections[index].set_table(&large);
        }
        Ok(())
    }
}

impl Symbol {
    /// A local symbol cannot be undefined, so it becomes a nameless constant.
    fn without_definition(&self) -> Self {
        let mut raw = Sym64::<LE>::default();
        if self.is_local() {
            raw.st_shndx.set(LE, elf::SHN_ABS);
        } else {
            (raw.st_name, raw.st_other) = (self.raw.st_name, self.raw.st_other);
            raw.st_info = SymbolInfo::new(elf::STB_GLOBAL, elf::STT_NOTYPE);
        }
        Self { raw, section: None }
    }
}
