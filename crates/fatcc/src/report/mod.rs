//! `fatcc report`

mod html;
mod remedies;
mod sections;
mod summary;

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use fatcc_driver::{Error, Result, Settings};
use fatcc_engine::{CommandRecord, write_output};

use self::sections::Section;
use self::summary::Summary;
use crate::moment;
use crate::terminal::{bar, print_table, printable};

/// A longer time in which no fatcc runs lies between two builds.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A shorter one is what a build tool takes between two commands.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Cover all commands since then, and not just the last build: an age such as 2h, a time or a date
    #[arg(long, value_name = "WHEN", value_parser = moment::parse)]
    since: Option<SystemTime>,
    /// Print JSON, with all files
    #[arg(long)]
    json: bool,
    /// Also write a page with a timeline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(args: &Args, settings: &Settings) -> Result<()> {
    let mut commands = settings.open_store()?.commands();
    match args.since {
        Some(since) => commands.retain(|command| command.start >= since),
        None => drop(commands.drain(..start_of_last_build(&commands))),
    }
    let Some(summary) = Summary::of(&commands) else {
        let when =
            args.since.map(|since| format!(" since {}", moment::show(since))).unwrap_or_default();
        return Err(Error::user(
            format!("fatcc has no record of a build{when}"),
            "if you have run one, it has not called fatcc, or had FATCC_CACHE=0 or another FATCC_CACHE_DIR",
        ));
    };
    if let Some(path) = &args.html {
        write_output(path, |file| file.write_all(html::page(&summary, &commands).as_bytes()))?;
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    match args.json {
        true => writeln!(out, "{:#}", serde_json::json!(summary))?,
        false if args.html.as_ref().is_some_and(|path| path == "-") => {}
        false => print(&summary, &mut out)?,
    }
    Ok(out.flush()?)
}

/// Going back from the latest command, a build reaches to a long pause. If a command comes a second
/// time before that, the build has begun at the longest pause between the two.
fn start_of_last_build(commands: &[CommandRecord]) -> usize {
    let (mut seen, mut start) = (HashMap::new(), None::<SystemTime>);
    let mut pause_after = vec![Duration::ZERO; commands.len()];
    for (index, command) in commands.iter().enumerate().rev() {
        let end = command.start + command.wall;
        pause_after[index] =
            start.and_then(|start| start.duration_since(end).ok()).unwrap_or_default();
        start = Some(start.map_or(command.start, |start| start.min(command.start)));
        if pause_after[index] > LONGEST_PAUSE {
            return index + 1;
        }
        if let Some(again) = seen.insert((&command.folder, &command.name), index) {
            let longest = (index..again).max_by_key(|&between| pause_after[between]);
            return longest
                .filter(|&between| pause_after[between] >= SHORTEST_PAUSE)
                .unwrap_or(index)
                + 1;
        }
    }
    0
}

fn print(summary: &Summary, out: &mut impl Write) -> std::io::Result<()> {
    sections::headline(summary).iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    for Section { title, columns, rows } in sections::all(summary, 5) {
        writeln!(out, "\n{}", printable(&title))?;
        let largest = rows.iter().filter_map(|row| row.bar).fold(0.0, f64::max);
        let heading = (!columns.is_empty()).then(|| {
            columns.iter().map(|&title| title.to_owned()).chain([String::new()]).collect()
        });
        let rows = rows.iter().map(|row| {
            row.cells
                .iter()
                .map(|cell| printable(cell))
                .chain(row.bar.map(|value| bar(value, largest)))
                .collect()
        });
        print_table(out, &Vec::from_iter(heading.into_iter().chain(rows)))?;
    }
    if !summary.remedies.is_empty() {
        writeln!(out, "\nWhat you can do")?;
    }
    summary.remedies.iter().try_for_each(|remedy| writeln!(out, "  - {}", printable(remedy)))
}
