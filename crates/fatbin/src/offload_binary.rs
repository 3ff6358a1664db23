//! The container of clang's new offload driver: one image, with its triple and processor.

use crate::bundle::{Entry, MAX_ID_LEN};
use crate::data::Data;
use crate::error::{Error, Result, malformed};

pub(crate) const MAGIC: &[u8] = b"\x10\xff\x10\xad";
pub(crate) const SECTION: &str = ".llvm.offloading";
const MAX_STRINGS: u64 = 256;

/// The length of the container at the start of `data`, and its image with that one's offset.
pub(crate) fn read(data: &Data) -> Result<(u64, u64, Entry)> {
    const WHAT: &str = "the offload binary's header";
    let version = data.number(4, 4, WHAT)?;
    if version != 1 {
        return Err(Error::Unsupported(format!(
            "the offload binary has the unknown version {version}"
        )));
    }
    let binary = data.slice(0, data.number(8, 8, WHAT)?, "the offload binary")?;
    let entry = binary.slice(binary.number(16, 8, WHAT)?, 40, "the offload binary's entry")?;
    let [strings, count, offset, len] = [8, 16, 24, 32].map(|offset| entry.number(offset, 8, WHAT));
    let (strings, count, offset) = (strings?, count?, offset?);
    if count > MAX_STRINGS {
        return malformed(format!(
            "the offload binary claims {count} strings; the limit is {MAX_STRINGS}"
        ));
    }
    let pairs = binary.slice(strings, count * 16, "the offload binary's strings")?;
    let text = |position: u64| -> Result<String> {
        let start = pairs.number(position, 8, WHAT)?;
        let bytes =
            binary.read(start, binary.len().saturating_sub(start).min(MAX_ID_LEN), "a string")?;
        let bytes = bytes.into_iter().take_while(|&byte| byte != 0);
        Ok(bytes.map(|byte| if byte.is_ascii_graphic() { char::from(byte) } else { '?' }).collect())
    };
    let (mut triple, mut processor) = (String::new(), String::new());
    for pair in 0..count {
        match text(pair * 16)?.as_str() {
            "triple" => triple = text(pair * 16 + 8)?,
            "arch" => processor = text(pair * 16 + 8)?,
            _ => {}
        }
    }
    let kind = match entry.number(2, 2, WHAT)? {
        1 => "openmp",
        2 => "cuda",
        // LLVM has changed HIP's number, but not the version.
        3 | 4 => "hip",
        _ => "other",
    };
    let gap = if triple.matches('-').count() < 3 { "--" } else { "-" };
    let image = binary.slice(offset, len?, "the offload binary's image")?;
    Ok((
        binary.len(),
        offset,
        Entry { id: format!("{kind}-{triple}{gap}{processor}"), data: image },
    ))
}
