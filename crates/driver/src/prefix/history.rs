//! What has lately been compiled with one pass's options. It says which snapshots are worth making,
//! and no result depends on it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use fatcc_engine::{Cache, Digest, Entry, Key};
use serde::{Deserialize, Serialize};

use crate::bytes::{Word, contains};
use crate::clang::{Cc1, Class};

const SOURCES_KEPT: usize = 24;
/// After this many sources in a row with options of their own, the next is expected to be like them.
const LONERS_TRIED: usize = 2;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct History {
    /// The latest first.
    sources: Vec<Compiled>,
    /// The last command's macros, each with a digest of its options.
    macros: Option<BTreeMap<Vec<u8>, Digest>>,
    /// Macros that have differed between commands, and those of them that a prefix turned out to use.
    varying: BTreeSet<Vec<u8>>,
    mentioned: BTreeSet<Vec<u8>>,
    /// The key of the snapshot that was used last.
    pub last_snapshot: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
struct Compiled {
    path: OsString,
    text: Digest,
    cuts: Vec<Digest>,
}

impl History {
    pub fn load(cache: &Cache, key: Digest) -> Self {
        cache.get(key).map(|entry| entry.value).unwrap_or_default()
    }

    pub fn save(&self, cache: &Cache, key: Digest) {
        let _ = cache.put(key, &mut Entry::of(self, Vec::new()));
    }

    /// Takes note of a command's macros. Returns those of them to define after the prefix, so that
    /// commands with other values share its snapshots.
    pub fn late_macros(
        &mut self,
        cc1: &Cc1,
        is_mentioned: impl Fn(&[u8]) -> bool,
    ) -> BTreeSet<Vec<u8>> {
        let mut macros: BTreeMap<Vec<u8>, Digest> = BTreeMap::new();
        for option in cc1.of_class(Class::Macro) {
            let digest = macros.entry(option.macro_name().into()).or_default();
            *digest = Key::new("macro").digest(*digest).texts(option.words()).finish();
        }
        let before = self.macros.replace(macros.clone()).unwrap_or_else(|| macros.clone());
        for name in
            macros.keys().chain(before.keys()).filter(|&name| macros.get(name) != before.get(name))
        {
            if self.varying.insert(name.clone()) && is_mentioned(name) {
                self.mention(name);
            }
        }
        // clang does something of its own with these on a command line.
        let is_odd = |name: &[u8]| {
            let mut values = cc1
                .of_class(Class::Macro)
                .filter(|option| option.macro_name() == name)
                .map(|option| option.value().bytes());
            // Without a unit ID, it hashes the macros in place of one.
            cc1.find("-cuid=").is_none()
                || name.is_empty()
                || !name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
                || values.any(|value| {
                    value.trim_ascii_end().ends_with(b"\\")
                        || ["\n", "\r", "/*", "??", "R\""].iter().any(|sign| contains(value, sign))
                })
        };
        macros
            .into_keys()
            .filter(|name| {
                self.varying.contains(name) && !self.mentioned.contains(name) && !is_odd(name)
            })
            .collect()
    }

    /// Whether a snapshot is unlikely to be used again, as in a build of many one-file programs.
    /// Ask before the visit.
    pub fn expects_no_reuse(&self, cache: &Cache, cc1: &Cc1) -> bool {
        let key = Key::new("loners").text(cc1.processor().unwrap_or_default()).finish();
        let before: Vec<OsString> = cache.get(key).map(|entry| entry.value).unwrap_or_default();
        let source = std::path::absolute(cc1.input()).unwrap_or_default().into_os_string();
        let mut loners = if self.sources.is_empty() { before.clone() } else { Vec::new() };
        let is_expected = loners.len() >= LONERS_TRIED;
        if self.sources.is_empty() && !is_expected && !loners.contains(&source) {
            loners.push(source);
        }
        if loners != before {
            let _ = cache.put(key, &mut Entry::of(loners, Vec::new()));
        }
        is_expected
    }

    pub fn mention(&mut self, name: &[u8]) {
        self.mentioned.insert(name.into());
    }

    /// Takes note of a source. Returns the last of its cuts that another source has had, and
    /// whether it is being edited behind its last cut.
    pub fn visit(&mut self, path: &Path, text: Digest, cuts: &[Digest]) -> (usize, bool) {
        let own = self
            .sources
            .iter()
            .position(|source| source.path == path)
            .map(|index| self.sources.remove(index));
        let is_shared = |cut: &Digest| self.sources.iter().any(|source| source.cuts.contains(cut));
        let shared = cuts.iter().rposition(is_shared).unwrap_or(0);
        self.sources.insert(0, Compiled { path: path.into(), text, cuts: cuts.into() });
        self.sources.truncate(SOURCES_KEPT);
        (shared, own.is_some_and(|own| own.text != text && own.cuts.last() == cuts.last()))
    }
}
