//! ROCm from pip. Its `hipcc` and `amdclang++` are Python scripts that start the real ones, which
//! lie in a tree among the packages.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::bytes::{Word, contains, os};

/// The tree that `script` leads into, if it is one of those scripts.
pub(crate) fn root_behind(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(1024).read_to_end(&mut start).ok()?;
    (start.starts_with(b"#!") && contains(&start, "rocm_sdk_core._cli")).then_some(())?;
    let script = script.canonicalize().ok()?;
    let pythons = entries(&script.parent()?.with_file_name("lib"), "python");
    let folders = pythons
        .iter()
        .flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)));
    let packages: Vec<PathBuf> = folders.flat_map(|folder| entries(&folder, "")).collect();
    let named = |start: &str| -> Vec<&PathBuf> {
        let is_it = |path: &&PathBuf| {
            path.file_name().is_some_and(|name| name.begins(start))
                && path.join("__init__.py").is_file()
        };
        packages.iter().filter(is_it).collect()
    };
    match [named("_rocm_sdk_devel"), named("rocm_sdk_devel"), named("_rocm_sdk_core")]
        .each_ref()
        .map(Vec::as_slice)
    {
        [[root], ..] | [[], [], [root]] => Some(root.to_path_buf()),
        // The development files have yet to be unpacked, or only Python knows which are meant.
        _ => {
            let ask = || {
                Command::new(script.with_file_name("rocm-sdk")).args(["path", "--root"]).output()
            };
            let answer =
                fatcc_engine::as_parent(ask).ok().filter(|answer| answer.status.success())?;
            Some(os(answer.stdout.trim_ascii()).into())
        }
    }
}

fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(|entry| entry.file_name().begins(start)).map(|entry| entry.path()).collect()
}
