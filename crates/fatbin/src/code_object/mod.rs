//! AMD GPU code objects: what they were built for, and their kernels.

mod metadata;
mod occupancy;
mod places;

use object::LittleEndian as LE;
use object::elf::{EM_AMDGPU, Rela64, SHT_RELA};

pub(crate) use self::places::Places;
use crate::data::Data;
use crate::elf::{Elf, Symbols};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::processor::Processor;
use crate::target::TargetId;

/// The one field of a kernel descriptor that depends on the layout of the file.
const DISTANCE_TO_CODE: std::ops::Range<usize> = 16..24;

/// An ELF file for an AMD GPU.
pub struct CodeObject {
    elf: Elf,
}

impl CodeObject {
    /// Reads the file's header and its list of sections.
    pub fn parse(data: &Data) -> Result<Self> {
        let elf = Elf::parse(data)?;
        if elf.header.e_machine.get(LE) != EM_AMDGPU {
            return Err(Error::Unsupported("the ELF file is not for an AMD GPU".into()));
        }
        Ok(Self { elf })
    }

    /// Whether the runtime can load it. If not, it has yet to go through lld.
    pub fn is_linked(&self) -> bool {
        !self.elf.is_relocatable()
    }

    /// The code object version.
    pub fn version(&self) -> u8 {
        self.elf.header.e_ident.abi_version.saturating_add(2)
    }

    /// How many kernel descriptors it has.
    pub fn kernel_count(&self) -> Result<usize> {
        let symbols = Symbols::of(&self.elf)?;
        let descriptors = symbols.rows.iter().filter(|symbol| symbol.raw.st_size.get(LE) == 64);
        Ok(descriptors.filter(|symbol| symbols.name(symbol).ends_with(b".kd")).count())
    }

    /// Its kernels, as its metadata describes them.
    pub fn kernels(&self) -> Result<Vec<Kernel>> {
        let symbols = Symbols::of(&self.elf)?;
        let by_name: std::collections::HashMap<_, _> =
            symbols.rows.iter().map(|symbol| (symbols.name(symbol), symbol)).collect();
        let processor = self.target().processor;
        let places = Places::of(&self.elf, &symbols)?;
        let describe = |facts: metadata::Kernel| {
            let symbol = |name: &str| {
                by_name.get(name.as_bytes()).map_or_else(Default::default, |found| **found)
            };
            let code = symbol(&facts.name);
            let mut hashed = places.fingerprint(&self.elf, &code)?;
            let mut settings =
                symbol(&format!("{}.kd", facts.name)).contents(&self.elf)?.to_vec()?;
            settings.get_mut(DISTANCE_TO_CODE).unwrap_or_default().fill(0);
            settings.extend(facts.largest_group.to_le_bytes());
            hashed.append(&settings.into());
            Ok(Kernel {
                size: Some(code.raw.st_size.get(LE)),
                vgprs: Some(facts.vgprs.into()),
                sgprs: Some(facts.sgprs.into()),
                vgpr_spills: Some(facts.vgpr_spills.into()),
                sgpr_spills: Some(facts.sgpr_spills.into()),
                lds: Some(facts.lds.into()),
                scratch: Some(facts.scratch.into()),
                occupancy: occupancy::waves_per_simd(&processor, &facts),
                ..Kernel::of(facts.name.as_bytes(), &hashed)?
            })
        };
        metadata::kernels(&self.elf)?.into_iter().map(describe).collect()
    }

    /// Each variable that starts with the address of a symbol, and that symbol.
    pub fn pointers(&self) -> Result<Vec<(String, String)>> {
        let (all, dynamic) = (Symbols::of(&self.elf)?, Symbols::dynamic(&self.elf)?);
        let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
        let sized = all
            .rows
            .iter()
            .filter(|symbol| symbol.section.is_some() && symbol.raw.st_size.get(LE) > 0);
        let at: std::collections::HashMap<u64, &[u8]> =
            sized.map(|symbol| (symbol.raw.st_value.get(LE), all.name(symbol))).collect();
        let mut pointers = Vec::new();
        for (_, table) in self.elf.of_type(SHT_RELA) {
            pointers.extend(table.table::<Rela64<LE>>()?.iter().filter_map(|row| {
                let symbol = match row.r_info.get(LE) >> 32 {
                    0 => at.get(&(row.r_addend.get(LE) as u64))?,
                    index => dynamic.name(dynamic.rows.get(index as usize)?),
                };
                Some((text(at.get(&row.r_offset.get(LE))?), text(symbol)))
            }));
        }
        Ok(pointers)
    }

    /// The GPUs that it runs on.
    pub fn target(&self) -> TargetId {
        let flags = self.elf.header.e_flags.get(LE).0;
        let machine = flags as u8;
        let known = Processor::all().iter().find(|processor| processor.machine == machine);
        let setting = |shift: u32, old_bit: u32| match self.version() {
            ..4 => (flags & old_bit != 0).then_some(true),
            _ => [None, None, Some(false), Some(true)][(flags >> shift & 3) as usize],
        };
        TargetId {
            processor: known.map_or(format!("unknown-{machine:#x}"), |known| known.name.into()),
            xnack: setting(8, 0x100),
            sramecc: setting(10, 0x200),
        }
    }
}
