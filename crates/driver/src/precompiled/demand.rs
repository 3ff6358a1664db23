//! Whether a prefix is worth precompiling: only if it is large, and keeps coming back unchanged.
//!
//! Nothing here affects a result, so headers are followed by their text alone, conditions ignored.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::PathBuf;

use fatcc_engine::{Digest, Entry, Key};
use serde::{Deserialize, Serialize};

use super::Site;
use super::prefix::Prefix;
use super::stack::Stack;
use crate::bytes::{Word, contains};
use crate::depfile::spelling;
use crate::headers::{Include, folder_of};

/// Below this, loading one more layer costs about as much as parsing the text.
const SMALLEST: u64 = 64 << 10;
/// Building and checking a layer costs about as much as parsing its text three times. A prefix
/// with this much of a project's or a GPU library's text is bet on as soon as it comes back.
const LARGE: u64 = 256 << 10;
const VISITS_BEFORE_SMALL_IS_BUILT: u32 = 3;
/// In a parallel build, a large prefix is bet on at first sight if this many of the sources beside
/// the file start with it, among the few that are looked at.
const NEIGHBOURS_THAT_SHARE: usize = 4;
const NEIGHBOURS_LOOKED_AT: usize = 8;

#[derive(Serialize, Deserialize)]
enum History {
    Visits(u32),
    Refused(String),
}

/// The text that ever longer prefixes add to the headers that are precompiled already.
pub(super) struct Growth<'a> {
    site: &'a Site<'a>,
    known: HashSet<PathBuf>,
    counted: HashSet<Digest>,
    followed: HashSet<Include>,
    contents: Key,
    size: u64,
    /// Without the standard library, of whose text most is under conditions that are false.
    own_size: u64,
    /// The cuts of some sources in the same folder.
    neighbours: OnceCell<Vec<Vec<Prefix>>>,
}

/// A prefix in its present contents.
pub(super) struct Visit {
    key: Digest,
    pub is_due: bool,
}

impl<'a> Growth<'a> {
    pub fn beyond(site: &'a Site, stack: &Stack) -> Self {
        let known = stack.files().map(|file| file.path.clone()).collect();
        Self {
            site,
            known,
            counted: HashSet::new(),
            followed: HashSet::new(),
            contents: Key::new("visits"),
            size: 0,
            own_size: 0,
            neighbours: OnceCell::new(),
        }
    }

    /// Counts a visit to `prefix`, which must contain those before it, if it is large enough.
    pub fn visit(&mut self, prefix: &Prefix, layer_key: Digest) -> Option<Visit> {
        self.add(prefix.headers.clone());
        if self.size < SMALLEST {
            return None;
        }
        let key = self.contents.clone().digest(layer_key).finish();
        let visits = match self.site.cx.engine.cache().get(key).map(|entry| entry.value) {
            Ok(History::Refused(why)) => {
                self.site.explain_refusal(prefix, &why);
                return None;
            }
            Ok(History::Visits(visits)) => visits,
            Err(_) => 0,
        };
        let is_due = match self.own_size >= LARGE {
            true => visits >= 1 || self.neighbours_share(prefix),
            false => visits >= VISITS_BEFORE_SMALL_IS_BUILT,
        };
        let visit = Visit { key, is_due };
        if !is_due {
            visit.note(self.site, History::Visits(visits + 1));
        }
        Some(visit)
    }

    fn neighbours_share(&self, prefix: &Prefix) -> bool {
        let Site { cx, cc1, .. } = self.site;
        let find = || {
            let entries = std::fs::read_dir(folder_of(cc1.input())).into_iter().flatten().flatten();
            let paths = entries.map(|entry| cc1.input().with_file_name(entry.file_name()));
            let sources = paths
                .filter(|path| path != cc1.input() && path.extension() == cc1.input().extension());
            let cuts = |path: PathBuf| {
                Some(self.site.cuts(&path, &cx.sources.get(cx.engine.epoch(), &path)?.scan.lead))
            };
            sources.take(NEIGHBOURS_LOOKED_AT).filter_map(cuts).collect()
        };
        let shares = |cuts: &&Vec<Prefix>| cuts.iter().any(|cut| cut.text == prefix.text);
        cx.engine.is_in_parallel_build()
            && self.neighbours.get_or_init(find).iter().filter(shares).count()
                >= NEIGHBOURS_THAT_SHARE
    }

    fn add(&mut self, mut pending: Vec<PathBuf>) {
        let Site { cx, search, .. } = self.site;
        while let Some(path) = pending.pop() {
            let is_new = self.known.insert(spelling(&path).to_owned());
            let Some(source) = is_new.then(|| cx.sources.get(cx.engine.epoch(), &path)).flatten()
            else {
                continue;
            };
            // The same file under ever longer names, through `../` or a link, must not count again.
            if !self.counted.insert(source.digest) {
                continue;
            }
            self.contents = self.contents.clone().digest(source.digest);
            self.size += source.stamp.size();
            self.own_size += if contains(path.bytes(), "/c++/") { 0 } else { source.stamp.size() };
            for include in &source.scan.includes {
                if include.quoted || self.followed.insert(include.clone()) {
                    pending
                        .extend(search.resolve(include, folder_of(&path)).map(|(found, _)| found));
                }
            }
        }
    }
}

impl Visit {
    pub fn refuse(&self, site: &Site, why: String) {
        self.note(site, History::Refused(why));
    }

    fn note(&self, site: &Site, value: History) {
        let _ = site.cx.engine.cache().put(self.key, &mut Entry::of(value, Vec::new()));
    }
}
