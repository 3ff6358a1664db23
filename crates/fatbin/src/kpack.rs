//! kpack archives, in which AMD's libraries keep their device code, one archive for each GPU.
//!
//! ```text
//! header   "KPAK", version: u32, offset of the table: u64
//! code     plain, or a count and then a length and a zstd frame for each piece, all u32
//! table    MessagePack: for "lib/libx.so#0", the first bundle of that library, its pieces by target
//! ```
//!
//! The library's own `.hip_fatbin` is empty, and a section of its own says where the archives are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::bundle::Entry;
use crate::compressed;
use crate::data::Data;
use crate::error::{Error, Result, malformed};

pub(crate) const MAGIC: &[u8] = b"KPAK";
pub(crate) const SECTION: &str = ".rocm_kpack_ref";
const LARGEST_TABLE: u64 = 256 << 20;
const ANY_GPU: &str = "@GFXARCH@";

#[derive(Deserialize)]
struct Reference {
    kernel_name: String,
    kpack_search_paths: Vec<String>,
}

#[derive(Deserialize)]
struct Table {
    compression_scheme: Option<String>,
    #[serde(default)]
    blobs: Vec<Place>,
    #[serde(default)]
    zstd_offset: u64,
    toc: BTreeMap<String, BTreeMap<String, Piece>>,
}

#[derive(Clone, Copy, Deserialize)]
struct Place {
    offset: u64,
    size: u64,
}

#[derive(Deserialize)]
struct Piece {
    ordinal: usize,
    #[serde(default)]
    original_size: u64,
}

struct Archive {
    file: Data,
    table: Table,
    is_compressed: bool,
}

/// Is given each bundle's name and entries.
type Visitor<'a> = dyn FnMut(&str, Vec<Entry>) -> Result<()> + 'a;

pub(crate) fn visit_archive(file: &Data, visit: &mut Visitor) -> Result<()> {
    visit_bundles(&[Archive::read(file.clone())?], None, visit)
}

/// For the library in `folder` whose [`SECTION`] holds `reference`.
pub(crate) fn visit_referenced(reference: &Data, folder: &Path, visit: &mut Visitor) -> Result<()> {
    let Reference { kernel_name, kpack_search_paths } =
        decode(reference, "the reference to its kpack archives")?;
    let paths = kpack_search_paths.iter().flat_map(|pattern| matches(folder, pattern));
    let open = |path: PathBuf| {
        Archive::read(Data::open(&path)?).map_err(|error| error.within(path.display()))
    };
    let archives = paths.map(open).collect::<Result<Vec<_>>>()?;
    if !archives
        .iter()
        .flat_map(|archive| archive.table.toc.keys())
        .any(|name| split(name).0 == kernel_name)
    {
        let places: Vec<_> = kpack_search_paths
            .iter()
            .map(|pattern| folder.join(pattern).display().to_string())
            .collect();
        return Err(Error::Unsupported(format!(
            "its device code is in kpack archives, and none that has it is installed at {}",
            places.join(" or ").escape_debug()
        )));
    }
    visit_bundles(&archives, Some(&kernel_name), visit)
}

fn visit_bundles(archives: &[Archive], library: Option<&str>, visit: &mut Visitor) -> Result<()> {
    let mut names: Vec<&String> =
        archives.iter().flat_map(|archive| archive.table.toc.keys()).collect();
    names.retain(|name| library.is_none_or(|library| split(name).0 == library));
    names.sort_by_key(|&name| (split(name), name));
    names.dedup();
    for name in names {
        let entries = archives.iter().flat_map(|archive| {
            archive
                .table
                .toc
                .get(name)
                .into_iter()
                .flatten()
                .map(|(target, piece)| archive.entry(target, piece))
        });
        visit(name, entries.collect::<Result<_>>()?)?;
    }
    Ok(())
}

/// A library's name, and the number of one of its bundles.
fn split(name: &str) -> (&str, u64) {
    name.rsplit_once('#')
        .and_then(|(library, number)| Some((library, number.parse().ok()?)))
        .unwrap_or((name, 0))
}

/// The archives that a search path stands for. A manifest, `NAME.kpm`, lists those called `NAME_GPU.kpack`.
fn matches(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = pattern
        .strip_suffix(".kpm")
        .map_or(pattern.into(), |name| format!("{name}_{ANY_GPU}.kpack"));
    let (place, name) = pattern.rsplit_once('/').unwrap_or((".", &pattern));
    let is_match = |path: &PathBuf| {
        let own = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        name.split_once(ANY_GPU)
            .map_or(own == name, |(start, end)| own.starts_with(start) && own.ends_with(end))
    };
    let entries = std::fs::read_dir(folder.join(place)).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> =
        entries.map(|entry| entry.path()).filter(is_match).filter(|path| path.is_file()).collect();
    paths.sort();
    paths
}

fn decode<T: DeserializeOwned>(data: &Data, what: &str) -> Result<T> {
    if data.len() > LARGEST_TABLE {
        return malformed(format!("{what} is larger than 256 MiB"));
    }
    let bytes = data.to_vec()?;
    let mut reader = rmp_serde::Deserializer::from_read_ref(&bytes);
    reader.set_max_depth(32);
    T::deserialize(&mut reader).or_else(|error| malformed(format!("{what} is damaged: {error}")))
}

impl Archive {
    fn read(file: Data) -> Result<Self> {
        const WHAT: &str = "the kpack archive's header";
        match file.number(4, 4, WHAT)? {
            1 if file.starts_with(MAGIC) => {}
            version => {
                return Err(Error::Unsupported(format!(
                    "the kpack archive has the unknown version {version}"
                )));
            }
        }
        let mut table: Table =
            decode(&file.after(file.number(8, 8, WHAT)?), "the kpack archive's table")?;
        let is_compressed = match table.compression_scheme.as_deref() {
            None | Some("none") => false,
            Some("zstd-per-kernel") => true,
            Some(other) => {
                return Err(Error::Unsupported(format!(
                    "the kpack archive has the unknown compression {other:?}"
                )));
            }
        };
        if is_compressed {
            let (count, mut next) =
                (file.number(table.zstd_offset, 4, WHAT)?, table.zstd_offset + 4);
            table.blobs.clear();
            for _ in 0..count {
                let size = file.number(next, 4, "a frame of the kpack archive")?;
                table.blobs.push(Place { offset: next + 4, size });
                next += 4 + size;
            }
        }
        Ok(Self { file, table, is_compressed })
    }

    fn entry(&self, target: &str, piece: &Piece) -> Result<Entry> {
        let Some(place) = self.table.blobs.get(piece.ordinal) else {
            return malformed("the kpack archive's table names a piece that it does not have");
        };
        let stored = self.file.slice(place.offset, place.size, "a piece of the kpack archive")?;
        let data = if self.is_compressed {
            compressed::unpack_frame(&stored, piece.original_size)?
        } else {
            stored
        };
        Ok(Entry { id: format!("hipv4-amdgcn-amd-amdhsa--{}", target.escape_default()), data })
    }
}
