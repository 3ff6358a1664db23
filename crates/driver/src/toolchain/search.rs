//! Looks for a toolchain in AMD's layout, a distribution's, or a conda prefix.
//!
//! This runs for every compile, so it reads a few folders and normally starts no process.

use std::fs;
use std::path::{Path, PathBuf};

use super::compiler::{Compiler, OLDEST, is_stand_in, on_path, path_folders};
use super::{HIP_HEADER, Needs, Toolchain, pip};
use crate::bytes::Word;
use crate::error::{Error, Result};
use crate::settings::variable;

/// Each set of device libraries has one of these. The first is the quicker to read.
const SAMPLES: [&str; 2] = ["oclc_finite_only_off.bc", "ocml.bc"];
const REMEDY: &str = "on Debian or Ubuntu, run `apt-get install hipcc libamdhip64-dev`; with conda, install hipcc and \
    hip-runtime-amd; or install ROCm and set ROCM_PATH. FATCC_CLANG chooses the clang";

pub(super) fn find(clang: Option<Compiler>, needs: &Needs) -> Result<Toolchain> {
    let mut search = Search {
        needs,
        chosen_clang: clang.map_or_else(chosen_clang, |clang| Ok(Some(clang)))?,
        tried: Vec::new(),
    };
    let roots = search.roots();
    for root in &roots {
        if !root.join(HIP_HEADER).is_file() {
            search.note(root, format!("has no {HIP_HEADER}"));
        } else if let Some(toolchain) = search.complete(root) {
            return Ok(toolchain);
        }
    }
    if !needs.headers
        && let Some(toolchain) = roots.iter().find_map(|root| search.complete(root))
    {
        return Ok(Toolchain { root: None, ..toolchain });
    }
    let place =
        needs.root.as_ref().map(|(name, _)| format!(" where {name} points")).unwrap_or_default();
    Err(Error::user(
        format!("found no complete HIP toolchain{place}. Tried:\n  {}", search.tried.join("\n  ")),
        REMEDY,
    ))
}

/// The clang that the user has named, if any. It is an error if that one will not do.
pub(super) fn chosen_clang() -> Result<Option<Compiler>> {
    let (setting, value, path) = if let Some(value) = variable("FATCC_CLANG") {
        let path = if value.bytes().contains(&b'/') {
            Some(PathBuf::from(&value))
        } else {
            on_path(&value).next()
        };
        ("FATCC_CLANG", value, path)
    } else if let Some(folder) = variable("HIP_CLANG_PATH") {
        let path = clang_in(Path::new(&folder));
        // PyTorch runs the clang++ in that folder, so it may be the one with fatcc's stand-ins.
        if path.as_deref().is_some_and(is_stand_in) {
            return Ok(None);
        }
        ("HIP_CLANG_PATH", folder, path)
    } else {
        return Ok(None);
    };
    let examined = path
        .ok_or_else(|| "no clang was found there".to_owned())
        .and_then(|path| Compiler::examine(&path));
    examined.map(Some).map_err(|why| {
        let remedy = format!("point it at clang {OLDEST} or later, or unset it");
        Error::user(format!("{setting} is set to '{}': {why}", value.display()), remedy)
    })
}

fn clang_in(folder: &Path) -> Option<PathBuf> {
    ["clang++", "clang"].iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// The entries of `folder` whose names start with `prefix`, highest version first.
fn versioned(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<(Vec<u32>, PathBuf)> = entries
        .filter_map(|entry| {
            let name = entry.file_name();
            let numbers =
                name.to_str()?.strip_prefix(prefix)?.split('.').map(|part| part.parse().ok());
            Some((numbers.collect::<Option<_>>()?, entry.path()))
        })
        .collect();
    found.sort_by(|a, b| b.cmp(a));
    found.into_iter().map(|(_, path)| path).collect()
}

struct Search<'a> {
    needs: &'a Needs,
    chosen_clang: Option<Compiler>,
    tried: Vec<String>,
}

impl Search<'_> {
    fn note(&mut self, place: &Path, outcome: String) {
        let line = format!("{}: {outcome}", place.display());
        if !self.tried.contains(&line) {
            self.tried.push(line);
        }
    }

    fn roots(&self) -> Vec<PathBuf> {
        if let Some((_, root)) = &self.needs.root {
            return vec![root.clone()];
        }
        let around_clang =
            self.chosen_clang.iter().flat_map(|clang| clang.path.ancestors().skip(2).take(3));
        let around_path = path_folders().into_iter().filter_map(|folder| {
            pip::root_behind(&folder.join("hipcc")).or_else(|| Some(folder.parent()?.to_owned()))
        });
        let likely = self
            .needs
            .hints
            .iter()
            .cloned()
            .chain(around_clang.map(Path::to_owned))
            .chain(variable("CONDA_PREFIX").map(PathBuf::from))
            .chain(around_path);
        let mut roots: Vec<_> = likely.filter(|root| root.join(HIP_HEADER).is_file()).collect();
        roots.extend(variable("CONDA_PREFIX").map(PathBuf::from));
        roots.push("/opt/rocm".into());
        roots.extend(versioned(Path::new("/opt"), "rocm-"));
        roots.extend(["/usr/local".into(), "/usr".into()]);
        roots
    }

    /// Of the clangs that can use the device libraries of `root`, the one that wrote them, or
    /// else the oldest.
    fn complete(&mut self, root: &Path) -> Option<Toolchain> {
        if let Some(clang) = self.chosen_clang.clone() {
            return self.pair(clang, root).map(|(_, toolchain)| toolchain);
        }
        // An installation that comes with a clang is not used with another.
        let mut own = ["lib/llvm/bin", "llvm/bin", "lib64/rocm/llvm/bin"]
            .map(|folder| root.join(folder))
            .into_iter();
        if let Some(folder) =
            own.find(|folder| folder.is_dir()).filter(|_| root != Path::new("/usr"))
        {
            let path = clang_in(&folder).unwrap_or_else(|| folder.join("clang++"));
            let clang = Compiler::examine(&path).map_err(|why| self.note(&path, why)).ok()?;
            return self.pair(clang, root).map(|(_, toolchain)| toolchain);
        }
        let mut folders = vec![root.join("lib64/rocm/llvm/bin"), root.join("lib/llvm/bin")];
        folders.extend(llvm_prefixes(root).map(|prefix| prefix.join("bin")));
        folders.push(root.join("bin"));
        let has_own = root != Path::new("/usr")
            && folders
                .iter()
                .any(|folder| clang_in(folder).is_some_and(|clang| !is_stand_in(&clang)));
        if !has_own && root != Path::new("/usr") {
            folders.extend(llvm_prefixes(Path::new("/usr")).map(|prefix| prefix.join("bin")));
        }
        let mut best: Option<(u32, Toolchain)> = None;
        let mut any = false;
        for path in folders
            .iter()
            .filter_map(|folder| clang_in(folder))
            .chain(on_path("clang++").filter(|_| !has_own))
        {
            any = true;
            let clang = Compiler::examine(&path).map_err(|why| self.note(&path, why));
            let Some((gap, toolchain)) = clang.ok().and_then(|clang| self.pair(clang, root)) else {
                continue;
            };
            if gap == 0 {
                return Some(toolchain);
            }
            if best.as_ref().is_none_or(|(best_gap, _)| gap < *best_gap) {
                best = Some((gap, toolchain));
            }
        }
        if !any {
            self.note(
                root,
                "has no clang in lib/llvm/bin, llvm/bin, lib/llvm-N/bin or bin, nor is one on PATH"
                    .into(),
            );
        }
        best.map(|(_, toolchain)| toolchain)
    }

    /// The toolchain of `clang` and `root`, and how much newer clang is than the device libraries.
    fn pair(&mut self, clang: Compiler, root: &Path) -> Option<(u32, Toolchain)> {
        if clang.own_lld().is_none()
            && (self.chosen_clang.is_none() || on_path("lld").next().is_none())
        {
            self.note(&clang.path, format!("has no lld beside it (package lld-{})", clang.version));
            return None;
        }
        // Libraries that the command does without still tell which clang belongs to this HIP.
        let found = self.device_libraries(&clang, root);
        let gap = found.as_ref().map_or(u32::MAX, |(version, _)| clang.version - version);
        let device_libraries = match self.needs.device_libraries {
            true => Some(found?.1),
            false => None,
        };
        Some((gap, Toolchain::of(clang, Some(root.to_owned()), device_libraries)))
    }

    /// The first folder of device libraries that `clang` can read, and the LLVM that wrote them.
    fn device_libraries(&mut self, clang: &Compiler, root: &Path) -> Option<(u32, PathBuf)> {
        let in_root =
            [vec![root.to_owned(), root.join("lib/llvm")], super::library_folders(root).into()]
                .concat();
        let beside_clang = [clang.resource_folder.clone(), clang.resource_folder.join("lib")];
        let beside_others =
            llvm_prefixes(root).flat_map(|prefix| versioned(&prefix.join("lib/clang"), ""));
        // A distribution has libraries for each of its clangs; other layouts have one set.
        let first = if root == Path::new("/usr") {
            [&beside_clang[..], &in_root[..]]
        } else {
            [&in_root[..], &beside_clang]
        };
        let installed =
            first.concat().into_iter().chain(beside_others).map(|base| base.join("amdgcn/bitcode"));
        let folders = match self
            .needs
            .library_folders
            .iter()
            .find(|folder| SAMPLES.iter().any(|name| folder.join(name).is_file()))
        {
            Some(given) => vec![given.clone()],
            None => installed.collect(),
        };
        for folder in folders {
            let Some(library) = SAMPLES.iter().find_map(|name| fs::read(folder.join(name)).ok())
            else {
                continue;
            };
            match fatbin::bitcode::llvm_version(&library) {
                Ok(version) if version <= clang.version => return Some((version, folder)),
                Ok(version) => self.note(
                    &folder,
                    format!("is from LLVM {version}, too new for clang {}", clang.version),
                ),
                Err(error) => self.note(&folder, error.to_string()),
            }
        }
        let outcome =
            format!("found no device libraries for it (amdgcn/bitcode) under {}", root.display());
        self.note(&clang.path, outcome + " (package rocm-device-libs)");
        None
    }
}

/// Debian's `lib/llvm-N`, newest first.
fn llvm_prefixes(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    versioned(&root.join("lib"), "llvm-").into_iter()
}

/// The supported clangs of this name: conda's, then the distribution's from the newest down.
pub(super) fn clangs(name: &str) -> impl Iterator<Item = Compiler> {
    let prefixes = variable("CONDA_PREFIX")
        .map(PathBuf::from)
        .into_iter()
        .chain(llvm_prefixes(Path::new("/usr")));
    let paths = prefixes.map(move |prefix| prefix.join("bin").join(name)).chain(on_path(name));
    paths.filter_map(|path| Compiler::examine(&path).ok())
}
