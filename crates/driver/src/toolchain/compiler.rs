//! One clang, and what can be told about it without running it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;

use std::path::{Path, PathBuf};
use std::process::Command;

use fatcc_engine::Stamp;

use crate::bytes::{Word, os};
use crate::settings::variable;

pub(super) const OLDEST: u32 = 15;
/// Later releases of clang are used too, with the shortcuts whose conditions fatcc can check.
pub const NEWEST_TESTED: u32 = 23;

/// Set for a would-be clang, so that one that leads back to fatcc fails and does not loop.
pub(crate) const STARTED_BY_FATCC: &str = "FATCC_ASKS_FOR_CLANG";

#[derive(Clone, Debug)]
pub(crate) struct Compiler {
    pub path: PathBuf,
    /// The major version.
    pub version: u32,
    pub resource_folder: PathBuf,
    /// A script could do anything, so nothing that it answers is remembered.
    pub is_script: bool,
}

impl Compiler {
    /// The error says why `path` will not do.
    pub fn examine(path: &Path) -> Result<Self, String> {
        let real = fs::canonicalize(path).map_err(|error| error.to_string())?;
        if is_stand_in(&real) {
            return Err("this is fatcc itself".into());
        }
        let mut start = [0; 2];
        File::open(&real)
            .and_then(|mut file| file.read_exact(&mut start))
            .map_err(|error| error.to_string())?;
        let is_script = &start == b"#!";
        if let Some((root, name)) =
            is_script.then(|| super::pip::root_behind(path)).flatten().zip(path.file_name())
        {
            return Self::examine(&root.join("lib/llvm/bin").join(name));
        }
        let resource_folder = match only_resource_folder(&real).filter(|_| !is_script) {
            Some(folder) => folder,
            None => ask_resource_folder(path)?,
        };
        let version = major_version(&resource_folder).ok_or("this is not clang")?;
        if version < OLDEST {
            return Err(format!("clang {version} is older than {OLDEST}"));
        }
        Ok(Self { path: path.into(), version, resource_folder, is_script })
    }

    /// The lld of the same release that stands beside it.
    pub fn own_lld(&self) -> Option<PathBuf> {
        self.own_tool("lld")
    }

    pub fn own_tool(&self, name: &str) -> Option<PathBuf> {
        let real_folder = self.resource_folder.ancestors().nth(3).map(|prefix| prefix.join("bin"));
        real_folder
            .as_deref()
            .into_iter()
            .chain(self.path.parent())
            .map(|folder| folder.join(name))
            .find(|tool| tool.exists())
    }
}

/// The programs of this name on `PATH`, other than fatcc under another name.
pub(crate) fn on_path(name: impl AsRef<OsStr>) -> impl Iterator<Item = PathBuf> {
    path_folders()
        .into_iter()
        .map(move |folder| folder.join(name.as_ref()))
        .filter(|path| path.is_file() && !is_stand_in(path))
}

pub(super) fn path_folders() -> Vec<PathBuf> {
    variable("PATH").map(|path| std::env::split_paths(&path).collect()).unwrap_or_default()
}

/// This fatcc or another, under any name.
pub(crate) fn is_stand_in(path: &Path) -> bool {
    // A wheel cannot hold links, so there the other names are small programs.
    let is_fatcc = |real: PathBuf| {
        real.ends_with("fatcc")
            || real.parent().is_some_and(|folder| folder.ends_with("libexec/fatcc"))
    };
    is_this_program(path) || path.canonicalize().is_ok_and(is_fatcc)
}

pub(crate) fn is_this_program(path: &Path) -> bool {
    let stamps = Stamp::at(path).zip(Stamp::at("/proc/self/exe".as_ref()));
    stamps.is_some_and(|(that, this)| that.is_same_file(&this))
}

/// `PREFIX/lib/clang/VERSION`, if the prefix holds only one release.
fn only_resource_folder(clang: &Path) -> Option<PathBuf> {
    // Not ccache, say, behind a link that is named clang++.
    clang.file_name().filter(|name| name.begins("clang") || *name == "amdllvm")?;
    let entries = fs::read_dir(clang.parent()?.parent()?.join("lib/clang")).ok()?;
    let mut folders: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    folders.sort();
    let folder = folders.pop()?;
    folders.iter().all(|other| major_version(other) == major_version(&folder)).then_some(folder)
}

fn ask_resource_folder(clang: &Path) -> Result<PathBuf, String> {
    let ask = || Command::new(clang).arg("-print-resource-dir").env(STARTED_BY_FATCC, "1").output();
    let answer = fatcc_engine::as_parent(ask).map_err(|error| error.to_string())?;
    Ok(os(answer.stdout.trim_ascii()).into())
}

fn major_version(resource_folder: &Path) -> Option<u32> {
    resource_folder.file_name()?.to_str()?.split('.').next()?.parse().ok()
}
