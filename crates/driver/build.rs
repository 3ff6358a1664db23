//! Gives this build an edition: a digest of all the source that decides what a compile gives.
//! It is part of every key, so no change of that source can meet a result from before it.

use std::path::Path;
use std::{fs, io};

const SOURCES: [&str; 7] = [
    "src",
    "../engine/src",
    "../fatbin/src",
    "../ir/src",
    "../snapshot/src",
    "../snapshot/preload/src",
    "../../Cargo.lock",
];

fn main() -> io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
        add(&mut hasher, Path::new(source))?;
    }
    println!("cargo::rustc-env=FATCC_EDITION={}", hasher.finalize());
    Ok(())
}

fn add(hasher: &mut blake3::Hasher, path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        hasher.update(blake3::hash(&fs::read(path)?).as_bytes());
        return Ok(());
    }
    let entries = fs::read_dir(path)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| add(hasher, path))
}
