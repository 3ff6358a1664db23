//! The section that tells a debugger how to unwind each function: a common entry, and one for each.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Bytes, Relocation};
use crate::error::{Error, Result, unsupported};

pub(super) const SECTION: &str = ".eh_frame";
pub(super) const ALIGNMENT: usize = 8;
/// A function's entry starts with its length and its distance from the common one. Its address follows.
const HEADER_LEN: usize = 8;
/// Of one without instructions, before it is padded.
const EMPTY_LEN: usize = 17;
/// The last instruction in a kernel's entry: the address to return to is undefined.
const KERNELS_END: [u8; 2] = [7, 16];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Frame {
    common: Vec<u8>,
    /// What follows the header.
    own: Vec<u8>,
    relocation_kind: u32,
}

/// The entries of `section`, by what their relocations refer to.
pub(super) fn read<K: std::hash::Hash + Eq>(
    section: &Bytes,
    function_of: impl Fn(&Relocation) -> K,
) -> Result<HashMap<K, Frame>> {
    let unknown = || Error::Unsupported("its unwind tables have an unknown form".into());
    let entry_at = |start: usize| {
        let rest = section.contents.get(start..)?;
        rest.get(..4 + u32::from_le_bytes(*rest.first_chunk()?) as usize)
    };
    let (common, mut frames) = (entry_at(0).ok_or_else(unknown)?, HashMap::new());
    let mut start = common.len();
    for relocation in &section.relocations {
        let entry = entry_at(start).filter(|entry| {
            entry.len() > HEADER_LEN && relocation.offset as usize == start + HEADER_LEN
        });
        let entry = entry
            .filter(|entry| entry[4..HEADER_LEN] == (start as u32 + 4).to_le_bytes())
            .ok_or_else(unknown)?;
        start += entry.len();
        let own = if start == section.contents.len() {
            unpadded(entry).ok_or_else(unknown)?
        } else {
            entry
        };
        let own = own.get(HEADER_LEN..).ok_or_else(unknown)?.into();
        frames.insert(
            function_of(relocation),
            Frame { common: common.into(), own, relocation_kind: relocation.kind },
        );
    }
    if start == section.contents.len() { Ok(frames) } else { Err(unknown()) }
}

/// The last entry may have four more zeros than it would have elsewhere. `None` if that cannot be told.
fn unpadded(entry: &[u8]) -> Option<&[u8]> {
    let len = entry.iter().rposition(|&byte| byte != 0)? + 1;
    let is_known =
        len <= EMPTY_LEN || len + 4 > entry.len() || entry[..len].ends_with(&KERNELS_END);
    entry.get(..len.max(EMPTY_LEN).next_multiple_of(4)).filter(|_| is_known)
}

/// The section for these entries, each with the row of its function's symbol.
pub(super) fn write(frames: &[(usize, Frame)]) -> Result<Bytes> {
    let mut section = Bytes {
        contents: frames.first().map(|(_, frame)| frame.common.clone()).unwrap_or_default(),
        relocations: Vec::new(),
    };
    for ((row, frame), to_come) in frames.iter().zip((0..frames.len()).rev()) {
        if frame.common != frames[0].1.common {
            return unsupported("its functions are unwound in different ways");
        }
        let start = section.contents.len();
        let end = (start + HEADER_LEN + frame.own.len()).next_multiple_of(if to_come == 0 {
            ALIGNMENT
        } else {
            1
        });
        section.contents.extend(
            [end - start - 4, start + 4].into_iter().flat_map(|field| (field as u32).to_le_bytes()),
        );
        section.contents.extend(&frame.own);
        section.contents.resize(end, 0);
        section.relocations.push(Relocation {
            offset: (start + HEADER_LEN) as u64,
            kind: frame.relocation_kind,
            target: *row,
            addend: 0,
        });
    }
    Ok(section)
}
