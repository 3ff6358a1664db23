//! Whether two compilations gave the same code, even if its functions lie in another order.

use std::collections::{BTreeMap, BTreeSet};

use object::{
    Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags, SectionIndex, SectionKind,
    SymbolKind,
};

use crate::data::Data;
use crate::error::{Error, Result};
use crate::kernel::{self, Kernel, Kind};

/// What instructions add to their own address and a distance, to reach a place.
const BIASES: [i64; 5] = [4, -4, -8, -12, -16];

/// What differs between two ELF files or PTX texts: in symbols, their contents and relocations,
/// kernel metadata and line tables. A host's object is compared without its device code.
pub fn differences(first: &Data, second: &Data) -> Result<Vec<String>> {
    let [a, b] = [first.to_vec()?, second.to_vec()?];
    if a == b {
        return Ok(Vec::new());
    }
    let unhashed = |code| -> Result<BTreeSet<_>> {
        Ok(kernel::list(code)?
            .into_iter()
            .map(|kernel| Kernel { hash: [0; 16], size: None, ..kernel })
            .collect())
    };
    let kernels = [unhashed(first)?, unhashed(second)?];
    let changed: BTreeSet<_> =
        kernels[0].symmetric_difference(&kernels[1]).map(|kernel| &kernel.name).collect();
    let mut found: Vec<_> =
        changed.into_iter().map(|name| format!("the metadata of {name}")).collect();
    // The labels of PTX are numbered in the order of its functions.
    if Kind::of(first) == Kind::Ptx {
        return Ok(found);
    }
    let (Ok(a), Ok(b)) = (object::File::parse(&*a), object::File::parse(&*b)) else {
        return Ok(vec!["the bytes".into()]);
    };
    let (a, b) = (Layout::of(&a), Layout::of(&b));
    for name in a.symbols.keys().chain(b.symbols.keys()).collect::<BTreeSet<_>>() {
        let what = match a.symbols.get(name).zip(b.symbols.get(name)) {
            None => "the presence",
            Some((x, y)) if x.traits != y.traits => "the kind",
            Some((x, y)) if x.relocations != y.relocations => "the relocations",
            Some((x, y)) if !same_contents((&a, x), (&b, y), name.ends_with(".kd")) => {
                "the contents"
            }
            Some(_) => continue,
        };
        found.push(format!("{what} of {name}"));
    }
    let counts = [a.census(), b.census()];
    let unequal = counts
        .iter()
        .flat_map(BTreeMap::keys)
        .filter(|key| counts[0].get(key) != counts[1].get(key));
    found.extend(unequal.map(|(name, _)| format!("the section {name}")).collect::<BTreeSet<_>>());
    found.extend(
        (a.loose_relocations != b.loose_relocations).then(|| "the relocations in tables".into()),
    );
    found.extend((a.lines()? != b.lines()?).then(|| "the line tables".into()));
    Ok(found)
}

/// Without the device code, and the frame tables, which point into themselves.
fn is_data(section: &object::Section) -> bool {
    let is_loaded = matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(object::elf::SHF_ALLOC));
    is_loaded
        && section.kind() != SectionKind::Text
        && section.name().is_ok_and(|name| name != ".eh_frame" && !name.ends_with("_fatbin"))
}

struct Layout<'a> {
    file: &'a object::File<'a>,
    symbols: BTreeMap<&'a str, Symbol<'a>>,
    /// The relocations outside all symbols, as in tables of jumps or constructors.
    loose_relocations: Vec<String>,
    /// The name and size of what starts at each place.
    starts: BTreeMap<(usize, u64), (&'a str, u64)>,
}

#[derive(Default)]
struct Symbol<'a> {
    traits: String,
    section: usize,
    address: u64,
    contents: &'a [u8],
    relocations: BTreeSet<(u64, String)>,
}

impl<'a> Layout<'a> {
    fn of(file: &'a object::File<'a>) -> Self {
        let mut layout = Self {
            file,
            symbols: BTreeMap::new(),
            loose_relocations: Vec::new(),
            starts: BTreeMap::new(),
        };
        for symbol in file.symbols().filter(|symbol| symbol.size() > 0 || symbol.is_undefined()) {
            let name = symbol.name().unwrap_or_default();
            let section =
                symbol.section_index().and_then(|index| file.section_by_index(index).ok());
            if section
                .as_ref()
                .is_some_and(|section| section.name().is_ok_and(|name| name.ends_with("_fatbin")))
            {
                continue;
            }
            let contents = section
                .as_ref()
                .and_then(|section| section.data_range(symbol.address(), symbol.size()).ok()?);
            let (section, address) =
                (section.map_or(0, |section| section.index().0), symbol.address());
            let start = layout.starts.entry((section, address)).or_insert((name, symbol.size()));
            *start = (*start).min((name, symbol.size()));
            let traits = format!("{:?} {:?}", symbol.flags(), symbol.is_undefined());
            let contents = contents.unwrap_or_default();
            layout
                .symbols
                .insert(name, Symbol { traits, section, address, contents, ..Symbol::default() });
        }
        for section in file
            .sections()
            .filter(|section| section.kind() == SectionKind::Text || is_data(section))
        {
            for (offset, relocation) in section.relocations() {
                let RelocationTarget::Symbol(index) = relocation.target() else { continue };
                let Ok(target) = file.symbol_by_index(index) else { continue };
                let name = target.name().unwrap_or_default();
                let place = match target
                    .section_index()
                    .filter(|_| target.kind() == SymbolKind::Section || name.starts_with(".L"))
                {
                    Some(section) => {
                        let is_relative = relocation.kind() != object::RelocationKind::Absolute
                            && file.architecture() == object::Architecture::X86_64;
                        layout.place(
                            section.0,
                            target.address().wrapping_add_signed(
                                relocation.addend() + if is_relative { 4 } else { 0 },
                            ),
                        )
                    }
                    None => format!("{name}{:+}", relocation.addend()),
                };
                let text = format!("{:?} {place}", relocation.flags());
                let owner = layout.symbol_at(section.index().0, offset);
                match owner.and_then(|(name, within)| Some((layout.symbols.get_mut(name)?, within)))
                {
                    Some((owner, within)) => drop(owner.relocations.insert((within, text))),
                    None => layout.loose_relocations.push(text),
                }
            }
        }
        layout.loose_relocations.sort();
        layout
    }

    fn symbol_at(&self, section: usize, address: u64) -> Option<(&'a str, u64)> {
        let (&(_, start), &(name, size)) =
            self.starts.range((section, 0)..=(section, address)).next_back()?;
        (address - start < size).then_some((name, address - start))
    }

    /// A name for a place that does not depend on the order of things. A pooled constant has its contents for one.
    fn place(&self, section: usize, address: u64) -> String {
        if let Some((name, offset)) = self.symbol_at(section, address) {
            return format!("{name}+{offset}");
        }
        let Ok(section) = self.file.section_by_index(SectionIndex(section)) else {
            return String::new();
        };
        let name = section.name().unwrap_or_default();
        let rest = section
            .data()
            .unwrap_or_default()
            .get(address.wrapping_sub(section.address()) as usize..)
            .unwrap_or_default();
        let len = match name.strip_prefix(".rodata.cst").and_then(|size| size.parse().ok()) {
            Some(size) => rest.len().min(size),
            None if name.starts_with(".rodata.str1") => {
                rest.iter().take_while(|&&byte| byte != 0).count()
            }
            None => 0,
        };
        format!("{name} {}", rest[..len].escape_ascii())
    }

    /// The place at `address`, as seen from `section`. Only in a linked file can it be in another.
    fn reach(&self, section: usize, address: u64) -> Option<String> {
        let is_linked = self.file.kind() != object::ObjectKind::Relocatable;
        let mut sections = self.file.sections().filter(|other| {
            if is_linked { other.address() > 0 } else { other.index().0 == section }
        });
        let holder = sections.find(|other| address.wrapping_sub(other.address()) < other.size())?;
        Some(self.place(holder.index().0, address))
    }

    fn section(&self, name: &str) -> &'a [u8] {
        self.file.section_by_name(name).and_then(|section| section.data().ok()).unwrap_or_default()
    }

    /// How often each byte stands in the kernels' metadata and, until it is linked, in the data.
    /// That covers what has no symbol, whatever its order and padding.
    fn census(&self) -> BTreeMap<(&'a str, u8), usize> {
        let has_data = self.file.kind() == object::ObjectKind::Relocatable;
        let mut counts = BTreeMap::new();
        for section in self
            .file
            .sections()
            .filter(|section| section.name() == Ok(".note") || (has_data && is_data(section)))
        {
            for &byte in section.data().unwrap_or_default().iter().filter(|&&byte| byte != 0) {
                *counts.entry((section.name().unwrap_or_default(), byte)).or_default() += 1;
            }
        }
        counts
    }

    /// Each place, line and column of a linked file, if they are not compressed.
    fn lines(&self) -> Result<BTreeSet<(Option<String>, u64, gimli::ColumnType)>> {
        let mut lines = BTreeSet::new();
        let Some(table) = self.file.section_by_name(".debug_line") else { return Ok(lines) };
        let is_plain = table
            .compressed_file_range()
            .is_ok_and(|range| range.format == object::CompressionFormat::None);
        if !is_plain || self.file.kind() == object::ObjectKind::Relocatable {
            return Ok(lines);
        }
        let malformed = |error: gimli::Error| Error::Malformed(format!("the line table: {error}"));
        let table = gimli::DebugLine::new(self.section(".debug_line"), gimli::LittleEndian);
        let mut rows =
            table.program(gimli::DebugLineOffset(0), 8, None, None).map_err(malformed)?.rows();
        while let Some((_, row)) = rows.next_row().map_err(malformed)? {
            if !row.end_sequence() {
                lines.insert((
                    self.reach(0, row.address()),
                    row.line().map_or(0, u64::from),
                    row.column(),
                ));
            }
        }
        Ok(lines)
    }
}

/// Whether they are equal but for distances, which must lead to the same place.
fn same_contents(
    (a, x): (&Layout, &Symbol),
    (b, y): (&Layout, &Symbol),
    is_descriptor: bool,
) -> bool {
    let word = |symbol: &Symbol, start: usize| {
        Some(i32::from_le_bytes(*symbol.contents.get(start..)?.first_chunk()?))
    };
    let target = |layout: &Layout, symbol: &Symbol, start: usize, bias: i64| {
        layout.reach(
            symbol.section,
            (symbol.address + start as u64)
                .wrapping_add_signed(i64::from(word(symbol, start)?) + bias),
        )
    };
    let is_distance = |start: usize| {
        BIASES.iter().any(|&bias| {
            target(a, x, start, bias).is_some_and(|place| Some(place) == target(b, y, start, bias))
        })
    };
    // A GPU adds the upper half of a distance by itself.
    let is_sign = |start: usize| {
        matches!((word(x, start), word(y, start)), (Some(0), Some(-1)) | (Some(-1), Some(0)))
    };
    let (mut position, mut last_distance) = (0, None);
    while position < x.contents.len() && x.contents.len() == y.contents.len() {
        let mut starts = position.saturating_sub(3)..=position;
        if x.contents[position] == y.contents[position]
            || (is_descriptor && (16..24).contains(&position))
        {
            position += 1;
        } else if is_sign(position) && last_distance.is_some_and(|start| position - start <= 16) {
            position += 4;
        } else if let Some(start) = starts.rfind(|&start| is_distance(start)) {
            (position, last_distance) = (start + 4, Some(start));
        } else {
            return false;
        }
    }
    x.contents.len() == y.contents.len()
}
