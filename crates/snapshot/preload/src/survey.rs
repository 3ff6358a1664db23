//! Finds every place in a paused clang that knows of the stand-ins.

use std::ops::Range;

use memchr::memmem::Finder;

use crate::memory::{Memory, WORD};
use crate::protocol::{self, FIRST_LINE, LINE_STARTS, STAND_IN_LEN, StandIn};
use crate::string_map::{Entry, StringMap};

/// When the stand-in was last changed. With its size, that marks clang's record of the file.
pub const STAND_IN_TIME: usize = 7_777_777_771;
/// What stands before a stand-in in one string is a folder, or an option's name.
const LONGEST_LEAD: usize = 8192;
/// All searches go through this much memory while it is in the processor's cache.
const STRETCH: usize = 128 << 10;
/// clang knows it from the start, and keeps it only among its identifiers.
const SOME_IDENTIFIER: &[u8] = b"__INCLUDE_LEVEL__";

/// As clang keeps a token that it has pasted together. fatcc sees one that is written out.
const PASTED_INCLUDE_LEVEL: &[u8] = b"\n__INCLUDE_LEVEL__\0";

pub struct Survey {
    pub memory: Memory,
    /// The stand-in's text.
    pub buffer: Range<usize>,
    pub names: Vec<Mention>,
    pub unit_ids: Vec<Mention>,
    pub checksums: Vec<usize>,
    /// The strings of the debug information that hold a name or the checksum.
    pub metadata: Vec<Entry>,
    /// The words that point at the buffer's end, at the lexer's place in it, and at its table of lines.
    pub ends: Vec<usize>,
    pub positions: Vec<usize>,
    pub line_tables: Vec<usize>,
    /// The words with its size, each followed by its time.
    pub sizes: Vec<usize>,
    /// clang's table of them, and any copy of that which is no longer in use.
    pub identifiers: Vec<StringMap>,
    /// Why no source can take the stand-in's place.
    pub objection: Option<&'static str>,
}

/// A stand-in at the end of a string.
pub struct Mention {
    pub address: usize,
    /// The earliest byte at which the string can start.
    earliest: usize,
    /// The words that hold the length of that string, or of a tail of it.
    pub lengths: Vec<usize>,
}

impl Survey {
    pub fn of(memory: Memory, buffer: Range<usize>, stand_in: &StandIn) -> Self {
        let lines = LINE_STARTS.map(u32::to_ne_bytes).concat();
        let (name, unit_id) = (protocol::stand_in_name(), protocol::stand_in_unit_id());
        let texts = [
            name.as_bytes(),
            unit_id.as_bytes(),
            stand_in.checksum.as_bytes(),
            stand_in.unit_hash.as_bytes(),
            &lines,
            PASTED_INCLUDE_LEVEL,
        ];
        let [names, unit_ids, checksums, unit_hashes, line_lists, include_levels] =
            find_all(&memory, texts);
        let mentions = |found: Vec<usize>| {
            found.into_iter().map(|address| Mention::at(&memory, address)).collect()
        };
        let (names, unit_ids) = (mentions(names), mentions(unit_ids));
        let (metadata, ends, positions, line_tables, sizes, identifiers, objection) =
            Default::default();
        let mut survey = Self {
            memory,
            buffer,
            names,
            unit_ids,
            checksums,
            metadata,
            ends,
            positions,
            line_tables,
            sizes,
            identifiers,
            objection,
        };
        let maps = survey.find_words(&line_lists);
        survey.find_entries(&maps, stand_in);
        let asks_level =
            (!include_levels.is_empty()).then_some("the headers use __INCLUDE_LEVEL__");
        survey.objection = asks_level.or(survey.object(!unit_hashes.is_empty()));
        survey
    }

    /// Finds the pointers and the lengths that stand beside one, and returns the maps that it has met.
    fn find_words(&mut self, line_lists: &[usize]) -> Vec<StringMap> {
        let (memory, mut maps) = (&self.memory, Vec::new());
        // A table starts with the number of its lines.
        let tables: Vec<usize> = line_lists
            .iter()
            .filter(|&&list| !memory.is_on_stack(list))
            .map(|list| list - 4)
            .collect();
        let (end, position) = (self.buffer.end, self.buffer.start + FIRST_LINE.len());
        memory.windows::<3>().for_each(|(address, words)| {
            let (pointer, len) = (words[0], words[1]);
            if len.wrapping_sub(STAND_IN_LEN) <= LONGEST_LEAD {
                let lead_end = pointer.wrapping_add(len - STAND_IN_LEN);
                for mentions in [&mut self.names, &mut self.unit_ids] {
                    if let Ok(index) =
                        mentions.binary_search_by_key(&lead_end, |mention| mention.address)
                        && pointer >= mentions[index].earliest
                    {
                        mentions[index].lengths.push(address + WORD);
                    }
                }
            }
            if len == STAND_IN_TIME && pointer == self.buffer.len() {
                self.sizes.push(address);
            } else if pointer == end {
                self.ends.push(address);
            } else if pointer == position && !memory.is_on_stack(address) {
                self.positions.push(address);
            } else if !tables.is_empty() && tables.contains(&pointer) {
                self.line_tables.push(address);
            }
            maps.extend(StringMap::recognise(memory, address, words).into_iter().flatten());
        });
        maps
    }

    /// Finds the lengths that stand before their strings.
    fn find_entries(&mut self, maps: &[StringMap], stand_in: &StandIn) {
        let memory = &self.memory;
        let mut entries: Vec<Entry> =
            StringMap::entries(memory, maps, stand_in.checksum.as_bytes()).collect();
        for mention in &mut self.names {
            let (start, len) =
                (mention.earliest, mention.address + STAND_IN_LEN - mention.earliest);
            // The name of a buffer.
            if memory.word(start - WORD) == Some(len) {
                mention.lengths.push(start - WORD);
            }
            // A map's value need not end in a NUL, so the key may start a little later.
            for start in (start.next_multiple_of(WORD)..=mention.address).step_by(WORD).take(8) {
                let key =
                    memory.bytes(start, mention.address + STAND_IN_LEN - start).unwrap_or_default();
                let has_len = |header: usize| memory.word(start - header * WORD) == Some(key.len());
                let found = (2..=8).any(has_len).then(|| StringMap::entries(memory, maps, key));
                for entry in found
                    .into_iter()
                    .flatten()
                    .filter(|entry| entry.address + entry.map.header_len == start)
                {
                    mention.lengths.push(entry.address);
                    entries.push(entry);
                }
            }
        }
        // The value of a metadata string points back at its entry.
        entries.retain(|entry| memory.word(entry.address + 2 * WORD) == Some(entry.address));
        entries.sort_by_key(|entry| entry.address);
        entries.dedup_by_key(|entry| entry.address);
        self.metadata = entries;
        self.identifiers =
            StringMap::entries(memory, maps, SOME_IDENTIFIER).map(|entry| entry.map).collect();
    }

    fn object(&self, has_unit_hash: bool) -> Option<&'static str> {
        let memory = &self.memory;
        let is_literal = |mention: &Mention| {
            let lead = memory.bytes(mention.earliest, mention.address - mention.earliest);
            lead.is_some_and(|lead| lead.contains(&b'"'))
                && memory.bytes(mention.address + STAND_IN_LEN, 1) == Some(b"\"")
        };
        // A metadata string whose map was not found would keep its old length, or not be found again.
        let is_stray = |start: usize| {
            let entry = start - 3 * WORD;
            memory.word(entry + 2 * WORD) == Some(entry)
                && self.metadata.iter().all(|known| known.address != entry)
        };
        let mut starts =
            self.names.iter().map(|mention| mention.earliest).chain(self.checksums.iter().copied());
        if self.names.iter().any(is_literal) {
            Some("the headers use the main file's name")
        } else if has_unit_hash {
            Some("the headers have a name that holds the unit ID")
        } else if self.ends.len() < 2
            || self.sizes.is_empty()
            || self.positions.is_empty()
            || starts.any(is_stray)
            || self.names.iter().all(|name| name.lengths.is_empty())
        {
            Some("this clang keeps its main file in a way that fatcc does not know")
        } else {
            None
        }
    }
}

impl Mention {
    fn at(memory: &Memory, address: usize) -> Self {
        let is_text =
            |distance: &usize| memory.bytes(address - distance, 1).is_some_and(|byte| byte != [0]);
        let lead = (1..=LONGEST_LEAD).take_while(is_text).count();
        Self { address, earliest: address - lead, lengths: Vec::new() }
    }
}

/// The addresses of each of `texts`, in rising order.
fn find_all<const N: usize>(memory: &Memory, texts: [&[u8]; N]) -> [Vec<usize>; N] {
    let mut searches = texts.map(|text| (Finder::new(text), Vec::new()));
    for region in memory.regions() {
        for start in (0..region.len()).step_by(STRETCH) {
            for (finder, found) in &mut searches {
                let stretch =
                    &region[start..region.len().min(start + STRETCH + finder.needle().len() - 1)];
                found.extend(
                    finder.find_iter(stretch).map(|offset| stretch.as_ptr() as usize + offset),
                );
            }
        }
    }
    searches.map(|(_, found)| found)
}
