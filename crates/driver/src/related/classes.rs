//! Which GPUs are the same to LLVM, by its own tables. A test derives these lists from each release.

use std::ops::RangeInclusive;

use fatbin::Processor;

use crate::bytes::Word;
use crate::clang::{Cc1, Cc1Option, first_unknown};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Optimiser,
    /// GPUs that share this share the stages before it, if their IR is equal.
    CodeGeneration,
}

/// These have the same features and the same scheduling, in these releases.
const SAME_CODE: [(RangeInclusive<u32>, &str); 9] = [
    (15..=23, "gfx900 gfx902 gfx909 gfx90c"),
    (19..=19, "gfx940 gfx941"),
    (15..=23, "gfx1011 gfx1012"),
    (15..=23, "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036"),
    (15..=15, "gfx1100 gfx1102 gfx1103"),
    (19..=23, "gfx1150 gfx1152"),
    (23..=23, "gfx1153 gfx1154"),
    (23..=23, "gfx1170 gfx1171 gfx1172"),
    (19..=23, "gfx1200 gfx1201"),
];

/// In LLVM's source, only instruction selection asks for the first, and only the pass that inserts
/// waits for the second. The rest of gfx11 differs in its registers, which the optimiser counts.
const UNSEEN_BY_OPTIMISER: &str = "-user-sgpr-init16-bug,-point-sample-accel";

/// These differ in no other features.
const SAME_OPTIMISER: [(RangeInclusive<u32>, &str); 3] = [
    (21..=23, "gfx1100 gfx1101"),
    (21..=23, "gfx1102 gfx1103"),
    (21..=23, "gfx1150 gfx1152 gfx1153 gfx1154"),
];

impl Stage {
    /// The features that make no difference to it, as LLVM is told to do without them.
    pub(super) fn ignored_features(self) -> &'static str {
        if self == Self::Optimiser { UNSEEN_BY_OPTIMISER } else { "" }
    }
}

/// An AMD GPU, as one release of LLVM knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gpu {
    pub name: &'static str,
    pub release: u32,
}

impl Gpu {
    pub fn named(name: &str, release: u32) -> Option<Self> {
        Processor::named(name).map(|known| Self { name: known.name, release })
    }

    /// `None` also under an option that is not known to treat related GPUs alike.
    pub fn of(cc1: &Cc1) -> Option<Self> {
        let gpu = Self::named(cc1.find("-target-cpu")?.value().to_str()?, cc1.release()?)?;
        // Each kernel's header names the GPU in that version.
        let is_version_2 = cc1
            .options
            .iter()
            .flat_map(Cc1Option::words)
            .any(|word| word.bytes().ends_with(b"code-object-version=2"));
        (cc1.is_device() && !is_version_2 && first_unknown(cc1).is_none()).then_some(gpu)
    }

    /// Those that share this stage with it, itself included.
    pub fn class(self, stage: Stage) -> Vec<Self> {
        let wider = SAME_OPTIMISER.into_iter().filter(|_| stage == Stage::Optimiser);
        let mut rows =
            wider.chain(SAME_CODE).filter(|(releases, _)| releases.contains(&self.release));
        let row = rows.find(|(_, names)| names.split(' ').any(|name| name == self.name));
        row.map_or(self.name, |(_, names)| names)
            .split(' ')
            .map(|name| Self { name, ..self })
            .collect()
    }

    /// `__gfx90a__`
    pub fn macro_name(self) -> String {
        format!("__{}__", self.name)
    }

    /// The end of the path of the device library that holds its ISA version.
    pub fn library(self) -> String {
        format!("/oclc_isa_version_{}.bc", &self.name["gfx".len()..])
    }

    /// 9010 for gfx90a.
    pub fn isa_version(self) -> Option<u32> {
        let (major, rest) = self.name["gfx".len()..].split_at(self.name.len() - "gfx00".len());
        let last_two = u32::from_str_radix(rest, 16).ok()?;
        Some(major.parse::<u32>().ok()? * 1000 + last_two / 16 * 100 + last_two % 16)
    }
}
