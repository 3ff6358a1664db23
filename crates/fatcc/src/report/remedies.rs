//! What would have made a build faster, worked out from its summary.

use std::collections::BTreeMap;
use std::path::Path;

use fatcc_driver::explanation::topics;

use super::sections::{count, duration};
use super::summary::{Remark, Summary};

const MOST_SHOWN: usize = 5;
/// A remedy is named if it concerns this share of the build's CPU time.
const WORTH_SAYING: f64 = 0.05;
/// With fewer, a shared snapshot saves little more than it costs.
const FEWEST_SHARERS: usize = 3;

/// With the CPU seconds that it concerns.
type Remedy = (f64, String);

pub(super) fn all(summary: &Summary) -> Vec<String> {
    let by_notes = summary.notes.iter().filter_map(for_note);
    let mut all = Vec::from_iter(
        by_notes
            .chain(common_include(summary))
            .chain(costliest_target(summary))
            .chain(idle_cores(summary))
            .chain(verifying(summary)),
    );
    all.retain(|(seconds, _)| *seconds >= summary.spent_seconds * WORTH_SAYING);
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.into_iter().take(MOST_SHOWN).map(|(_, text)| text).collect()
}

fn for_note(Remark { topic, reason, files, spent_seconds }: &Remark) -> Option<Remedy> {
    let (many, time) = (count(files.len(), "file"), duration(*spent_seconds));
    let text = match &**topic {
        // Their time is not known, since the launcher becomes the compiler.
        topics::LEFT_TO_CLANG if reason.starts_with("nvcc") => {
            return Some((
                f64::MAX,
                format!(
                    "{many} went to nvcc, which fatcc cannot speed up. Make clang++ the CUDA compiler."
                ),
            ));
        }
        topics::LEFT_TO_CLANG if reason.starts_with("the option") => format!(
            "{many} ({time}) ran at clang's speed because of {reason}. Leave it out of everyday builds."
        ),
        topics::NOT_STORED => {
            format!("{many} ({time}) will be compiled again next time: {reason}.")
        }
        topics::FROM_TEXT if reason.starts_with("its options are new") => format!(
            "{many} ({time}) shared no snapshot, since each has options of its own. Give them the same -I and -D."
        ),
        topics::FROM_TEXT | topics::PLAIN_PROCESS => {
            format!("{many} ({time}) got no snapshot: {reason}.")
        }
        topics::MISS if reason.contains("evicted") && !reason.contains("not stored") => {
            format!("{many} ({time}) had been evicted from the cache. Raise FATCC_CACHE_SIZE.")
        }
        topics::MISS
            if files.len() >= FEWEST_SHARERS
                && reason.ends_with(" changed")
                && !reason.starts_with("the compiler") =>
        {
            format!(
                "{many} ({time}) were compiled again because {reason}. Move what you often edit out of it."
            )
        }
        topics::MISS if files.len() >= FEWEST_SHARERS && reason.ends_with(" has another value") => {
            format!(
                "{many} ({time}) were compiled again because {reason}. Give an option that changes only to the files that need it."
            )
        }
        _ => return None,
    };
    Some((*spent_seconds, text))
}

/// The headers that most files of one folder include, though too late to share them.
fn common_include(summary: &Summary) -> Option<Remedy> {
    let mut by_files = BTreeMap::<Vec<&str>, Vec<&str>>::new();
    for note in summary.notes_on(topics::UNSHARED_HEADER) {
        let mut by_folder = BTreeMap::<_, Vec<&str>>::new();
        note.files
            .iter()
            .for_each(|file| by_folder.entry(Path::new(file).parent()).or_default().push(file));
        by_folder
            .into_values()
            .filter(|files| files.len() >= FEWEST_SHARERS)
            .for_each(|files| by_files.entry(files).or_default().push(&note.reason));
    }
    let (files, headers) = by_files.into_iter().max_by_key(|(files, _)| files.len())?;
    let times = || summary.files.iter().filter(|file| files.binary_search(&&*file.name).is_ok());
    let stages = summary
        .stages
        .iter()
        .filter(|stage| ["front end", "shared headers"].contains(&&*stage.name));
    let reading = stages.map(|stage| stage.spent_seconds).sum::<f64>() / summary.spent_seconds;
    let text = format!(
        "These {} files would share a snapshot if they began with the same include, such as {}: {}{}",
        files.len(),
        headers[..headers.len().min(3)].join(" or "),
        files[..FEWEST_SHARERS].join(", "),
        if files.len() > FEWEST_SHARERS { ", …" } else { "." },
    );
    // Files that save more than they spend on reading share their heavy header already.
    let seconds = times().map(|file| file.spent_seconds).sum::<f64>() * reading;
    (seconds > times().map(|file| file.saved_seconds).sum()).then_some((seconds, text))
}

fn costliest_target(summary: &Summary) -> Option<Remedy> {
    let mut gpus = summary.targets.iter().filter(|target| target.name != "host");
    let (costliest, _second) = (gpus.next()?, gpus.next()?);
    let percent = costliest.spent_seconds / summary.spent_seconds * 100.0;
    let text = format!(
        "{} is {percent:.0}% of this build. While you develop, name only the GPU that you test on.",
        costliest.name
    );
    (percent > 0.0).then_some((costliest.spent_seconds, text))
}

fn verifying(summary: &Summary) -> Option<Remedy> {
    let seconds = summary.stages.iter().find(|stage| stage.name == "verify")?.spent_seconds;
    Some((
        seconds,
        format!("Checking against clang took {}. Unset FATCC_VERIFY.", duration(seconds)),
    ))
}

fn idle_cores(summary: &Summary) -> Option<Remedy> {
    let (path, capacity) = (&summary.critical_path, summary.wall_seconds * summary.cores as f64);
    let length: f64 = path.iter().map(|step| step.wall_seconds).sum();
    let usage = format!("The cores were {:.0}% busy", summary.spent_seconds / capacity * 100.0);
    let text = match length > summary.wall_seconds * 0.6 {
        true => format!("{usage}, and waited for {}. Split that file.", path.first()?.file),
        false => format!("{usage}. Run the build with -j{}.", summary.cores),
    };
    // Other compilers and workers do work that is not in the records.
    let is_whole =
        summary.untimed_commands == 0 && summary.notes_on(topics::REMOTE).next().is_none();
    (is_whole
        && summary.wall_seconds > 10.0
        && length > 1.0
        && summary.spent_seconds < capacity * 0.6)
        .then_some((capacity - summary.spent_seconds, text))
}
