//! `fatcc extract`

use std::io::Write;
use std::path::PathBuf;

use fatbin::kernel::{self, Kind};
use fatbin::{Data, TargetId};
use fatcc_driver::{Error, Result};

use super::{each_container, gpu, is_named, is_wanted, write};

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// The folder to write to
    #[arg(short, long, default_value = ".", value_name = "FOLDER")]
    output: PathBuf,
    /// Only the code for these targets
    #[arg(long, alias = "gpu", value_name = "ID[,ID]", value_delimiter = ',', value_parser = gpu)]
    target: Vec<TargetId>,
    /// Only code with a kernel whose name holds this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let stem = args.file.file_name().unwrap_or_default().to_string_lossy();
    // All is read before anything is written, so that a damaged file leaves nothing behind.
    let mut chosen: Vec<(String, Data)> = Vec::new();
    each_container(&args.file, |number, container| {
        let first = chosen.len();
        for entry in
            container.device_entries().filter(|entry| is_wanted(&args.target, &entry.target_name()))
        {
            if args.filter.is_some()
                && !kernel::list(&entry.data)?
                    .iter()
                    .any(|kernel| is_named(&kernel.name, args.filter.as_ref()))
            {
                continue;
            }
            let name = safe(&format!("{stem:.100}-{number}-{:.80}", entry.target_name()));
            let repeats = chosen[first..]
                .iter()
                .filter(|(other, _)| other.starts_with(&format!("{name}.")))
                .count();
            let repeat = if repeats == 0 { String::new() } else { format!(".{repeats}") };
            chosen.push((
                format!("{name}{repeat}.{}", Kind::of(&entry.data).names().1),
                entry.data.clone(),
            ));
        }
        Ok(())
    })?;
    if chosen.is_empty() {
        return Err(Error::user(
            format!("{} has no such device code", args.file.display()),
            "`fatcc inspect` shows what it has",
        ));
    }
    fs_err::create_dir_all(&args.output)?;
    for (name, data) in chosen {
        let path = args.output.join(name);
        write(&path, &data)?;
        writeln!(std::io::stdout(), "{}", path.display())?;
    }
    Ok(())
}

/// One component of a path, whatever the file has called the entry.
fn safe(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c), "_")
}
