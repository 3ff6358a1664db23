//! `fatcc install` and `fatcc uninstall`

mod manual;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fatcc_driver::{Error, Result, Settings};
use fatcc_engine::{Digest, Key, write_output};

const STAND_IN_FOLDER: &str = "libexec/fatcc";
const STAND_INS: [&str; 12] = [
    "hipcc",
    "hipconfig",
    "clang",
    "clang++",
    "amdclang",
    "amdclang++",
    "clang-offload-bundler",
    "roc-obj-ls",
    "roc-obj-extract",
    "hc-kernel-assemble",
    "cl_offline_compiler",
    "cl_offline_compiler.sh",
];
const CMAKE_FILES: [(&str, &str); 8] = [
    ("hip/FindHIP.cmake", include_str!("../../../../cmake/hip/FindHIP.cmake")),
    ("hip/add-targets.cmake", include_str!("../../../../cmake/hip/add-targets.cmake")),
    ("hip/keep-debug.cmake", include_str!("../../../../cmake/hip/keep-debug.cmake")),
    ("hip/ask-fatcc.cmake", include_str!("../../../../cmake/hip/ask-fatcc.cmake")),
    ("hip/hip-config.cmake", include_str!("../../../../cmake/hip/hip-config.cmake")),
    ("hip/hip-config-version.cmake", VERSION_FILE),
    (
        "hip-lang/hip-lang-config.cmake",
        include_str!("../../../../cmake/hip-lang/hip-lang-config.cmake"),
    ),
    ("hip-lang/hip-lang-config-version.cmake", VERSION_FILE),
];
const VERSION_FILE: &str = include_str!("../../../../cmake/hip/hip-config-version.cmake");
/// A line for each file that was installed: its digest, a space and its path.
const MANIFEST: &str = "share/fatcc/installed";
/// In a prefix that a package manager owns: the command that removes it.
const REMOVED_BY: &str = "share/fatcc/removed-by";

enum Item {
    File(Vec<u8>),
    Program(Vec<u8>),
    Link(PathBuf),
}

type Tree = BTreeMap<String, Item>;

impl Item {
    fn digest(&self) -> String {
        match self {
            Self::File(bytes) | Self::Program(bytes) => Digest::of(bytes),
            Self::Link(target) => Key::new("link").bytes(target.as_os_str().as_bytes()).finish(),
        }
        .to_string()
    }

    /// `None` if nothing is there.
    fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok()?;
        Some(
            std::fs::read_link(path)
                .map_or_else(|_| Self::File(std::fs::read(path).unwrap_or_default()), Self::Link),
        )
    }

    fn write(&self, path: &Path) -> Result<()> {
        path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        if path.is_symlink() || matches!(self, Self::Link(_)) {
            let _ = std::fs::remove_file(path);
        }
        match self {
            Self::Link(target) => fs_err::os::unix::fs::symlink(target, path)?,
            Self::File(bytes) | Self::Program(bytes) => write_output(path, |file| {
                file.set_permissions(PermissionsExt::from_mode(
                    if matches!(self, Self::File(_)) { 0o644 } else { 0o755 },
                ))?;
                file.write_all(bytes)
            })?,
        }
        Ok(())
    }
}

/// The prefix that this program is installed in, if it is.
pub fn own_prefix() -> Result<Option<PathBuf>> {
    let program = std::env::current_exe()?;
    Ok(program
        .ancestors()
        .nth(2)
        .filter(|prefix| prefix.join(MANIFEST).is_file())
        .map(Path::to_owned))
}

/// What CMake needs, around `program`.
fn essentials(program: Item) -> Tree {
    let mut tree = Tree::from([("bin/fatcc".into(), program)]);
    tree.extend(
        STAND_INS.map(|name| {
            (format!("{STAND_IN_FOLDER}/{name}"), Item::Link("../../bin/fatcc".into()))
        }),
    );
    tree.extend(
        CMAKE_FILES.map(|(name, text)| (format!("lib/cmake/{name}"), Item::File(text.into()))),
    );
    tree
}

/// Lays out the CMake packages, for this program where it is.
pub fn link_into(prefix: &Path) -> Result<()> {
    lay_out(prefix, &essentials(Item::Link(std::env::current_exe()?)))
}

pub fn run(prefix: &Path, command: &clap::Command) -> Result<()> {
    let mut tree = essentials(Item::Program(fs_err::read(std::env::current_exe()?)?));
    let has_hiprtc = add_hiprtc(&mut tree)?;
    tree.insert(
        "share/doc/fatcc/LICENSE".into(),
        Item::File(include_str!("../../../../LICENSE").into()),
    );
    tree.extend(
        manual::files(command)?
            .into_iter()
            .map(|(path, text)| (format!("share/{path}"), Item::File(text))),
    );
    lay_out(prefix, &tree)?;
    let stand_ins = prefix.join(STAND_IN_FOLDER);
    let mut out = std::io::stdout();
    writeln!(out, "Installed {}", prefix.join("bin/fatcc").display())?;
    if !has_hiprtc {
        writeln!(out, "libhiprtc.so was not beside this program, and is left out")?;
    }
    Ok(writeln!(
        out,
        "To have it answer to hipcc, clang++ and the other names, put {} on PATH",
        stand_ins.display()
    )?)
}

/// Whether the library was found: beside this program, or in its prefix.
fn add_hiprtc(tree: &mut Tree) -> Result<bool> {
    const LIBRARY: &str = "lib/fatcc/libhiprtc.so";
    let beside = std::env::current_exe()?.with_file_name("libhiprtc.so");
    let Ok(library) = std::fs::read(own_prefix()?.map_or(beside, |prefix| prefix.join(LIBRARY)))
    else {
        return Ok(false);
    };
    tree.insert(LIBRARY.into(), Item::File(library));
    tree.extend(
        (5..=7).map(|version| (format!("{LIBRARY}.{version}"), Item::Link("libhiprtc.so".into()))),
    );
    let description = format!(
        "libdir=${{pcfiledir}}/../fatcc\n\nName: fatcc-hiprtc\nDescription: Compiles HIP kernels at run time\nVersion: {}\n\
         Cflags: -D__HIP_PLATFORM_AMD__\nLibs: -L${{libdir}} -Wl,-rpath,${{libdir}} -lhiprtc\n",
        env!("CARGO_PKG_VERSION")
    );
    let texts = [
        ("lib/pkgconfig/hiprtc.pc", &*description),
        (
            "lib/cmake/hiprtc/hiprtc-config.cmake",
            include_str!("../../../../cmake/hiprtc/hiprtc-config.cmake"),
        ),
        ("lib/cmake/hiprtc/hiprtc-config-version.cmake", VERSION_FILE),
    ];
    tree.extend(texts.map(|(name, text)| (name.into(), Item::File(text.into()))));
    Ok(true)
}

/// Removes what was installed under `prefix` and has not been changed since.
pub fn uninstall(prefix: Option<PathBuf>, settings: &Settings) -> Result<()> {
    let prefix = prefix.or(own_prefix()?).ok_or_else(|| {
        Error::user(
            "this fatcc is not part of an installed prefix",
            "name the prefix; after `cargo install`, run `cargo uninstall fatcc`",
        )
    })?;
    if let Ok(command) = std::fs::read_to_string(prefix.join(REMOVED_BY)) {
        return Err(Error::user(
            format!("{} belongs to a package", prefix.display()),
            format!("run `{}`", command.trim()),
        ));
    }
    let (installed, mut out) = (manifest(&prefix), std::io::stdout());
    if installed.is_empty() {
        return Err(Error::user(
            format!("fatcc is not installed in {}", prefix.display()),
            "name the prefix that `fatcc install` was given",
        ));
    }
    for (name, digest) in &installed {
        match digest_at(&prefix, name) {
            Some(found) if found != *digest => {
                writeln!(out, "Kept {}, which has been changed", prefix.join(name).display())?
            }
            Some(_) => fs_err::remove_file(prefix.join(name))?,
            None => {}
        }
    }
    fs_err::remove_file(prefix.join(MANIFEST))?;
    // The prefix's own top folders stay: `bin` may be on PATH only for as long as it exists.
    for name in installed.keys().map(String::as_str).chain([MANIFEST]) {
        let folders = Path::new(name)
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.components().count() > 1);
        folders.for_each(|folder| _ = std::fs::remove_dir(prefix.join(folder)));
    }
    writeln!(out, "Removed fatcc from {}", prefix.display())?;
    let cache = settings
        .cache_folder
        .as_ref()
        .filter(|folder| folder.exists())
        .and_then(|_| settings.open_store().ok());
    Ok(cache.iter().try_for_each(|store| {
        writeln!(out, "Its cache is still in {}, which you can delete", store.root().display())
    })?)
}

/// The digest of each file that was installed, by its path in the prefix.
fn manifest(prefix: &Path) -> BTreeMap<String, String> {
    let is_inside = |name: &str| {
        Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)))
    };
    let text = std::fs::read_to_string(prefix.join(MANIFEST)).unwrap_or_default();
    let lines =
        text.lines().filter_map(|line| line.split_once(' ')).filter(|(_, name)| is_inside(name));
    lines.map(|(digest, name)| (name.into(), digest.into())).collect()
}

fn digest_at(prefix: &Path, name: &str) -> Option<String> {
    Item::at(&prefix.join(name)).map(|item| item.digest())
}

/// Checks every place first, so that a refusal changes nothing.
fn lay_out(prefix: &Path, tree: &Tree) -> Result<()> {
    let (earlier, present) = (manifest(prefix), |name: &str| digest_at(prefix, name));
    let is_from_earlier =
        |name: &str| present(name).is_some_and(|digest| earlier.get(name) == Some(&digest));
    let is_in_the_way = |name: &str, item: &Item| {
        present(name).is_some_and(|digest| digest != item.digest()) && !is_from_earlier(name)
    };
    let mut foreign: Vec<&str> = tree
        .iter()
        .filter(|(name, item)| is_in_the_way(name, item))
        .map(|(name, _)| name.as_str())
        .collect();
    foreign.extend((earlier.is_empty() && present(MANIFEST).is_some()).then_some(MANIFEST));
    if !foreign.is_empty() {
        let cause = format!(
            "{} has files that fatcc did not install, or that were changed since:\n  {}",
            prefix.display(),
            foreign.join("\n  ")
        );
        return Err(Error::user(cause, "move them away, or choose another prefix"));
    }
    for (name, item) in tree.iter().filter(|(name, item)| present(name) != Some(item.digest())) {
        item.write(&prefix.join(name))?;
    }
    for name in earlier.keys().filter(|name| !tree.contains_key(*name) && is_from_earlier(name)) {
        fs_err::remove_file(prefix.join(name))?;
    }
    let lines: String =
        tree.iter().map(|(name, item)| format!("{} {name}\n", item.digest())).collect();
    Item::File(lines.into()).write(&prefix.join(MANIFEST))
}
