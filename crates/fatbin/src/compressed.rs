//! The compressed bundle: a `CCOB` header, then one stream that holds a whole bundle.

use std::io::{self, Seek, SeekFrom, Write};

use md5::{Digest, Md5};

use crate::data::Data;
use crate::error::{Error, Result};

/// The first bytes of a compressed bundle.
pub const MAGIC: &[u8] = b"CCOB";
/// The zstd level that clang uses.
pub const DEFAULT_LEVEL: i32 = 3;

const ZSTD: u16 = 1;
const V2_HEADER_LEN: u64 = 24;
/// Code for one GPU resembles that for the previous one, so matches lie far apart. 16 MiB finds
/// most of them and bounds the memory of writer and reader.
const WINDOW_LOG: u32 = 24;

/// Writes `bundle` compressed with zstd, in format version 2: the one that every ROCm release
/// with compression can read.
pub fn write(bundle: &Data, level: i32, out: &mut (impl Write + Seek)) -> Result<()> {
    let field = |len: u64| {
        u32::try_from(len).map_err(|_| {
            Error::Unsupported(format!(
                "a compressed bundle holds less than 4 GiB, not {len} bytes"
            ))
        })
    };
    let raw_len = field(bundle.len())?;
    let start = out.stream_position()?;
    out.write_all(&[0; V2_HEADER_LEN as usize])?;

    let mut encoder = zstd::Encoder::new(&mut *out, level)?;
    encoder.set_pledged_src_size(Some(bundle.len()))?;
    encoder.long_distance_matching(true)?;
    encoder.window_log(WINDOW_LOG)?;
    let mut hashing = Hashing { inner: encoder, md5: Md5::new() };
    bundle.write_to(&mut hashing)?;
    hashing.inner.finish()?;
    let hash = hashing.md5.finalize();

    let end = out.stream_position()?;
    let total_len = field(end - start)?;
    let header = [
        MAGIC,
        &2u16.to_le_bytes(),
        &ZSTD.to_le_bytes(),
        &total_len.to_le_bytes(),
        &raw_len.to_le_bytes(),
        &hash[..8],
    ];
    out.seek(SeekFrom::Start(start))?;
    out.write_all(&header.concat())?;
    out.seek(SeekFrom::Start(end))?;
    Ok(())
}

struct Hashing<W> {
    inner: W,
    md5: Md5,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.md5.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
