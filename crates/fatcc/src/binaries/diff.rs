//! `fatcc diff`

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use fatbin::kernel::{self, Kernel, without_unit_id};
use fatcc_driver::{Error, Result};

use super::{demangled, each_container, printable};

#[derive(clap::Args)]
pub struct Args {
    old: PathBuf,
    new: PathBuf,
}

#[derive(Default)]
struct Code {
    /// A template's kernel may stand in several bundles, and differ between them.
    kernels: BTreeMap<String, BTreeSet<Kernel>>,
    /// The names and hashes of functions and variables.
    others: BTreeSet<(String, [u8; 16])>,
}

fn read(path: &Path) -> Result<BTreeMap<String, Code>> {
    let mut targets: BTreeMap<String, Code> = BTreeMap::new();
    each_container(path, |_, container| {
        for entry in container.device_entries() {
            let code = targets.entry(printable(&entry.target_name())).or_default();
            for kernel in kernel::list(&entry.data)? {
                let name = without_unit_id(&kernel.name);
                code.kernels.entry(name.clone()).or_default().insert(Kernel { name, ..kernel });
            }
            code.others.extend(
                kernel::other_symbols(&entry.data)?
                    .into_iter()
                    .map(|symbol| (without_unit_id(&symbol.name), symbol.hash)),
            );
        }
        Ok(())
    })?;
    Ok(targets)
}

pub fn run(args: &Args) -> Result<()> {
    let (old, new) = (read(&args.old)?, read(&args.new)?);
    let mut text = String::new();
    for target in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let lines = match (old.get(target), new.get(target)) {
            (Some(old), Some(new)) => changes(old, new),
            (Some(old), None) => {
                changes(old, &Code { others: old.others.clone(), ..Code::default() })
                    + "  the target is removed\n"
            }
            (None, Some(new)) => {
                changes(&Code { others: new.others.clone(), ..Code::default() }, new)
                    + "  the target is added\n"
            }
            (None, None) => continue,
        };
        if !lines.is_empty() {
            text += &format!("{target}\n{lines}");
        }
    }
    std::io::stdout().write_all(text.as_bytes())?;
    if text.is_empty() { Ok(()) } else { Err(Error::Reported(1)) }
}

fn changes(old: &Code, new: &Code) -> String {
    let mut lines = String::new();
    for name in old.kernels.keys().chain(new.kernels.keys()).collect::<BTreeSet<_>>() {
        lines += &match (old.kernels.get(name), new.kernels.get(name)) {
            (Some(old), Some(new)) if old == new => continue,
            (Some(old), Some(new)) => {
                let pair =
                    old.difference(new).chain(old).zip(new.difference(old).chain(new)).next();
                format!(
                    "  changed  {}: {}\n",
                    demangled(name),
                    pair.map(|(old, new)| difference(old, new)).unwrap_or_default()
                )
            }
            (Some(_), None) => format!("  removed  {}\n", demangled(name)),
            (None, _) => format!("  added    {}\n", demangled(name)),
        };
    }
    if old.others != new.others {
        lines += "  device functions or variables are changed\n";
    }
    lines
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
