//! Where clang looks for headers.

use std::path::{Path, PathBuf};

use fatcc_engine::Stamp;

use super::scan::Include;
use crate::bytes::{Word, joined};
use crate::clang::{Cc1, Class, SearchKind};
use crate::depfile::spelling;

pub(crate) struct SearchPath {
    /// As the options give them, whether or not they exist.
    given: Vec<(SearchKind, PathBuf)>,
    /// In clang's order, without those that it drops.
    effective: Vec<(SearchKind, PathBuf)>,
}

pub(crate) struct Found {
    pub path: PathBuf,
    /// Where in the search it was found, or else the includer that it lies beside. `#include_next`
    /// goes on from there.
    pub place: Option<usize>,
}

/// The folder in which `#include "name"` in this file looks first, as clang spells it.
pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl SearchPath {
    pub fn of(cc1: &Cc1) -> Self {
        let mut given = Vec::new();
        for option in &cc1.options {
            if let Class::Search(kind) = option.class {
                given.push((kind, PathBuf::from(option.value())));
            }
        }
        // For a GPU's triple, clang adds these without saying so.
        let sysroot = cc1.find("-isysroot").map(|option| option.value()).unwrap_or_default();
        let resources =
            cc1.find("-resource-dir").map(|option| Path::new(option.value()).join("include"));
        let implied = ["/usr/local/include", "/usr/include"]
            .map(|folder| PathBuf::from(joined(sysroot, folder)));
        given.extend(
            implied.into_iter().chain(resources).map(|folder| (SearchKind::Toolchain, folder)),
        );
        given.sort_by_key(|&(kind, _)| kind);
        let mut seen = std::collections::HashSet::new();
        given.retain(|(kind, folder)| seen.insert((*kind, folder.clone().into_os_string())));

        let stamps: Vec<_> = given.iter().map(|(_, folder)| Stamp::at(folder)).collect();
        // -I of a system folder changes nothing.
        let is_also_system = |stamp: &Stamp| {
            let mut system =
                given.iter().zip(&stamps).filter(|((kind, _), _)| *kind >= SearchKind::System);
            system.any(|(_, other)| other.is_some_and(|other| other.is_same_file(stamp)))
        };
        let effective = given.iter().zip(&stamps).filter(|((kind, _), stamp)| {
            stamp.is_some_and(|stamp| *kind != SearchKind::User || !is_also_system(&stamp))
        });
        Self { effective: effective.map(|(entry, _)| entry.clone()).collect(), given }
    }

    /// Every folder that clang may search, now or once it exists.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.given.iter().map(|(_, folder)| folder.as_path())
    }

    pub fn users_folders(&self) -> impl Iterator<Item = &Path> {
        let folders = self.effective.iter().filter(|(kind, _)| *kind < SearchKind::System);
        folders.map(|(_, folder)| folder.as_path())
    }

    /// The file that `include` finds from another.
    pub fn resolve(&self, include: &Include, includer: &Found) -> Option<Found> {
        let name = Path::new(&include.name);
        if name.is_absolute() {
            return name.is_file().then(|| Found { path: name.into(), place: None });
        }
        let beside = include.quoted.then(|| (includer.place, folder_of(&includer.path)));
        let searched = self.effective.iter().enumerate().filter_map(|(place, (kind, folder))| {
            (include.quoted || *kind != SearchKind::Quote).then_some((Some(place), &**folder))
        });
        let folders = beside.into_iter().chain(searched);
        folders
            .map(|(place, folder)| Found { path: folder.join(name), place })
            .find(|found| found.path.is_file())
    }

    /// The folder of the search that a file counts as found in.
    pub fn place_of(&self, found: &Found) -> Option<&(SearchKind, PathBuf)> {
        self.effective.get(found.place?)
    }

    /// Whether the closest search folder above `file` is a system folder.
    pub fn is_system(&self, file: &Path) -> bool {
        let above = self.effective.iter().filter(|(_, folder)| name_under(file, folder).is_some());
        let closest = above.max_by_key(|(kind, folder)| {
            (spelling(folder).bytes().len(), std::cmp::Reverse(*kind))
        });
        closest.is_some_and(|(kind, _)| *kind >= SearchKind::System)
    }
}

/// The name by which a search of `folder` would find `file`, as a dependency file spells it.
fn name_under<'a>(file: &'a Path, folder: &Path) -> Option<&'a Path> {
    match spelling(folder) {
        folder if folder == Path::new(".") || folder == Path::new("") => {
            file.is_relative().then_some(file)
        }
        folder => file.strip_prefix(folder).ok(),
    }
}
