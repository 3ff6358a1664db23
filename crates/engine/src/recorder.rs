//! Writes down a job's [`Inputs`] after it has run.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::digest::Digest;
use crate::inputs::{Absences, Folder, Identities, InputFile, Inputs, Role, Watched};
use crate::stamp::{Epoch, Stamp};

/// Why a result must not be stored.
#[derive(Clone, Debug)]
pub struct Unrecordable(pub String);

impl Unrecordable {
    pub fn because(path: &Path, what: impl fmt::Display) -> Self {
        Self(format!("{} {what}", path.display()))
    }

    pub fn changed(path: &Path) -> Self {
        Self::because(path, "changed while fatcc was running")
    }
}

/// Takes down what a job saw, and refuses whatever it may have seen differently.
pub struct Recorder<'a> {
    epoch: &'a Epoch,
    inputs: Inputs,
    file_numbers: Identities,
    folder_numbers: Identities,
    /// For each folder, its stamp from before it was searched, and the names that it lacks.
    absences: BTreeMap<OsString, (Option<Stamp>, BTreeSet<OsString>)>,
}

impl<'a> Recorder<'a> {
    pub fn new(epoch: &'a Epoch) -> Self {
        epoch.settle();
        let (inputs, file_numbers, folder_numbers, absences) = Default::default();
        Self { epoch, inputs, file_numbers, folder_numbers, absences }
    }

    /// Records a file that the job read, where it is not known which one the job found at `path`.
    pub fn read(&mut self, path: &Path, role: Role) -> Result<(), Unrecordable> {
        let (digest, stamp) = hash_file(path)?;
        self.check_unmoved(path.as_os_str())?;
        self.file(path, role, digest, stamp)
    }

    /// Records that the job read the file with this stamp, which was hashed after the epoch settled.
    pub fn file(
        &mut self,
        path: &Path,
        role: Role,
        digest: Digest,
        stamp: Stamp,
    ) -> Result<(), Unrecordable> {
        if !self.epoch.follows(&stamp) {
            return Err(Unrecordable::changed(path));
        }
        let (identity, stamp) =
            (self.file_numbers.number(stamp.identity()), self.epoch.lasting(stamp));
        self.inputs.files.push(InputFile { path: path.into(), role, digest, identity, stamp });
        Ok(())
    }

    /// Records that the job found a folder with this device and inode.
    pub fn folder(&mut self, path: &Path, identity: (u64, u64)) {
        let identity = self.folder_numbers.number(identity);
        self.inputs.folders.push(Folder { path: path.into(), identity });
    }

    /// Records that the job found nothing at `path`.
    pub fn missed(&mut self, path: &Path) -> Result<(), Unrecordable> {
        let (folder, name) = split(path.components().as_path().as_os_str());
        let (stamp, names) = self.absences.entry(folder.into()).or_insert_with(|| {
            (
                Stamp::at(folder.as_ref()).and_then(|stamp| self.epoch.lasting(stamp)),
                BTreeSet::new(),
            )
        });
        if names.insert(name.into()) && Path::new(folder).join(name).symlink_metadata().is_ok() {
            if Path::new(folder).join(name).exists() {
                return Err(Unrecordable::changed(path));
            }
            // A dangling link can come alive without any change to the folder that holds it.
            *stamp = None;
        }
        Ok(())
    }

    /// Records that the job may have looked here, and that it matters whether there was anything.
    pub fn looked_for(&mut self, path: &Path) -> Result<(), Unrecordable> {
        match fs::metadata(path) {
            Ok(status) if status.is_dir() => self.folder(path, Stamp::of(&status).identity()),
            Ok(_) => {}
            Err(_) => self.missed(path)?,
        }
        Ok(())
    }

    /// Records that the job depends on everything about this path: whether it exists, and for a
    /// folder, which names it holds.
    pub fn watch(&mut self, path: &Path) -> Result<(), Unrecordable> {
        let stamp = Stamp::at(path);
        if stamp.is_some_and(|stamp| self.epoch.lasting(stamp).is_none()) {
            return Err(Unrecordable::because(path, "changed a moment ago"));
        }
        if self.inputs.watched.iter().all(|watched| watched.path != path) {
            self.inputs.watched.push(Watched { path: path.into(), stamp });
        }
        Ok(())
    }

    pub fn finish(self) -> Inputs {
        let absences = self.absences.into_iter().map(|(folder, (stamp, names))| Absences {
            folder: folder.into(),
            stamp,
            names: names
                .iter()
                .flat_map(|name| name.as_bytes().iter().chain(&[0]))
                .copied()
                .collect(),
        });
        Inputs { absences: absences.collect(), ..self.inputs }
    }

    /// Checks that nothing on the way to `place` has been put there since the epoch. That changes
    /// both the thing and its parent, and later writes cannot hide it.
    fn check_unmoved(&self, place: &OsStr) -> Result<(), Unrecordable> {
        let (parent, _) = split(place);
        let Some(status) = fs::symlink_metadata(place).ok().filter(|_| parent != place) else {
            return Ok(());
        };
        let is_new = |stamp: Stamp| !self.epoch.follows(&stamp);
        if is_new(Stamp::of(&status)) && Stamp::at(parent.as_ref()).is_none_or(is_new) {
            return Err(Unrecordable::changed(place.as_ref()));
        }
        // A link that leads in a circle has no end to check.
        if status.is_symlink() && fs::metadata(place).is_ok() {
            let target = Path::new(parent).join(fs::read_link(place).unwrap_or_default());
            self.check_unmoved(target.as_os_str())?;
        }
        self.check_unmoved(parent)
    }
}

/// A regular file's digest, and the stamp that goes with it.
pub fn hash_file(path: &Path) -> Result<(Digest, Stamp), Unrecordable> {
    Stamp::reading(path, |file| Digest::of_reader(file))
        .map_err(|error| Unrecordable::because(path, format!("cannot be read: {error}")))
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
            let root = &root.path().join("project");
            fs::create_dir(root).unwrap();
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
            fs::rename(root.join("second"), root.join("first"))?;
            fs::write(root.join("first/stamp"), "")
        }));
    }
}
