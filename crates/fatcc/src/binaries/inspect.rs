//! `fatcc inspect`

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use fatbin::kernel::{self, Kernel, Kind};
use fatbin::scan::{Container, Format};
use fatbin::{Data, TargetId, choice, spirv};
use fatcc_driver::{Error, Result};
use serde_json::{Value, json};

use super::{
    demangled, disassembly, each_container, fitted, gpu, is_named, is_wanted, print_table,
    printable,
};
use crate::terminal::{bar, size};

#[derive(clap::Args)]
pub struct Args {
    /// Bundles, code objects, objects, archives, programs, libraries or SPIR-V modules
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// List each kernel, with its registers, spills, memory and occupancy
    #[arg(long)]
    kernels: bool,
    /// Show the kernels' instructions
    #[arg(long, short)]
    disassemble: bool,
    /// Put the kernels with the most of this first; for occupancy, the least
    #[arg(long, value_enum, value_name = "COLUMN")]
    sort: Option<Column>,
    /// Only kernels whose name, mangled or not, holds this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Only kernels that spill registers
    #[arg(long)]
    spilling: bool,
    /// Only the code for these targets
    #[arg(long, value_name = "ID[,ID]", value_delimiter = ',', value_parser = gpu)]
    target: Vec<TargetId>,
    /// Say which code this GPU would run, and exit with 1 if some bundle has none for it
    #[arg(long, value_name = "ID", value_parser = gpu)]
    gpu: Option<TargetId>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Column {
    Name,
    Size,
    Vgprs,
    Sgprs,
    Spills,
    Lds,
    Scratch,
    Occupancy,
}

#[derive(Default)]
struct Summary {
    bundles: usize,
    formats: BTreeSet<String>,
    targets: BTreeMap<(String, Kind), Target>,
    module: Option<spirv::Module>,
    /// Code with chosen kernels: its target, where those start in the target's list, and how many they are.
    to_disassemble: Vec<((String, Kind), usize, usize, Data)>,
    /// For each answer to `--gpu`, the bundles that give it.
    answers: BTreeMap<std::result::Result<String, String>, Vec<String>>,
}

#[derive(Default)]
struct Target {
    bundles: usize,
    bytes: u64,
    kernel_count: usize,
    kernels: Vec<Listed>,
}

struct Listed {
    kernel: Kernel,

    instructions: Option<Vec<String>>,
}

pub fn run(mut args: Args) -> Result<()> {
    args.kernels |=
        args.sort.is_some() || args.filter.is_some() || args.spilling || args.disassemble;
    let summaries =
        args.files.iter().map(|path| Summary::of(path, &args)).collect::<Result<Vec<_>>>()?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    let files = args.files.iter().zip(&summaries);
    if args.json {
        writeln!(
            out,
            "{:#}",
            files.map(|(path, summary)| summary.json(path, &args)).collect::<Value>()
        )?;
    } else {
        for (index, (path, summary)) in files.enumerate() {
            write!(out, "{}", if index > 0 { "\n" } else { "" })?;
            summary.print(&mut out, path, &args)?;
        }
    }
    out.flush()?;
    if args.gpu.is_some() && !summaries.iter().all(Summary::runs) {
        Err(Error::Reported(1))
    } else {
        Ok(())
    }
}

impl Summary {
    fn of(path: &Path, args: &Args) -> Result<Self> {
        let mut summary = Self::default();
        each_container(path, |number, container| summary.add(number, &container, args))?;
        for (key, first, count, code) in std::mem::take(&mut summary.to_disassemble) {
            let listed = &mut summary.targets.entry(key).or_default().kernels[first..first + count];
            let all = disassembly::instructions(
                &code,
                &Vec::from_iter(listed.iter().map(|listed| &listed.kernel)),
            )?;
            listed
                .iter_mut()
                .zip(all)
                .for_each(|(listed, lines)| listed.instructions = Some(lines));
        }
        for target in summary.targets.values_mut() {
            target.kernels.sort_by_cached_key(|Listed { kernel, .. }| {
                (rank(kernel, args.sort), demangled(&kernel.name))
            });
        }
        Ok(summary)
    }

    fn add(&mut self, number: usize, container: &Container, args: &Args) -> fatbin::Result<()> {
        self.bundles += 1;
        self.formats.extend(match container.format {
            Format::Compressed(version, method) => Some(format!("{method}, format {version}")),
            Format::Kpack => Some("in kpack archives".into()),
            Format::Sections => Some("relocatable".into()),
            Format::OffloadBinary => Some("new offload driver".into()),
            _ => None,
        });
        for entry in
            container.device_entries().filter(|entry| is_wanted(&args.target, &entry.target_name()))
        {
            let kind = Kind::of(&entry.data);
            let key = (printable(&entry.target_name()), kind);
            let target = self.targets.entry(key.clone()).or_default();
            target.bundles += 1;
            target.bytes += entry.data.len();
            target.kernel_count += kernel::count(&entry.data)?;
            if args.kernels {
                let (first, shown) = (
                    target.kernels.len(),
                    kernel::list(&entry.data)?.into_iter().filter(|kernel| is_shown(kernel, args)),
                );
                target.kernels.extend(shown.map(|kernel| Listed { kernel, instructions: None }));
                let count = target.kernels.len() - first;
                self.to_disassemble.extend(
                    (args.disassemble && count > 0)
                        .then(|| (key, first, count, entry.data.clone())),
                );
            }
            if kind == Kind::SpirV && container.format == Format::Bare {
                self.module = Some(spirv::read(&entry.data.to_vec()?)?);
            }
        }
        if let Some(gpu) = &args.gpu {
            let member = container.member.as_ref().map(|name| printable(&name.to_string_lossy()));
            self.answers
                .entry(answer(container, gpu))
                .or_default()
                .push(member.unwrap_or(number.to_string()));
        }
        Ok(())
    }

    fn runs(&self) -> bool {
        !self.answers.is_empty() && self.answers.keys().all(|answer| answer.is_ok())
    }

    fn print(&self, out: &mut impl Write, path: &Path, args: &Args) -> std::io::Result<()> {
        let path = path.display();
        let formats: String = self.formats.iter().map(|format| format!(" ({format})")).collect();
        match (&self.module, self.bundles) {
            (_, 0) => return writeln!(out, "{path}: no device code"),
            (Some(module), 1) => {
                writeln!(out, "{path}: SPIR-V {}.{}", module.version.0, module.version.1)?;
                let lists = [
                    ("Capabilities", &module.capabilities),
                    ("Extensions", &module.extensions),
                    ("Kernels", &module.kernels),
                ];
                let lists = lists.iter().filter(|(_, names)| !names.is_empty());
                return print_table(
                    out,
                    &lists
                        .map(|&(title, names)| vec![title.into(), printable(&names.join(", "))])
                        .collect::<Vec<_>>(),
                );
            }
            (_, count) => writeln!(
                out,
                "{path}: {count} bundle{}{formats}",
                if count == 1 { "" } else { "s" }
            )?,
        }
        let largest = self.targets.values().map(|target| target.bytes).fold(1, u64::max);
        let mut rows =
            vec![["Target", "Code", "Bundles", "Kernels", "Size", ""].map(String::from).to_vec()];
        rows.extend(self.targets.iter().map(|((name, kind), target)| {
            vec![
                name.clone(),
                kind.names().0.into(),
                target.bundles.to_string(),
                target.kernel_count.to_string(),
                size(target.bytes),
                bar(target.bytes as f64, largest as f64),
            ]
        }));
        print_table(out, &rows)?;
        if args.kernels {
            writeln!(out)?;
            self.print_kernels(out, args)?;
        }
        let Some(gpu) = &args.gpu else { return Ok(()) };
        writeln!(out, "\n{gpu} {} run it.", if self.runs() { "can" } else { "cannot" })?;
        for (answer, bundles) in &self.answers {
            let which = if bundles.len() == self.bundles {
                "Every bundle".into()
            } else {
                format!("Bundle {}", bundles.join(", "))
            };
            match answer {
                Ok(chosen) => writeln!(out, "  {which}: takes {chosen}")?,
                Err(why) => writeln!(out, "  {which}: {why}")?,
            }
        }
        Ok(())
    }

    fn print_kernels(&self, out: &mut impl Write, args: &Args) -> std::io::Result<()> {
        let titles = [
            "Target",
            "Size",
            "VGPRs",
            "SGPRs",
            "VGPR spills",
            "SGPR spills",
            "LDS",
            "Scratch",
            "Occupancy",
            "Kernel",
        ];
        let mut kernels: Vec<_> = self
            .targets
            .iter()
            .flat_map(|((name, _), target)| target.kernels.iter().map(move |kernel| (name, kernel)))
            .collect();
        kernels.sort_by_key(|(_, listed)| rank(&listed.kernel, args.sort));
        let rows = kernels.iter().map(|&(target, Listed { kernel, .. })| {
            let numbers = [
                kernel.size,
                kernel.vgprs,
                kernel.sgprs,
                kernel.vgpr_spills,
                kernel.sgpr_spills,
                kernel.lds,
                kernel.scratch,
                kernel.occupancy,
            ];
            let numbers =
                numbers.map(|number| number.map_or("-".into(), |number| number.to_string()));
            [target.clone()].into_iter().chain(numbers).chain([demangled(&kernel.name)]).collect()
        });
        print_table(
            out,
            &[titles.map(String::from).to_vec()].into_iter().chain(rows).collect::<Vec<_>>(),
        )?;
        for (target, Listed { kernel, instructions }) in kernels {
            let Some(instructions) = instructions else { continue };
            writeln!(out, "\n{target}: {}", fitted(&demangled(&kernel.name), target.len() + 2))?;
            instructions.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        }
        Ok(())
    }

    fn json(&self, path: &Path, args: &Args) -> Value {
        let kernel = |Listed { kernel, instructions }: &Listed| {
            let mut value = json!(kernel);
            value["demangled"] = demangled(&kernel.name).into();
            instructions.iter().for_each(|lines| value["instructions"] = json!(lines));
            value
        };
        let targets = self.targets.iter().map(|((name, kind), target)| json!({
            "target": name, "code": kind.names().0, "bundles": target.bundles, "size": target.bytes,
            "kernel_count": target.kernel_count,
            "kernels": args.kernels.then(|| target.kernels.iter().map(kernel).collect::<Value>()),
        }));
        let answers = self.answers.iter().map(|(answer, bundles)| {
            json!({
                "bundles": bundles, "chosen": answer.as_ref().ok(), "reason": answer.as_ref().err(),
            })
        });
        let module = self.module.as_ref().map(|module| json!({
            "version": format!("{}.{}", module.version.0, module.version.1),
            "capabilities": module.capabilities, "extensions": module.extensions, "kernels": module.kernels,
        }));
        json!({
            "file": path.to_string_lossy(), "bundles": self.bundles, "formats": self.formats,
            "targets": targets.collect::<Value>(), "spirv": module,
            "gpu": args.gpu.as_ref().map(|gpu| json!({"id": gpu.to_string(), "runs": self.runs(), "answers": answers.collect::<Value>()})),
        })
    }
}

/// The entries that `gpu` takes under each of its settings, or why one setting has none.
fn answer(container: &Container, gpu: &TargetId) -> std::result::Result<String, String> {
    let mut chosen = BTreeSet::new();
    let mut refusals = Vec::new();
    for setting in choice::settings_of(gpu) {
        match choice::for_gpu(container, &setting) {
            Ok(entry) => drop(chosen.insert(entry.target_name())),
            Err(why) => refusals.push((setting, why)),
        }
    }
    match refusals.first() {
        None => Ok(printable(&Vec::from_iter(chosen).join(" or "))),
        Some((_, why)) if chosen.is_empty() => Err(printable(why)),
        Some((setting, why)) => Err(printable(&format!(
            "not as {setting}, since {why}. Name the GPU's settings, as rocminfo shows them"
        ))),
    }
}

fn spills(kernel: &Kernel) -> u64 {
    kernel.vgpr_spills.unwrap_or(0) + kernel.sgpr_spills.unwrap_or(0)
}

fn is_shown(kernel: &Kernel, args: &Args) -> bool {
    (!args.spilling || spills(kernel) > 0) && is_named(&kernel.name, args.filter.as_ref())
}

fn rank(kernel: &Kernel, column: Option<Column>) -> Reverse<Option<u64>> {
    Reverse(match column {
        None | Some(Column::Name) => None,
        Some(Column::Size) => kernel.size,
        Some(Column::Vgprs) => kernel.vgprs,
        Some(Column::Sgprs) => kernel.sgprs,
        Some(Column::Spills) => Some(spills(kernel)),
        Some(Column::Lds) => kernel.lds,
        Some(Column::Scratch) => kernel.scratch,
        Some(Column::Occupancy) => kernel.occupancy.map(|waves| !waves),
    })
}
