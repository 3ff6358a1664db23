//! What has gone wrong with a fork before, and would again.

use fatcc_engine::{Digest, Entry, Key, Work, statistics};
use fatcc_snapshot::NoFork;

#[derive(Clone, Copy)]
pub(super) enum Mishap {
    /// These tools do not take the library as a plugin.
    NoPlugin,
    /// This source's IR holds clang's own numbers for places in it, which differ in a fork.
    ShowsPositions,
    /// Its back end raises a warning at a place in the source itself.
    LooksUpSource,
}

impl Mishap {
    pub fn has_happened(self, work: &Work) -> bool {
        work.lane.executor.cache().get::<()>(self.key(work)).is_ok()
    }

    pub fn happens(self, work: &Work) -> NoFork {
        let _ = work.lane.executor.cache().put(self.key(work), &mut Entry::of((), Vec::new()));
        NoFork::Lost(match self {
            Self::NoPlugin => "clang does not take fatcc's plugin".into(),
            Self::ShowsPositions => "its IR has inline assembly, with clang's own positions".into(),
            Self::LooksUpSource => "its back end warns of a line that only the text has".into(),
        })
    }

    fn key(self, work: &Work) -> Digest {
        match self {
            Self::NoPlugin => Key::new("no plugin").digest(work.action.tools.digest).finish(),
            _ => Key::new("needs its text").bytes(&[self as u8]).digest(work.action.key()).finish(),
        }
    }
}

/// Explains and counts that a pass is compiled in this slower way.
pub(super) fn note_long_way(work: &Work, way: &str, why: impl std::fmt::Display) {
    let journal = &work.lane.executor.journal;
    journal.count(statistics::WITHOUT_SHORTCUT, &format!("compiled {way}"));
    journal.note(&work.action.label, way, why);
}
