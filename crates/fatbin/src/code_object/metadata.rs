//! The note in which a code object describes its kernels, in MessagePack.

use object::elf::SHT_NOTE;
use serde::Deserialize;

use crate::elf::Elf;
use crate::error::{Result, malformed};

const METADATA_NOTE: u64 = 32;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<Kernel>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Kernel {
    #[serde(rename = ".name")]
    pub name: String,
    #[serde(rename = ".vgpr_count")]
    pub vgprs: u32,
    #[serde(rename = ".sgpr_count")]
    pub sgprs: u32,
    #[serde(rename = ".vgpr_spill_count")]
    pub vgpr_spills: u32,
    #[serde(rename = ".sgpr_spill_count")]
    pub sgpr_spills: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    pub lds: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch: u32,
    #[serde(rename = ".wavefront_size")]
    pub wave_size: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub largest_group: u32,
    #[serde(rename = ".workgroup_processor_mode")]
    paired_units: Option<Switch>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Switch {
    Bool(bool),
    Number(u32),
}

impl Kernel {
    /// Whether, from gfx10 on, a work-group is spread over two compute units. That is the default.
    pub fn pairs_units(&self) -> bool {
        !matches!(self.paired_units, Some(Switch::Bool(false) | Switch::Number(0)))
    }
}

/// A code object that was linked from several parts has a note for each.
pub(super) fn kernels(elf: &Elf) -> Result<Vec<Kernel>> {
    let mut kernels = Vec::new();
    for (_, section) in elf.of_type(SHT_NOTE) {
        let notes = &section.data;
        let mut position = 0;
        while position + 12 <= notes.len() {
            let [owner_len, len, kind] =
                [0, 4, 8].map(|offset| notes.number(position + offset, 4, "a note"));
            let start = position + 12 + owner_len?.next_multiple_of(4);
            let len = len?;
            if kind? == METADATA_NOTE && notes.after(position + 12).starts_with("AMDGPU\0") {
                let bytes = notes.read(start, len, "the kernels' metadata")?;
                let mut reader = rmp_serde::Deserializer::from_read_ref(&bytes);
                reader.set_max_depth(64);
                match Metadata::deserialize(&mut reader) {
                    Ok(metadata) => kernels.extend(metadata.kernels),
                    Err(error) => {
                        return malformed(format!("the kernels' metadata is damaged: {error}"));
                    }
                }
            }
            position = start + len.next_multiple_of(4);
        }
    }
    Ok(kernels)
}
