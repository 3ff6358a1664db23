//! The places at which the start of a translation unit can be cut off and precompiled.
//!
//! Files rarely begin with the same line, but they often begin with the same header once their own
//! is looked into. So the walk goes down through the leading includes of each header as well.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fatcc_engine::{Digest, Stamp};

use crate::bytes::Word;
use crate::clang::SearchKind;
use crate::context::Context;
use crate::headers::{Include, Lead, SearchPath, folder_of};

const MAX_DEPTH: usize = 8;
const MAX_CUTS: usize = 64;

/// Directives that have the effect of the unit's text up to the end of some `#include`.
#[derive(Clone, Default)]
pub(super) struct Prefix {
    pub text: Vec<u8>,
    /// Where `text` must stand for its quoted includes to find their files under the same names.
    pub folder: Option<PathBuf>,
    /// The files that `text` includes.
    pub headers: Vec<PathBuf>,
    /// The macros that `text` sets.
    pub macros: Vec<Vec<u8>>,
    /// The include guards of `open_files`. They are defined at the cut, but not by `text`.
    pub guards: Vec<Vec<u8>>,
    /// The files in the middle of which the cut lies.
    pub open_files: Vec<Digest>,
}

/// All cuts, shortest first. `lead` is the main file's; `forced` are the user's `-include`s.
pub(super) fn cuts(
    cx: &Context,
    search: &SearchPath,
    main: &Path,
    lead: &[Lead],
    forced: Vec<Lead>,
) -> Vec<Prefix> {
    let mut walk = Walk { cx, search, cuts: Vec::new(), entered: HashSet::new() };
    let open_files =
        cx.sources.get(cx.engine.epoch(), main).map(|source| source.digest).into_iter().collect();
    let start = Prefix { open_files, ..Prefix::default() };
    if let Some(after_forced) = walk.lead(&forced, Path::new("."), start, 0) {
        walk.lead(lead, folder_of(main), after_forced, 0);
    }
    walk.cuts
}

struct Walk<'a> {
    cx: &'a Context,
    search: &'a SearchPath,
    cuts: Vec<Prefix>,
    entered: HashSet<Stamp>,
}

impl Walk<'_> {
    /// Adds the cuts in one file's lead. Returns the prefix at its end, if it can be followed that far.
    fn lead(
        &mut self,
        lead: &[Lead],
        folder: &Path,
        mut prefix: Prefix,
        depth: usize,
    ) -> Option<Prefix> {
        for directive in lead {
            match directive {
                Lead::Guard(name) => prefix.guards.push(name.clone()),
                Lead::Macro { name, line } => {
                    prefix.macros.push(name.clone());
                    prefix.text.extend([line, &b"\n"[..]].concat());
                }
                Lead::Include(include) => self.include(include, folder, &mut prefix, depth)?,
            }
        }
        Some(prefix)
    }

    fn include(
        &mut self,
        include: &Include,
        folder: &Path,
        prefix: &mut Prefix,
        depth: usize,
    ) -> Option<()> {
        let (path, kind) = self.search.resolve(include, folder)?;
        let source = self.cx.sources.get(self.cx.engine.epoch(), &path)?;
        let is_users = kind.is_none_or(|kind| kind < SearchKind::System);
        if self.entered.insert(source.stamp) && is_users && depth < MAX_DEPTH {
            let mut inside = prefix.clone();
            inside.open_files.push(source.digest);
            self.lead(&source.scan.lead, folder_of(&path), inside, depth + 1);
        }

        // Angle brackets, where they find the same file, let files in any folder share the prefix.
        let needs_quotes = kind.is_none_or(|kind| kind == SearchKind::Quote);
        let name = include.name.bytes();
        if self.cuts.len() >= MAX_CUTS || name.iter().any(|byte| b"\">\n".contains(byte)) {
            return None;
        }
        // `-remap-file` cannot take a name with a semicolon.
        if needs_quotes && folder.bytes().contains(&b';') {
            return None;
        }
        if needs_quotes && prefix.folder.get_or_insert_with(|| folder.into()).as_os_str() != folder
        {
            return None;
        }
        let [open, close] = if needs_quotes { *b"\"\"" } else { *b"<>" };
        prefix.text.extend([b"#include ", &[open][..], name, &[close, b'\n']].concat());
        prefix.headers.push(path);
        self.cuts.push(prefix.clone());
        Some(())
    }
}
