//! The report as one page, which loads nothing and runs no script.

use std::time::{Duration, SystemTime};

use fatcc_engine::{CommandRecord, JobRecord};
use html_escape::encode_safe;

use super::sections::{self, Row, Section, duration};
use super::summary::{self, Summary, stage_of};

/// The longest jobs of a larger build stand for it.
const MOST_JOBS: usize = 20_000;
const ROW_HEIGHT: usize = 18;
/// For the stages, from the slowest on. The last is also that of all others.
const COLOURS: [&str; 8] =
    ["#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee7733", "#999999"];
const STYLE: &str = "
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.05rem; margin: 1.8rem 0 .4rem }
h2, li, p, td { overflow-wrap: anywhere }
table { border-collapse: collapse }
td, th { padding: .1rem 1.2rem .1rem 0; text-align: right; white-space: nowrap; vertical-align: top; font-variant-numeric: tabular-nums }
td:first-child, td.text { text-align: left }
td.text { white-space: normal }
th { font-weight: normal; opacity: .7 }
.bar { height: .8rem; margin-top: .3rem; background: #4477aa }
.key { margin-right: 1rem; white-space: nowrap }
svg { width: 100%; overflow: visible }
svg rect:hover { stroke: currentColor }
svg text { fill: currentColor; font-size: 12px }
svg line { stroke: #8884 }
";

pub(super) fn page(summary: &Summary, commands: &[CommandRecord]) -> String {
    let headline = Vec::from_iter(
        sections::headline(summary).iter().map(|line| encode_safe(line).into_owned()),
    )
    .join("<br>");
    let remedies = String::from_iter(
        summary.remedies.iter().map(|remedy| format!("<li>{}</li>", encode_safe(remedy))),
    );
    let remedies = if remedies.is_empty() {
        remedies
    } else {
        format!("<h2>What you can do</h2><ul>{remedies}</ul>")
    };
    let tables = String::from_iter(sections::all(summary, 20).iter().map(table));
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>fatcc report</title><style>{STYLE}</style>\n<h1>fatcc report</h1><p>{headline}</p>\n{remedies}\n{}\n{tables}</html>\n",
        timeline(summary, commands)
    )
}

fn table(Section { title, columns, rows }: &Section) -> String {
    let largest = rows.iter().filter_map(|row| row.bar).fold(f64::MIN_POSITIVE, f64::max);
    let row = |Row { cells, bar }: &Row| {
        let class = |column: usize| {
            if bar.is_none() && column + 1 == cells.len() { " class=\"text\"" } else { "" }
        };
        let cells = String::from_iter(
            cells
                .iter()
                .enumerate()
                .map(|(column, cell)| format!("<td{}>{}", class(column), encode_safe(cell))),
        );
        let bar = bar.map(|value| {
            format!(
                "<td><div class=\"bar\" style=\"width:{:.1}rem\"></div>",
                value / largest * 16.0
            )
        });
        format!("<tr>{cells}{}\n", bar.unwrap_or_default())
    };
    let heading = String::from_iter(columns.iter().map(|column| format!("<th>{column}")));
    format!(
        "<h2>{}</h2><table><tr>{heading}\n{}</table>\n",
        encode_safe(title),
        String::from_iter(rows.iter().map(row))
    )
}

/// One bar for each job. The times in which no fatcc ran are left out.
fn timeline(summary: &Summary, commands: &[CommandRecord]) -> String {
    let mut jobs: Vec<&JobRecord> =
        commands.iter().flat_map(|command| &command.events.jobs).collect();
    if jobs.is_empty() {
        return String::new();
    }
    jobs.sort_by_key(|job| std::cmp::Reverse(job.wall));
    jobs.truncate(MOST_JOBS);
    jobs.sort_by_key(|job| job.start);

    let since = |later: SystemTime, earlier| later.duration_since(earlier).unwrap_or_default();
    let periods = summary::busy_periods(commands).into_iter();
    let offsets = Vec::from_iter(periods.scan(Duration::ZERO, |before, (start, end)| {
        Some((start, std::mem::replace(before, *before + since(end, start))))
    }));
    let percent =
        |time: Duration| time.as_secs_f64() / summary.wall_seconds.max(f64::MIN_POSITIVE) * 100.0;
    let colour = |stage: &str| {
        COLOURS[summary
            .stages
            .iter()
            .position(|known| known.name == stage)
            .unwrap_or(usize::MAX)
            .min(COLOURS.len() - 1)]
    };
    let (mut row_ends, mut shapes) = (Vec::<SystemTime>::new(), String::new());
    for job in jobs {
        let row = row_ends.iter().position(|&end| end <= job.start).unwrap_or(row_ends.len());
        row_ends.resize(row_ends.len().max(row + 1), job.start);
        row_ends[row] = job.start + job.wall;
        let (start, before) =
            offsets[offsets.partition_point(|&(start, _)| start <= job.start).saturating_sub(1)];
        shapes += &format!(
            "<rect x=\"{:.3}%\" width=\"{:.3}%\" y=\"{}\" height=\"{}\" fill=\"{}\"><title>{}, {}</title></rect>\n",
            percent(before + since(job.start, start)),
            percent(job.wall),
            row * ROW_HEIGHT,
            ROW_HEIGHT - 2,
            colour(stage_of(job)),
            encode_safe(&job.name.to_string()),
            duration(job.wall.as_secs_f64()),
        );
    }
    let height = row_ends.len() * ROW_HEIGHT;
    let ticks = (1..=4).map(|quarter| {
        let (x, time) = (quarter * 25, duration(summary.wall_seconds * f64::from(quarter) / 4.0));
        format!("<line x1=\"{x}%\" x2=\"{x}%\" y2=\"{height}\"/><text x=\"{x}%\" y=\"{}\" text-anchor=\"end\">{time}</text>", height + 14)
    });
    let stages = summary.stages.iter().filter(|stage| stage.spent_seconds > 0.0);
    let keys = stages.map(|stage| {
        format!(
            "<span class=\"key\"><span style=\"color:{}\">■</span> {}</span> ",
            colour(&stage.name),
            encode_safe(&stage.name)
        )
    });
    format!(
        "<h2>Timeline</h2><p>{}</p><svg height=\"{}\" role=\"img\" aria-label=\"The jobs over time\">{}{shapes}</svg><p>Point at a job to see its file.</p>",
        String::from_iter(keys),
        height + 20,
        String::from_iter(ticks)
    )
}
