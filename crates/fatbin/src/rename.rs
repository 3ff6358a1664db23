//! Puts another name into an object or into bitcode. The result is, byte for byte, the file that
//! LLVM would have written with that name. Where that is not certain, the error is
//! [`Unsupported`](crate::Error::Unsupported).

use aho_corasick::AhoCorasick;
use memchr::memmem;
use object::LittleEndian as LE;
use object::elf::{SHT_NOTE, SHT_STRTAB};

use crate::bitcode;
use crate::data::Data;
use crate::elf::{self, Elf, Section};
use crate::error::{Error, Result, unsupported};
use crate::processor::Processor;

/// An MD5 sum.
pub type Checksum = [u8; 16];

/// The place of `e_flags`, whose low byte is the processor.
const MACHINE: usize = 48;

/// `code` for the processor `new`. That must get the same code as `old`, and have a name as long.
pub fn processor(code: &[u8], old: &str, new: &str) -> Result<Vec<u8>> {
    if code.starts_with(bitcode::MAGIC) {
        return Ok(fatcc_ir::with_processor(code, old, new)?);
    }
    let machines = [old, new].map(|name| Processor::named(name).map(|known| known.machine));
    let (elf, mut renamed) = (Elf::parse(&code.to_vec().into())?, code.to_vec());
    if elf.header.e_ident.abi_version == 0 {
        return unsupported("in version 2, each kernel names the processor");
    }
    match machines {
        [Some(was), Some(is)] if code[MACHINE] == was && old.len() == new.len() => {
            renamed[MACHINE] = is
        }
        _ => return unsupported(format!("the code object is not for {old}")),
    }
    for (_, notes) in elf.of_type(SHT_NOTE) {
        let place = notes.place();
        // The key, in MessagePack. Its value is the triple and the target ID.
        for key in memmem::find_iter(&code[place.clone()], b"\xadamdhsa.target") {
            let value = &mut renamed[place.start + key..place.end.min(place.start + key + 64)];
            let Some(name) = memmem::find(value, old.as_bytes()) else {
                return unsupported("the metadata names another target");
            };
            value[name..name + new.len()].copy_from_slice(new.as_bytes());
        }
    }
    Ok(renamed)
}

/// `code` with other checksums for the source files of its debug information.
pub fn checksums(code: &[u8], old: &[Checksum], new: &[Checksum]) -> Result<Vec<u8>> {
    let texts = |sums: &[Checksum]| -> Vec<String> {
        sums.iter().map(|&sum| format!("{:032x}", u128::from_be_bytes(sum))).collect()
    };
    if code.starts_with(bitcode::MAGIC) {
        return Ok(fatcc_ir::with_texts(code, &texts(old), &texts(new))?);
    }
    let refusal = |error: aho_corasick::BuildError| Error::Unsupported(error.to_string());
    let (elf, mut renamed) = (Elf::parse(&code.to_vec().into())?, code.to_vec());
    let lines = elf.position(".debug_line").map(|index| &elf.sections[index]);
    if lines.is_some_and(Section::is_compressed)
        || AhoCorasick::new(texts(old)).map_err(refusal)?.is_match(code)
    {
        return unsupported("a checksum is compressed, or is also a name");
    }
    if let Some(place) = lines.map(Section::place) {
        let replaced =
            AhoCorasick::new(old).map_err(refusal)?.replace_all_bytes(&code[place.clone()], new);
        renamed[place].copy_from_slice(&replaced);
    }
    Ok(renamed)
}

/// `code` with `new` for `old` in the names of its symbols, and in the strings that repeat those.
/// The two must be equally long, and so long that they stand nowhere by chance.
pub fn symbols(code: &Data, old: &[u8], new: &[u8]) -> Result<Data> {
    let bytes = code.to_vec()?;
    let places: Vec<usize> = memmem::find_iter(&bytes, old).collect();
    if places.is_empty() {
        return Ok(code.clone());
    }
    if code.starts_with(bitcode::MAGIC) {
        return Ok(fatcc_ir::with_texts(&bytes, &[old], &[new])?.into());
    }
    if !code.starts_with(elf::MAGIC) || old.len() != new.len() {
        return unsupported("only objects and bitcode can be renamed");
    }
    let mut renamed = bytes;
    places.iter().for_each(|&place| renamed[place..place + new.len()].copy_from_slice(new));
    let before = Elf::parse(code)?;
    if before.is_relocatable() {
        let mut after = Elf::parse(&renamed.into())?;
        after.take_names(&before, old, new)?;
        return Ok(after.write());
    }
    // A linker orders other strings by their hashes.
    let is_name =
        |place| before.of_type(SHT_STRTAB).any(|(_, names)| names.place().contains(place));
    if !places.iter().all(is_name) {
        return unsupported("the name is part of the linked data");
    }
    let as_linked = |(index, table): &(usize, Vec<u8>)| {
        before.sections[*index].data.to_vec().is_ok_and(|found| found == *table)
    };
    if !elf::dynamic_tables(&before)?.iter().all(as_linked) {
        return unsupported("the linker has laid out its tables in an unknown way");
    }
    let after = Elf::parse(&renamed.clone().into())?;
    for (index, table) in elf::dynamic_tables(&after)? {
        let start = after.sections[index].header.sh_offset.get(LE) as usize;
        renamed[start..start + table.len()].copy_from_slice(&table);
    }
    Ok(renamed.into())
}
