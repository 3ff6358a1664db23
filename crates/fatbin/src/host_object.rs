//! Puts device code into host objects.

use crate::bundle::{self, Entry};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::relocatable::Relocatable;

/// The section that holds the fat binaries of an object, library or program.
pub const FATBIN_SECTION: &str = ".hip_fatbin";

/// Replaces `placeholder`, which `object` was compiled with in place of its fat binary.
///
/// An object without kernels and device variables has no fat binary and is returned as it is.
pub fn replace_placeholder(object: &Data, placeholder: &[u8], fatbin: &Data) -> Result<Data> {
    let mut elf = Relocatable::parse(object)?;
    let Some(index) = elf.position(FATBIN_SECTION) else { return Ok(object.clone()) };
    let section = &mut elf.sections[index].data;
    // LLVM 15 and 16 end the contents with a NUL. Anything else could have symbols pointing at it.
    let old = section.read(0, section.len().min(placeholder.len() as u64 + 2), FATBIN_SECTION)?;
    let Some(rest @ ([] | [0])) = old.strip_prefix(placeholder) else {
        return Err(Error::Unsupported(format!("{FATBIN_SECTION} holds more than the fat binary")));
    };
    *section = fatbin.clone();
    section.append(&Data::from(rest.to_vec()));
    Ok(elf.write())
}

/// Makes the object of a `-fgpu-rdc` compile: the host's entry, with one section added for each
/// entry. The host's own section holds a single zero.
pub fn bundle_as_sections(entries: &[Entry]) -> Result<Data> {
    let is_host = |entry: &Entry| entry.id.starts_with("host-");
    let host = entries.iter().find(|entry| is_host(entry));
    let host = host.ok_or_else(|| Error::Unsupported("there is no host object".into()))?;
    let mut elf = Relocatable::parse(&host.data)?;
    for entry in entries {
        let data = if is_host(entry) { Data::from(vec![0]) } else { entry.data.clone() };
        elf.add_excluded(&format!("{}{}", bundle::MAGIC, entry.id), data);
    }
    Ok(elf.write())
}
