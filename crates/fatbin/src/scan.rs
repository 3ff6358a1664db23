//! Finds the device code in a file of any kind.

use std::path::{Path, PathBuf};

use object::LittleEndian as LE;

use crate::bundle::{self, Entry};
use crate::code_object::CodeObject;
use crate::data::Data;
use crate::elf::{self, Elf};
use crate::error::{Error, Result, malformed};
use crate::host_object::{FATBIN_SECTION, KERNEL_IR_SECTION, KERNEL_SECTION};
use crate::kernel::Kind;
use crate::{archive, bitcode, bundled_object, compressed, kpack, nvidia, offload_binary, spirv};

/// How a [`Container`] is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A plain bundle, and the length of its table.
    Bundle(u64),
    /// A compressed bundle, with its version and method.
    Compressed(u16, &'static str),
    /// The sections of a `-fgpu-rdc` object.
    Sections,
    /// The containers of the new offload driver that one file or section has.
    OffloadBinary,
    /// One bundle's pieces in kpack archives. They have no offsets.
    Kpack,
    /// NVIDIA's fat binary.
    Nvidia,
    /// One piece of code by itself.
    Bare,
}

/// The code of one translation unit or device link, for all its targets.
#[derive(Clone, Debug)]
pub struct Container {
    /// The member of an archive that it is in.
    pub member: Option<PathBuf>,
    /// How it is stored.
    pub format: Format,
    /// Where it starts in the file.
    pub offset: u64,
    /// The bytes that it takes there.
    pub len: u64,
    /// Its entries, each with the offset of its contents in the file unless they are compressed.
    pub entries: Vec<(Option<u64>, Entry)>,
}

impl Container {
    /// The entries that are not the host's.
    pub fn device_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().map(|(_, entry)| entry).filter(|entry| !entry.is_host())
    }

    fn moved_by(mut self, distance: u64) -> Self {
        self.offset += distance;
        self.entries
            .iter_mut()
            .filter_map(|(offset, _)| offset.as_mut())
            .for_each(|offset| *offset += distance);
        self
    }
}

/// Is given each container in turn. What was unpacked for one is freed once it is dropped.
pub type Visitor<'a> = dyn FnMut(Container) -> Result<()> + 'a;

/// Visits the containers in the file at `path`. A host's file may have none.
pub fn file(path: &Path, visit: &mut Visitor) -> Result<()> {
    data(&Data::open(path)?, &folder_of(path), visit)
}

/// The folder from which a file names others, which is that of the file behind any link.
pub fn folder_of(path: &Path) -> PathBuf {
    let real = if path.is_symlink() { path.canonicalize().ok() } else { None };
    real.as_deref().unwrap_or(path).parent().unwrap_or(path).into()
}

/// Like [`file()`]. `folder` is where kpack archives and the members of a thin archive are looked for.
pub fn data(file: &Data, folder: &Path, visit: &mut Visitor) -> Result<()> {
    if file.is_empty() {
        return malformed("the file is empty");
    }
    if !archive::is_archive(file) {
        return match object(file, folder, visit)? {
            true => Ok(()),
            false => malformed(
                "not a fat binary, code object, archive or ELF file, or truncated before that shows",
            ),
        };
    }
    for member in archive::read(file)? {
        let start = member.stored.as_ref().map_or(0, |(offset, _)| *offset);
        let mut inner = |found: Container| {
            visit(Container { member: Some(member.name.clone()), ..found.moved_by(start) })
        };
        object(&member.open(folder)?, folder, &mut inner)
            .map_err(|error| error.within(member.name.display()))?;
    }
    Ok(())
}

/// Whether the format is a known one.
fn object(file: &Data, folder: &Path, visit: &mut Visitor) -> Result<bool> {
    if file.starts_with(kpack::MAGIC) {
        return kpack::visit_archive(file, &mut |name, entries| {
            visit(packed(Some(name.into()), entries))
        })
        .map(|()| true);
    }
    if is_sequence(file) {
        return sequence(file, visit).map(|()| true);
    }
    if let Some(id) = bare_id(file)? {
        return visit(bare(id, file)).map(|()| true);
    }
    if !file.starts_with(elf::MAGIC) {
        return Ok(file.starts_with(bitcode::MAGIC));
    }
    let elf = Elf::parse(file)?;
    if let Some(index) = elf.position(kpack::SECTION) {
        let reference = &elf.sections[index].data;
        return kpack::visit_referenced(reference, folder, &mut |_, entries| {
            visit(packed(None, entries))
        })
        .map(|()| true);
    }
    let offset_of = |index: usize| elf.sections[index].header.sh_offset.get(LE);
    let entries: Vec<_> = bundled_object::entries_of(&elf)
        .map(|(index, entry)| (Some(offset_of(index)), entry))
        .collect();
    if let Some(&(Some(offset), _)) = entries.first() {
        let len = entries.iter().map(|(_, entry)| entry.data.len()).sum();
        visit(Container { member: None, format: Format::Sections, offset, len, entries })?;
    }
    let holders = [
        FATBIN_SECTION,
        KERNEL_SECTION,
        KERNEL_IR_SECTION,
        offload_binary::SECTION,
        nvidia::SECTION,
        nvidia::RELOCATABLE_SECTION,
    ];
    for (index, section) in elf.sections.iter().enumerate() {
        let Some(&name) = holders.iter().find(|name| name.as_bytes() == elf.name(section)) else {
            continue;
        };
        if section.data.len() != section.header.sh_size.get(LE) {
            return Err(Error::Unsupported(format!(
                "{name} has no contents: they were moved to another file"
            )));
        }
        let mut inner = |found: Container| visit(found.moved_by(offset_of(index)));
        match bare_id(&section.data)? {
            Some(id) => inner(bare(id, &section.data)),
            None => sequence(&section.data, &mut inner),
        }
        .map_err(|error| error.within(name))?;
    }
    Ok(true)
}

fn packed(member: Option<PathBuf>, entries: Vec<Entry>) -> Container {
    let entries = entries.into_iter().map(|entry| (None, entry)).collect();
    Container { member, format: Format::Kpack, offset: 0, len: 0, entries }
}

fn bare(id: String, code: &Data) -> Container {
    let entries = vec![(Some(0), Entry { id, data: code.clone() })];
    Container { member: None, format: Format::Bare, offset: 0, len: code.len(), entries }
}

/// The ID that device code would have in a bundle.
pub(crate) fn bare_id(code: &Data) -> Result<Option<String>> {
    let for_nvidia = |target: String| format!("cuda-nvptx64-nvidia-cuda--{target}");
    Ok(match Kind::of(code) {
        _ if is_sequence(code) => None,
        Kind::CodeObject => {
            Some(format!("hipv4-amdgcn-amd-amdhsa--{}", CodeObject::parse(code)?.target()))
        }
        Kind::Cubin => Some(for_nvidia(format!("sm_{}", nvidia::cubin_target(&Elf::parse(code)?)))),
        Kind::SpirV => Some(spirv::read(&code.to_vec()?).map(|_| "spirv".into())?),
        Kind::Bitcode => {
            let bytes = code.to_vec()?;
            let symbols = bitcode::symbols(&bytes)?;
            if holds_fat_binary(&symbols) {
                return Err(Error::Unsupported(
                    "the device code is inside the host's bitcode, as -flto leaves it; use the linked file".into(),
                ));
            }
            let has_kernels = symbols.iter().any(|symbol| symbol.is_kernel);
            match bitcode::processor(&bytes)? {
                Some(name) if name.starts_with("gfx") => {
                    Some(format!("hip-amdgcn-amd-amdhsa--{name}"))
                }
                Some(name) if name.starts_with("sm_") => Some(for_nvidia(name)),
                _ => has_kernels.then(|| "any".into()),
            }
        }
        Kind::Ptx | Kind::Other => None,
    })
}

/// Whether it is the host's code, and registers a fat binary that no other file is to supply.
fn holds_fat_binary(symbols: &[bitcode::Symbol]) -> bool {
    symbols.iter().any(|symbol| symbol.name.ends_with(b"_fatbin_wrapper"))
        && symbols
            .iter()
            .all(|symbol| symbol.is_defined || !symbol.name.starts_with(b"__hip_fatbin"))
}

pub(crate) fn is_sequence(data: &Data) -> bool {
    [bundle::MAGIC.as_bytes(), compressed::MAGIC, offload_binary::MAGIC, nvidia::MAGIC]
        .iter()
        .any(|magic| data.starts_with(magic))
}

/// Containers one after another, with zeros between. Each says how long it is: searching for the
/// magic would also find it inside code.
pub(crate) fn sequence(data: &Data, visit: &mut Visitor) -> Result<()> {
    let mut binaries: Option<Container> = None;
    let mut end = 0;
    while let Some(offset) = data.skip_zeros(end)? {
        let found = container(&data.after(offset));
        let found =
            found
                .map_err(|error| {
                    if offset == 0 { error } else { error.within(format!("at offset {offset}")) }
                })?
                .moved_by(offset);
        end = offset + found.len;
        match (&mut binaries, found.format) {
            (Some(first), Format::OffloadBinary) => {
                first.entries.extend(found.entries);
                first.len = end - first.offset;
            }
            (None, Format::OffloadBinary) => binaries = Some(found),
            _ => visit(found)?,
        }
    }
    binaries.map_or(Ok(()), visit)
}

fn container(data: &Data) -> Result<Container> {
    let (format, len, entries) = if data.starts_with(compressed::MAGIC) {
        let unpacked = compressed::read(data)?;
        let entries =
            bundle::read(&unpacked.contents)?.entries.into_iter().map(|(_, entry)| (None, entry));
        (Format::Compressed(unpacked.version, unpacked.method), unpacked.len, entries.collect())
    } else if data.starts_with(offload_binary::MAGIC) {
        let binary = offload_binary::OffloadBinary::read(data)?;
        let entries = binary.images.into_iter().map(|image| (Some(image.offset), image.entry));
        (Format::OffloadBinary, binary.data.len(), entries.collect())
    } else if data.starts_with(nvidia::MAGIC) {
        let (len, entries) = nvidia::read(data)?;
        (Format::Nvidia, len, entries)
    } else {
        let bundle = bundle::read(data)?;
        let entries = bundle.entries.into_iter().map(|(offset, entry)| (Some(offset), entry));
        (Format::Bundle(bundle.table_len), bundle.len, entries.collect())
    };
    Ok(Container { member: None, format, offset: 0, len, entries })
}
