//! NVIDIA's fat binaries, and the cubins and PTX in them.

use std::io::Read;

use object::LittleEndian as LE;
use object::elf::STT_FUNC;

use crate::bundle::{Entry, MAX_ENTRIES};
use crate::data::Data;
use crate::elf::{Elf, Symbols};
use crate::error::{Result, malformed};
use crate::kernel::Kernel;

pub(crate) const MAGIC: &[u8] = b"\x50\xed\x55\xba";
pub(crate) const SECTION: &str = ".nv_fatbin";
pub(crate) const RELOCATABLE_SECTION: &str = "__nv_relfatbin";
pub(crate) const MACHINE: u16 = 190;

const PTX: u64 = 1;
const CUBIN: u64 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ONLY_THIS_GPU: u64 = 0x10_0000;
const ONLY_THIS_FAMILY: u64 = 0x20_0000;
const MAX_UNPACKED: u64 = 1 << 30;

/// An entry, with the offset of its contents unless they are compressed.
type Placed = (Option<u64>, Entry);

/// The length of the fat binary at the start of `data`, and its entries.
pub(crate) fn read(data: &Data) -> Result<(u64, Vec<Placed>)> {
    const WHAT: &str = "a header of the fat binary";
    let mut position = data.number(6, 2, WHAT)?.max(16);
    let fat_binary =
        data.slice(0, data.number(8, 8, WHAT)?.saturating_add(position), "the fat binary")?;
    let mut entries = Vec::new();
    while position < fat_binary.len() {
        let field = |offset, width| fat_binary.number(position + offset, width, WHAT);
        let header_len = field(4, 4)?;
        if header_len < 48 || entries.len() as u64 >= MAX_ENTRIES {
            return malformed(format!(
                "the entry at offset {position} of the fat binary is damaged"
            ));
        }
        let stored =
            fat_binary.slice(position + header_len, field(8, 8)?, "an entry of the fat binary")?;
        let flags = field(40, 8)?;
        let (offset, data) = match flags & (LZ4 | ZSTD) {
            0 => (Some(position + header_len), stored.clone()),
            method => (
                None,
                unpack(
                    &stored.read(0, field(16, 4)?, "a compressed entry")?,
                    method,
                    field(56, 8)?,
                )?,
            ),
        };
        let family = match field(0, 2)? {
            PTX => "compute",
            CUBIN => "sm",
            _ => "lto",
        };
        let suffix = [(ONLY_THIS_GPU, "a"), (ONLY_THIS_FAMILY, "f")]
            .into_iter()
            .find(|(flag, _)| flags & flag != 0);
        let target =
            format!("{family}_{}{}", field(28, 4)?, suffix.map_or("", |(_, letter)| letter));
        entries.push((offset, Entry { id: format!("cuda-nvptx64-nvidia-cuda--{target}"), data }));
        position += header_len + stored.len();
    }
    Ok((fat_binary.len(), entries))
}

fn unpack(packed: &[u8], method: u64, len: u64) -> Result<Data> {
    let mut bytes = Vec::new();
    // LZ4 packs at most 255 bytes into one.
    if method == LZ4 && len <= MAX_UNPACKED.min(packed.len() as u64 * 256) {
        bytes = lz4_flex::decompress(packed, len as usize).unwrap_or_default();
    } else if method == ZSTD && len <= MAX_UNPACKED {
        let _ =
            zstd::Decoder::with_buffer(packed)?.single_frame().take(len).read_to_end(&mut bytes);
    }
    if bytes.len() as u64 != len {
        return malformed(
            "a compressed entry of the fat binary is damaged, or holds more than 1 GiB",
        );
    }
    Ok(bytes.into())
}

/// The number in the name of the GPU that a cubin is for.
pub(crate) fn cubin_target(elf: &Elf) -> u32 {
    let shift = if elf.header.e_ident.abi_version >= 8 { 8 } else { 0 };
    elf.header.e_flags.get(LE).0 >> shift & 0xff
}

pub(crate) fn cubin_kernels(elf: &Elf) -> Result<Vec<Kernel>> {
    const IS_KERNEL: u8 = 0x10;
    const STACK_SIZE: u8 = 0x12;
    const REGISTERS: u8 = 0x2f;
    let facts = facts(elf)?;
    let symbols = Symbols::of(elf)?;
    let shared: std::collections::HashMap<&[u8], u64> = (elf.sections.iter())
        .filter_map(|section| {
            Some((elf.name(section).strip_prefix(b".nv.shared.")?, section.header.sh_size.get(LE)))
        })
        .collect();
    let mut kernels = Vec::new();
    for (row, symbol) in symbols.rows.iter().enumerate() {
        let is_kernel =
            symbol.raw.st_info.st_type() == STT_FUNC && symbol.raw.st_other.0 & IS_KERNEL != 0;
        if is_kernel && !symbol.is_undefined() {
            let fact = |kind| facts.get(&(kind, row as u32)).copied();
            kernels.push(Kernel {
                vgprs: fact(REGISTERS),
                scratch: fact(STACK_SIZE),
                lds: Some(shared.get(symbols.name(symbol)).copied().unwrap_or(0)),
                ..Kernel::of(symbols.name(symbol), &symbol.contents(elf)?)?
            });
        }
    }
    Ok(kernels)
}

/// The numbers that `.nv.info` has for each kind of fact and symbol.
fn facts(elf: &Elf) -> Result<std::collections::HashMap<(u8, u32), u64>> {
    let info = elf
        .position(".nv.info")
        .map(|index| elf.sections[index].data.to_vec())
        .transpose()?
        .unwrap_or_default();
    let mut facts = std::collections::HashMap::new();
    let mut rest = &info[..];
    while let [format, kind, low, high, after @ ..] = rest {
        let len = if *format == 4 { usize::from(u16::from_le_bytes([*low, *high])) } else { 0 };
        let Some((value, next)) = after.split_at_checked(len) else { break };
        if let ([symbol, number], []) = value.as_chunks() {
            facts.insert((*kind, u32::from_le_bytes(*symbol)), u32::from_le_bytes(*number).into());
        }
        rest = next;
    }
    Ok(facts)
}

/// Each kernel's name, and its text up to the next kernel.
pub(crate) fn ptx_kernels(text: &[u8]) -> Result<Vec<Kernel>> {
    let text = String::from_utf8_lossy(text);
    let kernel = |body: &str| {
        let name = body
            .trim_start()
            .split(|c: char| c == '(' || c.is_whitespace())
            .next()
            .unwrap_or_default();
        Kernel::of(name.as_bytes(), &body.as_bytes().to_vec().into())
    };
    text.split(".entry ").skip(1).map(kernel).collect()
}
