//! Adds up the records of a build's commands. All times are in seconds, and CPU time unless they say otherwise.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use fatcc_driver::explanation::{KERNEL_BATCH, PREPARATIONS, THE_LINK, file_and_target, topics};
use fatcc_engine::{CommandRecord, JobRecord};
use serde::Serialize;

use super::remedies;
use crate::moment;
use crate::terminal::demangled;

#[derive(Default, Serialize)]
pub(super) struct Summary {
    pub start: String,
    /// The files' names start from it.
    pub folder: String,
    pub commands: usize,
    pub untimed_commands: usize,
    pub cores: usize,
    /// While any fatcc was running.
    pub wall_seconds: f64,
    pub spent_seconds: f64,
    pub saved_seconds: f64,
    /// Each of these lists has the slowest first.
    pub stages: Vec<Times>,
    pub targets: Vec<Times>,
    pub files: Vec<Times>,
    pub kernels: Vec<Kernel>,
    pub critical_path: Vec<Step>,
    pub notes: Vec<Remark>,
    pub remedies: Vec<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Times {
    pub name: String,
    pub spent_seconds: f64,
    pub saved_seconds: f64,
}

#[derive(Serialize)]
pub(super) struct Kernel {
    pub name: String,
    pub file: String,
    /// For all targets.
    pub seconds: f64,
}

#[derive(Clone, Serialize)]
pub(super) struct Step {
    pub file: String,
    pub target: Option<String>,
    pub stage: String,
    pub wall_seconds: f64,
}

/// One reason, with all the files that it holds for.
#[derive(Serialize)]
pub(super) struct Remark {
    pub topic: String,
    pub reason: String,
    pub files: Vec<String>,
    /// On those files.
    pub spent_seconds: f64,
}

#[derive(Default)]
struct Tally(HashMap<String, Times>);

impl Tally {
    fn add(&mut self, name: &str, [spent, saved]: [f64; 2]) {
        let times = self.0.entry(name.into()).or_default();
        times.spent_seconds += spent;
        times.saved_seconds += saved;
    }

    fn ranked(self) -> Vec<Times> {
        let mut all =
            Vec::from_iter(self.0.into_iter().map(|(name, times)| Times { name, ..times }));
        all.sort_by(|a, b| {
            b.spent_seconds
                .total_cmp(&a.spent_seconds)
                .then(b.saved_seconds.total_cmp(&a.saved_seconds))
                .then(a.name.cmp(&b.name))
        });
        all
    }
}

/// fatcc has become another program, and so does not know how long that ran.
fn is_untimed(CommandRecord { events, .. }: &CommandRecord) -> bool {
    events.jobs.is_empty() && events.savings.is_empty()
}

pub(super) fn stage_of(job: &JobRecord) -> &str {
    match &*job.name.stage {
        stage if PREPARATIONS.contains(&stage) => "preparing",
        "snapshot" => "shared headers",
        "driver" => "clang's own driver",
        stage => stage,
    }
}

/// Gives files short names that are the same in all commands.
pub(super) struct Names {
    root: PathBuf,
}

impl Names {
    pub fn of(commands: &[CommandRecord]) -> Self {
        let files = commands.iter().flat_map(|command| {
            sources(command).into_iter().map(|file| Path::new(&command.folder).join(file))
        });
        let common = |a: PathBuf, b: PathBuf| {
            a.components().zip(b.components()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect()
        };
        Self {
            root: files
                .filter_map(|file| Some(file.parent()?.to_owned()))
                .reduce(common)
                .or_else(|| Some(commands.last()?.folder.clone().into()))
                .unwrap_or_default(),
        }
    }

    pub fn file(&self, command: &CommandRecord, subject: &str) -> String {
        let path = Path::new(&command.folder).join(file_and_target(subject).0);
        path.strip_prefix(&self.root).unwrap_or(&path).display().to_string()
    }
}

fn sources(command: &CommandRecord) -> BTreeSet<&str> {
    let subjects = command
        .events
        .savings
        .iter()
        .map(|saving| &saving.subject)
        .chain(command.events.notes.iter().map(|note| &note.subject));
    subjects.map(|subject| file_and_target(subject).0).collect()
}

impl Summary {
    /// `None` if there are no commands.
    pub fn of(commands: &[CommandRecord]) -> Option<Self> {
        let (names, [mut stages, mut targets, mut files]) =
            (Names::of(commands), <[Tally; 3]>::default());
        let mut kernels = BTreeMap::<_, f64>::new();
        let mut notes = BTreeMap::<_, BTreeSet<String>>::new();
        for command in commands {
            let (events, sources) = (&command.events, sources(command));
            let spent = events
                .jobs
                .iter()
                .map(|job| (&job.name.subject, stage_of(job), [job.cpu.as_secs_f64(), 0.0]));
            let saved = events.savings.iter().map(|saving| {
                (&saving.subject, stage_saved_by(&saving.name), [0.0, saving.cpu.as_secs_f64()])
            });
            for (subject, stage, seconds) in spent.chain(saved) {
                let (file, target) = file_and_target(subject);
                stages.add(stage, seconds);
                target.into_iter().for_each(|target| targets.add(target, seconds));
                if sources.contains(file) {
                    files.add(&names.file(command, file), seconds);
                }
            }
            for part in &events.parts {
                *kernels.entry((&part.name, names.file(command, &part.subject))).or_default() +=
                    part.cpu.as_secs_f64();
            }
            for note in &events.notes {
                let file = names.file(command, &note.subject);
                files.add(&file, [0.0; 2]);
                notes.entry((&note.topic, &note.text)).or_default().insert(file);
            }
        }
        let mut kernels =
            Vec::from_iter(kernels.into_iter().map(|((name, file), seconds)| Kernel {
                name: demangled(name),
                file,
                seconds,
            }));
        kernels.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let remark = |((topic, reason), names): ((&String, &String), BTreeSet<String>)| Remark {
            topic: topic.clone(),
            reason: reason.clone(),
            spent_seconds: names
                .iter()
                .filter_map(|name| files.0.get(name))
                .fold(0.0, |sum, times| sum + times.spent_seconds),
            files: names.into_iter().collect(),
        };
        let mut notes = Vec::from_iter(notes.into_iter().map(remark));
        notes.sort_by(|a, b| b.spent_seconds.total_cmp(&a.spent_seconds));
        let stages = stages.ranked();
        let mut summary = Self {
            start: moment::show(commands.iter().map(|command| command.start).min()?),
            folder: names.root.display().to_string(),
            commands: commands.len(),
            untimed_commands: commands.iter().filter(|command| is_untimed(command)).count(),
            cores: commands.iter().map(|command| command.cores).max()?,
            wall_seconds: busy_periods(commands)
                .iter()
                .filter_map(|(start, end)| end.duration_since(*start).ok())
                .sum::<std::time::Duration>()
                .as_secs_f64(),
            spent_seconds: stages.iter().fold(0.0, |sum, stage| sum + stage.spent_seconds),
            saved_seconds: stages.iter().fold(0.0, |sum, stage| sum + stage.saved_seconds),
            stages,
            targets: targets.ranked(),
            files: files.ranked(),
            kernels,
            critical_path: critical_path(commands, &names),
            notes,
            remedies: Vec::new(),
        };
        summary.remedies = remedies::all(&summary);
        summary.notes.retain(|note| note.topic != topics::UNSHARED_HEADER);
        Some(summary)
    }

    pub fn notes_on<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = &'a Remark> {
        self.notes.iter().filter(move |note| note.topic == topic)
    }
}

fn stage_saved_by(kind: &str) -> &str {
    match kind {
        "snapshot" => "shared headers",
        "kernels" => "code generation",
        "pass" => "whole passes",
        "related GPU" => "passes of related GPUs",
        kind => kind,
    }
}

/// The times in which any of the commands was running, in order.
pub(super) fn busy_periods(commands: &[CommandRecord]) -> Vec<(SystemTime, SystemTime)> {
    let mut periods = Vec::from_iter(
        commands.iter().map(|command| (command.start, command.start + command.wall)),
    );
    periods.sort_unstable();
    periods.dedup_by(|(start, end), (_, last_end)| {
        (*start <= *last_end).then(|| *last_end = (*last_end).max(*end)).is_some()
    });
    periods
}

/// The longest chain of jobs in one source, and then that of a link, which must wait for it.
fn critical_path(commands: &[CommandRecord], names: &Names) -> Vec<Step> {
    let length = |chain: &Vec<Step>| chain.iter().map(|step| step.wall_seconds).sum::<f64>();
    let mut longest: [Vec<Step>; 2] = Default::default();
    for command in commands {
        let mut chains = BTreeMap::<&str, Vec<Step>>::new();
        for job in command.events.jobs.iter().filter(|job| stage_of(job) != "preparing") {
            let (chain, stage, seconds) = (
                chains.entry(&job.name.subject).or_default(),
                stage_of(job),
                job.wall.as_secs_f64(),
            );
            let is_batch = job.name.stage == KERNEL_BATCH && job.name.detail.is_some();
            match chain.iter_mut().find(|step| step.stage == stage) {
                Some(step) if is_batch => step.wall_seconds = step.wall_seconds.max(seconds),
                Some(step) => step.wall_seconds += seconds,
                None => chain.push(Step {
                    file: names.file(command, &job.name.subject),
                    target: file_and_target(&job.name.subject).1.map(String::from),
                    stage: stage.into(),
                    wall_seconds: seconds,
                }),
            }
        }
        for (subject, chain) in chains {
            let best = &mut longest[usize::from(subject.starts_with('[') || subject == THE_LINK)];
            if length(&chain) > length(best) {
                *best = chain;
            }
        }
    }
    longest.concat()
}
