//! The compressed bundle: a `CCOB` header, then one stream that holds a whole bundle.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use md5::{Digest, Md5};

use crate::data::Data;
use crate::error::{Error, Result, malformed};

/// The first bytes of a compressed bundle.
pub const MAGIC: &[u8] = b"CCOB";
/// The zstd level that clang uses.
pub const DEFAULT_LEVEL: i32 = 3;

/// The most that a compressed bundle may hold.
pub const MAX_RAW_LEN: u64 = 64 << 30;

/// Larger contents are unpacked into a temporary file.
const IN_MEMORY: u64 = 8 << 20;
const ZLIB: u16 = 0;
const ZSTD: u16 = 1;
const V2_HEADER_LEN: u64 = 24;
/// Code for one GPU resembles that for the previous one, so matches lie far apart. 16 MiB finds
/// most of them and bounds the memory of writer and reader.
const WINDOW_LOG: u32 = 24;

/// A compressed bundle that was read.
pub struct Unpacked {
    /// What it holds.
    pub contents: Data,
    /// The version of its format, 1 to 3.
    pub version: u16,
    /// `zlib` or `zstd`.
    pub method: &'static str,
    /// Where it ends.
    pub len: u64,
}

/// Unpacks the compressed bundle at the start of `data`, and checks its hash.
pub fn read(data: &Data) -> Result<Unpacked> {
    let field = |offset, width| data.number(offset, width, "the compressed bundle's header");
    let (version, method) = (field(4, 2)? as u16, field(6, 2)? as u16);
    let (total_len, raw_len, header_len) = match version {
        1 => (None, field(8, 4)?, 20),
        2 => (Some(field(8, 4)?), field(12, 4)?, V2_HEADER_LEN),
        3 => (Some(field(8, 8)?), field(16, 8)?, 32),
        _ => {
            return Err(Error::Unsupported(format!(
                "the compressed bundle has the unknown version {version}"
            )));
        }
    };
    let hash = field(header_len - 8, 8)?;
    if raw_len > MAX_RAW_LEN {
        return malformed(format!(
            "the compressed bundle claims a size of {raw_len} bytes; the limit is 64 GiB"
        ));
    }
    let stream =
        data.slice(0, total_len.unwrap_or(data.len()), "the compressed bundle")?.after(header_len);
    let mut input = BufReader::new(stream.reader().take(stream.len()));
    let (contents, md5) = match method {
        ZLIB => unpack(flate2::bufread::ZlibDecoder::new(&mut input), raw_len)?,
        ZSTD => unpack(zstd_decoder(&mut input)?, raw_len)?,
        _ => {
            return Err(Error::Unsupported(format!(
                "the compressed bundle has the unknown method {method}"
            )));
        }
    };
    if contents.len() != raw_len {
        return malformed(format!(
            "the compressed bundle's size is not the {raw_len} bytes that it claims: it is truncated or damaged"
        ));
    }
    if md5.finalize()[..8] != hash.to_le_bytes() {
        return malformed("the compressed bundle's hash does not match its contents");
    }
    let unread = input.get_ref().limit() + input.buffer().len() as u64;
    let len = total_len.unwrap_or(data.len() - unread);
    Ok(Unpacked { contents, version, method: if method == ZLIB { "zlib" } else { "zstd" }, len })
}

/// The contents of one zstd frame, which are said to have `raw_len` bytes.
pub(crate) fn unpack_frame(frame: &Data, raw_len: u64) -> Result<Data> {
    match unpack(zstd_decoder(BufReader::new(frame.reader()))?, raw_len.min(MAX_RAW_LEN))? {
        (contents, _) if contents.len() == raw_len => Ok(contents),
        _ => malformed(format!(
            "a compressed piece does not have the {raw_len} bytes that it claims"
        )),
    }
}

fn zstd_decoder(input: impl BufRead) -> io::Result<impl Read> {
    let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
    decoder.window_log_max(30)?;
    Ok(decoder)
}

/// Reads one byte more than is claimed, so that an excess shows.
fn unpack(decoder: impl Read, raw_len: u64) -> Result<(Data, Md5)> {
    let mut file = (raw_len > IN_MEMORY).then(tempfile::tempfile).transpose()?;
    let mut memory = Vec::new();
    let mut out = Hashing {
        inner: file.as_mut().map_or(&mut memory as &mut dyn Write, |file| file),
        md5: Md5::new(),
    };
    let mut decoder = BufReader::with_capacity(128 << 10, decoder.take(raw_len + 1));
    loop {
        let chunk = decoder.fill_buf().or_else(|error| {
            malformed(format!("the compressed stream is truncated or damaged: {error}"))
        })?;
        if chunk.is_empty() {
            break;
        }
        out.write_all(chunk)?;
        let len = chunk.len();
        decoder.consume(len);
    }
    let md5 = out.md5;
    Ok((file.map_or(Ok(memory.into()), Data::from_file)?, md5))
}

/// Compresses bundles into one temporary file.
pub struct Packer {
    file: std::sync::Arc<std::fs::File>,
    level: i32,
}

impl Packer {
    /// `level` is zstd's.
    pub fn new(level: i32) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?.into(), level })
    }

    /// What [`write()`] would write.
    pub fn pack(&mut self, bundle: &Data) -> Result<Data> {
        let start = self.file.seek(SeekFrom::End(0))?;
        write(bundle, self.level, &mut self.file)?;
        Ok(Data::from_file(self.file.clone())?.after(start))
    }
}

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
