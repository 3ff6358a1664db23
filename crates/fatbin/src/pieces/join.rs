//! Puts kernels into the base, at the places where LLVM would have written them.
//!
//! lld keeps the order of sections and of symbols. LLVM writes a kernel after the functions that it
//! is the first to call, and lists each symbol where it first writes or mentions it.

use std::collections::{HashMap, HashSet};

use fatcc_ir::{Cut, Kernel, PRIVATE_NAME};
use object::elf::{self, Rela64, SectionFlags, SymbolInfo};
use object::{I64, LittleEndian as LE, U64, pod};

use super::frames::{self, Frame};
use super::object::{DESCRIPTOR_LEN, KERNEL_ALIGNMENT, Object, is_code};
use super::{Bytes, Callee, Function, OwnSymbol, Piece, Relocation};
use crate::data::Data;
use crate::elf::{Elf, Symbol, Symbols};
use crate::error::{Error, Result, unsupported};

const NO_OPERATION: [u8; 4] = 0xbf80_0000u32.to_le_bytes();
/// How LLVM ends `.text` on some GPUs: it fills a cache line of this size, and adds this many bytes.
const CODE_ENDS: [(usize, usize); 4] = [(1, 0), (64, 192), (128, 384), (64, 1024)];
/// The first two of the sections that are being built.
const TEXT: usize = 0;
const READ_ONLY: usize = 1;
const CALL_IS_GONE: &str = "a call is in its IR, but not in its code";

struct NewSection {
    name: Vec<u8>,
    kind: elf::SectionType,
    flags: SectionFlags,
    alignment: u64,
    entry_len: u64,
    /// Of one that takes no room in the file.
    len: u64,
    bytes: Bytes,
}

struct Joiner<'a> {
    base: &'a Object,
    sections: Vec<NewSection>,
    code_sections: HashMap<Vec<u8>, usize>,
    /// The base's rows, and then new ones. Their sections are positions in `sections`.
    symbols: Vec<(Vec<u8>, Symbol)>,
    /// The rows of the functions that pieces have brought.
    from_pieces: HashMap<Vec<u8>, usize>,
    /// Rows in LLVM's order, some of them more than once.
    order: Vec<usize>,
    metadata: Vec<Vec<u8>>,
    frames: Vec<(usize, Frame)>,
}

/// `pieces` are those of the kernels that are not in `base`, in their order. `linked_first` are the
/// global symbols that lld would have known before it saw the object.
pub fn join<'p>(
    cut: &Cut,
    base: &Data,
    mut pieces: impl Iterator<Item = &'p Piece>,
    linked_first: &[&[u8]],
) -> Result<Data> {
    let base = Object::parse(base)?;
    let mut joiner = Joiner::new(&base);
    for kernel in &cut.kernels {
        match kernel.is_in_base {
            true => joiner.add_from_base(kernel)?,
            false => joiner.add_piece(
                kernel,
                pieces.next().ok_or(Error::Unsupported("a piece is missing".into()))?.clone(),
            )?,
        }
    }
    joiner.end_code()?;
    joiner.add_data()?;
    cut.local_variables
        .iter()
        .filter_map(|name| base.rows_by_name.get(name))
        .for_each(|&row| joiner.make_local(row));
    joiner.write(linked_first)
}

fn damaged() -> Error {
    Error::Unsupported("a piece is damaged".into())
}

impl Bytes {
    fn append(&mut self, other: Bytes) -> u64 {
        let start = self.contents.len() as u64;
        self.contents.extend(other.contents);
        self.relocations.extend(
            other
                .relocations
                .into_iter()
                .map(|relocation| Relocation { offset: relocation.offset + start, ..relocation }),
        );
        start
    }

    fn pad(&mut self, len: usize, word: &[u8]) {
        self.contents.extend(word.iter().cycle().take(len - self.contents.len()));
    }
}

impl NewSection {
    fn new(name: &[u8], flags: SectionFlags, alignment: u64) -> Self {
        let flags = SectionFlags(elf::SHF_ALLOC.0 | flags.0);
        Self {
            name: name.into(),
            kind: elf::SHT_PROGBITS,
            flags,
            alignment,
            entry_len: 0,
            len: 0,
            bytes: Bytes::default(),
        }
    }
}

impl<'a> Joiner<'a> {
    fn new(base: &'a Object) -> Self {
        let rows = &base.symbols.rows;
        let unplaced = |symbol: &Symbol| {
            (base.symbols.name(symbol).to_vec(), Symbol { section: None, ..*symbol })
        };
        let files = 1 + rows
            .iter()
            .skip(1)
            .take_while(|symbol| symbol.raw.st_info.st_type() == elf::STT_FILE)
            .count();
        Self {
            base,
            sections: vec![
                NewSection::new(b".text", elf::SHF_EXECINSTR, 4),
                NewSection::new(b".rodata", SectionFlags(0), DESCRIPTOR_LEN),
            ],
            code_sections: HashMap::from([(b".text".to_vec(), TEXT)]),
            symbols: rows.iter().map(unplaced).collect(),
            from_pieces: HashMap::new(),
            order: (0..files).collect(),
            metadata: Vec::new(),
            frames: Vec::new(),
        }
    }

    fn add_piece(&mut self, Kernel { reaches, .. }: &Kernel, mut piece: Piece) -> Result<()> {
        if piece.flags != self.base.elf.header.e_flags.get(LE).0 {
            return unsupported("its kernels differ in their targets");
        }
        // For each of its functions, by its place in `reaches`, the rows of its symbols.
        let mut own = HashMap::new();
        let callees = piece.callees.iter().map(|callee| (callee.place, &callee.symbols));
        for (place, symbols) in [(0, &piece.symbols)].into_iter().chain(callees) {
            own.insert(place, self.add_symbols(reaches.get(place).ok_or_else(damaged)?, symbols)?);
        }
        let mut called = HashSet::new();
        for relocation in piece.relocations() {
            let known =
                |name| self.from_pieces.get(name).or(self.base.rows_by_name.get(name)).copied();
            let row = reaches.get(relocation.target).and_then(known);
            called.insert(relocation.target);
            relocation.target =
                row.ok_or(Error::Unsupported("it refers to a symbol that nothing defines".into()))?;
        }
        for Callee { place, mut function, alignment, .. } in std::mem::take(&mut piece.callees) {
            if !called.contains(&place) {
                return unsupported(CALL_IS_GONE);
            }
            if function.section != b".text" {
                function.section.extend(&reaches[place]);
            }
            self.place_code(&own[&place], function, alignment, |end| end);
        }
        for (name, value) in &piece.maximums {
            let field = &mut self.symbols[self.base.row_of(name)?].1.raw.st_value;
            field.set(LE, field.get(LE).max(*value));
        }
        self.place_kernel(&own[&0], piece)
    }

    /// Returns their rows.
    fn add_symbols(&mut self, name: &[u8], symbols: &[OwnSymbol]) -> Result<Vec<usize>> {
        let first = self.symbols.len();
        if self.from_pieces.insert(name.into(), first).is_some()
            || self.base.rows_by_name.contains_key(name)
        {
            return unsupported("a function has been generated twice");
        }
        for own in symbols {
            let (&raw, _) = pod::from_bytes(&own.row).map_err(|()| damaged())?;
            self.symbols.push(([name, &own.ending].concat(), Symbol { raw, section: None }));
        }
        if symbols.is_empty() { Err(damaged()) } else { Ok((first..self.symbols.len()).collect()) }
    }

    fn add_from_base(&mut self, kernel: &Kernel) -> Result<()> {
        let base = self.base;
        let rows = kernel.reaches.iter().filter_map(|name| base.rows_by_name.get(name)).copied();
        let is_new = |&row: &usize| {
            base.symbols.rows[row].raw.st_info.st_type() == elf::STT_FUNC
                && self.symbols[row].1.section.is_none()
        };
        // Its callees come first, and are local.
        let mut functions: Vec<usize> = rows.filter(is_new).collect();
        functions.sort_unstable();
        let code = functions.iter().map(|&row| base.function(row)).collect::<Result<Vec<_>>>()?;
        let called: HashSet<usize> = code
            .iter()
            .flat_map(|function| &function.code.relocations)
            .map(|relocation| relocation.target)
            .collect();
        if functions.iter().any(|row| base.symbols.rows[*row].is_local() && !called.contains(row)) {
            return unsupported(CALL_IS_GONE);
        }
        for row in functions {
            match base
                .rows_by_name
                .contains_key(&[base.symbols.name(&base.symbols.rows[row]), b".kd"].concat())
            {
                true => base
                    .kernel(&kernel.name)
                    .and_then(|(rows, piece)| self.place_kernel(&rows, piece))?,
                false => self.place_callee(row)?,
            }
        }
        Ok(())
    }

    fn place_kernel(&mut self, rows: &[usize], piece: Piece) -> Result<()> {
        let descriptor = rows.iter().skip(1).find(|&&row| self.symbols[row].0.ends_with(b".kd"));
        let &descriptor = descriptor.ok_or_else(damaged)?;
        self.place_code(rows, piece.function, KERNEL_ALIGNMENT, |end| {
            end.next_multiple_of(KERNEL_ALIGNMENT)
        });
        let start = self.sections[READ_ONLY].bytes.append(piece.descriptor);
        self.place(descriptor, READ_ONLY, start);
        self.metadata.push(piece.metadata);
        Ok(())
    }

    /// Its loops may be aligned, so it must lie as it does in the base.
    fn place_callee(&mut self, row: usize) -> Result<()> {
        let (base, symbol) = (self.base, &self.base.symbols.rows[row]);
        let (section, start) = (symbol.section.unwrap_or_default(), symbol.raw.st_value.get(LE));
        let before = base.functions.range((section, 0)..(section, start)).next_back();
        let gap =
            start.saturating_sub(before.map_or(0, |(&(_, offset), &row)| {
                offset + base.symbols.rows[row].raw.st_size.get(LE)
            }));
        let alignment =
            base.section_of(symbol).map_or(1, |section| section.header.sh_addralign.get(LE));
        match self
            .place_code(&base.with_companions(row), base.function(row)?, alignment, |end| end + gap)
            % KERNEL_ALIGNMENT
            == start % KERNEL_ALIGNMENT
        {
            true => Ok(()),
            false => unsupported("a function would lie otherwise than it was generated"),
        }
    }

    /// `rows` are its symbols, its own first. `start` says where it goes, after code that ends at a given offset.
    fn place_code(
        &mut self,
        rows: &[usize],
        function: Function,
        alignment: u64,
        start: impl Fn(u64) -> u64,
    ) -> u64 {
        let (row, mentioned) =
            (rows[0], function.code.relocations.iter().map(|relocation| relocation.target));
        self.order.extend([row].into_iter().chain(mentioned).chain(rows.iter().copied()));
        let number = *self.code_sections.entry(function.section).or_insert_with_key(|name| {
            self.sections.push(NewSection::new(name, elf::SHF_EXECINSTR, 1));
            self.sections.len() - 1
        });
        let section = &mut self.sections[number];
        section.alignment = section.alignment.max(alignment);
        section.bytes.pad(start(section.bytes.contents.len() as u64) as usize, &NO_OPERATION);
        let start = section.bytes.append(function.code);
        self.frames.extend(function.frame.map(|frame| (row, frame)));
        self.place(row, number, start);
        start
    }

    fn place(&mut self, row: usize, section: usize, offset: u64) {
        let (_, symbol) = &mut self.symbols[row];
        symbol.section = Some(section as u32);
        symbol.raw.st_value.set(LE, offset);
    }

    fn end_code(&mut self) -> Result<()> {
        let base = self.base;
        if base.functions.values().any(|&row| self.symbols[row].1.section.is_none()) {
            return unsupported("its object has code that no kernel accounts for");
        }
        for (number, section) in
            (0..).zip(&base.elf.sections).filter(|(_, section)| is_code(section))
        {
            let last = base.functions.range((number, 0)..(number + 1, 0)).next_back();
            let end = last.map_or(0, |(&(_, offset), &row)| {
                offset + base.symbols.rows[row].raw.st_size.get(LE)
            });
            let (tail, is_text) =
                (section.data.after(end).to_vec()?, base.elf.name(section) == b".text");
            let padded =
                |end: usize, (line, more): (usize, usize)| end.next_multiple_of(line) + more;
            let rule = CODE_ENDS
                .into_iter()
                .find(|&rule| padded(end as usize, rule) as u64 == section.data.len());
            // An empty `.text` does not show how one with code would end.
            let is_known = match is_text {
                true => !section.data.is_empty() || self.sections[TEXT].bytes.contents.is_empty(),
                false => tail.is_empty(),
            };
            let Some(rule) = rule.filter(|_| is_known) else {
                return unsupported("its code ends in an unknown way");
            };
            if is_text {
                let text = &mut self.sections[TEXT];
                text.bytes.pad(padded(text.bytes.contents.len(), rule), &tail[..tail.len().min(4)]);
                text.alignment = text.alignment.max(section.header.sh_addralign.get(LE));
            }
        }
        Ok(())
    }

    /// Adds the base's other sections.
    fn add_data(&mut self) -> Result<()> {
        let base = self.base;
        // For each, its new number, and how far its contents move.
        let mut moved = HashMap::new();
        for (number, section) in (0..).zip(&base.elf.sections) {
            let (name, header) = (base.elf.name(section), &section.header);
            let kind = header.sh_type.get(LE);
            if name == b".rodata" {
                let start = base.note.kernels.len() as u64 * DESCRIPTOR_LEN;
                let new_start = self.sections[READ_ONLY]
                    .bytes
                    .append(base.bytes(number, start..section.data.len())?);
                moved.insert(number, (READ_ONLY, new_start - start));
            } else if [elf::SHT_PROGBITS, elf::SHT_NOBITS, elf::SHT_NOTE].contains(&kind)
                && !is_code(section)
                && name != frames::SECTION.as_bytes()
            {
                let mut bytes = base.bytes(number, 0..section.data.len())?;
                if name == b".note" {
                    bytes.contents =
                        base.note.with(&Vec::from_iter(self.metadata.iter().map(Vec::as_slice)));
                }
                // With one object, groups decide nothing.
                let flags = SectionFlags(header.sh_flags.get(LE).0 & !elf::SHF_GROUP.0);
                let [alignment, entry_len, len] =
                    [header.sh_addralign, header.sh_entsize, header.sh_size]
                        .map(|field| field.get(LE));
                moved.insert(number, (self.sections.len(), 0));
                self.sections.push(NewSection {
                    name: name.into(),
                    kind,
                    flags,
                    alignment,
                    entry_len,
                    len,
                    bytes,
                });
            }
        }
        if !self.frames.is_empty() {
            let section = NewSection::new(
                frames::SECTION.as_bytes(),
                SectionFlags(0),
                frames::ALIGNMENT as u64,
            );
            self.sections.push(NewSection { bytes: frames::write(&self.frames)?, ..section });
        }
        for (row, symbol) in base.symbols.rows.iter().enumerate() {
            let place = symbol
                .section
                .and_then(|number| moved.get(&number))
                .filter(|_| self.symbols[row].1.section.is_none());
            let Some(&(section, distance)) = place else { continue };
            self.place(row, section, symbol.raw.st_value.get(LE) + distance);
        }
        Ok(())
    }

    /// Gives a variable back the symbol that it would have had.
    fn make_local(&mut self, row: usize) {
        let (name, Symbol { raw, section }) = &mut self.symbols[row];
        let mut kind = raw.st_info.st_type();
        // lld lists neither a temporary symbol among strings that it merges, nor the symbol of a section.
        if name.starts_with(PRIVATE_NAME.as_bytes()) {
            let is_merged = section.is_some_and(|section| {
                self.sections[section as usize].flags.0 & elf::SHF_MERGE.0 != 0
            });
            (*name, kind) = (b".L".into(), if is_merged { kind } else { elf::STT_SECTION });
        }
        (raw.st_info, raw.st_other) = (SymbolInfo::new(elf::STB_LOCAL, kind), Default::default());
    }

    fn write(self, linked_first: &[&[u8]]) -> Result<Data> {
        let rows_by_name: HashMap<&[u8], usize> =
            self.symbols.iter().map(|(name, _)| &name[..]).zip(0..).collect();
        let is_global = |row: &usize| !self.symbols[*row].1.is_local();
        let known = linked_first
            .iter()
            .filter_map(|name| rows_by_name.get(name))
            .copied()
            .filter(is_global);
        // What is left without a place are the symbols of the base's sections of code.
        let is_placed = |row: &usize| {
            self.symbols[*row].1.section.is_some()
                || self.base.symbols.rows.get(*row).is_none_or(|symbol| symbol.section.is_none())
        };
        let mut is_listed = vec![false; self.symbols.len()];
        let all = known
            .chain(self.order.iter().copied())
            .chain(0..self.base.symbols.rows.len())
            .filter(is_placed);
        let mut order: Vec<usize> =
            all.filter(|&row| !std::mem::replace(&mut is_listed[row], true)).collect();
        order.sort_by_key(is_global);
        let mut new_rows = vec![0; self.symbols.len()];
        order.iter().zip(0u64..).for_each(|(&row, new)| new_rows[row] = new);

        let mut file = Elf::with_header(self.base.elf.header);
        let first_section = file.sections.len();
        let mut tables = Vec::new();
        for NewSection { name, kind, flags, alignment, entry_len, len, bytes } in self.sections {
            let number = file.add(&name, kind, flags, alignment, bytes.contents.into());
            file.sections[number].header.sh_entsize.set(LE, entry_len);
            file.sections[number].header.sh_size.set(LE, len);
            tables.extend((!bytes.relocations.is_empty()).then_some((number, bytes.relocations)));
        }
        let mut symbols = Symbols::of(&file)?;
        for (name, symbol) in order.iter().skip(1).map(|&row| &self.symbols[row]) {
            symbols.rows.push(Symbol {
                raw: symbol.raw,
                section: symbol.section.map(|section| section + first_section as u32),
            });
            symbols.rename(symbols.rows.len() - 1, name);
        }
        symbols.store(&mut file)?;
        let symbol_table =
            file.of_type(elf::SHT_SYMTAB).next().map_or(0, |(number, _)| number as u32);
        for (section, relocations) in tables {
            let row = |relocation: &Relocation| Rela64 {
                r_offset: U64::new(LE, relocation.offset),
                r_info: U64::new(
                    LE,
                    new_rows[relocation.target] << 32 | u64::from(relocation.kind),
                ),
                r_addend: I64::new(LE, relocation.addend),
            };
            let number = file.add(".rela", elf::SHT_RELA, elf::SHF_INFO_LINK, 8, Data::default());
            let table = &mut file.sections[number];
            table.set_table(&Vec::from_iter(relocations.iter().map(row)));
            table.header.sh_link.set(LE, symbol_table);
            table.header.sh_info.set(LE, section as u32);
            table.header.sh_entsize.set(LE, size_of::<Rela64<LE>>() as u64);
        }
        Ok(file.write())
    }
}
