//! The report's words and tables, for the terminal and the page alike.

use fatcc_driver::explanation::topics;

use super::summary::{Summary, Times};

/// Of a name that does not stand in the last column.
const LONGEST_NAME: usize = 44;

pub(super) struct Section {
    pub title: String,
    /// There is no heading if this is empty.
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    pub cells: Vec<String>,
    /// The value for a bar after the cells.
    pub bar: Option<f64>,
}

pub(super) fn duration(seconds: f64) -> String {
    match seconds {
        ..0.0005 => "-".into(),
        ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

pub(super) fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn headline(summary: &Summary) -> Vec<String> {
    let Summary { start, folder, files, cores, wall_seconds, spent_seconds, saved_seconds, .. } =
        summary;
    let [wall, spent, saved] = [wall_seconds, spent_seconds, saved_seconds]
        .map(|&seconds| duration(seconds).replace('-', "0 s"));
    let untimed = format!(
        "That leaves out {} in which fatcc only launched another compiler.",
        count(summary.untimed_commands, "command")
    );
    [
        format!("{} in {folder}, built from {start} on", count(files.len(), "file")),
        format!(
            "It took {wall} on {}: {spent} of CPU time spent, and {saved} saved.",
            count(*cores, "core")
        ),
    ]
    .into_iter()
    .chain((summary.untimed_commands > 0).then_some(untimed))
    .collect()
}

/// Those that are not empty. A list of files, kernels or reasons has `most` rows at most.
pub(super) fn all(summary: &Summary, most: usize) -> Vec<Section> {
    let timed = |title: &str, all: &[Times], most: usize| {
        let row = |times: &Times| Row {
            cells: vec![
                end_of(&times.name),
                duration(times.spent_seconds),
                duration(times.saved_seconds),
            ],
            bar: Some(times.spent_seconds),
        };
        // What is under a hundredth would only make the table longer.
        let matters = |times: &&Times| {
            (times.spent_seconds + times.saved_seconds) * 100.0
                > summary.spent_seconds + summary.saved_seconds
        };
        let rows = all.iter().enumerate().filter(|(rank, times)| {
            matters(times) || *rank < most.min(5) && times.spent_seconds > 0.0
        });
        Section {
            title: title.into(),
            columns: &["", "Spent", "Saved"],
            rows: rows.take(most).map(|(_, times)| row(times)).collect(),
        }
    };
    let listed = |title: &str, rows: Vec<Vec<String>>| Section {
        title: title.into(),
        columns: &[],
        rows: rows.into_iter().take(most).map(|cells| Row { cells, bar: None }).collect(),
    };
    let reasons = |title: &str, on: &[&str]| {
        let notes = summary.notes.iter().filter(|note| on.contains(&&*note.topic));
        let reason = |topic: &str, reason: &str| {
            if on.len() > 1 { format!("{topic}: {reason}") } else { reason.into() }
        };
        listed(
            title,
            notes
                .map(|note| {
                    vec![
                        count(note.files.len(), "file"),
                        duration(note.spent_seconds),
                        reason(&note.topic, &note.reason),
                    ]
                })
                .collect(),
        )
    };
    let kernels = summary.kernels.iter().take(most).map(|kernel| {
        vec![
            end_of(&kernel.file),
            duration(kernel.seconds),
            without_parameters(&kernel.name).into(),
        ]
    });
    let sections = [
        timed("By stage", &summary.stages, usize::MAX),
        timed("By target", &summary.targets, usize::MAX),
        timed("Slowest files", &summary.files, most),
        listed("Slowest kernels, by their code generation", kernels.collect()),
        critical_path(summary),
        reasons("Why files were compiled", &[topics::MISS]),
        reasons("Left to clang", &[topics::LEFT_TO_CLANG]),
        reasons(
            "Without a shortcut",
            &[topics::NOT_STORED, topics::FROM_TEXT, topics::PLAIN_PROCESS, topics::ONE_PIECE],
        ),
        reasons("The remote", &[topics::REMOTE]),
    ];
    sections.into_iter().filter(|section| !section.rows.is_empty()).collect()
}

/// A path's end says the most.
fn end_of(name: &str) -> String {
    match name.char_indices().nth_back(LONGEST_NAME - 2).filter(|&(start, _)| start > 1) {
        Some((start, _)) => format!("…{}", &name[start..]),
        None => name.into(),
    }
}

fn without_parameters(kernel: &str) -> &str {
    let mut depth = 0;
    let opening = kernel.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    });
    let name = opening.filter(|_| kernel.ends_with(')')).map_or(kernel, |start| &kernel[..start]);
    name.trim_start_matches("void ")
}

fn critical_path(Summary { critical_path: steps, .. }: &Summary) -> Section {
    let total: f64 = steps.iter().map(|step| step.wall_seconds).sum();
    let mut places = Vec::from_iter(steps.iter().map(|step| match &step.target {
        Some(target) => format!("{} [{target}]", step.file),
        None => step.file.clone(),
    }));
    places.dedup();
    let rows = steps.iter().map(|step| Row {
        cells: vec![step.stage.clone(), duration(step.wall_seconds)],
        bar: Some(step.wall_seconds),
    });
    Section {
        title: format!("Critical path: {}, in {}", duration(total), places.join(", then ")),
        columns: &[],
        rows: rows.collect(),
    }
}
