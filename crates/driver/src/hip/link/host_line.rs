//! The host linker's command line: which files it reads, and what it reports about them.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};

use fatcc_engine::{Executor, write_output};

use crate::args::{Request, response};
use crate::bytes::{Word, contains, joined, os};
use crate::error::Result;

/// Options whose next argument may be a file that is not linked in.
const NOT_INPUTS: [&str; 9] = [
    "-o",
    "-R",
    "--just-symbols",
    "-Map",
    "-soname",
    "-h",
    "--exclude-libs",
    "-plugin",
    "-dynamic-linker",
];

/// The files that a linker with these arguments takes as inputs, in the order of clang's device link.
pub(super) fn input_files(args: Vec<OsString>) -> Result<Vec<PathBuf>> {
    let mut args = response::expand(args)?.into_iter();
    let (mut files, mut folders, mut libraries) = (Vec::new(), Vec::new(), Vec::new());
    let mut only_static = vec![false];
    while let Some(arg) = args.next() {
        let mut value = |short: &str, long: &str| {
            let rest = if arg == long {
                OsStr::new("")
            } else {
                arg.after(&format!("{long}=")).or(arg.after(short))?
            };
            if rest.is_empty() { args.next() } else { Some(rest.to_owned()) }
        };
        let is_static = only_static.last().copied().unwrap_or_default();
        if let Some(folder) = value("-L", "--library-path") {
            folders.push(PathBuf::from(folder));
        } else if let Some(name) = value("-l", "--library") {
            libraries.push((name, is_static));
        } else if NOT_INPUTS.iter().any(|option| arg == *option) {
            args.next();
        } else if !arg.begins("-") {
            files.push(PathBuf::from(arg));
        } else {
            match arg.to_str().unwrap_or_default().trim_start_matches('-') {
                "push-state" => only_static.push(is_static),
                "pop-state" => drop(only_static.pop()),
                mode @ ("Bstatic" | "static" | "dn" | "non_shared" | "r" | "Bdynamic" | "dy"
                | "call_shared") => {
                    only_static.pop();
                    only_static.push(!["Bdynamic", "dy", "call_shared"].contains(&mode));
                }
                _ => {}
            }
        }
    }
    let find = |(name, is_static): (OsString, bool)| {
        let with = |extension| joined(joined("lib", &name), extension);
        let names = match name.after(":") {
            Some(exact) => vec![exact.to_owned()],
            None if is_static => vec![with(".a")],
            None => vec![with(".so"), with(".a")],
        };
        folders
            .iter()
            .flat_map(|folder| names.iter().map(|name| folder.join(name)))
            .find(|path| path.is_file())
    };
    let (archives, objects): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.extension().is_some_and(|end| end == "a"));
    let mut all = [objects, libraries.into_iter().filter_map(find).collect(), archives].concat();
    let mut next = 0;
    while let Some(file) = all.get(next).cloned() {
        for name in named_by_script(&file) {
            let in_folders = || {
                [Path::new(""), file.parent().unwrap_or(&file)]
                    .into_iter()
                    .chain(folders.iter().map(PathBuf::as_path))
                    .map(|folder| folder.join(&name))
                    .find(|path| path.is_file())
            };
            let found =
                name.after("-l").map_or_else(in_folders, |library| find((library.into(), false)));
            all.extend(
                found.and_then(|path| path.canonicalize().ok()).filter(|path| !all.contains(path)),
            );
        }
        next += 1;
    }
    Ok(all)
}

/// The words of a linker script that stands for libraries, as `libc.so` does.
fn named_by_script(file: &Path) -> Vec<OsString> {
    let is_short = file.metadata().is_ok_and(|status| status.is_file() && status.len() < 1 << 16);
    let text = if is_short { std::fs::read(file).unwrap_or_default() } else { Vec::new() };
    if text.contains(&0)
        || text.starts_with(b"!<")
        || !(contains(&text, "INPUT") || contains(&text, "GROUP"))
    {
        return Vec::new();
    }
    let words = text.split(|byte| byte.is_ascii_whitespace() || b"(),\"".contains(byte));
    words.filter(|word| !word.is_empty()).map(|word| os(word).into()).collect()
}

/// The words that `-Wl,` and `-Xlinker` hand on.
fn linker_words(request: &Request) -> Vec<&OsStr> {
    let mut found = Vec::new();
    for (_, words) in request.options() {
        match (words, words[0].after("-Wl,")) {
            ([option, word], _) if option == "-Xlinker" => found.push(word.as_os_str()),
            (_, Some(list)) => found.extend(list.bytes().split(|&byte| byte == b',').map(os)),
            _ => {}
        }
    }
    found
}

/// A temporary file in the linker's dependency file would make every build link again.
pub(super) fn drop_temporary_dependencies(executor: &Executor, request: &Request) -> Result<()> {
    let words = linker_words(request);
    let named = words.iter().enumerate().rev().find_map(|(index, word)| {
        match word.after("--dependency-file")? {
            rest if rest.is_empty() => words.get(index + 1).copied(),
            rest => rest.after("="),
        }
    });
    let Some((path, Ok(text))) = named.map(|path| (path, std::fs::read(path))) else {
        return Ok(());
    };
    let scratch = executor.scratch_folder()?;
    let ours = scratch.parent().and_then(|folder| folder.file_name()).unwrap_or_default();
    let lines =
        text.split_inclusive(|&byte| byte == b'\n').filter(|line| !contains(line, ours.bytes()));
    Ok(write_output(path.as_ref(), |file| file.write_all(&lines.collect::<Vec<_>>().concat()))?)
}
