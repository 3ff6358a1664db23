//! The kernels in a piece of device code, of whatever kind.

use md5::{Digest, Md5};
use object::LittleEndian as LE;

use crate::code_object::{CodeObject, Places};
use crate::data::Data;
use crate::elf::{self, Elf};
use crate::error::Result;
use crate::{bitcode, nvidia, spirv};

/// What a piece of device code is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// An AMD GPU's ELF file.
    CodeObject,
    /// An NVIDIA GPU's ELF file.
    Cubin,
    /// LLVM bitcode.
    Bitcode,
    /// NVIDIA's portable assembly.
    Ptx,
    /// A SPIR-V module.
    SpirV,
    /// Anything else.
    Other,
}

/// One kernel. A number is `None` if the code does not tell it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Kernel {
    /// The name, mangled.
    pub name: String,
    /// The bytes of its own instructions.
    pub size: Option<u64>,
    /// Vector registers for each work-item, accumulators included.
    pub vgprs: Option<u64>,
    /// Scalar registers.
    pub sgprs: Option<u64>,
    /// Vector registers that did not fit.
    pub vgpr_spills: Option<u64>,
    /// Scalar registers that did not fit.
    pub sgpr_spills: Option<u64>,
    /// Bytes of shared memory, without what a launch adds.
    pub lds: Option<u64>,
    /// Bytes of stack for each work-item.
    pub scratch: Option<u64>,
    /// The most waves that one SIMD can hold, as LLVM 20 and later count them.
    pub occupancy: Option<u64>,
    /// A hash of its instructions and settings, or of the whole module if those cannot be told apart.
    #[serde(skip)]
    pub hash: [u8; 16],
}

impl Kernel {
    pub(crate) fn of(name: &[u8], code: &Data) -> Result<Self> {
        let name = String::from_utf8_lossy(name).into_owned();
        Ok(Self {
            name,
            size: Some(code.len()),
            hash: Md5::digest(code.to_vec()?).into(),
            ..Self::default()
        })
    }
}

impl Kind {
    /// Tells by the first bytes.
    pub fn of(code: &Data) -> Self {
        let start = code.read(0, code.len().min(512), "").unwrap_or_default();
        match start.get(18..20).filter(|_| start.starts_with(elf::MAGIC)) {
            Some([224, 0]) => Self::CodeObject,
            Some(machine) if machine == nvidia::MACHINE.to_le_bytes() => Self::Cubin,
            Some(_) => Self::Other,
            None if start.starts_with(bitcode::MAGIC) => Self::Bitcode,
            None if start.starts_with(spirv::MAGIC) => Self::SpirV,
            None if start.windows(11).any(|part| part == b".target sm_") => Self::Ptx,
            None => Self::Other,
        }
    }

    /// What people call it, and the usual extension of its files.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::CodeObject => ("code object", "co"),
            Self::Cubin => ("cubin", "cubin"),
            Self::Bitcode => ("bitcode", "bc"),
            Self::Ptx => ("PTX", "ptx"),
            Self::SpirV => ("SPIR-V", "spv"),
            Self::Other => ("other", "bin"),
        }
    }
}

/// The kernels of `code`.
pub fn list(code: &Data) -> Result<Vec<Kernel>> {
    let of_module = |bytes: &[u8], names: Vec<String>| {
        let hash = Md5::digest(bytes).into();
        names.into_iter().map(|name| Kernel { name, hash, ..Kernel::default() }).collect()
    };
    match Kind::of(code) {
        Kind::CodeObject => CodeObject::parse(code)?.kernels(),
        Kind::Cubin => nvidia::cubin_kernels(&Elf::parse(code)?),
        Kind::Ptx => nvidia::ptx_kernels(&code.to_vec()?),
        Kind::SpirV => {
            let bytes = code.to_vec()?;
            Ok(of_module(&bytes, spirv::read(&bytes)?.kernels))
        }
        Kind::Bitcode => {
            let bytes = code.to_vec()?;
            let kernels = bitcode::symbols(&bytes)?
                .into_iter()
                .filter(|symbol| symbol.is_kernel && symbol.is_defined);
            Ok(of_module(
                &bytes,
                kernels.map(|symbol| String::from_utf8_lossy(symbol.name).into()).collect(),
            ))
        }
        Kind::Other => Ok(Vec::new()),
    }
}

/// The name of a `static` kernel or variable, without what tells its translation unit from others.
pub fn without_unit_id(name: &str) -> String {
    let cut = |mark| {
        let (before, after) = name.split_once(mark)?;
        Some([before, after.trim_start_matches(|c: char| c.is_ascii_hexdigit())].concat())
    };
    [".static.", ".intern."].into_iter().find_map(cut).unwrap_or_else(|| name.into())
}

/// How many there are. For a code object this is much quicker than [`list`].
pub fn count(code: &Data) -> Result<usize> {
    match Kind::of(code) {
        Kind::CodeObject => CodeObject::parse(code)?.kernel_count(),
        _ => Ok(list(code)?.len()),
    }
}

/// The names and hashes of the functions and variables in an ELF file that are not kernels.
pub fn other_symbols(code: &Data) -> Result<Vec<Kernel>> {
    if !matches!(Kind::of(code), Kind::CodeObject | Kind::Cubin) {
        return Ok(Vec::new());
    }
    let kernels: std::collections::HashSet<String> =
        list(code)?.into_iter().map(|kernel| kernel.name).collect();
    let elf = Elf::parse(code)?;
    let symbols = elf::Symbols::of(&elf)?;
    let places = Places::of(&elf, &symbols)?;
    let mut others = Vec::new();
    for symbol in symbols.rows.iter().filter(|symbol| symbol.raw.st_size.get(LE) > 0) {
        let name = String::from_utf8_lossy(symbols.name(symbol));
        if !kernels.contains(name.strip_suffix(".kd").unwrap_or(&name))
            && !name.starts_with("__hip_cuid")
        {
            others.push(Kernel::of(name.as_bytes(), &places.fingerprint(&elf, symbol)?)?);
        }
    }
    if let Some(index) = elf.position(".rodata") {
        let section = &elf.sections[index];
        let mut unnamed = section.data.to_vec()?;
        for symbol in symbols.rows.iter().filter(|symbol| symbol.section == Some(index as u32)) {
            let start = symbol.raw.st_value.get(LE).wrapping_sub(section.header.sh_addr.get(LE));
            let rest = unnamed.get_mut(start as usize..).unwrap_or_default();
            let len = rest.len().min(symbol.raw.st_size.get(LE) as usize);
            rest[..len].fill(0);
        }
        // Tables and strings have no symbols. The padding between them depends on their neighbours.
        unnamed.retain(|&byte| byte != 0);
        others.extend(
            (!unnamed.is_empty()).then(|| Kernel::of(b".rodata", &unnamed.into())).transpose()?,
        );
    }
    Ok(others)
}
