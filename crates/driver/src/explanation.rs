//! The words in a command's record, and the one line for each file that `FATCC_EXPLAIN=1` makes of it.

use std::collections::BTreeMap;
use std::time::Duration;

use fatcc_engine::Events;

/// The topics of notes.
pub mod topics {
    pub use fatcc_engine::topics::*;

    pub const LEFT_TO_CLANG: &str = "left to clang";
    pub const FROM_TEXT: &str = "from the text";
    pub const PLAIN_PROCESS: &str = "as a plain process";
    pub const ONE_PIECE: &str = "in one piece";
    pub const UNTESTED: &str = "untested";
    pub const VERIFIED: &str = "verified";
    /// The source starts with this header, but behind others that no other source starts with.
    pub const UNSHARED_HEADER: &str = "unshared header";
}

/// The stage of a batch of kernels, whose name has a detail. Those of a pass can run side by side.
pub const KERNEL_BATCH: &str = "code generation";
/// The stages that clang would not have, and that serve many files.
pub const PREPARATIONS: [&str; 4] = ["plan", "fingerprint", "start-up", "probe"];
/// The subject of the job that links a program.
pub const THE_LINK: &str = "the link";
/// Of the different notes on one topic.
const MOST_SHOWN: usize = 2;

/// The file and the target in a subject such as `k.hip [gfx90a]`.
pub fn file_and_target(subject: &str) -> (&str, Option<&str>) {
    match subject.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        Some(("", target)) => ("the device link", Some(target)),
        Some((file, target)) if file.ends_with(' ') => (file.trim_end(), Some(target)),
        _ => (subject, None),
    }
}

#[derive(Default)]
struct File<'a> {
    cpu: Duration,
    saved: Duration,
    /// How often each kind of work was not done again.
    reused: BTreeMap<&'a str, usize>,
    /// For each topic and text, the targets that it is about.
    notes: BTreeMap<&'a str, BTreeMap<&'a str, Vec<&'a str>>>,
    targets: Vec<&'a str>,
}

/// Each file's name, and what has become of it.
pub(crate) fn lines(events: &Events) -> Vec<(&str, String)> {
    let mut files = BTreeMap::<&str, File>::new();
    for saving in &events.savings {
        let (name, target) = file_and_target(&saving.subject);
        let file = files.entry(name).or_default();
        file.saved += saving.cpu;
        file.targets.extend(target);
        *file.reused.entry(&saving.name).or_default() += 1;
    }
    for note in events.notes.iter().filter(|note| note.topic != topics::UNSHARED_HEADER) {
        let (name, target) = file_and_target(&note.subject);
        let file = files.entry(name).or_default();
        file.targets.extend(target);
        file.notes.entry(&note.topic).or_default().entry(&note.text).or_default().extend(target);
    }
    for job in &events.jobs {
        files.entry(file_and_target(&job.name.subject).0).and_modify(|file| file.cpu += job.cpu);
    }
    files.into_iter().map(|(name, file)| (name, file.line())).collect()
}

impl File<'_> {
    fn line(mut self) -> String {
        self.targets.sort_unstable();
        self.targets.dedup();
        let describe = |(topic, texts): (&str, BTreeMap<&str, Vec<&str>>)| {
            let shown = texts.into_iter().take(MOST_SHOWN).map(|(text, mut targets)| {
                targets.sort_unstable();
                match targets.is_empty() || targets == self.targets {
                    true => text.to_owned(),
                    false => format!("{text} ({})", targets.join(", ")),
                }
            });
            format!("{topic}: {}", Vec::from_iter(shown).join("; "))
        };
        let miss = self.notes.remove_entry(topics::MISS);
        let has_run = miss.is_some();
        let is_hit = !has_run && !self.reused.is_empty();
        let mut parts = Vec::from_iter(miss.map(describe).or(is_hit.then(|| "hit".into())));
        if has_run {
            parts.push(format!("took {:.1} s", self.cpu.as_secs_f64()));
        }
        if !self.reused.is_empty() {
            let kinds =
                Vec::from_iter(self.reused.iter().map(|(kind, count)| format!("{count} × {kind}")));
            parts.push(format!("saved {:.1} s by {}", self.saved.as_secs_f64(), kinds.join(", ")));
        }
        parts.extend(self.notes.into_iter().map(describe));
        parts.join("; ")
    }
}
