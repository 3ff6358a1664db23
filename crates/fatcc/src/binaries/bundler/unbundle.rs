//! Listing and unbundling.

use std::path::{Path, PathBuf};

use fatbin::bundle::{self, Entry};
use fatbin::{Data, EntryId, archive, bundled_object, compressed, text_bundle};
use fatcc_driver::{Error, Result};

use super::{Args, comment, ids, open};
use crate::binaries::each_container;

/// The entries of a file; none if it is not a bundle.
fn entries(file: &Data, kind: &str) -> fatbin::Result<Vec<Entry>> {
    let file =
        if file.starts_with(compressed::MAGIC) { &compressed::read(file)?.contents } else { file };
    if comment(kind).is_some() {
        return text_bundle::read(&file.to_vec()?);
    }
    if file.starts_with(b"\x7fELF") {
        let mut entries = bundled_object::read(file)?;
        for entry in entries.iter_mut().filter(|entry| entry.is_host()) {
            entry.data = bundled_object::host(file)?;
        }
        return Ok(entries);
    }
    if !file.starts_with(bundle::MAGIC) {
        return Ok(Vec::new());
    }
    Ok(bundle::read(file)?.entries.into_iter().map(|(_, entry)| entry).collect())
}

fn not_a_bundle(path: &Path, file: &Data) -> Error {
    let fault = if file.is_empty() {
        "is empty"
    } else {
        "is not a bundle, or is truncated before that shows"
    };
    Error::user(format!("{} {fault}", path.display()), "check the file and -type")
}

pub fn list(args: &Args) -> Result<Vec<String>> {
    let path = &args.input[0];
    let file = open(path)?;
    let mut ids = Vec::new();
    if archive::is_archive(&file) || file.starts_with(b"\x7fELF") {
        each_container(path, |_, container| {
            ids.extend(container.entries.into_iter().map(|(_, entry)| entry.id));
            Ok(())
        })?;
        return Ok(ids);
    }
    ids.extend(
        entries(&file, &args.kind)
            .map_err(Error::in_file(path.display()))?
            .into_iter()
            .map(|entry| entry.id),
    );
    if ids.is_empty() { Err(not_a_bundle(path, &file)) } else { Ok(ids) }
}

/// The contents of each output.
pub fn unbundle(args: &Args) -> Result<Vec<Data>> {
    let path = &args.input[0];
    let file = open(path)?;
    let wanted = ids::parse(&args.targets)?;
    if args.kind == "a" {
        return from_archive(args, &file, &wanted);
    }
    let entries = entries(&file, &args.kind).map_err(Error::in_file(path.display()))?;
    if entries.is_empty() && !args.allow_missing_bundles {
        return Err(not_a_bundle(path, &file));
    }
    let contents =
        |id: &EntryId| match ids::matching(&entries, id, args.hip_openmp_compatible).first() {
            Some(entry) => Ok(entry.data.clone()),
            // A file that is no bundle is the host's.
            None if entries.is_empty() && id.is_host() => Ok(file.clone()),
            None if args.allow_missing_bundles => Ok(Data::default()),
            None => Err(missing(path, id)),
        };
    wanted.iter().map(contents).collect()
}

fn missing(path: &Path, id: &EntryId) -> Error {
    Error::user(
        format!("{} has no entry for {id}", path.display()),
        "-list shows its entries; -allow-missing-bundles writes an empty file",
    )
}

/// For each target, an archive of all the code that fits it.
fn from_archive(args: &Args, file: &Data, wanted: &[EntryId]) -> Result<Vec<Data>> {
    let path = &args.input[0];
    let mut archives: Vec<Vec<(PathBuf, Data)>> = vec![Vec::new(); wanted.len()];
    for member in archive::read(file).map_err(Error::in_file(path.display()))? {
        let entries =
            member.open(&fatbin::scan::folder_of(path)).and_then(|object| entries(&object, "o"));
        let entries = entries.map_err(Error::in_file(format!(
            "{}({})",
            path.display(),
            member.name.display()
        )))?;
        if args.check_input_archive {
            ids::check_together(
                &entries.iter().filter_map(|entry| EntryId::parse(&entry.id)).collect::<Vec<_>>(),
            )?;
        }
        let stem = member.name.file_stem().unwrap_or_default().to_string_lossy();
        for (id, archive) in wanted.iter().zip(&mut archives).filter(|(id, _)| !id.is_host()) {
            let extension = if id.target.starts_with("sm_") { "cubin" } else { "bc" };
            for entry in ids::matching(&entries, id, args.hip_openmp_compatible) {
                let name =
                    format!("{stem}-{}{stem}.{extension}", entry.id).replace([':', '/'], "_");
                archive.push((name.into(), entry.data.clone()));
            }
        }
    }
    let write = |(id, members): (&EntryId, &Vec<_>)| match members.is_empty()
        && !args.allow_missing_bundles
    {
        true => Err(missing(path, id)),
        false => archive::write(members).map_err(Error::in_file(path.display())),
    };
    wanted.iter().zip(&archives).map(write).collect()
}
