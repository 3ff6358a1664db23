//! Looks for references to bundles that no table of a linked file lists.

use object::LittleEndian as LE;
use object::elf;

use crate::elf::Elf;
use crate::error::{Error, Result};

/// Android's two packed forms, and LLVM's compact one.
const OTHER_RELOCATIONS: [u32; 3] = [0x6000_0001, 0x6000_0002, 0x4000_0014];
const CHUNK: u64 = 1 << 20;

/// Fails if the file has relocations in a form that is not rewritten here.
pub(super) fn check_relocation_forms(elf: &Elf) -> Result<()> {
    let is_unknown =
        |kind: elf::SectionType| kind == elf::SHT_REL || OTHER_RELOCATIONS.contains(&kind.0);
    match elf.sections.iter().find(|section| is_unknown(section.header.sh_type.get(LE))) {
        Some(section) => Err(cannot_move(&format!(
            "the relocations in {} are packed",
            elf.name(section).escape_ascii()
        ))),
        None => Ok(()),
    }
}

pub(super) fn cannot_move(why: &str) -> Error {
    Error::Unsupported(format!(
        "its bundles cannot be moved, because {why}; thin its objects, and link again"
    ))
}

/// The addresses that a table of type `SHT_RELR` relocates.
pub(super) fn packed_places(words: impl Iterator<Item = u64>) -> Vec<u64> {
    let (mut places, mut next) = (Vec::new(), 0u64);
    for word in words {
        if word & 1 == 0 {
            places.push(word);
            next = word.wrapping_add(8);
        } else {
            places.extend(
                (0..63)
                    .filter(|bit| word >> (bit + 1) & 1 == 1)
                    .map(|bit| next.wrapping_add(bit * 8)),
            );
            next = next.wrapping_add(63 * 8);
        }
    }
    places
}

/// Fails if an instruction, or a word in a file with fixed addresses, seems to lead to an address
/// that `has_moved`. `is_handled` tells the sections that have been seen to.
pub(super) fn check_unlisted(
    elf: &Elf,
    is_handled: impl Fn(usize) -> bool,
    has_moved: impl Fn(u64) -> bool,
) -> Result<()> {
    let (is_fixed, machine) =
        (elf.header.e_type.get(LE) == elf::ET_EXEC, elf.header.e_machine.get(LE));
    for (index, section) in elf.of_type(elf::SHT_PROGBITS) {
        let flags = section.header.sh_flags.get(LE);
        let is_code = flags.contains(elf::SHF_EXECINSTR);
        if is_handled(index) || !flags.contains(elf::SHF_ALLOC) || !(is_code || is_fixed) {
            continue;
        }
        for start in (0..section.data.len()).step_by(CHUNK as usize) {
            let bytes = section.data.read(
                start,
                (section.data.len() - start).min(CHUNK + 8),
                "a section",
            )?;
            let base = section.header.sh_addr.get(LE).wrapping_add(start);
            let refers = |(offset, window): (usize, &[u8])| {
                let (address, word) = (
                    base.wrapping_add(offset as u64),
                    u32::from_le_bytes([window[0], window[1], window[2], window[3]]),
                );
                let relative = match machine {
                    // The byte before a displacement from the next instruction.
                    elf::EM_X86_64 if offset > 0 && bytes[offset - 1] & 0xc7 == 5 => {
                        Some(address.wrapping_add_signed(i64::from(word as i32) + 4))
                    }
                    // `adrp`, which gives a page.
                    elf::EM_AARCH64 if address % 4 == 0 && word & 0x9f00_0000 == 0x9000_0000 => {
                        let pages = (word << 8) as i32 >> 13 << 2 | (word >> 29 & 3) as i32;
                        Some((address & !0xfff).wrapping_add_signed(i64::from(pages) << 12))
                    }
                    _ => None,
                };
                let is_pointer =
                    is_fixed && (is_code || address % 8 == 0) && has_moved(word.into());
                // On x86, an immediate may stand between the displacement and the next instruction.
                let immediates: &[u64] =
                    if machine == elf::EM_X86_64 { &[0, 1, 2, 4] } else { &[0] };
                let leads_there =
                    |place: u64| immediates.iter().any(|&len| has_moved(place.wrapping_add(len)));
                is_pointer || is_code && relative.is_some_and(leads_there)
            };
            if bytes.windows(4).enumerate().any(refers) {
                return Err(cannot_move(&format!(
                    "{} holds the address of one",
                    elf.name(section).escape_ascii()
                )));
            }
        }
    }
    Ok(())
}
