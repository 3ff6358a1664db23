//! LLVM's `StringMap`, in the tool's memory. A map is believed only once a look-up by this code
//! finds an entry where LLVM has put it.
//!
//! ```text
//! map     table, buckets: u32, entries: u32, tombstones: u32, header length: u32
//! table   a pointer for each bucket, the number 2, a u32 hash for each bucket
//! entry   the key's length and the value, which are its header, and then the key
//! ```

use crate::memory::{Memory, WORD};

const TOMBSTONE: usize = usize::MAX << 3;
const END_OF_TABLE: usize = 2;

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
    hash: fn(&[u8]) -> u32,
}

/// An entry, and where it hangs.
#[derive(Clone, Copy)]
pub struct Entry {
    pub map: StringMap,
    pub address: usize,
    bucket: usize,
}

impl StringMap {
    /// The map whose three words these may be.
    #[inline]
    pub fn recognise(memory: &Memory, address: usize, words: &[usize]) -> Option<Self> {
        let (table, buckets, header_len) = (words[0], words[1] as u32 as usize, words[2] >> 32);
        let is_plausible = (16..=64).contains(&header_len)
            && buckets.is_power_of_two()
            && words[1] >> 32 < buckets;
        (is_plausible && memory.word(table.wrapping_add(buckets * WORD))? == END_OF_TABLE)
            .then_some(Self { address, table, buckets, header_len, hash: HASHES[0] })
    }

    /// The entries for `key` in all of `maps`, by whichever hash function finds them.
    pub fn entries<'a>(
        memory: &'a Memory,
        maps: &'a [Self],
        key: &'a [u8],
    ) -> impl Iterator<Item = Entry> + 'a {
        maps.iter().filter_map(move |map| {
            HASHES.iter().find_map(|&hash| Self { hash, ..*map }.get(memory, key))
        })
    }

    pub fn get(self, memory: &Memory, key: &[u8]) -> Option<Entry> {
        let hash = (self.hash)(key);
        let holds_key = |&(bucket, address): &(usize, usize)| {
            memory.bytes(self.hash_of(bucket), 4) == Some(&hash.to_ne_bytes())
                && memory.word(address) == Some(key.len())
                && memory.bytes(address + self.header_len, key.len()) == Some(key)
        };
        let (bucket, address) =
            self.probe(memory, hash).take_while(|&(_, entry)| entry != 0).find(holds_key)?;
        Some(Entry { map: self, address, bucket })
    }

    /// The buckets that LLVM tries for a hash, with their contents.
    fn probe(self, memory: &Memory, hash: u32) -> impl Iterator<Item = (usize, usize)> {
        let buckets = (0..self.buckets)
            .map(move |step| (hash as usize + step * (step + 1) / 2) % self.buckets);
        buckets.map_while(move |bucket| Some((bucket, memory.word(self.table + bucket * WORD)?)))
    }

    fn hash_of(self, bucket: usize) -> usize {
        self.table + (self.buckets + 1) * WORD + bucket * 4
    }
}

impl Entry {
    /// Moves it to where its key, which has been changed in place, is looked for. `None` if that
    /// key has an entry already.
    pub fn rehang(self, memory: &Memory) -> Option<()> {
        let Self { map, address, bucket } = self;
        let key = memory.bytes(address + map.header_len, memory.word(address)?)?;
        map.get(memory, key).is_none().then_some(())?;
        let hash = (map.hash)(key);
        let (free, _) = map.probe(memory, hash).find(|&(_, entry)| entry == 0)?;
        let counts = map.address + 2 * WORD;
        // SAFETY: this is what LLVM does to remove an entry and to insert one.
        unsafe {
            memory.set_word(map.table + bucket * WORD, TOMBSTONE);
            memory.set_word(counts, memory.word(counts)? + 1);
            memory.set_word(map.table + free * WORD, address);
            memory.write(map.hash_of(free), &hash.to_ne_bytes());
        }
        Some(())
    }
}
