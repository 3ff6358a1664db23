//! Takes the unused end of a section out of a linked file, and leaves a hole in its memory.
//!
//! The hole divides a segment in two, so the table of segments needs one more row. The sections
//! right after the table, usually notes, make way for it by moving into the freed space.

use object::elf::{self, ProgramHeader64, SectionHeader64};
use object::{LittleEndian as LE, U64, pod};

use super::linked::{Patch, patch};
use crate::data::Data;
use crate::elf::Elf;
use crate::error::{Error, Result, malformed};

const ROW_LEN: u64 = size_of::<ProgramHeader64<LE>>() as u64;
/// Moved sections keep their place within this many bytes, and so their alignment.
const ALIGNMENT: u64 = 64;
/// Keeps sums of damaged fields from overflowing.
const LARGEST_FIELD: u64 = 1 << 56;

type Range = std::ops::Range<u64>;

struct Tables {
    segments: Vec<ProgramHeader64<LE>>,
    sections: Vec<SectionHeader64<LE>>,
}

fn segment_range(segment: &ProgramHeader64<LE>) -> Range {
    segment.p_offset.get(LE)..segment.p_offset.get(LE) + segment.p_filesz.get(LE)
}

fn section_range(section: &SectionHeader64<LE>) -> Range {
    section.sh_offset.get(LE)..section.sh_offset.get(LE) + section.sh_size.get(LE)
}

fn add(field: &mut U64<LE>, amount: u64) {
    field.set(LE, field.get(LE).wrapping_add(amount));
}

/// `file` with `contents` in section `index`, whose old contents were at least as long.
pub(super) fn shrink(file: &Data, index: usize, contents: &Data) -> Result<Data> {
    let elf = Elf::parse(file)?;
    let mut header = elf.header;
    let table_start = header.e_phoff.get(LE);
    let table = file.read(
        table_start,
        u64::from(header.e_phnum.get(LE)) * ROW_LEN,
        "the table of segments",
    )?;
    let mut tables = Tables {
        segments: pod::slice_from_all_bytes(&table).map(<[_]>::to_vec).unwrap_or_default(),
        sections: elf.sections.iter().map(|section| section.header).collect(),
    };
    tables.check()?;
    let old = section_range(&tables.sections[index]);
    let is_loaded = |segment: &ProgramHeader64<LE>| segment.p_type.get(LE) == elf::PT_LOAD;
    let holds = |segment: &ProgramHeader64<LE>| {
        segment_range(segment).start <= old.start && old.end <= segment_range(segment).end
    };
    let Some(home) =
        tables.segments.iter().position(|segment| is_loaded(segment) && holds(segment))
    else {
        return malformed("no segment loads the device code");
    };
    let page = tables
        .segments
        .iter()
        .filter(|segment| is_loaded(segment))
        .map(|segment| segment.p_align.get(LE))
        .fold(4096, u64::max);
    let segment = tables.segments[home];
    let head_len = old.end - segment.p_offset.get(LE);
    let has_tail = segment.p_memsz.get(LE) > head_len;

    let table_end = table_start + table.len() as u64;
    let displaced = if has_tail { tables.in_the_way(table_end) } else { table_end..table_end };
    let landing =
        (old.start + contents.len()).next_multiple_of(ALIGNMENT) + displaced.start % ALIGNMENT;
    let used_end = if displaced.is_empty() {
        old.start + contents.len()
    } else {
        landing + displaced.end - displaced.start
    };
    let cut = old.end.saturating_sub(used_end) / page * page;

    let mut patches = Vec::new();
    let mut filling = contents.clone();
    let mut table_space = table.len() as u64;
    tables.sections[index].sh_size.set(LE, contents.len());
    if cut > 0 {
        let head = &mut tables.segments[home];
        head.p_filesz.set(LE, used_end - segment.p_offset.get(LE));
        head.p_memsz = head.p_filesz;
        if has_tail {
            let mut tail = segment;
            [&mut tail.p_offset, &mut tail.p_vaddr, &mut tail.p_paddr]
                .into_iter()
                .for_each(|field| add(field, head_len));
            [&mut tail.p_filesz, &mut tail.p_memsz]
                .into_iter()
                .for_each(|field| add(field, head_len.wrapping_neg()));
            tables.segments.insert(home + 1, tail);
            table_space += ROW_LEN;
            header.e_phnum.set(LE, tables.segments.len() as u16);
        }
        if !displaced.is_empty() {
            filling.pad_to(landing - old.start);
            filling.append(&file.slice(
                displaced.start,
                displaced.end - displaced.start,
                "a section",
            )?);
            let address = tables.sections[index].sh_addr.get(LE) + landing - old.start;
            patches.extend(tables.move_sections(&elf, &displaced, landing, address)?);
        }
        tables.close_gap(old.end, cut, table_space);
    }
    filling.pad_to(old.end - old.start - cut);
    let section_table = header.e_shoff.get(LE);
    add(&mut header.e_shoff, if section_table >= old.end { cut.wrapping_neg() } else { 0 });
    let sections = pod::bytes_of_slice(&tables.sections).to_vec();
    patches.extend([
        patch(0, &header),
        (table_start, table_space, pod::bytes_of_slice(&tables.segments).to_vec().into()),
        (old.start, old.end - old.start, filling),
        (section_table, sections.len() as u64, sections.into()),
    ]);
    file.spliced(patches)
}

impl Tables {
    fn check(&self) -> Result<()> {
        let of_segments = self
            .segments
            .iter()
            .flat_map(|row| [row.p_offset, row.p_vaddr, row.p_filesz, row.p_memsz, row.p_align]);
        let of_sections =
            self.sections.iter().flat_map(|row| [row.sh_offset, row.sh_addr, row.sh_size]);
        match of_segments.chain(of_sections).all(|field| field.get(LE) < LARGEST_FIELD) {
            true => Ok(()),
            false => malformed("a segment or section has an impossible offset or size"),
        }
    }

    /// The bytes that must move for the table to grow: whole sections, and whole segments of notes.
    fn in_the_way(&self, table_end: u64) -> Range {
        let sections = self
            .sections
            .iter()
            .filter(|section| section.sh_type.get(LE) != elf::SHT_NOBITS)
            .map(section_range);
        let notes = self
            .segments
            .iter()
            .filter(|segment| segment.p_type.get(LE) == elf::PT_NOTE)
            .map(segment_range);
        let mut ranges: Vec<Range> = sections
            .chain(notes)
            .filter(|range| !range.is_empty() && range.start >= table_end)
            .collect();
        ranges.sort_by_key(|range| range.start);
        let start = ranges.first().map_or(table_end, |first| first.start);
        let grow = |end: u64, range: &Range| {
            if range.start < end.max(table_end + ROW_LEN) { end.max(range.end) } else { end }
        };
        start..ranges.iter().fold(start, grow)
    }

    /// Moves the sections in `old` to this offset and address.
    fn move_sections(
        &mut self,
        elf: &Elf,
        old: &Range,
        offset: u64,
        address: u64,
    ) -> Result<Vec<Patch>> {
        let mut addresses = Vec::new();
        for (section, original) in self.sections.iter_mut().zip(&elf.sections) {
            if !old.contains(&section.sh_offset.get(LE)) {
                continue;
            }
            let tables = [elf::SHT_NOTE, elf::SHT_HASH, elf::SHT_GNU_HASH, elf::SHT_DYNSYM];
            if !tables.contains(&section.sh_type.get(LE)) && elf.name(original) != b".interp" {
                let name = String::from_utf8_lossy(elf.name(original));
                return Err(Error::Unsupported(format!(
                    "the section {name} leaves no room for one more segment; link with --build-id"
                )));
            }
            let inside = section.sh_offset.get(LE) - old.start;
            addresses.push((section.sh_addr.get(LE), address + inside));
            section.sh_offset.set(LE, offset + inside);
            section.sh_addr.set(LE, address + inside);
        }
        for segment in
            self.segments.iter_mut().filter(|segment| segment.p_type.get(LE) != elf::PT_LOAD)
        {
            if old.contains(&segment.p_offset.get(LE)) {
                let inside = segment.p_offset.get(LE) - old.start;
                segment.p_offset.set(LE, offset + inside);
                segment.p_vaddr.set(LE, address + inside);
                segment.p_paddr = segment.p_vaddr;
            }
        }
        let mut patches = Vec::new();
        for (_, dynamic) in elf.of_type(elf::SHT_DYNAMIC) {
            for (row, [tag, value]) in dynamic.table::<U64<LE>>()?.as_chunks().0.iter().enumerate()
            {
                let is_pointer = [elf::DT_HASH, elf::DT_GNU_HASH, elf::DT_SYMTAB]
                    .contains(&elf::DynamicTag(tag.get(LE) as i64));
                let new = addresses.iter().find(|(old, _)| is_pointer && *old == value.get(LE));
                patches.extend(new.map(|(_, new)| {
                    patch(dynamic.header.sh_offset.get(LE) + row as u64 * 16 + 8, &new.to_le())
                }));
            }
        }
        Ok(patches)
    }

    /// Brings everything from `start` on closer by `cut` bytes.
    fn close_gap(&mut self, start: u64, cut: u64, table_len: u64) {
        for segment in
            self.segments.iter_mut().filter(|segment| segment.p_type.get(LE) == elf::PT_PHDR)
        {
            segment.p_filesz.set(LE, table_len);
            segment.p_memsz.set(LE, table_len);
        }
        let offsets = self.segments.iter_mut().map(|segment| &mut segment.p_offset);
        let offsets = offsets.chain(self.sections.iter_mut().map(|section| &mut section.sh_offset));
        offsets
            .filter(|offset| offset.get(LE) >= start)
            .for_each(|offset| add(offset, cut.wrapping_neg()));
    }
}
