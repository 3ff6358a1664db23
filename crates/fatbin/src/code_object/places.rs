//! A symbol's contents with names in place of addresses, which change with the symbol's neighbours.

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{EM_AMDGPU, Rela64, SHT_RELA};

use crate::data::Data;
use crate::elf::{Elf, Symbol, Symbols};
use crate::error::Result;
use crate::kernel::without_unit_id;

/// `s_getpc_b64` without its register, in each of its three encodings.
const GET_PC: [u32; 3] = [0xbe80_1c00, 0xbe80_1f00, 0xbe80_4700];
/// `s_add_u32` and `s_addc_u32` with a literal, without their registers.
const ADD_LITERAL: [u32; 2] = [0x8000_ff00, 0x8200_ff00];
/// The most words from `s_getpc_b64` to the addition that follows it.
const REACH: usize = 8;

/// Empty unless the file is a linked code object.
#[derive(Default)]
pub(crate) struct Places {
    /// The name and size of what starts at each address.
    symbols: BTreeMap<u64, (String, u64)>,
    /// What the loader writes at each address.
    pointers: BTreeMap<u64, String>,
}

impl Places {
    pub fn of(elf: &Elf, symbols: &Symbols) -> Result<Self> {
        let mut places = Self::default();
        if elf.is_relocatable() || elf.header.e_machine.get(LE) != EM_AMDGPU {
            return Ok(places);
        }
        let text = |name: &[u8]| without_unit_id(&String::from_utf8_lossy(name));
        for symbol in symbols.rows.iter().filter(|symbol| symbol.raw.st_size.get(LE) > 0) {
            let known = (text(symbols.name(symbol)), symbol.raw.st_size.get(LE));
            places.symbols.insert(symbol.raw.st_value.get(LE), known);
        }
        let dynamic = Symbols::dynamic(elf)?;
        for (_, table) in elf.of_type(SHT_RELA) {
            for row in table.table::<Rela64<LE>>()? {
                let addend = row.r_addend.get(LE);
                let index = (row.r_info.get(LE) >> 32) as usize;
                let target = match dynamic.rows.get(index).filter(|_| index > 0) {
                    Some(symbol) => format!("{}+{addend}", text(dynamic.name(symbol))),
                    None => places.name(addend as u64),
                };
                places.pointers.insert(row.r_offset.get(LE), target);
            }
        }
        Ok(places)
    }

    fn name(&self, address: u64) -> String {
        match self.symbols.range(..=address).next_back() {
            Some((start, (name, size))) if address - start < *size => {
                format!("{name}+{}", address - start)
            }
            _ => self.pointers.get(&address).cloned().unwrap_or_default(),
        }
    }

    /// Bytes that are the same for the same symbol wherever it lies.
    pub fn fingerprint(&self, elf: &Elf, symbol: &Symbol) -> Result<Data> {
        let (start, size) = (symbol.raw.st_value.get(LE), symbol.raw.st_size.get(LE));
        let mut bytes = symbol.contents(elf)?.to_vec()?;
        let pointers = self.pointers.range(start..start.saturating_add(size));
        let mut names = vec![size.to_string()];
        names.extend(pointers.map(|(address, target)| format!("{} {target}", address - start)));
        let is_code = symbol.raw.st_info.st_type() == object::elf::STT_FUNC;
        let words = bytes.as_chunks_mut::<4>().0;
        let mut after_get_pc = None;
        for index in (1..words.len()).filter(|_| is_code && !self.symbols.is_empty()) {
            let [instruction, literal] = [words[index - 1], words[index]].map(u32::from_le_bytes);
            if GET_PC.contains(&(instruction & 0xff80_ffff)) {
                after_get_pc = Some(index);
            } else if let Some(base) = after_get_pc.filter(|base| index - base <= REACH)
                && let Some(half) =
                    ADD_LITERAL.iter().position(|&add| add == instruction & 0xff80_ff00)
            {
                words[index] = [0; 4];
                if half == 0 {
                    let here = start.wrapping_add(base as u64 * 4);
                    names.push(self.name(here.wrapping_add_signed((literal as i32).into())));
                } else {
                    after_get_pc = None;
                }
            }
        }
        bytes.extend(names.join("\n").bytes());
        Ok(bytes.into())
    }
}
