//! The commands that look into binaries, and take them apart.

pub mod bundler;
pub mod diff;
mod disassembly;
pub mod extract;
pub mod inspect;
pub mod roc_obj;
pub mod thin;

use std::path::Path;

use fatbin::scan::{self, Container};
use fatbin::{Data, Processor, TargetId};
use fatcc_driver::{Error, Result};
use fatcc_engine::write_output;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal::{demangled, fitted, print_table, printable};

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

/// Whether a kernel's name, mangled or not, holds the text of `--filter`.
fn is_named(name: &str, filter: Option<&String>) -> bool {
    filter.is_none_or(|text| name.contains(text) || demangled(name).contains(text))
}
