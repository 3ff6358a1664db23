//! Builds one precompiled header, once, however many compiles want it at the same moment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatcc_engine::{Artifact, Digest, Entry, Key, Lock, Slot};
use serde::{Deserialize, Serialize};

use super::common::{self, BuiltIn, Foundation};
use super::guard;
use super::prefix::Prefix;
use super::stack::{MAIN_FILE, Stack, is_clangs_wrapper};
use super::{Site, first_line};
use crate::bytes::{Word, joined, os, words};
use crate::clang::{self, Cc1, Class};
use crate::depfile;
use crate::error::Result;
use crate::headers::Reading;

/// What the cache knows of a prefix. Unless it is refused, the entry's artifacts are the file of
/// `annotations`, if there are any, and then the headers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Layer {
    pub refusal: Option<String>,
    pub renamed: Vec<(OsString, OsString)>,
    pub steering_files: Vec<Digest>,
    /// Of this layer and those below it.
    pub annotations: Vec<(String, Vec<u8>)>,
    /// Of the common layer: the macros that it started from.
    pub built_in: BTreeMap<Vec<u8>, Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// clang's own headers, for all GPUs.
    Common,
    /// The toolchain's headers, which are known to be safe. It brings the common layer with it.
    Toolchain,
    Project,
}

/// A layer to build on top of `below`.
#[derive(Clone, Copy)]
pub(super) struct Recipe<'a> {
    pub site: &'a Site<'a>,
    pub depth: Depth,
    pub below: &'a Stack,
    pub prefix: &'a Prefix,
    /// The command line's macros to leave out, so that compiles with other values can share it.
    pub pending_macros: &'a [Vec<u8>],
}

impl Recipe<'_> {
    fn is_toolchains(&self) -> bool {
        self.depth != Depth::Project
    }

    fn main_file(&self) -> PathBuf {
        self.prefix.folder.as_deref().unwrap_or(Path::new("/")).join(MAIN_FILE)
    }

    /// The pass's options without those that do not bear on the prefix.
    pub fn options(&self) -> Cc1 {
        let unwanted = |option: &clang::Cc1Option| match option.class {
            Class::UnitName | Class::FatBinary | Class::Library | Class::Action => true,
            Class::ForcedInclude => !is_clangs_wrapper(option),
            Class::Macro => self.pending_macros.iter().any(|name| name == option.macro_name()),
            _ => {
                self.depth == Depth::Common
                    && (option.name == "-target-cpu" || option.name == "-target-feature")
            }
        };
        let options =
            self.site.cc1.without(unwanted).reading(self.site.cc1.language(), self.main_file());
        match self.depth {
            Depth::Common => options.with(words!["-target-cpu", common::STAND_IN]),
            _ => options,
        }
    }

    /// The option that makes `text` the main file, and a folder for the job's outputs.
    pub fn main_file_holding(&self, text: &[u8]) -> Result<(Vec<OsString>, PathBuf)> {
        let folder = self.site.cx.engine.scratch_folder()?;
        fs_err::write(folder.join("main"), text)?;
        Ok((
            words!["-remap-file", joined(self.main_file(), joined(";", folder.join("main")))],
            folder,
        ))
    }

    pub fn key(&self) -> Digest {
        let key = Key::new("precompiled header").digest(self.site.tools).bytes(&self.prefix.text);
        let here = if self.is_toolchains() { None } else { std::env::current_dir().ok() };
        // A header knows the one below it by its path in the store.
        let store = self.site.cx.engine.cache().store().map(|store| store.root());
        self.below.apply(&self.options()).add_to(key).texts(here).texts(store).finish()
    }

    pub fn cached(&self) -> std::result::Result<Entry<Layer>, fatcc_engine::Miss> {
        self.site.cx.engine.cache().get(self.key())
    }

    pub fn cached_or_built(&self) -> Result<Entry<Layer>> {
        let Site { cx, .. } = self.site;
        let step = self.site.step();
        let Some(store) = cx.engine.cache().store() else {
            return self.build(self.foundation()?, cx.engine.slot());
        };
        let mut foundation = None;
        let lock_name = Key::new("build").text(store.root()).digest(self.key()).finish();
        loop {
            let miss = match self.cached() {
                Ok(entry) => {
                    cx.tally(step, None);
                    return Ok(entry);
                }
                Err(miss) => miss,
            };
            let ready = foundation.take().map_or_else(|| self.foundation(), Ok)?;
            // The slot comes first: a process that held the lock while it queued for a slot would
            // keep others, which have one to spare, from doing the work.
            let slot = cx.engine.slot();
            let Some(_lock) = slot.try_lock(lock_name) else {
                drop(slot);
                drop(Lock::take_any(&[lock_name]));
                foundation = Some(ready);
                continue;
            };
            if self.cached().is_ok() {
                continue;
            }
            cx.tally(step, Some(&miss));
            let mut entry = self.build(ready, slot)?;
            if !entry.inputs.is_empty() {
                cx.remember(step, self.key(), &mut entry);
            }
            return Ok(entry);
        }
    }

    fn foundation(&self) -> Result<Foundation> {
        Ok(match self.depth {
            Depth::Common => Foundation::default(),
            Depth::Toolchain => common::foundation(self)?,
            Depth::Project => Foundation { below: self.below.clone(), ..Foundation::default() },
        })
    }

    fn build(&self, foundation: Foundation, slot: Slot) -> Result<Entry<Layer>> {
        let Site { cx, subject, search, .. } = self.site;
        let Foundation { below, text, annotations } = foundation;
        let (main_file, folder) =
            self.main_file_holding(&[&text[..], &self.prefix.text].concat())?;
        let [header, listed, entered] =
            ["header.pch", "listed", "entered"].map(|name| folder.join(name));
        let options = self.options();
        let mut cc1 = below
            .apply(&options)
            .with(words!["-emit-pch", "-fno-pch-timestamp"])
            .with(clang::list_headers(&listed));
        // clang looks for the main file whenever it uses the header, unless the text is inside.
        // That is so for standard input, and can be asked for, but only for all files.
        let from_stdin = self.prefix.folder.is_none();
        cc1 = match from_stdin {
            true => cc1.reading(self.site.cc1.language(), "-"),
            false => cc1.with(main_file).with(words!["-fmodules-embed-all-files"]),
        };
        if !self.is_toolchains() {
            cc1 = cc1.with(words!["-header-include-file", entered]);
        } else if cc1.is_device() {
            // In the user's headers this could change which overload or specialisation is
            // chosen. In host code it changes the order of the library's functions.
            cc1 = cc1.with(words!["-fpch-instantiate-templates"]);
        }
        let mut job =
            clang::job(cx, format!("{subject}: precompile"), cc1.program(), cc1.args(&header))?;
        job.stdin = from_stdin.then(|| folder.join("main"));
        let finished = slot.run(&job)?;
        drop(slot);

        let mut entry = Entry::of(Layer::default(), Vec::new());
        let (true, Ok(listed)) = (finished.status.success(), std::fs::read(listed)) else {
            entry.value.refusal =
                Some(format!("clang cannot precompile it: {}", first_line(&finished.stderr)));
            return Ok(entry);
        };
        let mut files = below.other_files(depfile::parse(&listed));
        files.retain(|file| !file.ends_with("<stdin>") && !file.ends_with("-"));
        let reading =
            Reading::new(cx, &options, search, files, &[(options.input(), &self.prefix.text)]);
        let mut refusal = match finished.stderr.is_empty() {
            true => self.refusal_by_text(&reading),
            false => Some(format!("it has something to say: {}", first_line(&finished.stderr))),
        };
        let own = reading.scans().flat_map(|(.., scan)| scan.annotations.clone());
        entry.value.annotations = [below.annotations.clone(), annotations, own.collect()].concat();
        if !entry.value.annotations.is_empty() {
            let path = folder.join("annotations");
            fs_err::write(&path, self.annotating_text(&entry.value.annotations))?;
            entry.artifacts.push(Artifact::open(path)?);
        }
        entry.value.steering_files = reading.steering_files();
        match self.depth {
            Depth::Common => entry.value.built_in = BuiltIn::of(self)?.macros,
            Depth::Toolchain => {
                entry.artifacts.extend(below.top().cloned());
                entry.value.steering_files.extend(&below.steering_files);
            }
            Depth::Project => {}
        }
        entry.artifacts.push(Artifact::open(header)?);
        if refusal.is_none() && !self.is_toolchains() {
            refusal = match renamed_files(&std::fs::read(entered).unwrap_or_default()) {
                Some(renamed) => {
                    entry.value.renamed = renamed;
                    guard::objection(self, &self.below.and(entry.clone(), Vec::new()), &reading)?
                }
                None => Some("a file's name holds =, \\ or a quote".into()),
            };
        }
        match reading.record() {
            Ok(inputs) => {
                entry.inputs.push(Arc::new(inputs));
                entry.inputs.extend(below.inputs.into_iter().filter(|_| self.is_toolchains()));
            }
            Err(why) => refusal = Some(why.0),
        }
        if refusal.is_some() {
            entry.artifacts.clear();
        }
        entry.value.refusal = refusal;
        Ok(entry)
    }

    /// clang skips an `-include` that a header was built with, so each depth needs its own file.
    fn annotating_text(&self, annotations: &[(String, Vec<u8>)]) -> Vec<u8> {
        let mut text = vec![b'\n'; self.depth as usize];
        for (kind, name) in annotations {
            let pragma = format!("\n#pragma clang {kind}(");
            text.extend([b"#ifdef ", &name[..], pragma.as_bytes(), name, b")\n#endif\n"].concat());
        }
        text
    }

    fn refusal_by_text(&self, reading: &Reading) -> Option<String> {
        if let Err(why) = reading.check_repeatable() {
            return Some(why.0);
        }
        if let Some((name, ..)) = reading.scans().find(|(.., scan)| scan.asks_about_main_file) {
            return Some(format!("{} uses __BASE_FILE__ or __INCLUDE_LEVEL__", name.display()));
        }
        if self.depth == Depth::Common && reading.scans().any(|(.., scan)| scan.asks_about_gpu) {
            return Some("it asks what the GPU can do".into());
        }
        if !self.is_toolchains() {
            if let Some((name, ..)) = reading.scans().find(|(.., scan)| scan.has_fleeting_pragma) {
                return Some(format!("{} has a pragma that clang would forget", name.display()));
            }
            let pushed: i32 = reading.scans().map(|(.., scan)| scan.pushed_macros).sum();
            return (pushed != 0).then(|| "push_macro and pop_macro do not pair up".into());
        }
        let hip_headers = self.site.hip_root.map(|root| root.join("include"));
        let trusted: Vec<&Path> =
            self.site.search.toolchain_folders().chain(hip_headers.as_deref()).collect();
        let is_under = |file: &Path, resolve: fn(&Path) -> Option<PathBuf>| {
            resolve(file).is_some_and(|file| {
                trusted
                    .iter()
                    .filter_map(|folder| resolve(folder))
                    .any(|folder| file.starts_with(folder))
            })
        };
        let stranger = reading.dependencies().map(|file| &file.path).find(|file| {
            file.is_relative()
                || !(is_under(file, |path| Some(path.into()))
                    || is_under(file, |path| path.canonicalize().ok()))
        });
        stranger.map(|file| format!("{} stands in for a header of the toolchain", file.display()))
    }
}

/// From the names under which headers were entered, those that the precompiled header changes.
/// `None` if one cannot be restored with `-fmacro-prefix-map`.
fn renamed_files(entered: &[u8]) -> Option<Vec<(OsString, OsString)>> {
    let here = std::env::current_dir().ok()?;
    let mut renamed = Vec::new();
    for spelled in entered.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(os) {
        let absolute = here.join(spelled).components().collect::<PathBuf>().into_os_string();
        if absolute != spelled {
            absolute.bytes().iter().all(|byte| !b"=\\\"".contains(byte)).then_some(())?;
            renamed.push((absolute, spelled.to_owned()));
        }
    }
    renamed.sort();
    renamed.dedup();
    Some(renamed)
}
