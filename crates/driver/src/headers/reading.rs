//! From what clang was seen to ask of the system, to everything that its result depends on.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatcc_engine::{Digest, Epoch, Inputs, Recorder, Role, Stamp, Unrecordable, hash_file};
use fatcc_snapshot::{Access, Identity};

use super::scan::{Include, Scan};
use super::scans::{ScannedFile, Scans};
use super::search::{SearchPath, folder_of};
use crate::bytes::{Word, os};
use crate::clang::{Cc1, Class};
use crate::depfile::spelling;

/// LLVM asks these about the machine. If a source names one, clang first looks at its folder.
const OPENED_BY_LLVM: [&str; 2] = ["/proc/cpuinfo", "/dev/urandom"];

/// A header for the user's dependency file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dependency {
    pub path: PathBuf,
    pub role: Role,
}

impl Dependency {
    pub fn all_in(inputs: &[Arc<Inputs>]) -> impl Iterator<Item = Dependency> {
        let files =
            inputs.iter().flat_map(|inputs| &inputs.files).filter(|file| file.role != Role::Tool);
        files.map(|file| Dependency { path: file.path.clone(), role: file.role })
    }
}

/// The files in `accesses` that were opened for the sake of the source, as dependency files spell them.
pub(crate) fn opened_files(accesses: &[Access]) -> impl Iterator<Item = (&Path, Identity)> {
    let is_llvms = |path: &Path| {
        let is_its_folder = |access: &Access| matches!(access, Access::Folder(folder, _) if path.parent() == Some(os(folder).as_ref()));
        OPENED_BY_LLVM.iter().any(|own| path.as_os_str() == *own)
            && !accesses.iter().any(is_its_folder)
    };
    let opened = accesses.iter().filter_map(|access| match access {
        Access::Opened(path, identity) => Some((spelling(os(path).as_ref()), *identity)),
        _ => None,
    });
    opened.filter(move |(path, _)| !is_llvms(path))
}

struct Header {
    dependency: Dependency,
    /// `None` if the file that clang read cannot be read again.
    contents: Option<Arc<ScannedFile>>,
}

/// What one run of clang went through.
pub(crate) struct Reading<'a> {
    epoch: &'a Epoch,
    cc1: &'a Cc1,
    accesses: &'a [Access],
    /// The source is among them.
    headers: Vec<Header>,
    /// The files that options name, and those that clang has only examined.
    other_files: Vec<(&'a Path, Identity)>,
    /// Text that is in no file, with its folder: the command line's and standard input's.
    unnamed: Vec<(PathBuf, Scan)>,
}

impl<'a> Reading<'a> {
    /// `texts` are what was read from standard input or from memory, under which names.
    pub fn observed(
        scans: &Scans,
        epoch: &'a Epoch,
        cc1: &'a Cc1,
        search: &SearchPath,
        accesses: &'a [Access],
        texts: &[(&Path, &[u8])],
    ) -> Self {
        let (named_files, mut seen) = (cc1.named_files(), HashSet::new());
        let mut is_new =
            |&(path, identity): &(&'a Path, Identity)| seen.insert((path.as_os_str(), identity));
        let (mut other_files, opened): (Vec<_>, Vec<_>) = opened_files(accesses)
            .filter(&mut is_new)
            .partition(|(path, _)| named_files.iter().any(|named| spelling(named) == *path));
        let examined = accesses.iter().filter_map(|access| match access {
            Access::Examined(path, identity) => Some((spelling(os(path).as_ref()), *identity)),
            _ => None,
        });
        other_files.extend(examined.filter(is_new));

        let mut reading =
            Self::listed(scans, epoch, cc1, search, opened.iter().map(|&(path, _)| path), texts);
        for (header, (_, identity)) in reading.headers.iter_mut().zip(opened) {
            header.contents.take_if(|contents| contents.stamp.identity() != identity);
        }
        Self { accesses, other_files, ..reading }
    }

    /// From clang's own list, which is enough for dependencies but not for a record.
    pub fn listed<'p>(
        scans: &Scans,
        epoch: &'a Epoch,
        cc1: &'a Cc1,
        search: &SearchPath,
        paths: impl Iterator<Item = &'p Path>,
        texts: &[(&Path, &[u8])],
    ) -> Self {
        let mut unnamed = vec![(PathBuf::from("."), scan_options(cc1))];
        unnamed
            .extend(texts.iter().map(|(name, text)| (folder_of(name).to_owned(), Scan::of(text))));
        let describe = |path: &Path| {
            let is_system = search.is_system(path) && path != spelling(cc1.input());
            let role = if is_system { Role::SystemHeader } else { Role::Source };
            Header {
                dependency: Dependency { path: path.into(), role },
                contents: scans.get(epoch, path),
            }
        };
        let headers = paths.map(describe).collect();
        let mut reading =
            Self { epoch, cc1, accesses: &[], headers, other_files: Vec::new(), unnamed };
        reading.claim_neighbours(search);
        reading
    }

    /// A header that the user's file finds beside itself or through `-I` is the user's, even if it
    /// lies under a system folder.
    fn claim_neighbours(&mut self, search: &SearchPath) {
        let positions: HashMap<_, _> =
            self.dependencies().map(|file| file.path.clone()).zip(0..).collect();
        let neighbours = |folder: &Path, scan: &Scan| -> Vec<usize> {
            let places = scan.includes.iter().flat_map(|include| {
                let folders = include.quoted.then_some(folder).into_iter();
                folders.chain(search.users_folders()).map(|folder| folder.join(&include.name))
            });
            places.filter_map(|path| positions.get(spelling(&path)).copied()).collect()
        };
        let mut pending: Vec<usize> = (0..self.headers.len())
            .filter(|&index| self.headers[index].dependency.role == Role::Source)
            .collect();
        pending.extend(self.unnamed.iter().flat_map(|(folder, scan)| neighbours(folder, scan)));
        let mut claimed = vec![false; self.headers.len()];
        while let Some(index) = pending.pop() {
            let Header { dependency, contents } = &mut self.headers[index];
            if !std::mem::replace(&mut claimed[index], true) {
                dependency.role = Role::Source;
                let folder = folder_of(&dependency.path);
                pending.extend(contents.iter().flat_map(|file| neighbours(folder, &file.scan)));
            }
        }
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &Dependency> {
        self.headers.iter().map(|header| &header.dependency)
    }

    pub fn scans(&self) -> impl Iterator<Item = &Scan> {
        let named = self.headers.iter().filter_map(|header| Some(&header.contents.as_ref()?.scan));
        named.chain(self.unnamed.iter().map(|(_, scan)| scan))
    }

    /// All that the result depends on, the likeliest to change first. `earlier` is what a snapshot
    /// had read before.
    pub fn record(&self, earlier: &[Arc<Inputs>]) -> Result<Vec<Arc<Inputs>>, Unrecordable> {
        if self.scans().any(|scan| scan.compares_times) {
            return Err(Unrecordable("a pragma compares the times of files".into()));
        }
        let own = [self.record_headers(earlier)?, self.record_other_files(earlier.is_empty())?];
        let own = own.into_iter().filter(|inputs| !inputs.is_empty()).map(Arc::new);
        Ok(own.chain(earlier.iter().cloned()).collect())
    }

    fn record_headers(&self, earlier: &[Arc<Inputs>]) -> Result<Inputs, Unrecordable> {
        let (mut recorder, mut digests) = (Recorder::new(self.epoch), HashSet::new());
        for Header { dependency: Dependency { path, role }, contents } in &self.headers {
            let gone = || Unrecordable::changed(path);
            let ScannedFile { digest, stamp, .. } = **contents.as_ref().ok_or_else(gone)?;
            recorder.file(path, *role, digest, stamp)?;
            digests.insert(digest);
        }
        // Only within one set is it recorded which files are the same, as `#pragma once` asks.
        let earlier = earlier.iter().flat_map(|inputs| &inputs.files);
        for twin in earlier.filter(|file| digests.contains(&file.digest)) {
            let (digest, stamp) = hash_file(&twin.path)?;
            recorder.file(&twin.path, twin.role, digest, stamp)?;
        }
        let mut folders = HashSet::new();
        for access in self.accesses {
            match access {
                Access::Missed(path) => recorder.missed(os(path).as_ref())?,
                Access::Folder(path, identity) if folders.insert((path, identity)) => {
                    recorder.folder(os(path).as_ref(), *identity)
                }
                Access::Clock => {
                    return Err(Unrecordable("it uses __DATE__, __TIME__ or __TIMESTAMP__".into()));
                }
                _ => {}
            }
        }
        Ok(recorder.finish())
    }

    /// They are a set of their own, since the device libraries differ from GPU to GPU.
    fn record_other_files(&self, with_unseen: bool) -> Result<Inputs, Unrecordable> {
        let mut recorder = Recorder::new(self.epoch);
        for &(path, identity) in &self.other_files {
            let is_same = |(_, stamp): &(Digest, Stamp)| stamp.identity() == identity;
            let (digest, stamp) = Some(hash_file(path)?)
                .filter(is_same)
                .ok_or_else(|| Unrecordable::changed(path))?;
            recorder.file(path, Role::Tool, digest, stamp)?;
        }
        // The C++ library opens files out of sight, which clang has it do only for an option.
        for path in self.cc1.named_files().iter().filter(|_| with_unseen) {
            if self.other_files.iter().all(|(seen, _)| *seen != spelling(path)) {
                recorder.read(path, Role::Tool)?;
            }
        }
        Ok(recorder.finish())
    }
}

/// What `-D` and `-include` stand for.
fn scan_options(cc1: &Cc1) -> Scan {
    let mut text = Vec::new();
    for option in cc1.of_class(Class::Macro) {
        let (name, value) = option.value().around(b'=').unwrap_or((option.value(), OsStr::new("")));
        text.extend([b"#define ", name.bytes(), b" ", value.bytes(), b"\n\n"].concat());
    }
    let mut scan = Scan::of(&text);
    let forced = cc1.of_class(Class::ForcedInclude);
    scan.includes
        .extend(forced.map(|option| Include { name: option.value().into(), quoted: true }));
    scan
}
