//! `fatcc diff`

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fatbin::kernel::{self, Kernel, without_unit_id};
use fatbin::{Data, TargetId};
use fatcc_driver::{Error, Result};
use serde::Serialize;

use super::{demangled, disassembly, each_container, fitted, gpu, is_named, is_wanted, printable};

/// After this long for one kernel, its difference is no longer made as short as can be.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    old: PathBuf,
    new: PathBuf,
    /// Show which instructions have changed
    #[arg(long, short)]
    disassemble: bool,
    /// Only the code for these targets
    #[arg(long, value_name = "ID[,ID]", value_delimiter = ',', value_parser = gpu)]
    target: Vec<TargetId>,
    /// Only kernels whose name, mangled or not, holds this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Code {
    /// A template's kernel may stand in several bundles, and differ between them.
    kernels: BTreeMap<String, BTreeMap<Kernel, Origin>>,
    /// The names and hashes of functions and variables.
    others: BTreeSet<(String, [u8; 16])>,
    /// Kept only to be disassembled.
    pieces: Vec<Data>,
}

/// A kernel under its real name, and the number of the piece of code that holds it.
type Origin = (Kernel, usize);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Added,
    Removed,
    Changed,
}

#[derive(Serialize)]
struct TargetChange<'a> {
    target: &'a str,
    change: Change,
    kernels: Vec<KernelChange<'a>>,
    /// Whether device functions or variables differ.
    others_changed: bool,
}

#[derive(Serialize)]
struct KernelChange<'a> {
    name: &'a str,
    demangled: String,
    change: Change,
    old: Option<&'a Kernel>,
    new: Option<&'a Kernel>,
    /// A unified diff.
    instructions: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let (old, new, none) = (read(&args.old, args)?, read(&args.new, args)?, Code::default());
    if old.is_empty() && new.is_empty() && !args.target.is_empty() {
        return Err(Error::user(
            "neither file has code for such a target",
            "`fatcc inspect` shows what they have",
        ));
    }
    let mut changes = Vec::new();
    for target in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let sides = [old.get(target), new.get(target)];
        let (change, [old, new]) = (Change::of(sides), sides.map(|code| code.unwrap_or(&none)));
        let (kernels, others_changed) = (
            kernel_changes([old, new], args)?,
            change == Change::Changed && old.others != new.others,
        );
        if change != Change::Changed || others_changed || !kernels.is_empty() {
            changes.push(TargetChange { target, change, kernels, others_changed });
        }
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    match args.json {
        true => writeln!(out, "{:#}", serde_json::json!(changes))?,
        false => changes.iter().try_for_each(|change| change.print(&mut out))?,
    }
    out.flush()?;
    if changes.is_empty() { Ok(()) } else { Err(Error::Reported(1)) }
}

fn read(path: &Path, args: &Args) -> Result<BTreeMap<String, Code>> {
    let mut targets: BTreeMap<String, Code> = BTreeMap::new();
    each_container(path, |_, container| {
        for entry in
            container.device_entries().filter(|entry| is_wanted(&args.target, &entry.target_name()))
        {
            let code = targets.entry(printable(&entry.target_name())).or_default();
            for kernel in kernel::list(&entry.data)?
                .into_iter()
                .filter(|kernel| is_named(&kernel.name, args.filter.as_ref()))
            {
                let name = without_unit_id(&kernel.name);
                code.kernels
                    .entry(name.clone())
                    .or_default()
                    .insert(Kernel { name, ..kernel.clone() }, (kernel, code.pieces.len()));
            }
            let others = kernel::other_symbols(&entry.data)?
                .into_iter()
                .filter(|symbol| is_named(&symbol.name, args.filter.as_ref()));
            code.others.extend(others.map(|symbol| (without_unit_id(&symbol.name), symbol.hash)));
            code.pieces.extend(args.disassemble.then(|| entry.data.clone()));
        }
        Ok(())
    })?;
    Ok(targets)
}

fn kernel_changes<'a>(sides: [&'a Code; 2], args: &Args) -> Result<Vec<KernelChange<'a>>> {
    let mut differing = Vec::new();
    for name in sides.iter().flat_map(|code| code.kernels.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = sides.map(|code| code.kernels.get(name));
        if old.zip(new).is_none_or(|(old, new)| !old.keys().eq(new.keys())) {
            // Of several forms, one that the other side lacks.
            let chosen = [(old, new), (new, old)].map(|(own, other)| {
                Some(
                    own?.iter()
                        .min_by_key(|(kernel, _)| {
                            other.is_some_and(|other| other.contains_key(kernel))
                        })?
                        .1,
                )
            });
            differing.push((name, chosen));
        }
    }
    let listings = |side: usize| {
        let changed = differing
            .iter()
            .filter(|(_, chosen)| args.disassemble && Change::of(*chosen) == Change::Changed);
        sides[side].listings(changed.filter_map(|(name, chosen)| Some((&name[..], chosen[side]?))))
    };
    let (before, after) = (listings(0)?, listings(1)?);
    let describe = |&(name, chosen): &(&'a String, [Option<&'a Origin>; 2])| {
        let [old, new] = chosen.map(|origin| origin.map(|(kernel, _)| kernel));
        let instructions =
            before.get(&name[..]).zip(after.get(&name[..])).map(|(before, after)| {
                similar::TextDiff::configure()
                    .timeout(PATIENCE)
                    .diff_lines(before, after)
                    .unified_diff()
                    .to_string()
            });
        KernelChange {
            name,
            demangled: demangled(name),
            change: Change::of(chosen),
            old,
            new,
            instructions,
        }
    };
    Ok(differing.iter().map(describe).collect())
}

impl Code {
    /// The instructions of these kernels. The disassembler runs once for each piece.
    fn listings<'a>(
        &self,
        kernels: impl Iterator<Item = (&'a str, &'a Origin)>,
    ) -> Result<BTreeMap<&'a str, String>> {
        let mut by_piece = BTreeMap::<usize, (Vec<_>, Vec<_>)>::new();
        kernels.for_each(|(name, (kernel, piece))| {
            by_piece.entry(*piece).or_default().extend([(name, kernel)])
        });
        let mut listings = BTreeMap::new();
        for (piece, (names, kernels)) in by_piece {
            let all = disassembly::instructions(&self.pieces[piece], &kernels)?;
            listings.extend(names.into_iter().zip(all.iter().map(|lines| lines.join("\n") + "\n")));
        }
        Ok(listings)
    }
}

impl Change {
    fn of<T>(sides: [Option<T>; 2]) -> Self {
        match sides {
            [None, _] => Self::Added,
            [_, None] => Self::Removed,
            _ => Self::Changed,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Changed => "changed",
        }
    }
}

impl TargetChange<'_> {
    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        writeln!(out, "{}", self.target)?;
        for KernelChange { demangled, change, old, new, instructions, .. } in &self.kernels {
            let start = format!("  {:9}", change.word());
            let figures = old
                .zip(*new)
                .map(|(old, new)| format!(": {}", difference(old, new)))
                .unwrap_or_default();
            writeln!(out, "{start}{}{figures}", fitted(demangled, start.len() + figures.len()))?;
            instructions
                .iter()
                .flat_map(|text| text.lines())
                .try_for_each(|line| writeln!(out, "    {line}"))?;
        }
        if self.others_changed {
            writeln!(out, "  device functions or variables are changed")?;
        }
        if self.change != Change::Changed {
            writeln!(out, "  the target is {}", self.change.word())?;
        }
        Ok(())
    }
}

fn difference(old: &Kernel, new: &Kernel) -> String {
    let numbers = |k: &Kernel| {
        [k.size, k.vgprs, k.sgprs, k.vgpr_spills, k.sgpr_spills, k.lds, k.scratch, k.occupancy]
    };
    let titles =
        ["size", "VGPRs", "SGPRs", "VGPR spills", "SGPR spills", "LDS", "scratch", "occupancy"];
    let parts: Vec<String> = (titles.iter().zip(numbers(old)).zip(numbers(new)))
        .filter_map(|((title, old), new)| {
            let (old, new) = (old?, new?);
            (old != new).then(|| {
                format!("{title} {old} -> {new} ({:+})", i128::from(new) - i128::from(old))
            })
        })
        .collect();
    if parts.is_empty() { "other instructions or settings".into() } else { parts.join(", ") }
}
