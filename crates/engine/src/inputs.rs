//! What a result depends on in the file system, and whether that still holds.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::miss::Miss;
use crate::stamp::{Epoch, Stamp};

/// Hashing less than this costs less than storing new stamps.
const WORTH_RESTAMPING: u64 = 1 << 20;

/// The files that a job read, the folders that it found, and the places where it found nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    pub files: Vec<InputFile>,
    pub(crate) folders: Vec<Folder>,
    pub(crate) absences: Vec<Absences>,
    pub(crate) watched: Vec<Watched>,
    pub(crate) pins: Vec<Pin>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputFile {
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    pub role: Role,
    pub digest: Digest,
    /// The same for all names of one file, since `#pragma once` tells a link from a copy.
    pub(crate) identity: usize,
    /// While the file has this stamp it need not be read.
    pub(crate) stamp: Option<Stamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Source,
    SystemHeader,
    /// Part of the compiler, or named by an option. Dependency files leave these out.
    Tool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Folder {
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    /// The same for all names of one folder, since a compiler searches that only once.
    pub identity: usize,
}

/// Numbers files in the order in which they are first met.
#[derive(Default)]
pub(crate) struct Identities(HashMap<(u64, u64), usize>);

impl Identities {
    pub fn number(&mut self, identity: (u64, u64)) -> usize {
        let next = self.0.len();
        *self.0.entry(identity).or_insert(next)
    }
}

/// Names that one folder does not have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Absences {
    #[serde(with = "path_bytes")]
    pub folder: PathBuf,
    /// While the folder has this stamp it has gained no entry.
    pub stamp: Option<Stamp>,
    /// Each ends in a NUL.
    #[serde(with = "serde_bytes")]
    pub names: Vec<u8>,
}

/// A path at which nothing at all may change: a folder that was listed, say.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Watched {
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    /// `None` if there was nothing.
    pub stamp: Option<Stamp>,
}

/// A folder that must be where it was, when the other paths are [moved](Inputs::moved).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pin {
    was: OsString,
    is: OsString,
}

pub(crate) enum Checked {
    Current,
    /// The contents are the same, but finding that out was slow. These stamps make it quick again.
    Restamped(Inputs),
}

impl Inputs {
    /// Holds only while these folders are not moved.
    pub fn pinning<'a>(folders: impl Iterator<Item = &'a OsString>) -> Self {
        let pins = folders.map(|folder| Pin { was: folder.clone(), is: folder.clone() });
        Self { pins: pins.collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.files.len() + self.folders.len() + self.absences.len() + self.watched.len() == 0
    }

    /// The same inputs at other paths. `None` if a path has no counterpart, or if something is
    /// known by its stamp alone.
    pub(crate) fn moved(&self, place: impl Fn(&OsStr) -> Option<OsString>) -> Option<Self> {
        let mut moved = self.watched.is_empty().then(|| self.clone())?;
        let files = moved.files.iter_mut().map(|file| &mut file.path);
        let searched = moved.absences.iter_mut().map(|absences| &mut absences.folder);
        let paths =
            files.chain(searched).chain(moved.folders.iter_mut().map(|folder| &mut folder.path));
        for path in
            paths.map(PathBuf::as_mut_os_string).chain(moved.pins.iter_mut().map(|pin| &mut pin.is))
        {
            *path = place(path)?;
        }
        Some(moved)
    }

    /// Stamps hold only on the machine where they were taken.
    pub(crate) fn without_stamps(mut self) -> Self {
        self.files.iter_mut().for_each(|file| file.stamp = None);
        self.absences.iter_mut().for_each(|absences| absences.stamp = None);
        self
    }

    /// With this machine's stamps, if everything is as it was recorded.
    pub(crate) fn stamped(mut self, epoch: &Epoch) -> Result<Self, Miss> {
        // A folder is stamped before it is searched. A dangling link could come alive unnoticed.
        let stamp = |absences: &Absences| {
            let stamp = epoch.lasting(Stamp::at(&absences.folder)?);
            stamp.filter(|_| !absences.paths().any(|path| path.is_symlink()))
        };
        let folders: Vec<_> = self.absences.iter().map(stamp).collect();
        for (index, stamp) in self.new_stamps(epoch)? {
            self.files[index].stamp = Some(stamp);
        }
        self.absences.iter_mut().zip(folders).for_each(|(absences, stamp)| absences.stamp = stamp);
        Ok(self)
    }

    pub(crate) fn check(&self, epoch: &Epoch) -> Result<Checked, Miss> {
        let new_stamps = self.new_stamps(epoch)?;
        if new_stamps.iter().map(|(_, stamp)| stamp.size()).sum::<u64>() < WORTH_RESTAMPING {
            return Ok(Checked::Current);
        }
        let mut restamped = self.clone();
        for (index, stamp) in new_stamps {
            restamped.files[index].stamp = Some(stamp);
        }
        Ok(Checked::Restamped(restamped))
    }

    /// Checks everything, and returns the stamps of the files that had to be read for it.
    fn new_stamps(&self, epoch: &Epoch) -> Result<Vec<(usize, Stamp)>, Miss> {
        if let Some(pin) = self.pins.iter().find(|pin| pin.is != pin.was) {
            return Err(Miss::Because(format!(
                "the result depends on where {} is",
                pin.was.display()
            )));
        }
        let mut new_stamps = Vec::new();
        let mut identities = Identities(HashMap::with_capacity(self.files.len()));
        for (index, file) in self.files.iter().enumerate() {
            let status = fs::metadata(&file.path).ok().filter(Metadata::is_file);
            let stamp = Stamp::of(&status.ok_or_else(|| Miss::Removed(file.path.clone()))?);
            if identities.number(stamp.identity()) != file.identity {
                return Err(Miss::Changed(file.path.clone()));
            }
            if file.stamp == Some(stamp) {
                continue;
            }
            if File::open(&file.path).and_then(Digest::of_reader).ok() != Some(file.digest) {
                return Err(Miss::Changed(file.path.clone()));
            }
            new_stamps.extend(epoch.lasting(stamp).map(|stamp| (index, stamp)));
        }
        let mut identities = Identities::default();
        for Folder { path, identity } in &self.folders {
            let status = fs::metadata(path).ok().filter(Metadata::is_dir);
            let stamp = Stamp::of(&status.ok_or_else(|| Miss::Removed(path.clone()))?);
            if identities.number(stamp.identity()) != *identity {
                return Err(Miss::Changed(path.clone()));
            }
        }
        for absences in &self.absences {
            absences.check()?;
        }
        if let Some(watched) =
            self.watched.iter().find(|watched| Stamp::at(&watched.path) != watched.stamp)
        {
            return Err(Miss::Changed(watched.path.clone()));
        }
        Ok(new_stamps)
    }
}

impl Absences {
    fn check(&self) -> Result<(), Miss> {
        if self.stamp.is_some() && Stamp::at(&self.folder) == self.stamp {
            return Ok(());
        }
        self.paths().find(|path| path.exists()).map_or(Ok(()), |path| Err(Miss::Appeared(path)))
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let names = self.names.split(|&byte| byte == 0).filter(|name| !name.is_empty());
        names.map(|name| self.folder.join(OsStr::from_bytes(name)))
    }
}

/// serde's own form of a path must be UTF-8.
mod path_bytes {
    use super::{OsStr, OsStrExt, Path, PathBuf};

    pub fn serialize<S: serde::Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'a, D: serde::Deserializer<'a>>(from: D) -> Result<PathBuf, D::Error> {
        <&[u8] as serde::Deserialize>::deserialize(from)
            .map(|bytes| OsStr::from_bytes(bytes).into())
    }
}
