//! LLVM's `StringMap`, in the tool's memory. A map is believed only if look-ups by this code find
//! its entries where LLVM has put them.
//!
//! ```text
//! map     table, buckets: u32, entries: u32, before release 23 tombstones: u32, header length: u32
//! table   a pointer for each bucket, the number 2, a u32 hash for each bucket
//! entry   the key's length and the value, which are its header, and then the key
//! ```

use crate::memory::{Memory, WORD};

const TOMBSTONE: usize = usize::MAX << 3;
const END_OF_TABLE: usize = 2;
/// So many buckets have enough collisions to tell one way of probing from another.
const BUCKETS_CHECKED: usize = 512;

/// Those that releases of LLVM have used.
const HASHES: [fn(&[u8]) -> u32; 3] = [
    |key| xxhash_rust::xxh3::xxh3_64(key) as u32,
    |key| xxhash_rust::xxh64::xxh64(key, 0) as u32,
    |key| key.iter().fold(0, |hash: u32, &byte| hash.wrapping_mul(33).wrapping_add(byte.into())),
];

#[derive(Clone, Copy)]
pub struct StringMap {
    address: usize,
    table: usize,
    buckets: usize,
    pub header_len: usize,
    /// Then it probes in growing steps. Without them it probes bucket by bucket.
    has_tombstones: bool,
    hash: fn(&[u8]) -> u32,
}

/// An entry, and the map in which it hangs.
#[derive(Clone, Copy)]
pub struct Entry {
    pub map: StringMap,
    pub address: usize,
}

impl StringMap {
    /// The maps that these three words may be.
    #[inline]
    pub fn recognise(memory: &Memory, address: usize, words: &[usize]) -> [Option<Self>; 2] {
        let (table, buckets) = (words[0], words[1] as u32 as usize);
        let has_table = buckets.is_power_of_two()
            && words[1] >> 32 < buckets
            && memory.word(table.wrapping_add(buckets * WORD)) == Some(END_OF_TABLE);
        [(words[2] >> 32, true), (words[2] as u32 as usize, false)].map(
            |(header_len, has_tombstones)| {
                (has_table && (16..=64).contains(&header_len)).then_some(Self {
                    address,
                    table,
                    buckets,
                    header_len,
                    has_tombstones,
                    hash: HASHES[0],
                })
            },
        )
    }

    /// The entries for `key` in all of `maps`, by whichever hash function finds them.
    pub fn entries<'a>(
        memory: &'a Memory,
        maps: &'a [Self],
        key: &'a [u8],
    ) -> impl Iterator<Item = Entry> + 'a {
        let found = maps.iter().filter_map(move |map| {
            HASHES.iter().find_map(|&hash| Self { hash, ..*map }.get(memory, key))
        });
        found.filter(|entry| entry.map.is_understood(memory))
    }

    fn is_understood(self, memory: &Memory) -> bool {
        let entries = (0..self.buckets.min(BUCKETS_CHECKED))
            .filter_map(|bucket| self.entry_in(memory, bucket));
        entries.filter(|&entry| entry != 0 && entry != TOMBSTONE).all(|entry| {
            self.key_of(memory, entry)
                .and_then(|key| self.get(memory, key))
                .is_some_and(|found| found.address == entry)
        })
    }

    pub fn get(self, memory: &Memory, key: &[u8]) -> Option<Entry> {
        let hash = (self.hash)(key);
        let holds_key = |&(bucket, address): &(usize, usize)| {
            self.hash_in(memory, bucket) == Some(hash) && self.key_of(memory, address) == Some(key)
        };
        let (_, address) =
            self.probe(memory, hash).take_while(|&(_, entry)| entry != 0).find(holds_key)?;
        Some(Entry { map: self, address })
    }

    /// The buckets that LLVM tries for a hash, with their contents.
    fn probe(self, memory: &Memory, hash: u32) -> impl Iterator<Item = (usize, usize)> {
        let distance =
            move |step: usize| if self.has_tombstones { step * (step + 1) / 2 } else { step };
        let buckets =
            (0..self.buckets).map(move |step| (hash as usize + distance(step)) % self.buckets);
        buckets.map_while(move |bucket| Some((bucket, self.entry_in(memory, bucket)?)))
    }

    fn key_of(self, memory: &Memory, entry: usize) -> Option<&[u8]> {
        memory.bytes(entry.wrapping_add(self.header_len), memory.word(entry)?)
    }

    fn entry_in(self, memory: &Memory, bucket: usize) -> Option<usize> {
        memory.word(self.table + bucket * WORD)
    }

    fn hash_in(self, memory: &Memory, bucket: usize) -> Option<u32> {
        memory.bytes(self.place_of_hash(bucket), 4)?.try_into().ok().map(u32::from_ne_bytes)
    }

    fn place_of_hash(self, bucket: usize) -> usize {
        self.table + (self.buckets + 1) * WORD + bucket * 4
    }

    /// # Safety
    /// `entry` must be one of this map's, and hang nowhere else.
    unsafe fn insert(self, memory: &Memory, entry: usize, hash: u32) -> Option<()> {
        let (free, _) = self.probe(memory, hash).find(|&(_, entry)| entry == 0)?;
        // SAFETY: this is what LLVM does.
        unsafe {
            memory.set_word(self.table + free * WORD, entry);
            memory.write(self.place_of_hash(free), &hash.to_ne_bytes());
        }
        Some(())
    }

    /// # Safety
    /// The entry must be inserted again, since it is still counted.
    unsafe fn remove(self, memory: &Memory, bucket: usize) -> Option<()> {
        let counts = self.address + 2 * WORD;
        // SAFETY: either leaves all other entries where a look-up finds them.
        unsafe {
            if self.has_tombstones {
                memory.set_word(self.table + bucket * WORD, TOMBSTONE);
                memory.set_word(counts, memory.word(counts)? + 1);
                return Some(());
            }
            memory.set_word(self.table + bucket * WORD, 0);
            for next in (1..self.buckets).map(|step| (bucket + step) % self.buckets) {
                let Some(entry) = self.entry_in(memory, next).filter(|&entry| entry != 0) else {
                    break;
                };
                memory.set_word(self.table + next * WORD, 0);
                self.insert(memory, entry, self.hash_in(memory, next)?)?;
            }
        }
        Some(())
    }
}

impl Entry {
    /// Moves it to where its key, which has been changed in place, is looked for. `None` if that
    /// key has an entry already.
    pub fn rehang(self, memory: &Memory) -> Option<()> {
        let Self { map, address } = self;
        let key = map.key_of(memory, address)?;
        map.get(memory, key).is_none().then_some(())?;
        let bucket =
            (0..map.buckets).find(|&bucket| map.entry_in(memory, bucket) == Some(address))?;
        // SAFETY: it is removed, and then inserted again.
        unsafe {
            map.remove(memory, bucket).and_then(|()| map.insert(memory, address, (map.hash)(key)))
        }
    }
}
