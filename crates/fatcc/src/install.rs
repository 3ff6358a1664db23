//! `fatcc install`

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap_complete::Shell;
use fatcc_driver::{Error, Result};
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
    ("hip/FindHIP.cmake", include_str!("../../../cmake/hip/FindHIP.cmake")),
    ("hip/add-targets.cmake", include_str!("../../../cmake/hip/add-targets.cmake")),
    ("hip/keep-debug.cmake", include_str!("../../../cmake/hip/keep-debug.cmake")),
    ("hip/ask-fatcc.cmake", include_str!("../../../cmake/hip/ask-fatcc.cmake")),
    ("hip/hip-config.cmake", include_str!("../../../cmake/hip/hip-config.cmake")),
    ("hip/hip-config-version.cmake", VERSION_FILE),
    (
        "hip-lang/hip-lang-config.cmake",
        include_str!("../../../cmake/hip-lang/hip-lang-config.cmake"),
    ),
    ("hip-lang/hip-lang-config-version.cmake", VERSION_FILE),
];
const VERSION_FILE: &str = include_str!("../../../cmake/hip/hip-config-version.cmake");
/// A line for each file that was installed: its digest, a space and its path.
const MANIFEST: &str = "share/fatcc/installed";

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

pub fn run(prefix: &Path, mut command: clap::Command) -> Result<()> {
    let mut tree = essentials(Item::Program(fs_err::read(std::env::current_exe()?)?));
    let has_hiprtc = add_hiprtc(&mut tree)?;
    tree.insert(
        "share/doc/fatcc/LICENSE".into(),
        Item::File(include_str!("../../../LICENSE").into()),
    );
    for (shell, path) in [
        (Shell::Bash, "bash-completion/completions/fatcc"),
        (Shell::Zsh, "zsh/site-functions/_fatcc"),
        (Shell::Fish, "fish/vendor_completions.d/fatcc.fish"),
    ] {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut command, "fatcc", &mut text);
        tree.insert(format!("share/{path}"), Item::File(text));
    }
    let subcommands =
        command.get_subcommands().filter(|sub| !sub.is_hide_set() && sub.get_name() != "help");
    for page in subcommands.chain([&command]).cloned().map(clap_mangen::Man::new) {
        let mut text = Vec::new();
        page.render(&mut text)?;
        tree.insert(format!("share/man/man1/{}", page.get_filename()), Item::File(text));
    }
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
            include_str!("../../../cmake/hiprtc/hiprtc-config.cmake"),
        ),
        ("lib/cmake/hiprtc/hiprtc-config-version.cmake", VERSION_FILE),
    ];
    tree.extend(texts.map(|(name, text)| (name.into(), Item::File(text.into()))));
    Ok(true)
}

/// Checks every place first, so that a refusal changes nothing.
fn lay_out(prefix: &Path, tree: &Tree) -> Result<()> {
    let manifest = std::fs::read_to_string(prefix.join(MANIFEST)).unwrap_or_default();
    let earlier: BTreeMap<&str, &str> = manifest
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(digest, name)| (name, digest))
        .collect();
    let present = |name: &str| Item::at(&prefix.join(name)).map(|item| item.digest());
    let is_from_earlier = |name: &str| {
        present(name).is_some_and(|digest| earlier.get(name) == Some(&digest.as_str()))
    };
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
    let is_inside = |name: &str| {
        Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)))
    };
    for name in earlier
        .keys()
        .filter(|name| !tree.contains_key(**name) && is_inside(name) && is_from_earlier(name))
    {
        fs_err::remove_file(prefix.join(name))?;
    }
    let lines: String =
        tree.iter().map(|(name, item)| format!("{} {name}\n", item.digest())).collect();
    Item::File(lines.into()).write(&prefix.join(MANIFEST))
}
