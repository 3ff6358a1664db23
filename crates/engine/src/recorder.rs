//! Writes down a job's [`Inputs`] after it has run.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::digest::Digest;
use crate::inputs::{Absences, Identities, InputFile, Inputs, Role, Watched, stamp_at};
use crate::stamp::{Epoch, Stamp};

/// Why a result must not be stored.
#[derive(Clone, Debug)]
pub struct Unrecordable(pub String);

impl Unrecordable {
    pub fn because(path: &Path, what: impl fmt::Display) -> Self {
        Self(format!("{} {what}", path.display()))
    }

    fn changed(path: &Path) -> Self {
        Self::because(path, "changed while fatcc was running")
    }
}

/// Looks at the file system after a job, and refuses whatever the job may have seen differently.
pub struct Recorder<'a> {
    epoch: &'a Epoch,
    files: Vec<InputFile>,
    watched: Vec<Watched>,
    folder_exists: HashMap<OsString, bool>,
    unmoved_folders: HashSet<OsString>,
    identities: Identities,
    absences: BTreeMap<OsString, Folder>,
}

struct Folder {
    stamp: Option<Stamp>,
    absent: BTreeSet<Vec<u8>>,
}

impl<'a> Recorder<'a> {
    pub fn new(epoch: &'a Epoch) -> Self {
        epoch.settle();
        let (files, watched, folder_exists, absences) = Default::default();
        let (unmoved_folders, identities) = Default::default();
        Self { epoch, files, watched, folder_exists, unmoved_folders, identities, absences }
    }

    /// Records the contents of a file that the job read.
    pub fn read(&mut self, path: &Path, role: Role) -> Result<Digest, Unrecordable> {
        let digest = File::open(path).and_then(Digest::of_reader);
        let digest = digest
            .map_err(|error| Unrecordable::because(path, format!("cannot be read: {error}")))?;
        self.known(path, role, digest).map(|()| digest)
    }

    /// Like [`read`](Self::read), for a file that the caller has hashed since the epoch settled.
    pub fn known(&mut self, path: &Path, role: Role, digest: Digest) -> Result<(), Unrecordable> {
        self.check_unmoved(split(path.as_os_str()).0)?;
        let Some(stamp) = self.unchanged_file(path)? else {
            return Err(Unrecordable::changed(path));
        };
        self.files.push(InputFile {
            path: path.into(),
            role,
            digest,
            identity: self.identities.number(&stamp),
            stamp: self.epoch.lasting(stamp),
        });
        Ok(())
    }

    /// Records that the job may have looked for a file here. If there is one, it was either read
    /// or is of no consequence; if there is none, there must be none in future.
    pub fn looked_for(&mut self, path: &Path) -> Result<(), Unrecordable> {
        let (folder, name) = split(path.as_os_str());
        self.check_unmoved(folder)?;
        if self.folder_exists(folder) && self.unchanged_file(path)?.is_none() {
            self.absent(folder, name, b"");
        }
        Ok(())
    }

    /// Records that the job depends on everything about this path: whether it exists, and for a
    /// folder, which names it holds.
    pub fn watch(&mut self, path: &Path) -> Result<(), Unrecordable> {
        let stamp = stamp_at(path);
        if stamp.is_some_and(|stamp| self.epoch.lasting(stamp).is_none()) {
            return Err(Unrecordable::because(path, "changed a moment ago"));
        }
        if self.watched.iter().all(|watched| watched.path != path) {
            self.watched.push(Watched { path: path.into(), stamp });
        }
        Ok(())
    }

    pub fn finish(self) -> Inputs {
        let absences =
            self.absences.into_iter().map(|(folder, Folder { stamp, absent })| Absences {
                folder: folder.into(),
                stamp,
                names: absent.into_iter().flat_map(|name| name.into_iter().chain([0])).collect(),
            });
        Inputs { files: self.files, absences: absences.collect(), watched: self.watched }
    }

    /// The stamp of the file at `path`, or `None` if there is no file.
    fn unchanged_file(&mut self, path: &Path) -> Result<Option<Stamp>, Unrecordable> {
        let Ok(entry) = fs::symlink_metadata(path) else { return Ok(None) };
        let status = if entry.is_symlink() { fs::metadata(path).ok() } else { Some(entry.clone()) };
        let Some(status) = status.filter(|status| !status.is_dir()) else { return Ok(None) };
        if !status.is_file() {
            return Err(Unrecordable::because(path, "is not a regular file"));
        }
        if entry.is_symlink() {
            self.check_unmoved(path.as_os_str())?;
        }
        let stamp = Stamp::of(&status);
        if self.epoch.follows(&stamp) { Ok(Some(stamp)) } else { Err(Unrecordable::changed(path)) }
    }

    /// Checks that no link on the way to `place` is new, and that no folder was renamed into it.
    fn check_unmoved(&mut self, place: &OsStr) -> Result<(), Unrecordable> {
        if self.unmoved_folders.contains(place) {
            return Ok(());
        }
        self.unmoved_folders.insert(place.into());
        let (parent, _) = split(place);
        self.check_unmoved(parent)?;
        let Ok(status) = fs::symlink_metadata(place) else { return Ok(()) };
        let stamp = Stamp::of(&status);
        if !self.epoch.follows(&stamp) && (status.is_symlink() || !stamp.was_last_written()) {
            return Err(Unrecordable::changed(place.as_ref()));
        }
        // A link that leads in a circle has no end to check.
        if status.is_symlink() && fs::metadata(place).is_ok() {
            let target = Path::new(parent).join(fs::read_link(place).unwrap_or_default());
            self.check_unmoved(target.as_os_str())?;
        }
        Ok(())
    }

    /// One missing folder stands for everything that was looked for below it.
    fn folder_exists(&mut self, folder: &OsStr) -> bool {
        if let Some(&exists) = self.folder_exists.get(folder) {
            return exists;
        }
        let (parent, name) = split(folder);
        let parent_exists = parent == folder || self.folder_exists(parent);
        let exists = parent_exists && Path::new(folder).is_dir();
        if parent_exists && !exists {
            self.absent(parent, name, b"/");
        }
        self.folder_exists.insert(folder.into(), exists);
        exists
    }

    fn absent(&mut self, folder: &OsStr, name: &OsStr, suffix: &[u8]) {
        let entry = self.absences.entry(folder.into()).or_insert_with(|| Folder {
            stamp: stamp_at(Path::new(folder)).and_then(|stamp| self.epoch.lasting(stamp)),
            absent: BTreeSet::new(),
        });
        // A dangling link can come alive without any change to the folder that holds it.
        if entry.stamp.is_some() && PathBuf::from(folder).join(name).is_symlink() {
            entry.stamp = None;
        }
        entry.absent.insert([name.as_bytes(), suffix].concat());
    }
}

/// Splits at the last slash. `Path` would drop `.` and has no name for `..`.
fn split(path: &OsStr) -> (&OsStr, &OsStr) {
    let bytes = path.as_bytes();
    let (folder, name) = match bytes.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&bytes[..slash.max(1)], &bytes[slash + 1..]),
        None => (&b"."[..], bytes),
    };
    (OsStr::from_bytes(folder), OsStr::from_bytes(name))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_folder_may_gain_files_during_a_job_but_not_be_swapped() {
        let is_recorded = |change: fn(&Path) -> std::io::Result<()>| {
            let root = tempfile::tempdir().unwrap();
            let root = root.path();
            for folder in ["first", "second"] {
                fs::create_dir(root.join(folder)).unwrap();
                fs::write(root.join(folder).join("a.h"), folder).unwrap();
            }
            symlink("first", root.join("current")).unwrap();
            let epoch = Epoch::now();
            let mut recorder = Recorder::new(&epoch);
            change(root).unwrap();
            recorder.read(&root.join("current/a.h"), Role::Source).is_ok()
        };
        assert!(is_recorded(|root| fs::write(root.join("first/a.o"), "")));
        assert!(!is_recorded(|root| {
            fs::remove_file(root.join("current"))?;
            symlink("second", root.join("current"))
        }));
        assert!(!is_recorded(|root| {
            fs::rename(root.join("first"), root.join("old"))?;
            fs::rename(root.join("second"), root.join("first"))
        }));
    }
}
