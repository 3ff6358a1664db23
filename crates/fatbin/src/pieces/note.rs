//! The note that describes a code object's kernels, with each kernel's MessagePack left as it is.

use std::io::Cursor;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Error, Result};

/// The owner's length, the contents' length, the type, and the owner.
const HEADER_LEN: usize = 20;
/// The first key of the contents.
const KERNELS: &[u8] = b"\xaeamdhsa.kernels";

pub(super) struct Note {
    /// Up to the list of kernels, and after it.
    around: [Vec<u8>; 2],
    /// Each one's name and description.
    pub kernels: Vec<(Vec<u8>, Vec<u8>)>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(rename = ".name")]
    name: String,
}

impl Note {
    /// `section` must hold nothing else.
    pub fn parse(section: &[u8]) -> Result<Self> {
        Self::read(section)
            .ok_or_else(|| Error::Unsupported("its metadata has an unknown form".into()))
    }

    fn read(section: &[u8]) -> Option<Self> {
        let end = HEADER_LEN + u32::from_le_bytes(section.get(4..8)?.try_into().ok()?) as usize;
        let start = HEADER_LEN + 1 + KERNELS.len();
        (end.next_multiple_of(4) == section.len() && section.get(..start)?.ends_with(KERNELS))
            .then_some(())?;
        let mut list = Cursor::new(section.get(start..end)?);
        let mut kernels = Vec::new();
        for _ in 0..rmp::decode::read_array_len(&mut list).ok()? {
            let first = list.position() as usize;
            IgnoredAny::deserialize(&mut rmp_serde::Deserializer::new(&mut list)).ok()?;
            let description = &list.get_ref()[first..list.position() as usize];
            kernels.push((
                rmp_serde::from_slice::<Named>(description).ok()?.name.into(),
                description.into(),
            ));
        }
        Some(Self {
            around: [
                section[..start].into(),
                section[start + list.position() as usize..end].into(),
            ],
            kernels,
        })
    }

    /// The section, with these descriptions in place of its own.
    pub fn with(&self, kernels: &[&[u8]]) -> Vec<u8> {
        let mut section = self.around[0].clone();
        // Writing to memory does not fail.
        let _ = rmp::encode::write_array_len(&mut section, kernels.len() as u32);
        section.extend(kernels.concat().iter().chain(&self.around[1]));
        let len = (section.len() - HEADER_LEN) as u32;
        section[4..8].copy_from_slice(&len.to_le_bytes());
        section.resize(section.len().next_multiple_of(4), 0);
        section
    }
}
