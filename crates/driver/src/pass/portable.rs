//! Passes that serve in other folders. Their key has numbers for two kinds of folder: those that
//! `-ffile-prefix-map` maps, and include folders from which no code is read, such as a build folder
//! with a header of settings. Nothing that the pass reads or makes may name them.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

use fatcc_engine::{
    Action, Command, Digest, Entry, InputFile, Inputs, Portable, Printed, Role, Roots, hash_file,
};

use super::job::PassJob;
use crate::bytes::{Word, contains, os};
use crate::clang::{Cc1, Cc1Option, Class, SearchKind};
use crate::headers::Scan;
use crate::plan::Pass;

/// What stands before a file's name in clang's messages, at the start of a line.
const BEFORE_NAMES: [&str; 2] = ["\x1b[1m", "In file included from "];

/// A pass's messages and its output.
type Stored = Entry<Printed>;

pub(super) struct PortablePass {
    roots: Roots,
    mapped: Vec<OsString>,
    /// It shows only once the pass has run whether code is read from them.
    searched: Vec<OsString>,
    key: Digest,
    /// Whether its own key has the working folder.
    is_from_here: bool,
}

impl PortablePass {
    pub fn new(job: &PassJob) -> Option<Self> {
        let (Pass { cc1, link, .. }, is_from_here) = (job.pass, job.is_found_from_here());
        job.has_known_options().then_some(())?;
        let mapped = mapped_folders(cc1).unwrap_or_default();
        let (places, others) = words(cc1, &mapped)?;
        let searched = searched_folders(cc1, mapped.folders(), &others);
        let roots = Roots::new([mapped.folders(), &searched].concat())
            .filter(|roots| is_from_here || !roots.folders().is_empty())?;
        let places = places.into_iter().map(|place| roots.abstracted(place));
        let commands = [Command::new(cc1.program(), places.chain(others))]
            .into_iter()
            .chain(link.clone())
            .collect();
        let mut action = Action { commands, ..job.action_in_any_folder().ok()? };
        if is_from_here {
            action.facts.push(hash_file(cc1.input()).ok()?.0);
        }
        Some(Self {
            roots,
            mapped: mapped.folders().into(),
            searched,
            key: action.key(),
            is_from_here,
        })
    }

    /// Those of `folders` that the output names, or a source does, in an `#include` or a `#line`.
    fn named<'f>(&self, entry: &Stored, folders: &[&'f OsString]) -> Option<Vec<&'f OsString>> {
        let is_own = |file: &&InputFile| {
            file.role == Role::Source
                || file.path.is_relative()
                || names_any(file.path.bytes(), self.roots.folders())
        };
        let read = files_of(entry).filter(is_own).map(|file| &*file.path);
        let mut named = Vec::new();
        for path in read
            .chain(entry.artifacts.iter().map(|artifact| artifact.path()))
            .filter(|_| !folders.is_empty())
        {
            let contents = fs_err::read(path).ok()?;
            named.extend(folders.iter().filter(|folder| contains(&contents, folder.bytes())));
        }
        Some(named)
    }
}

impl Portable for PortablePass {
    fn roots(&self) -> &Roots {
        &self.roots
    }

    fn key(&self) -> Digest {
        self.key
    }

    fn for_any_folder(&self, entry: &Stored) -> Option<Stored> {
        // Code can ask for its own file's name in ways that leave no trace.
        let has_code = |file: &InputFile| {
            fs_err::read(&file.path).map_or(true, |text| Scan::of(&text).has_code)
        };
        let gives_code = |folder: &&OsString| {
            files_of(entry).any(|file| file.path.starts_with(folder) && has_code(file))
        };
        let movable: Vec<_> =
            self.searched.iter().filter(|folder| !gives_code(folder)).chain(&self.mapped).collect();

        let mut entry = entry.clone();
        entry.value.messages =
            with_names(&entry.value.messages, |rest| Some(self.roots.abstracted(os(rest))))?;
        let named = self.named(&entry, &movable)?;
        let is_free = |folder: &OsString| {
            movable.contains(&folder)
                && !named.contains(&folder)
                && !contains(&entry.value.messages, folder.bytes())
        };
        (self.mapped.iter().all(is_free)
            && (self.is_from_here || self.roots.folders().iter().any(is_free)))
        .then_some(())?;
        let pins = Inputs::pinning(self.searched.iter().filter(|folder| !is_free(folder)));
        entry.inputs.insert(0, Arc::new(pins));
        Some(entry)
    }

    /// A name that was not mapped in the other folder would be mapped here.
    fn for_this_folder(&self, mut entry: Stored) -> Option<Stored> {
        entry.value.messages =
            with_names(&entry.value.messages, |rest| self.roots.concrete(os(rest)))?;
        self.named(&entry, &Vec::from_iter(&self.mapped))?.is_empty().then_some(entry)
    }
}

fn files_of(entry: &Stored) -> impl Iterator<Item = &InputFile> {
    entry.inputs.iter().flat_map(|inputs| &inputs.files)
}

/// The folders that are mapped both in macros and in debug information.
fn mapped_folders(cc1: &Cc1) -> Option<Roots> {
    let pairs =
        |name: &'static str| cc1.options.iter().filter_map(move |option| option.name.after(name));
    let in_both = pairs("-fmacro-prefix-map=")
        .filter(|&pair| pairs("-fdebug-prefix-map=").any(|other| other == pair));
    let folder = |pair: &OsStr| {
        let old = pair.around(b'=')?.0.bytes();
        let folder = Path::new(os(old.strip_suffix(b"/").unwrap_or(old)));
        (folder.is_absolute() && !folder.bytes().ends_with(b"/") && folder.is_dir())
            .then(|| folder.into())
    };
    let roots = Roots::new(in_both.filter_map(folder).collect())?;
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

/// The user's outermost include folders that are apart from the `mapped` ones, and that no other word names.
fn searched_folders(cc1: &Cc1, mapped: &[OsString], other_words: &[OsString]) -> Vec<OsString> {
    let is_users = |option: &&Cc1Option| matches!(option.class, Class::Search(kind) if kind < SearchKind::Toolchain);
    // Up to any `.`, `..` or doubled slash, so that every spelling of a path in it starts the same.
    let plain_start = |option: &Cc1Option| {
        let parts = option.value().bytes().strip_prefix(b"/")?.split(|&byte| byte == b'/');
        let parts = parts.take_while(|part| !matches!(*part, b"" | b"." | b".."));
        Some(os(&parts.flat_map(|part| [b"/", part].concat()).collect::<Vec<u8>>()).to_owned())
    };
    let mut folders: Vec<OsString> = Vec::new();
    for folder in cc1.options.iter().filter(is_users).filter_map(plain_start) {
        let overlaps = |other: &OsString| {
            Path::new(&folder).starts_with(other) || Path::new(other).starts_with(&folder)
        };
        let is_named = other_words.iter().any(|word| contains(word.bytes(), folder.bytes()));
        if !is_named
            && !mapped.iter().any(overlaps)
            && !folders.iter().any(|outer| Path::new(&folder).starts_with(outer))
            && Path::new(&folder).is_dir()
        {
            folders.retain(|inner| !overlaps(inner));
            folders.push(folder);
        }
    }
    folders
}

/// The places where the command looks for headers, and its other words with numbers for `mapped`.
/// `None` if a mapped folder's name would have an effect that is not mapped.
fn words<'c>(cc1: &'c Cc1, mapped: &Roots) -> Option<(Vec<&'c OsStr>, Vec<OsString>)> {
    let (mut places, mut others) = (Vec::new(), Vec::<OsString>::new());
    for option in &cc1.options {
        let name = option.name.around(b'=').map_or(&*option.name, |(name, _)| name);
        let ends = |end: &str| name.bytes().ends_with(end.as_bytes());
        match (option.class, option.value().around(b'=')) {
            (Class::Search(_) | Class::ForcedInclude, _) => {
                others.push(
                    option
                        .name
                        .bytes()
                        .strip_suffix(option.value().bytes())
                        .map_or(&*option.name, os)
                        .into(),
                );
                places.push(option.value());
            }
            (_, Some((old, new))) if ends("-prefix-map") => {
                others.extend([name.into(), mapped.abstracted(old), new.into()])
            }
            _ if ends("-compilation-dir") => {
                others.extend([name.into(), mapped.abstracted(option.value())])
            }
            _ => others.extend(option.words().cloned()),
        }
    }
    others.extend([cc1.language().into(), mapped.abstracted(cc1.input().as_os_str())]);
    let names_mapped = |word: &OsStr| names_any(word.bytes(), mapped.folders());
    let mut paths = places.iter().copied().chain([cc1.input().as_os_str()]);
    // Before 17, `__PRETTY_FUNCTION__` shows where a lambda is without the map.
    let maps_all = cc1.release()? >= 17;
    let shows = paths.any(|path| {
        if maps_all { names_mapped(&mapped.abstracted(path)) } else { names_mapped(path) }
    });
    (!shows && !others.iter().any(|word| names_mapped(word))).then_some((places, others))
}

fn names_any(text: &[u8], folders: &[OsString]) -> bool {
    folders.iter().any(|folder| contains(text, folder.bytes()))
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
