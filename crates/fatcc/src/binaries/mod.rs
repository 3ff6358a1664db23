//! The commands that look into binaries, and take them apart.

pub mod bundler;
pub mod diff;
pub mod extract;
pub mod inspect;
pub mod roc_obj;
pub mod thin;

use std::io::Write;
use std::path::Path;

use fatbin::scan::{self, Container};
use fatbin::{Data, Processor, TargetId};
use fatcc_driver::{Error, Result};
use fatcc_engine::write_output;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Work on fewer bytes than this is over before a bar could be read.
const WORTH_A_BAR: u64 = 16 << 20;

/// A bar that shows on a terminal, and goes when it is dropped.
fn progress(doing: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}");
    match style.ok().filter(|_| bytes >= WORTH_A_BAR) {
        Some(style) => ProgressBar::new(bytes)
            .with_style(style)
            .with_message(doing)
            .with_finish(ProgressFinish::AndClear),
        None => ProgressBar::hidden(),
    }
}

/// Visits the containers of a file. They are numbered from 1.
fn each_container(
    path: &Path,
    mut visit: impl FnMut(usize, Container) -> fatbin::Result<()>,
) -> Result<()> {
    let file = Data::open(path)?;
    let bar = progress("Reading", file.len());
    let mut number = 0;
    let mut numbered = |container: Container| {
        number += 1;
        bar.inc(container.len);
        visit(number, container)
    };
    scan::data(&file, &scan::folder_of(path), &mut numbered).map_err(Error::in_file(path.display()))
}

fn write(path: &Path, data: &Data) -> Result<()> {
    let bar = progress("Writing", data.len());
    Ok(write_output(path, |file| data.write_to(&mut bar.wrap_write(file)))?)
}

/// Reads a GPU's name from the command line.
fn gpu(text: &str) -> std::result::Result<TargetId, String> {
    let id: TargetId = text
        .parse()
        .map_err(|error: fatbin::TargetError| format!("{}; {}", error.fault, error.remedy))?;
    let is_known = Processor::named(&id.processor).is_some()
        || ["sm_", "compute_", "amdgcnspirv"].iter().any(|start| text.starts_with(start));
    // A name that looks right may be of a GPU that is newer than this program.
    let is_plausible = text.strip_prefix("gfx").is_some_and(|rest| {
        rest.len() >= 4 && rest.starts_with('1') && rest.bytes().all(|byte| byte.is_ascii_digit())
    });
    match Processor::closest(&id.processor) {
        _ if is_known || is_plausible => Ok(id),
        Some(close) => Err(format!("there is no such GPU; did you mean '{}'?", close.name)),
        None => Err("GPUs have names such as gfx90a, gfx90a:xnack- or sm_90".into()),
    }
}

/// Whether `name`, an entry's target, is among `wanted`. A processor stands for all its settings.
fn is_wanted(wanted: &[TargetId], name: &str) -> bool {
    wanted.is_empty()
        || name.parse().is_ok_and(|target| wanted.iter().any(|wanted| wanted.covers(&target)))
}

fn demangled(name: &str) -> String {
    let name = &*fatbin::kernel::without_unit_id(name);
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    printable(&symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.into()))
}

/// Names come from the file, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

/// Prints rows in columns. The first and the last are text, and the others are numbers.
fn print_table(out: &mut impl Write, rows: &[Vec<String>]) -> std::io::Result<()> {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let cell = |(column, (text, &width)): (usize, (&String, &usize))| match column {
            _ if column + 1 == widths.len() => text.clone(),
            0 => format!("{text:width$}"),
            _ => format!("{text:>width$}"),
        };
        let cells: Vec<String> = row.iter().zip(&widths).enumerate().map(cell).collect();
        writeln!(out, "  {}", cells.join("  ").trim_end())?;
    }
    Ok(())
}
