//! From clang's list of the files that it read, to everything that its result depends on.
//!
//! clang does not say where it looked in vain. So each name that any of those files mentions is
//! looked for in every folder that clang could have tried, and recorded as absent where it is.
//! That asks more than clang did, and never less.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatcc_engine::{Epoch, Inputs, Recorder, Role, Unrecordable};

use super::scan::{Include, Scan};
use super::scans::{ScannedFile, Scans};
use super::search::{SearchPath, folder_of, name_under};
use crate::bytes::Word;
use crate::clang::{Cc1, Class};
use crate::depfile::spelling;

/// It asks these about the machine.
pub(crate) const OPENED_BY_LLVM: [&str; 2] = ["/proc/cpuinfo", "/dev/urandom"];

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

/// The text that one run of the front end went through.
pub(crate) struct Reading<'a> {
    scans: &'a Scans,
    epoch: &'a Epoch,
    cc1: &'a Cc1,
    search: &'a SearchPath,
    /// Without a source if the file could not be read.
    files: Vec<(Dependency, Option<Arc<ScannedFile>>)>,
    /// Text that is in no file: the command line's and standard input's, with its folder.
    unnamed: Vec<(PathBuf, Scan)>,
}

impl<'a> Reading<'a> {
    /// `texts` are what was read from standard input or from memory, under which names.
    pub fn new(
        scans: &'a Scans,
        epoch: &'a Epoch,
        cc1: &'a Cc1,
        search: &'a SearchPath,
        paths: Vec<PathBuf>,
        texts: &[(&Path, &[u8])],
    ) -> Self {
        let mut unnamed = vec![(PathBuf::from("."), scan_options(cc1))];
        unnamed
            .extend(texts.iter().map(|(name, text)| (folder_of(name).to_owned(), Scan::of(text))));
        let describe = |path: PathBuf| {
            let is_system = search.is_system(&path) && path != spelling(cc1.input());
            let source = scans.get(epoch, &path);
            (
                Dependency {
                    path,
                    role: if is_system { Role::SystemHeader } else { Role::Source },
                },
                source,
            )
        };
        let files = paths.into_iter().map(describe).collect();
        let mut reading = Self { scans, epoch, cc1, search, files, unnamed };
        reading.claim_neighbours();
        reading
    }

    /// The same, from all the files that clang has opened.
    pub fn of_opened(
        scans: &'a Scans,
        epoch: &'a Epoch,
        cc1: &'a Cc1,
        search: &'a SearchPath,
        opened: Vec<PathBuf>,
        texts: &[(&Path, &[u8])],
    ) -> Self {
        let named_files = cc1.named_files();
        let named = named_files.iter().map(|file| spelling(file).as_os_str());
        let mut seen: HashSet<&OsStr> = named.chain(OPENED_BY_LLVM.map(OsStr::new)).collect();
        let paths = opened
            .iter()
            .map(|path| spelling(path))
            .filter(|path| seen.insert(path.as_os_str()) && !path.is_dir());
        Self::new(scans, epoch, cc1, search, paths.map(Path::to_owned).collect(), texts)
    }

    /// A header that the user's file finds beside itself or through `-I` is the user's, even if it
    /// lies under a system folder.
    fn claim_neighbours(&mut self) {
        let search = self.search;
        let positions: HashMap<_, _> = self
            .files
            .iter()
            .enumerate()
            .map(|(index, (file, _))| (file.path.clone(), index))
            .collect();
        let neighbours = |folder: &Path, scan: &Scan| -> Vec<usize> {
            let places = scan.includes.iter().flat_map(|include| {
                let folders = include.quoted.then_some(folder).into_iter();
                folders.chain(search.users_folders()).map(|folder| folder.join(&include.name))
            });
            places.filter_map(|path| positions.get(spelling(&path)).copied()).collect()
        };
        let mut pending: Vec<usize> = (0..self.files.len())
            .filter(|&index| self.files[index].0.role == Role::Source)
            .collect();
        pending.extend(self.unnamed.iter().flat_map(|(folder, scan)| neighbours(folder, scan)));
        let mut claimed = vec![false; self.files.len()];
        while let Some(index) = pending.pop() {
            let (file, source) = &mut self.files[index];
            if !std::mem::replace(&mut claimed[index], true) {
                file.role = Role::Source;
                pending.extend(
                    source
                        .iter()
                        .flat_map(|source| neighbours(folder_of(&file.path), &source.scan)),
                );
            }
        }
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &Dependency> {
        self.files.iter().map(|(file, _)| file)
    }

    /// Each text's name, folder and scan.
    pub fn scans(&self) -> impl Iterator<Item = (&Path, &Path, &Scan)> {
        let named = self.files.iter().filter_map(|(file, source)| {
            Some((&*file.path, folder_of(&file.path), &source.as_ref()?.scan))
        });
        named.chain(
            self.unnamed.iter().map(|(folder, scan)| {
                (Path::new("the command line or its input"), &**folder, scan)
            }),
        )
    }

    /// Checks that the result depends on nothing beyond what [`record`](Self::record) covers.
    /// A snapshot may have read the files `earlier` before these, and have found `probed_earlier` in them.
    pub fn check_repeatable(
        &self,
        probed_earlier: &[Box<[u8]>],
        earlier: impl FnOnce() -> Vec<Dependency>,
    ) -> Result<(), Unrecordable> {
        let time_is_pinned = self.cc1.has("-source-date-epoch");
        let is_replaced =
            |name: &[u8]| self.cc1.of_class(Class::Macro).any(|option| option.macro_name() == name);
        let probed: HashSet<_> = self.scans().flat_map(|(.., scan)| &scan.probed_words).collect();
        let check_macros = |name: &Path, scan: &Scan| match scan
            .macros
            .iter()
            .any(|name| probed.contains(name) || probed_earlier.contains(name))
        {
            true => Err(Unrecordable::because(name, "may change a name for __has_include")),
            false => Ok(()),
        };
        for file in if probed.is_empty() { Vec::new() } else { earlier() } {
            self.scans
                .get(self.epoch, &file.path)
                .map_or(Ok(()), |found| check_macros(&file.path, &found.scan))?;
        }
        for (name, _, scan) in self.scans() {
            check_macros(name, scan)?;
            let clock = (!time_is_pinned
                && !scan.clock_macros.iter().all(|name| is_replaced(name)))
            .then_some("uses __DATE__, __TIME__ or __TIMESTAMP__");
            let assembler = scan.assembler_reads_files.then_some("has assembly that reads a file");
            if let Some(why) = scan.opaque.or(clock).or(assembler) {
                return Err(Unrecordable::because(name, why));
            }
        }
        Ok(())
    }

    /// Call it after the last job that reads these files.
    pub fn record(&self) -> Result<Inputs, Unrecordable> {
        let mut recorder = Recorder::new(self.epoch);
        for (file, source) in &self.files {
            let source = source
                .as_ref()
                .ok_or_else(|| Unrecordable::because(&file.path, "cannot be read"))?;
            recorder.known(&file.path, file.role, source.digest)?;
        }

        let mut names: BTreeSet<&OsStr> = BTreeSet::new();
        let mut beside_includers = BTreeSet::new();
        let mut computing_folders = BTreeSet::new();
        for (_, folder, scan) in self.scans() {
            names.extend(scan.includes.iter().map(|include| &*include.name));
            beside_includers.extend(
                scan.includes
                    .iter()
                    .filter(|include| include.quoted)
                    .map(|include| (folder, &*include.name)),
            );
            computing_folders.extend(scan.computes_includes.then_some(folder));
        }
        // After `#include MACRO`, any file may have been found by any name that leads to it.
        if !computing_folders.is_empty() {
            for file in self.dependencies() {
                let folders = self.search.folders().chain(computing_folders.iter().copied());
                for name in folders.filter_map(|folder| name_under(&file.path, folder)) {
                    names.insert(name.as_os_str());
                    beside_includers
                        .extend(computing_folders.iter().map(|&folder| (folder, name.as_os_str())));
                }
            }
        }
        let searched =
            self.search.folders().flat_map(|folder| names.iter().map(move |&name| (folder, name)));
        for (folder, name) in searched.chain(beside_includers) {
            recorder.looked_for(&folder.join(name))?;
        }
        Ok(recorder.finish())
    }
}

/// Records the device libraries, and other files that options name.
pub(crate) fn record_named_files(epoch: &Epoch, cc1: &Cc1) -> Result<Arc<Inputs>, Unrecordable> {
    let mut recorder = Recorder::new(epoch);
    for file in cc1.named_files() {
        recorder.read(&file, Role::Tool)?;
    }
    Ok(Arc::new(recorder.finish()))
}

/// What `-D` and `-include` stand for.
fn scan_options(cc1: &Cc1) -> Scan {
    let mut text = Vec::new();
    for option in cc1.of_class(Class::Macro) {
        let (name, value) = option.value().around(b'=').unwrap_or((option.value(), OsStr::new("")));
        text.extend([b"#define ", name.bytes(), b" ", value.bytes(), b"\n\n"].concat());
    }
    let mut scan = Scan::of(&text);
    scan.includes.extend(
        cc1.of_class(Class::ForcedInclude)
            .map(|option| Include { name: option.value().into(), quoted: true }),
    );
    scan
}
