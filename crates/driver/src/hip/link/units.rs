//! The objects of a link that carry relocatable device code.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fatbin::bundle::{self, Entry};
use fatbin::{Data, TargetId, archive, bundled_object, host_object};
use fatcc_engine::Key;

use crate::error::{Error, Result};
use crate::pass::Piece;

pub(super) struct Unit {
    /// As linkers name it: `a.o`, or `libx.a(a.o)`.
    pub name: String,
    /// The object, or the archive that it is in.
    pub path: PathBuf,
    pub is_member: bool,
    code: Vec<(TargetId, Piece)>,
    /// See [`bare_host`].
    pub bare_host: Option<Data>,
    /// The symbols that the embedding object must define for it.
    pub references: Vec<String>,
}

/// The units in `files`, each once.
pub(super) fn find(files: &[PathBuf]) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    let mut seen = HashSet::new();
    for path in files.iter().filter(|path| path.is_file() && seen.insert(path.canonicalize().ok()))
    {
        let (name, file) = (path.display().to_string(), Data::open(path)?);
        if !archive::is_archive(&file) {
            let unit = Unit::read(&name, file).map_err(Error::in_file(&name))?;
            units.extend(unit.map(|unit| Unit { path: path.clone(), ..unit }));
            continue;
        }
        for member in archive::read(&file).map_err(Error::in_file(&name))? {
            let name = format!("{name}({})", member.name.display());
            let unit = member
                .open(path.parent().unwrap_or(Path::new("")))
                .and_then(|file| Unit::read(&name, file));
            let unit = unit.map_err(Error::in_file(&name))?;
            units.extend(unit.map(|unit| Unit { path: path.clone(), is_member: true, ..unit }));
        }
    }
    // An object may stand both by itself and in a library. The host's linker takes it once.
    let mut contents = HashSet::new();
    units.retain(|unit| {
        let code = unit.code.iter().map(|(_, piece)| piece.digest);
        contents.insert(Key::new("unit").digests(code).texts(&unit.references).finish())
            || !unit.is_member
    });
    Ok(units)
}

impl Unit {
    fn read(name: &str, file: Data) -> fatbin::Result<Option<Self>> {
        let bare_host = bare_host(&file)?;
        let entries: Vec<Entry> = if bare_host.is_some() {
            bundle::read(&file)?.entries.into_iter().map(|(_, entry)| entry).collect()
        } else {
            // Whatever else it is, the host's linker knows what to say about it.
            bundled_object::read(&file).unwrap_or_default()
        };
        let mut code = Vec::new();
        for entry in entries {
            if let Some(target) = entry.target() {
                code.push((target, Piece::new(name.into(), entry.data)?));
            }
        }
        if code.is_empty() {
            return Ok(None);
        }
        let references = host_object::references(bare_host.as_ref().unwrap_or(&file))?;
        let unit = Self {
            name: name.into(),
            path: PathBuf::new(),
            is_member: false,
            code,
            bare_host,
            references: references.undefined,
        };
        Ok((!references.is_linked).then_some(unit))
    }

    pub fn targets(&self) -> Vec<TargetId> {
        self.code.iter().map(|(target, _)| target.clone()).collect()
    }

    pub fn code_for(&self, wanted: &TargetId) -> Result<Piece> {
        let fitting = self.code.iter().filter(|(target, _)| target.covers(wanted));
        let closest = fitting.max_by_key(|(target, _)| target.features().count());
        closest.map(|(_, piece)| Piece { name: self.name.clone(), ..piece.clone() }).ok_or_else(
            || {
                let targets: Vec<_> = self.targets().iter().map(TargetId::to_string).collect();
                Error::user(
                    format!(
                        "{} has no device code for {wanted}, only for {}",
                        self.name,
                        targets.join(", ")
                    ),
                    format!("compile it with --offload-arch={wanted}, or link without that target"),
                )
            },
        )
    }
}

/// The host's entry of an object that is a bare bundle, as it is under `-flto`.
pub(super) fn bare_host(object: &Data) -> fatbin::Result<Option<Data>> {
    if !object.starts_with(bundle::MAGIC) {
        return Ok(None);
    }
    Ok(bundle::read(object)?
        .entries
        .into_iter()
        .find(|(_, entry)| entry.is_host())
        .map(|(_, entry)| entry.data))
}
