use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};

const COPY_BUFFER: usize = 128 << 10;
const MAX_STREAM: u64 = 1 << 30;

/// A byte string made of pieces of memory, of files and of padding.
///
/// Slicing and joining copy no contents. Files are read only when the bytes are asked for.
#[derive(Clone, Debug, Default)]
pub struct Data {
    pieces: Vec<Piece>,
    len: u64,
}

#[derive(Clone, Debug)]
struct Piece {
    source: Source,
    /// Where the piece starts in its source.
    offset: u64,
    /// Where the piece starts in the whole.
    start: u64,
    len: u64,
}

#[derive(Clone, Debug)]
enum Source {
    Memory(Arc<Vec<u8>>),
    File(Arc<File>),
    Zeros,
}

impl Data {
    /// The whole of an open regular file.
    pub fn from_file(file: impl Into<Arc<File>>) -> io::Result<Self> {
        let file = file.into();
        let len = file.metadata()?.len();
        let mut data = Self::default();
        data.push(Source::File(file), 0, len);
        Ok(data)
    }

    /// The whole of the file at `path`. A pipe or a device is read into memory. The error names
    /// the path.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = fs_err::File::open(path)?;
        if file.metadata()?.is_file() {
            return Self::from_file(file.into_file());
        }
        let mut bytes = Vec::new();
        if (&mut file).take(MAX_STREAM + 1).read_to_end(&mut bytes)? as u64 > MAX_STREAM {
            let fault =
                format!("{} is a stream of more than 1 GiB; save it as a file", path.display());
            return Err(io::Error::other(fault));
        }
        Ok(bytes.into())
    }

    /// Whether the bytes start with `magic`.
    pub fn starts_with(&self, magic: impl AsRef<[u8]>) -> bool {
        self.read(0, magic.as_ref().len() as u64, "").is_ok_and(|start| start == magic.as_ref())
    }

    /// The length in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds `other` at the end.
    pub fn append(&mut self, other: &Data) {
        for piece in &other.pieces {
            self.push(piece.source.clone(), piece.offset, piece.len);
        }
    }

    /// Adds zeros until the length is a multiple of `alignment`.
    pub fn align(&mut self, alignment: u64) {
        self.pad_to(self.len.next_multiple_of(alignment.max(1)));
    }

    /// `len` bytes from `offset`. `what` names them in the error if they are not all there.
    pub fn slice(&self, offset: u64, len: u64, what: &str) -> Result<Data> {
        let end = offset.checked_add(len).filter(|&end| end <= self.len).ok_or_else(|| {
            Error::Malformed(format!(
                "{what} ({len} bytes at offset {offset}) lies past the end ({} bytes): \
                 the file is truncated or damaged",
                self.len
            ))
        })?;
        let mut slice = Data::default();
        for piece in self.pieces_from(offset).iter().take_while(|piece| piece.start < end) {
            let from = offset.max(piece.start);
            let to = end.min(piece.start + piece.len);
            slice.push(piece.source.clone(), piece.offset + from - piece.start, to - from);
        }
        Ok(slice)
    }

    /// Everything from `offset` on; empty if that is past the end.
    pub fn after(&self, offset: u64) -> Data {
        self.slice(offset, self.len.saturating_sub(offset), "").unwrap_or_default()
    }

    /// Like [`slice`](Self::slice), but brings the bytes into memory.
    pub fn read(&self, offset: u64, len: u64, what: &str) -> Result<Vec<u8>> {
        Ok(self.slice(offset, len, what)?.to_vec()?)
    }

    /// The little-endian number of `width` bytes, at most 8, at `offset`.
    pub(crate) fn number(&self, offset: u64, width: u64, what: &str) -> Result<u64> {
        Ok(self
            .read(offset, width, what)?
            .iter()
            .rev()
            .fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    /// The offset of the first byte from `offset` on that is not zero.
    pub(crate) fn skip_zeros(&self, mut offset: u64) -> Result<Option<u64>> {
        while offset < self.len {
            let chunk = self.read(offset, (self.len - offset).min(8 << 10), "padding")?;
            if let Some(index) = chunk.iter().position(|&byte| byte != 0) {
                return Ok(Some(offset + index as u64));
            }
            offset += chunk.len() as u64;
        }
        Ok(None)
    }

    /// With each range of bytes, given by offset and length, replaced. They must not overlap.
    pub(crate) fn spliced(&self, mut changes: Vec<(u64, u64, Data)>) -> Result<Data> {
        changes.sort_by_key(|&(offset, ..)| offset);
        let mut result = Data::default();
        let mut position = 0;
        for (offset, len, new) in changes {
            let gap = offset
                .checked_sub(position)
                .ok_or(Error::Malformed("parts of the file overlap".into()))?;
            result.append(&self.slice(position, gap, "a part of the file")?);
            result.append(&new);
            position = offset.saturating_add(len);
        }
        result.append(&self.after(position));
        Ok(result)
    }

    /// Adds zeros until the length is at least `len`.
    pub(crate) fn pad_to(&mut self, len: u64) {
        self.push(Source::Zeros, 0, len.saturating_sub(self.len));
    }

    /// All the bytes, in memory.
    pub fn to_vec(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(self.len).map_err(io::Error::other)?];
        self.reader().read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads the bytes in order, without a buffer of its own.
    pub fn reader(&self) -> impl Read + use<'_> {
        Reader { data: self, position: 0 }
    }

    /// Writes all the bytes to `out`.
    pub fn write_to(&self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        io::copy(&mut BufReader::with_capacity(COPY_BUFFER, self.reader()), out).map(drop)
    }

    fn push(&mut self, source: Source, offset: u64, len: u64) {
        if len > 0 {
            self.pieces.push(Piece { source, offset, start: self.len, len });
            self.len += len;
        }
    }

    fn pieces_from(&self, position: u64) -> &[Piece] {
        &self.pieces[self.pieces.partition_point(|piece| piece.start + piece.len <= position)..]
    }
}

impl From<Vec<u8>> for Data {
    fn from(bytes: Vec<u8>) -> Self {
        let mut data = Self::default();
        let len = bytes.len() as u64;
        data.push(Source::Memory(Arc::new(bytes)), 0, len);
        data
    }
}

struct Reader<'a> {
    data: &'a Data,
    position: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        for piece in self.data.pieces_from(self.position) {
            let skipped = self.position - piece.start;
            let count = (piece.len - skipped).min((buffer.len() - filled) as u64) as usize;
            if count == 0 {
                break;
            }
            let part = &mut buffer[filled..filled + count];
            let offset = piece.offset + skipped;
            match &piece.source {
                Source::Memory(bytes) => part.copy_from_slice(&bytes[offset as usize..][..count]),
                Source::File(file) => file.read_exact_at(part, offset)?,
                Source::Zeros => part.fill(0),
            }
            filled += count;
            self.position += count as u64;
            if filled == buffer.len() {
                break;
            }
        }
        Ok(filled)
    }
}
