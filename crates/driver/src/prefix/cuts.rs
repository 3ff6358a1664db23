//! The places at which the start of a source can be left to a snapshot.
//!
//! A snapshot reads the source's own leading directives, and its forks go on after them. Files
//! rarely begin with the same line, though, but often with the same header once their own is looked
//! into. Such a header is *hoisted*: read ahead of the files that include it, which then skip it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fatcc_engine::{Digest, Epoch, Key, Stamp};

use crate::bytes::Word;
use crate::clang::SearchKind;
use crate::headers::{
    BYTE_ORDER_MARK, Guard, Include, Scans, SearchPath, Step, StepKind, folder_of, lead,
};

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
    /// Before 17, clang spells a folder as it has first met it, so hoisting must not change that order.
    pub enters_other_folders: bool,
}

struct Walk<'a> {
    cutter: &'a Cutter<'a>,
    source_folder: &'a Path,
    cuts: Vec<Cut>,
    entered: HashSet<Stamp>,
    /// The headers that the source itself has included so far.
    included: Vec<PathBuf>,
}

impl Cutter<'_> {
    /// In the order of the text. The first has nothing of the source.
    pub fn cuts(&self, source: &Path, text: &[u8]) -> Vec<Cut> {
        let position = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let mut cut =
            Cut { position, last_header: "the toolchain's own headers".into(), ..Cut::default() };
        let source_folder = folder_of(source);
        let mut walk = Walk {
            cutter: self,
            source_folder,
            cuts: vec![cut.clone()],
            entered: HashSet::new(),
            included: Vec::new(),
        };
        for Step { kind, line, end } in lead(text, false) {
            match kind {
                StepKind::Include(include) => {
                    let Some(path) = walk.include(&include, &mut cut, vec![(source.into(), line)])
                    else {
                        break;
                    };
                    walk.included.push(path);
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
        cut: &mut Cut,
        chain: Vec<(PathBuf, u32)>,
    ) -> Option<PathBuf> {
        let Cutter { search, scans, epoch, enters_other_folders, .. } = *self.cutter;
        let includer = &chain.last().filter(|_| self.cuts.len() < MAX_CUTS)?.0;
        let (path, kind) = search.resolve(include, folder_of(includer))?;
        let header = scans.get(epoch, &path)?;
        // The headers below a system header are system headers, which hoisted ones would not be.
        let is_users = kind.is_none_or(|kind| kind < SearchKind::System);
        let may_enter = is_users
            && chain.len() < MAX_DEPTH
            && (enters_other_folders || !include.name.bytes().contains(&b'/'));
        if self.entered.insert(header.stamp) && may_enter {
            let mut inside = cut.clone();
            inside.open_files.push((path.clone(), header.stamp));
            self.enter(&path, inside, &chain);
        }

        // A snapshot's text stands in the source's folder, and must find the header under the same name.
        let finds_it = |include: &Include| {
            search
                .resolve(include, self.source_folder)
                .is_some_and(|found| found.0.as_os_str() == path.as_os_str() && found.1 == kind)
        };
        let by_path = Include { name: path.clone().into(), quoted: true };
        let is_writable = !path.bytes().iter().any(|byte| b"\\\"\n\r?".contains(byte));
        let include = [include]
            .into_iter()
            .chain(is_writable.then_some(&by_path))
            .find(|include| finds_it(include))?;
        if chain.len() > 1 {
            cut.hoisted.push((path.clone(), header.scan.guard.clone()?));
        }
        let repeats = self.included.iter().filter(|earlier| **earlier == path).count();
        let [a, b, c, d, ..] = Key::new("tag").text(&path).text(repeats.to_string()).finish().0;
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
        Some(path)
    }

    fn enter(&mut self, header: &Path, mut cut: Cut, chain: &[(PathBuf, u32)]) -> Option<()> {
        for Step { kind, line, .. } in lead(&std::fs::read(header).ok()?, true) {
            match kind {
                StepKind::Guard(name) => cut.open_guards.extend(name),
                StepKind::Include(include) => {
                    self.include(&include, &mut cut, [chain, &[(header.into(), line)]].concat())?;
                    self.cuts.push(cut.clone());
                }
                StepKind::Verbatim { .. } => break,
            }
        }
        Some(())
    }
}
