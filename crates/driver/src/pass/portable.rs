//! Passes in the shared cache. Under `-ffile-prefix-map`, a pass has a key in which the mapped
//! folders are only numbers, and gets that key if nothing that it read or made names them.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::Path;

use fatbin::Data;
use fatcc_engine::{Command, Entry, NoResult, Portable, Printed, Roots};

use crate::bytes::{Word, contains, os};
use crate::clang::{Cc1, Cc1Option, Class, Effect};
use crate::plan::Pass;

/// What stands before a file's name in clang's messages, at the start of a line.
const BEFORE_NAMES: [&str; 2] = ["\x1b[1m", "In file included from "];

/// A pass's messages and its output.
type Stored = Entry<Printed>;

pub(super) struct PortablePass {
    roots: Roots,
    commands: Vec<Command>,
}

impl PortablePass {
    pub fn new(pass: &Pass) -> Option<Self> {
        let roots = roots(&pass.cc1)?;
        let clang = Command::new(pass.cc1.program(), abstracted(&pass.cc1, &roots)?);
        Some(Self { roots, commands: [clang].into_iter().chain(pass.link.clone()).collect() })
    }
}

impl Portable for PortablePass {
    fn roots(&self) -> &Roots {
        &self.roots
    }

    fn commands(&self) -> &[Command] {
        &self.commands
    }

    fn for_any_folder(&self, entry: &Stored) -> Option<Stored> {
        let (roots, mut entry) = (&self.roots, entry.clone());
        entry.value.messages =
            with_names(&entry.value.messages, |rest| Some(roots.abstracted(os(rest))))?;
        (!names_root(&entry.value.messages, roots) && !files_name_root(&entry, roots))
            .then_some(entry)
    }

    /// A name that was not mapped on the other machine would be mapped here.
    fn for_this_folder(&self, mut entry: Stored) -> Result<Stored, NoResult> {
        let messages = with_names(&entry.value.messages, |rest| self.roots.concrete(os(rest)))
            .filter(|_| !files_name_root(&entry, &self.roots));
        entry.value.messages =
            messages.ok_or_else(|| NoResult::Miss("it names this folder".into()))?;
        Ok(entry)
    }
}

/// The folders that are mapped both in macros and in debug information.
fn roots(cc1: &Cc1) -> Option<Roots> {
    let pairs =
        |name: &'static str| cc1.options.iter().filter_map(move |option| option.name.after(name));
    let in_both = pairs("-fmacro-prefix-map=")
        .filter(|&pair| pairs("-fdebug-prefix-map=").any(|other| other == pair));
    // With a final slash the folder itself is not mapped, and compression would hide its name.
    let hides_names = cc1.find("--compress-debug-sections").is_some();
    let folders: Vec<OsString> = in_both
        .filter_map(|pair| {
            let old = pair.around(b'=')?.0.bytes();
            let folder =
                Path::new(os(old.strip_suffix(b"/").filter(|_| !hides_names).unwrap_or(old)));
            (folder.is_absolute() && !folder.bytes().ends_with(b"/") && folder.is_dir())
                .then(|| folder.into())
        })
        .collect();
    // Instrumentation takes in names that are not mapped, and sometimes only their hashes.
    let is_plain = cc1.causing(Effect::Instruments).is_none();
    let roots = Roots::new(folders).filter(|roots| is_plain && !roots.folders().is_empty())?;
    // Another map that matches the start of a root may win, and leave the rest of its name in the output.
    let cuts_into_root = |old: &OsStr| {
        let mut matched =
            roots.folders().iter().filter(|root| root.bytes().starts_with(old.bytes()));
        matched.any(|root| {
            !roots.abstracted(root).bytes().starts_with(roots.abstracted(old).bytes())
                || old.is_empty()
        })
    };
    let mut olds = pairs("-fmacro-prefix-map=")
        .chain(pairs("-fdebug-prefix-map="))
        .filter_map(|pair| pair.around(b'='));
    (!olds.any(|(old, _)| cuts_into_root(old))).then_some(roots)
}

/// The command's words. `None` if a root's name would have an effect that is not mapped.
fn abstracted(cc1: &Cc1, roots: &Roots) -> Option<Vec<OsString>> {
    let words = |option: &Cc1Option| -> Vec<OsString> {
        let name = option.name.around(b'=').map_or(&*option.name, |(name, _)| name);
        let ends = |end: &str| name.bytes().ends_with(end.as_bytes());
        match (option.class, option.value().around(b'=')) {
            (Class::Search(_) | Class::ForcedInclude, _) => {
                let spelling = option.name.bytes().strip_suffix(option.value().bytes());
                vec![spelling.map_or(&*option.name, os).into(), roots.abstracted(option.value())]
            }
            (_, Some((old, new))) if ends("-prefix-map") => {
                vec![name.into(), roots.abstracted(old), new.into()]
            }
            _ if ends("-compilation-dir") => vec![name.into(), roots.abstracted(option.value())],
            _ => option.words().cloned().collect(),
        }
    };
    let mut all: Vec<OsString> = cc1.options.iter().flat_map(words).collect();
    all.extend([cc1.language().into(), roots.abstracted(cc1.input().as_os_str())]);

    // Before 17, `__PRETTY_FUNCTION__` shows where a lambda is without the map.
    let maps_all = cc1.release()? >= 17;
    let searched = cc1
        .options
        .iter()
        .filter(|option| matches!(option.class, Class::Search(_) | Class::ForcedInclude));
    let mut places = searched.map(Cc1Option::value).chain([cc1.input().as_os_str()]);
    let is_safe = maps_all || !places.any(|place| names_root(place.bytes(), roots));
    (is_safe && !all.iter().any(|word| names_root(word.bytes(), roots))).then_some(all)
}

fn names_root(text: &[u8], roots: &Roots) -> bool {
    roots.folders().iter().any(|folder| contains(text, folder.bytes()))
}

/// `messages`, with `change` applied to each line from the file's name on.
fn with_names(messages: &[u8], change: impl Fn(&[u8]) -> Option<OsString>) -> Option<Vec<u8>> {
    let line = |line: &[u8]| {
        let mut rest = line.strip_prefix(b"\x1b[0m").unwrap_or(line);
        match BEFORE_NAMES.iter().find_map(|lead| rest.strip_prefix(lead.as_bytes())) {
            Some(named) => rest = named,
            None => return Some(line.to_vec()),
        }
        Some([&line[..line.len() - rest.len()], change(rest)?.bytes()].concat())
    };
    messages
        .split_inclusive(|&byte| byte == b'\n')
        .map(line)
        .collect::<Option<Vec<_>>>()
        .map(|lines| lines.concat())
}

/// Whether the output names a root, or a source does, in an `#include` or a `#line`.
fn files_name_root(entry: &Stored, roots: &Roots) -> bool {
    let read = entry.inputs.iter().flat_map(|inputs| &inputs.files).map(|file| &file.path);
    let own = read
        .filter(|path| path.is_relative() || names_root(path.bytes(), roots))
        .map(|path| Data::open(path).ok());
    let made = entry.artifacts.iter().map(|artifact| Data::from_file(artifact.file()).ok());
    own.chain(made)
        .any(|data| data.is_none_or(|data| streams_root(data.reader(), roots).unwrap_or(true)))
}

fn streams_root(mut reader: impl Read, roots: &Roots) -> std::io::Result<bool> {
    let overlap = roots.folders().iter().map(|folder| folder.len()).max().unwrap_or(0);
    let mut window = Vec::new();
    while reader.by_ref().take(1 << 20).read_to_end(&mut window)? > 0 {
        if names_root(&window, roots) {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(overlap));
    }
    Ok(false)
}
