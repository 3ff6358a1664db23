//! The binary offload bundle: a table of entries, then their contents.

use std::io::{BufReader, Read};

use crate::data::Data;
use crate::entry_id::EntryId;
use crate::error::{Result, malformed};
use crate::target::TargetId;

/// The first bytes of a bundle, and the prefix of a bundled object's section names.
pub const MAGIC: &str = "__CLANG_OFFLOAD_BUNDLE__";
/// The alignment of code objects in a HIP fat binary, and of fat binaries in a program.
pub const HIP_ALIGNMENT: u64 = 4096;
/// The most entries that a bundle may have. The HIP runtime reads about 70.
pub const MAX_ENTRIES: u64 = 4096;
/// The longest ID that an entry may have. Real ones have about 50 bytes.
pub const MAX_ID_LEN: u64 = 1024;

const HEADER_LEN: u64 = MAGIC.len() as u64 + 8;
const ROW_LEN: u64 = 24;

/// One member of a bundle.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The ID, spelled as in the bundle.
    pub id: String,
    /// The contents: a code object, bitcode or a host object.
    pub data: Data,
}

impl Entry {
    /// Whether this is the host's entry.
    pub fn is_host(&self) -> bool {
        self.id.starts_with("host-")
    }

    /// The target as the ID spells it, or the whole ID if that names none.
    pub fn target_name(&self) -> String {
        let target = EntryId::parse(&self.id).map(|id| id.target);
        target.filter(|target| !target.is_empty()).unwrap_or_else(|| self.id.clone())
    }

    /// The AMD GPU that the ID names, if it names one.
    pub fn target(&self) -> Option<TargetId> {
        EntryId::parse(&self.id).filter(|id| id.triple.ends_with("amdhsa-"))?.target.parse().ok()
    }
}

/// A bundle that was read.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// The entries in table order, each with the offset of its contents from the magic.
    pub entries: Vec<(u64, Entry)>,
    /// Where the bundle ends. The format has no field for this, and other data may follow.
    pub len: u64,
    /// Where its table ends.
    pub table_len: u64,
}

/// Lays out a bundle whose contents each start at a multiple of `alignment`.
pub fn write(entries: &[Entry], alignment: u64) -> Data {
    let rows: u64 = entries.iter().map(|entry| ROW_LEN + entry.id.len() as u64).sum();
    let mut table = MAGIC.as_bytes().to_vec();
    table.extend((entries.len() as u64).to_le_bytes());
    let mut end = HEADER_LEN + rows;
    for entry in entries {
        let offset = end.next_multiple_of(alignment.max(1));
        for field in [offset, entry.data.len(), entry.id.len() as u64] {
            table.extend(field.to_le_bytes());
        }
        table.extend(entry.id.as_bytes());
        end = offset + entry.data.len();
    }
    let mut bundle = Data::from(table);
    for entry in entries {
        bundle.align(alignment);
        bundle.append(&entry.data);
    }
    bundle
}

/// Reads the bundle at the start of `data`.
pub fn read(data: &Data) -> Result<Bundle> {
    let mut table = Table { reader: BufReader::new(data.reader()), position: 0, len: data.len() };
    if table.bytes(MAGIC.len() as u64)? != MAGIC.as_bytes() {
        return malformed("not an offload bundle: the magic is missing");
    }
    let count = table.number()?;
    if count > MAX_ENTRIES {
        return malformed(format!("the bundle claims {count} entries; the limit is {MAX_ENTRIES}"));
    }
    let mut entries = Vec::new();
    let mut end = 0;
    for number in 1..=count {
        let (offset, len, id_len) = (table.number()?, table.number()?, table.number()?);
        if id_len > MAX_ID_LEN {
            return malformed(format!(
                "entry {number} claims an ID of {id_len} bytes; the limit is {MAX_ID_LEN}"
            ));
        }
        let id = match String::from_utf8(table.bytes(id_len)?) {
            Ok(id) if !id.is_empty() && !id.contains(char::is_control) => id,
            _ => return malformed(format!("the ID of entry {number} is empty or is not text")),
        };
        let data = data.slice(offset, len, &format!("entry '{id}'"))?;
        end = end.max(offset + len);
        entries.push((offset, Entry { id, data }));
    }
    let inside_table =
        |(offset, entry): &&(u64, Entry)| *offset < table.position && !entry.data.is_empty();
    if let Some((offset, entry)) = entries.iter().find(inside_table) {
        return malformed(format!(
            "entry '{}' has offset {offset}, inside the bundle's table",
            entry.id
        ));
    }
    Ok(Bundle { entries, len: end.max(table.position), table_len: table.position })
}

struct Table<R> {
    reader: R,
    position: u64,
    len: u64,
}

impl<R: Read> Table<R> {
    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.position += bytes.len() as u64;
        if self.position > self.len {
            return malformed(format!("the bundle's table is truncated after {} bytes", self.len));
        }
        Ok(self.reader.read_exact(bytes)?)
    }

    fn bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    fn number(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }
}
