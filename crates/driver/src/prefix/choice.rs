//! Chooses the snapshot for a source, and makes those that later compiles are likely to want.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fatcc_engine::{Digest, Printed, Stamp, statistics};
use fatcc_snapshot::{Access, Fork, NoFork, Task};

use super::cuts::{Cut, Cutter};
use super::history::History;
use super::level::{Level, LevelRecipe};
use super::messages::Translator;
use super::stand_in::{SourcePass, StandInPass};
use crate::bytes::{Word, contains, without_mark};
use crate::depfile::spelling;
use crate::explanation::topics;
use crate::headers::{Guard, Scan, folder_of, has_word, opened_files};

const LARGEST_SOURCE: usize = 16 << 20;
const NEIGHBOURS_LOOKED_AT: usize = 8;
const UNSHARED_NOTED: usize = 16;

/// What a fork has had read for it.
pub(crate) struct Prefix {
    pub level: Level,
    source: PathBuf,
    source_stamp: Option<Stamp>,
    cuts: Vec<Cut>,
    used: usize,
    wraps_messages: bool,
    has_late_macros: bool,
}

/// A fork that compiles the source. `new_task` says what else it is to do.
pub(crate) fn fork<'a>(
    original: &'a SourcePass<'a>,
    new_task: &dyn Fn() -> io::Result<Task>,
) -> Result<(Fork<'a>, Prefix), NoFork> {
    check(original).map_err(NoFork::Refused)?;
    let SourcePass { lane, cc1, source, .. } = *original;
    let cutter = Cutter {
        scans: original.scans,
        epoch: lane.executor.epoch(),
        search: original.search,
        takes_verbatim: !cc1.options.iter().any(|option| {
            ["everything", "unused-macros"].iter().any(|group| {
                option.name.begins("-W")
                    && !option.name.begins("-Wno-")
                    && option.name.bytes().ends_with(group.as_bytes())
            })
        }),
        hoists: !cc1
            .options
            .iter()
            .any(|option| contains(option.name.bytes(), "system-header-prefix")),
        enters_other_folders: cc1.release() >= Some(17),
    };
    // The search for headers does not see files from memory.
    let cuts = cutter.cuts(
        cc1.input(),
        if original.source_stamp.is_none() { &source[..source.len().min(3)] } else { source },
    );
    let digests: Vec<Digest> = cuts.iter().map(Cut::digest).collect();

    let (cache, key) = (lane.executor.cache(), StandInPass::history_key(original)?);
    let mut history = History::load(cache, key);
    let is_loner = history.expects_no_reuse(cache, cc1);
    let (mut shared, is_edited) = history.visit(cc1.input(), Digest::of(source), &digests);
    if shared == 0 && cuts.len() > 1 {
        shared = shared_with_neighbours(&cutter, cc1.input(), &digests);
    }
    let is_unshared = |cut: &&Cut| {
        let is_include = cut.directives.last().is_some_and(|directive| directive.origin.is_some());
        is_include
            && !is_edited
            && cuts[..=shared].iter().all(|earlier| earlier.last_header != cut.last_header)
    };
    for cut in cuts.iter().filter(is_unshared).take(UNSHARED_NOTED) {
        lane.executor.journal.note_quietly(
            &cc1.input().display().to_string(),
            topics::UNSHARED_HEADER,
            &cut.last_header,
        );
    }
    // A source that shares nothing is likely to be edited next, or to be followed by its like.
    let wanted = [shared, if is_edited || shared == 0 { cuts.len() - 1 } else { 0 }];
    loop {
        let last_snapshot = history.last_snapshot;
        let pass = StandInPass::new(
            original,
            history.late_macros(cc1, |name| mentions(original, last_snapshot, name)),
        )?;
        history.save(cache, key);
        if is_loner {
            return Err(NoFork::Refused("its options are new, as were the last sources'".into()));
        }
        let mut chooser = Chooser { pass: &pass, cuts: &cuts, obstacle: None, resident_cost: None };
        match chooser.fork(original, wanted, new_task) {
            Ok((fork, prefix)) => {
                let used = Some(LevelRecipe::new(&pass, &cuts[prefix.used], None).action().key());
                if used != last_snapshot {
                    // Others may have added to it meanwhile.
                    let mut history = History::load(cache, key);
                    history.last_snapshot = used;
                    history.save(cache, key);
                }
                return Ok((fork, prefix));
            }
            Err(failure) => history.mention(late_macro_in(&pass, &failure).ok_or(failure)?),
        }
    }
}

fn check(original: &SourcePass) -> Result<(), String> {
    let SourcePass { cc1, source, .. } = original;
    // clang looks at a file's first bytes for the marks of encodings that it refuses.
    let first = without_mark(source).first();
    let starts_plainly = first.is_none_or(|byte| {
        byte.is_ascii_whitespace() || byte.is_ascii_alphabetic() || b"#/_".contains(byte)
    });
    let name = cc1.input().file_name().filter(|name| cc1.input().bytes().ends_with(name.bytes()));
    let scan = Scan::of(source);
    // A file's own inclusion is seen when clang opens it. One from memory is never opened.
    let may_include_itself = original.source_stamp.is_none()
        && (scan.computes_includes
            || scan.includes.iter().any(|include| Path::new(&include.name).file_name() == name));
    if let Some(option) = crate::clang::first_unknown(cc1) {
        Err(format!(
            "the option {} is not known to be safe",
            option.words().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
        ))
    } else if source.len() > LARGEST_SOURCE || !starts_plainly {
        Err("the source is very large, or starts in an unusual way".into())
    } else if matches!(scan.guard, Some(Guard::Macro(_))) || is_module(source) {
        // clang checks both by the first directive of the main file, which would be the stand-in's.
        Err("the source has an include guard, or is a module".into())
    } else if may_include_itself {
        Err("the source may include itself".into())
    } else if name.is_none()
        || cc1.find("-cuid=").is_some_and(|id| id.value().is_empty())
        || cc1
            .find("-main-file-name")
            .is_some_and(|given| Some(given.value()) != name && original.source_stamp.is_some())
    {
        Err("the source's name or unit ID is unusual".into())
    } else {
        Ok(())
    }
}

fn is_module(source: &[u8]) -> bool {
    let mut lines = source.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.any(|line| {
        line == b"module;"
            || line.starts_with(b"export module")
            || line.starts_with(b"module ") && !line.contains(&b'=')
    })
}

/// The last cut that at least half of some sources in the same folder have too.
fn shared_with_neighbours(cutter: &Cutter, source: &Path, own: &[Digest]) -> usize {
    let entries = std::fs::read_dir(folder_of(source)).into_iter().flatten().flatten();
    let paths = entries.map(|entry| source.with_file_name(entry.file_name()));
    let others = paths
        .filter(|path| path != source && path.extension() == source.extension() && path.is_file());
    let cuts = |path: PathBuf| {
        Some(cutter.cuts(&path, &std::fs::read(&path).ok()?).iter().map(Cut::digest).collect())
    };
    let neighbours: Vec<Vec<Digest>> = others.take(NEIGHBOURS_LOOKED_AT).filter_map(cuts).collect();
    let sharers = |cut: &Digest| neighbours.iter().filter(|cuts| cuts.contains(cut)).count();
    own.iter().rposition(|cut| sharers(cut) >= neighbours.len().div_ceil(2).max(1)).unwrap_or(0)
}

/// A guess at whether a prefix uses a macro, by the text of the last one.
fn mentions(original: &SourcePass, last_snapshot: Option<Digest>, name: &[u8]) -> bool {
    let stored =
        last_snapshot.and_then(|key| original.lane.executor.cache().get::<Printed>(key).ok());
    let mut files = stored.iter().flat_map(|entry| &entry.inputs).flat_map(|inputs| &inputs.files);
    original.virtual_files.iter().any(|(_, text)| has_word(text, name))
        || files.any(|file| std::fs::read(&file.path).is_ok_and(|text| has_word(&text, name)))
}

/// The late macro that a snapshot has refused to do without.
fn late_macro_in<'a>(pass: &'a StandInPass, failure: &NoFork) -> Option<&'a Vec<u8>> {
    let NoFork::Refused(why) = failure else { return None };
    pass.late_macros.get(why.rsplit(' ').next()?.as_bytes())
}

struct Chooser<'a> {
    pass: &'a StandInPass<'a>,
    cuts: &'a [Cut],
    /// Why a deeper snapshot is not used.
    obstacle: Option<String>,
    /// What reading had taken for the snapshot that was there already.
    resident_cost: Option<Duration>,
}

impl Chooser<'_> {
    fn fork<'a>(
        &mut self,
        original: &'a SourcePass<'a>,
        wanted: [usize; 2],
        new_task: &dyn Fn() -> io::Result<Task>,
    ) -> Result<(Fork<'a>, Prefix), NoFork> {
        let (pass, cuts) = (self.pass, self.cuts);
        let mut prefix = self.deepest_before(cuts.len())?;
        let mut made = vec![prefix.level.clone()];
        for depth in wanted {
            if depth > prefix.used {
                match LevelRecipe::new(
                    pass,
                    &cuts[depth],
                    Some((&prefix.level, &cuts[prefix.used])),
                )
                .resident_or_made()
                {
                    Ok(level) => {
                        made.push(level.clone());
                        prefix = self.fitting(depth, level).unwrap_or(prefix);
                    }
                    // It will refuse the compile too.
                    Err(NoFork::Refused(_)) => break,
                    Err(lost) => return Err(lost),
                }
            }
        }
        let forked = loop {
            let (cut, facts) = (&cuts[prefix.used], &prefix.level.facts);
            let mut task = prefix.level.task(pass, cut, &pass.late_definitions(), new_task()?)?;
            pass.add_source(&mut task, cut.position, !facts.messages.is_empty())?;
            match original.launcher.fork(original.lane, prefix.level.snapshot(), &task) {
                Err(failure @ NoFork::Refused(_))
                    if prefix.used > 0 && late_macro_in(pass, &failure).is_none() =>
                {
                    self.obstacle = Some(failure.to_string());
                    prefix = self.deepest_before(prefix.used)?;
                }
                forked => break forked,
            }
        };
        // A snapshot's pages outlast it in its forks, so it counts as used after them.
        let registry = &pass.launcher.registry;
        prefix.level.facts.snapshots.iter().rev().for_each(|snapshot| registry.mark_used(snapshot));
        made.iter()
            .chain([&prefix.level])
            .filter(|level| level.inputs.is_err())
            .for_each(|level| registry.end(level.snapshot()));
        let fork = forked?;
        self.explain(prefix.used);
        self.resident_cost
            .into_iter()
            .for_each(|cost| original.lane.save(&pass.stand_in_action.label, cost));
        original.lane.add_worth(
            prefix.level.facts.cost.saturating_sub(self.resident_cost.unwrap_or_default()),
        );
        Ok((fork, prefix))
    }

    fn explain(&self, used: usize) {
        let why = match &self.obstacle {
            Some(obstacle) => obstacle,
            None if used + 1 == self.cuts.len() => "that is all that the source starts with",
            None => "other sources share no more",
        };
        let label = &self.pass.stand_in_action.label;
        self.pass
            .lane
            .executor
            .journal
            .explain(label, format_args!("used up to {}: {why}", self.cuts[used].last_header));
    }

    /// The deepest snapshot that is resident and fits, or else a new one that has nothing of the source.
    fn deepest_before(&mut self, limit: usize) -> Result<Prefix, NoFork> {
        let (pass, cuts) = (self.pass, self.cuts);
        let recipe = |depth: usize| LevelRecipe::new(pass, &cuts[depth], None);
        if let Some(prefix) =
            (0..limit).rev().find_map(|depth| self.fitting(depth, recipe(depth).resident()?))
        {
            pass.lane.executor.journal.count(statistics::HITS, pass.stand_in_action.label.kind);
            self.resident_cost = Some(prefix.level.facts.cost);
            return Ok(prefix);
        }
        self.resident_cost = None;
        let level = recipe(0).resident_or_made()?;
        self.fitting(0, level)
            .ok_or_else(|| NoFork::Refused(self.obstacle.take().unwrap_or_default()))
    }

    /// `None` if the source's text would have been read in another way.
    fn fitting(&mut self, used: usize, level: Level) -> Option<Prefix> {
        let (cc1, cut) = (self.pass.cc1, &self.cuts[used]);
        let prefix = Prefix {
            level,
            source: cc1.input().into(),
            source_stamp: self.pass.source_stamp,
            cuts: self.cuts.into(),
            used,
            wraps_messages: cc1
                .find("-fmessage-length=")
                .is_some_and(|length| length.value() != "0"),
            has_late_macros: !self.pass.late_macros.is_empty(),
        };
        let facts = &prefix.level.facts;
        let read = prefix.level.dependencies();
        let is_open = |path: &Path| {
            Stamp::at(path).is_some_and(|stamp| {
                let open_files = cut.open_files.iter().map(|(_, open)| open);
                open_files.chain(&prefix.source_stamp).any(|open| open.is_same_file(&stamp))
            })
        };
        let obstacle = if prefix.messages(b"").is_none() {
            "a message is about the directives themselves"
        } else if facts.asks_include_level {
            "the headers use __INCLUDE_LEVEL__"
        } else if facts.warns_of_unused_macros && cut.has_verbatim {
            "a pragma asks for warnings about unused macros"
        } else if cut.open_guards.iter().any(|guard| self.pass.late_macros.contains(guard)) {
            "an option defines a header's guard"
        } else if read.iter().any(|file| is_open(&file.path)) {
            "the headers include the one that includes them"
        } else if !cut
            .hoisted
            .iter()
            .all(|(path, _)| read.iter().any(|file| file.path == spelling(path)))
        {
            "clang has found another header than fatcc"
        } else {
            return Some(prefix);
        };
        self.obstacle.get_or_insert(obstacle.into());
        None
    }
}

impl Prefix {
    /// clang would know the source as its main file, which a fork does not.
    pub fn has_read_source(&self, accesses: &[Access]) -> bool {
        let own = self.source_stamp.map(|stamp| stamp.identity());
        opened_files(accesses).any(|(_, identity)| own == Some(identity))
    }

    /// What clang would have printed, where a fork has printed `own`. `None` if that cannot be told.
    pub fn messages(&self, own: &[u8]) -> Option<Vec<u8>> {
        let all = [&self.level.facts.messages, own].concat();
        // Late macros have changed the numbers of those lines.
        (!self.has_late_macros || !contains(&all, "<command line>")).then_some(())?;
        Translator { source: &self.source, cuts: &self.cuts, wraps: self.wraps_messages }
            .translate(&all)
    }

    /// Whether the fork has gone through the headers that hoisted ones were taken from.
    pub fn was_followed_by(&self, accesses: &[Access]) -> bool {
        let mut open_files = self.cuts[self.used].open_files.iter();
        open_files
            .all(|(header, _)| opened_files(accesses).any(|(path, _)| path == spelling(header)))
    }
}
