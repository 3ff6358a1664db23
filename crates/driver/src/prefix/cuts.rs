//! The places at which the start of a source can be left to a snapshot.
//!
//! A snapshot reads the source's own leading directives, and its forks go on after them. Files
//! rarely begin with the same line, though, but often with the same header once their own is looked
//! into. Such a header is *hoisted*: read ahead of the files that include it, which then skip it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fatcc_engine::{Digest, Epoch, Key, Stamp};

use crate::bytes::{Word, without_mark};
use crate::clang::SearchKind;
use crate::headers::{Found, Guard, Include, Scans, SearchPath, Step, StepKind, lead};

const MAX_DEPTH: usize = 8;
const MAX_CUTS: usize = 96;
/// Lower line numbers in a snapshot's text are the source's own. Higher ones each stand for an include.
pub(super) const FIRST_TAG: u32 = 1_000_000_000;

#[derive(Clone, Default)]
pub(super) struct Cut {
    /// They have the effect of the source's text up to the end of some `#include`.
    pub directives: Vec<Directive>,
    /// Where clang goes on in the source.
    pub position: usize,
    /// The headers in the middle of which the cut lies.
    pub open_files: Vec<(PathBuf, Stamp)>,
    /// Their guards, which the text would have defined by now.
    pub open_guards: Vec<Vec<u8>>,
    pub hoisted: Vec<(PathBuf, Guard)>,
    /// Whether the source's own macros or conditions are among the directives.
    pub has_verbatim: bool,
    /// What people are told that it reaches.
    pub last_header: String,
}

#[derive(Clone)]
pub(super) struct Directive {
    /// It starts with `#line`.
    pub text: Vec<u8>,
    /// For an include: that line's number, and the files and lines that lead to it in the text.
    pub origin: Option<(u32, Vec<(PathBuf, u32)>)>,
}

impl Cut {
    pub fn digest(&self) -> Digest {
        self.directives
            .iter()
            .fold(Key::new("cut"), |key, directive| key.bytes(&directive.text))
            .finish()
    }

    /// The directives that lead on from an earlier cut. Those that it has hoisted come to nothing.
    pub fn text_after(&self, earlier: &Self) -> Vec<u8> {
        let pairs = self.directives.iter().zip(&earlier.directives);
        let shared = pairs.take_while(|(own, other)| own.text == other.text).count();
        self.directives[shared..].iter().flat_map(|directive| directive.text.clone()).collect()
    }
}

pub(super) struct Cutter<'a> {
    pub scans: &'a Scans,
    pub epoch: &'a Epoch,
    pub search: &'a SearchPath,
    /// Only warnings about unused macros tell the main file's directives from a header's.
    pub takes_verbatim: bool,
    /// Not if the name in a directive can make a header, and those below it, system headers.
    pub hoists: bool,
    /// Before 17, clang spells a folder as it has first met it, so hoisting must not change that order.
    pub enters_other_folders: bool,
}

struct Walk<'a> {
    cutter: &'a Cutter<'a>,
    source: &'a Found,
    cuts: Vec<Cut>,
    entered: HashSet<Stamp>,
    /// The headers that the directives of any cut so far include.
    included: Vec<PathBuf>,
}

impl Cutter<'_> {
    /// In the order of the text. The first has nothing of the source.
    pub fn cuts(&self, source: &Path, text: &[u8]) -> Vec<Cut> {
        let position = text.len() - without_mark(text).len();
        let mut cut =
            Cut { position, last_header: "the toolchain's own headers".into(), ..Cut::default() };
        let main_file = Found { path: source.into(), place: None };
        let mut walk = Walk {
            cutter: self,
            source: &main_file,
            cuts: vec![cut.clone()],
            entered: HashSet::new(),
            included: Vec::new(),
        };
        for Step { kind, line, end } in lead(text, false) {
            match kind {
                StepKind::Include(include) => {
                    let chain = vec![(source.into(), line)];
                    if walk.include(&include, &main_file, &mut cut, chain).is_none() {
                        break;
                    }
                }
                StepKind::Verbatim { text, has_include }
                    if self.takes_verbatim && line < FIRST_TAG / 2 =>
                {
                    let text = [format!("#line {line}\n").into_bytes(), text].concat();
                    cut.directives.push(Directive { text, origin: None });
                    (cut.has_verbatim, cut.last_header) =
                        (true, format!("the block at line {line}"));
                    if !has_include {
                        cut.position = end;
                        continue;
                    }
                }
                _ => break,
            }
            cut.position = end;
            walk.cuts.push(cut.clone());
        }
        walk.cuts
    }
}

impl Walk<'_> {
    /// Adds the cuts inside a header, and extends `cut` past it. `chain` ends at the directive.
    fn include(
        &mut self,
        include: &Include,
        includer: &Found,
        cut: &mut Cut,
        chain: Vec<(PathBuf, u32)>,
    ) -> Option<()> {
        let Cutter { search, scans, epoch, hoists, enters_other_folders, .. } = *self.cutter;
        let found = search.resolve(include, includer).filter(|_| self.cuts.len() < MAX_CUTS)?;
        let (path, place) = (&found.path, search.place_of(&found));
        let header = scans.get(epoch, path)?;
        // The headers below a system header are system headers, which hoisted ones would not be.
        let is_users = place.is_none_or(|(kind, _)| *kind < SearchKind::System);
        let may_enter = hoists
            && is_users
            && chain.len() < MAX_DEPTH
            && (enters_other_folders || !include.name.bytes().contains(&b'/'));
        if self.entered.insert(header.stamp) && may_enter {
            let mut inside = cut.clone();
            inside.open_files.push((path.clone(), header.stamp));
            self.enter(&found, inside, &chain);
        }

        // A snapshot's text stands beside the source. From there it must find the header under the
        // same name, and at the same place of the search.
        let finds_it = |include: &&Include| {
            search.resolve(include, self.source).is_some_and(|again| {
                again.path.as_os_str() == path.as_os_str() && again.place == found.place
            })
        };
        let name = place.map_or(Some(&**path), |(_, folder)| path.strip_prefix(folder).ok());
        let name =
            name.filter(|name| !name.bytes().iter().any(|byte| b"\\\">\n\r?".contains(byte)));
        let others =
            [false, true].map(|quoted| name.map(|name| Include { name: name.into(), quoted }));
        let include = [include].into_iter().chain(others.iter().flatten()).find(finds_it)?;
        if chain.len() > 1 {
            cut.hoisted.push((path.clone(), header.scan.guard.clone()?));
        }
        let repeats = self.included.iter().filter(|earlier| *earlier == path).count();
        self.included.push(path.clone());
        let [a, b, c, d, ..] = Key::new("tag").text(path).text(repeats.to_string()).finish().0;
        let tag = FIRST_TAG + 1000 + u32::from_le_bytes([a, b, c, d]) % FIRST_TAG;
        let [open, close] = if include.quoted { ["\""; 2] } else { ["<", ">"] };
        let text = [
            format!("#line {tag}\n#include {open}").as_bytes(),
            include.name.bytes(),
            close.as_bytes(),
            b"\n",
        ]
        .concat();
        cut.directives.push(Directive { text, origin: Some((tag, chain)) });
        cut.last_header = path.display().to_string();
        Some(())
    }

    fn enter(&mut self, header: &Found, mut cut: Cut, chain: &[(PathBuf, u32)]) -> Option<()> {
        for Step { kind, line, .. } in lead(&std::fs::read(&header.path).ok()?, true) {
            match kind {
                // clang skips what a guard holds if an outer header has the same one.
                StepKind::Guard(Some(name)) if cut.open_guards.contains(&name) => break,
                StepKind::Guard(name) => cut.open_guards.extend(name),
                StepKind::Include(include) => {
                    let chain = [chain, &[(header.path.clone(), line)]].concat();
                    self.include(&include, header, &mut cut, chain)?;
                    self.cuts.push(cut.clone());
                }
                StepKind::Verbatim { .. } => break,
            }
        }
        Some(())
    }
}
