//! Puts device code into host objects.

use object::elf::{SHF_ALLOC, SHF_WRITE};

use crate::bundle::HIP_ALIGNMENT;
use crate::data::Data;
use crate::elf::{Definition, Elf, Symbols};
use crate::error::{Error, Result};

/// The section that holds the fat binaries of an object, library or program.
pub const FATBIN_SECTION: &str = ".hip_fatbin";
/// The same for CUDA.
pub const NVIDIA_SECTION: &str = crate::nvidia::SECTION;
/// The section with the records that hand each fat binary to the runtime.
pub const WRAPPER_SECTION: &str = ".hipFatBinSegment";
/// The section with a variable in which the runtime keeps its handle of a fat binary.
pub const HANDLE_SECTION: &str = ".hip_gpubin_handle";
/// How the names start by which host code refers to a fat binary that is not in its own object.
pub const FATBIN_SYMBOL: &str = "__hip_fatbin";
/// Likewise for the handle.
pub const HANDLE_SYMBOL: &str = "__hip_gpubin_handle";
/// The section in which `hc-kernel-assemble` keeps a bundle.
pub const KERNEL_SECTION: &str = ".kernel";
/// The section in which it keeps bitcode.
pub const KERNEL_IR_SECTION: &str = ".kernel_ir";

/// An object for the host `triple` that holds nothing yet.
pub fn empty(triple: &str) -> Result<Data> {
    Ok(Elf::empty(triple)?.write())
}

/// Replaces `placeholder`, which `object` was compiled with in place of its fat binary.
///
/// An object without kernels and device variables has no fat binary and is returned as it is.
pub fn replace_placeholder(object: &Data, placeholder: &[u8], fatbin: &Data) -> Result<Data> {
    let mut elf = Elf::parse_relocatable(object)?;
    let holders = [crate::offload_binary::SECTION, FATBIN_SECTION, NVIDIA_SECTION];
    let Some(index) = holders.into_iter().find_map(|name| elf.position(name)) else {
        return Ok(object.clone());
    };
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

/// The names by which a host object refers to a fat binary and its handle.
#[derive(Clone, Debug, Default)]
pub struct References {
    /// Those that something else must define.
    pub undefined: Vec<String>,
    /// Whether the object has had its device link, and defines a fat binary's name itself.
    pub is_linked: bool,
}

/// The references of `object`, which is ELF or bitcode.
pub fn references(object: &Data) -> Result<References> {
    let mut references = References::default();
    let mut note = |name: &[u8], is_defined: bool| {
        let name = String::from_utf8_lossy(name);
        if is_defined {
            references.is_linked |= is_fatbin_symbol(&name);
        } else if is_fatbin_symbol(&name) || name.starts_with(HANDLE_SYMBOL) {
            references.undefined.push(name.into_owned());
        }
    };
    if object.starts_with(crate::bitcode::MAGIC) {
        for symbol in crate::bitcode::symbols(&object.to_vec()?)? {
            note(symbol.name, symbol.is_defined);
        }
    } else {
        let symbols = Symbols::of(&Elf::parse(object)?)?;
        for symbol in symbols.rows.iter().filter(|symbol| !symbol.is_local()) {
            note(symbols.name(symbol), !symbol.is_undefined());
        }
    }
    Ok(references)
}

/// The kernels for which a HIP host object has launching stubs.
pub fn launched_kernels(object: &Data) -> Result<Vec<String>> {
    const STUB: &str = "__device_stub__";
    let symbols = Symbols::of(&Elf::parse(object)?)?;
    let defined = symbols.rows.iter().filter(|symbol| !symbol.is_undefined());
    let names: std::collections::BTreeSet<_> =
        defined.map(|symbol| String::from_utf8_lossy(symbols.name(symbol))).collect();
    // The kernel's name is the stub's without that word, which in a mangled name counts towards
    // the length before it. A variable of that name stands for the kernel.
    let kernel = |stub: &str| {
        let (before, after) = stub.split_once(STUB)?;
        let shortened = (1..=3).filter_map(|digits| {
            let (start, len) = before.split_at_checked(before.len().checked_sub(digits)?)?;
            Some(format!("{start}{}{after}", len.parse::<usize>().ok()?.checked_sub(STUB.len())?))
        });
        shortened.chain([after.to_owned()]).find(|name| names.contains(name.as_str()))
    };
    Ok(names.iter().filter_map(|name| kernel(name)).collect())
}

/// The contents of the section of this name, if `object` is an ELF file that has one.
pub fn section(object: &Data, name: &str) -> Option<Data> {
    let elf = Elf::parse(object).ok()?;
    Some(elf.sections[elf.position(name)?].data.clone())
}

fn is_fatbin_symbol(name: &str) -> bool {
    name.starts_with(FATBIN_SYMBOL) && name != "__hip_fatbin_wrapper"
}

/// Makes `fatbin` the fat binary of `object`, under `names` and those that the object uses.
pub fn embed_fat_binary(object: &Data, fatbin: &Data, names: &[String]) -> Result<Data> {
    let mut elf = Elf::parse_relocatable(object)?;
    if let Some(wrappers) = elf.position(WRAPPER_SECTION)
        && elf.position(FATBIN_SECTION).is_some()
        && elf.sections[wrappers].data.len() > 24
        && !references(object)?.is_linked
    {
        return Err(Error::Unsupported("it has several fat binaries already".into()));
    }
    let section = elf.set(FATBIN_SECTION, SHF_ALLOC, HIP_ALIGNMENT, fatbin.clone());
    let mut names = [names, &references(object)?.undefined].concat();
    names.sort();
    names.dedup();
    let has_handles = names.iter().any(|name| name.starts_with(HANDLE_SYMBOL));
    let handle =
        has_handles.then(|| elf.set(HANDLE_SECTION, SHF_ALLOC | SHF_WRITE, 8, vec![0; 8].into()));

    let mut symbols = Symbols::of(&elf)?;
    symbols.define(names.iter().map(|name| {
        let section = if is_fatbin_symbol(name) { Some(section) } else { handle };
        Definition { name, section, value: 0, size: 0, protected: true }
    }))?;
    symbols.store(&mut elf)?;
    Ok(elf.write())
}

/// Gives the fat binary and handle of `object` names that end in `suffix`.
///
/// Up to LLVM 17 all objects use the same two names, and in one program would share the fat binary
/// of whichever came first.
pub fn make_names_unique(object: &Data, suffix: &str) -> Result<Data> {
    let mut elf = Elf::parse_relocatable(object)?;
    let mut symbols = Symbols::of(&elf)?;
    for row in 0..symbols.rows.len() {
        let name = symbols.name(&symbols.rows[row]);
        if [FATBIN_SYMBOL, HANDLE_SYMBOL].iter().any(|shared| name == shared.as_bytes()) {
            symbols.rename(row, &[name, b"_", suffix.as_bytes()].concat());
        }
    }
    symbols.store(&mut elf)?;
    Ok(elf.write())
}

/// Puts `contents` into [`KERNEL_SECTION`] or [`KERNEL_IR_SECTION`], in place of what either held,
/// with the symbols that objcopy gives a file called `file_name`.
pub fn embed_kernels(
    object: &Data,
    section: &str,
    file_name: &[u8],
    contents: &Data,
) -> Result<Data> {
    let mut elf = Elf::parse_relocatable(object)?;
    let old = [KERNEL_SECTION, KERNEL_IR_SECTION];
    let numbers = old.map(|name| elf.position(name).map(|index| index as u32));
    let mut symbols = Symbols::of(&elf)?;
    let inside = symbols
        .rows
        .iter()
        .filter(|symbol| symbol.section.is_some() && numbers.contains(&symbol.section));
    let stems: Vec<Vec<u8>> = inside
        .filter_map(|symbol| Some(symbols.name(symbol).strip_suffix(b"_start")?.to_vec()))
        .collect();
    symbols.undefine(&elf, |name, symbol| {
        (symbol.section.is_some() && numbers.contains(&symbol.section))
            || name.strip_suffix(b"_size").is_some_and(|stem| stems.iter().any(|old| old == stem))
    })?;
    symbols.store(&mut elf)?;
    elf.remove(|name| name != section.as_bytes() && old.iter().any(|old| name == old.as_bytes()))?;

    let alignment = if section == KERNEL_SECTION { HIP_ALIGNMENT } else { 16 };
    let section = Some(elf.set(section, SHF_ALLOC, alignment, contents.clone()));
    let plain = |&byte: &u8| if byte.is_ascii_alphanumeric() { char::from(byte) } else { '_' };
    let stem: String = file_name.iter().map(plain).collect();
    let places =
        [("start", section, 0), ("end", section, contents.len()), ("size", None, contents.len())];
    let places =
        places.map(|(end, section, value)| (format!("_binary_{stem}_{end}"), section, value));
    let mut symbols = Symbols::of(&elf)?;
    symbols.define(places.iter().map(|(name, section, value)| Definition {
        name,
        section: *section,
        value: *value,
        size: 0,
        protected: false,
    }))?;
    symbols.store(&mut elf)?;
    Ok(elf.write())
}

/// Whether `file` starts like a program or a shared library.
pub fn is_linked(file: &Data) -> bool {
    const LINKED_TYPES: [u64; 2] = [2, 3];
    file.starts_with(crate::elf::MAGIC)
        && file.number(16, 2, "the file's type").is_ok_and(|kind| LINKED_TYPES.contains(&kind))
}
