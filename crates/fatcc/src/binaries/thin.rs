//! `fatcc thin`

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use fatbin::{Data, TargetId};
use fatcc_driver::{Error, Result};
use fatcc_engine::write_output;

use super::{gpu, progress};
use crate::terminal::size;

#[derive(clap::Args)]
pub struct Args {
    /// A bundle, object, archive, program or shared library
    file: PathBuf,
    /// The GPUs whose code stays
    #[arg(long, required = true, value_name = "ID[,ID]", value_delimiter = ',', value_parser = gpu)]
    keep: Vec<TargetId>,
    /// The file to write. It may be the input
    #[arg(short, long)]
    output: PathBuf,
    /// Compress what stays. ROCm reads that from 6.2 on
    #[arg(long)]
    compress: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let file = Data::open(&args.file)?;
    let bar = progress("Thinning", file.len());
    let thinned = fatbin::thin::thin(
        &file,
        &fatbin::scan::folder_of(&args.file),
        &args.keep,
        args.compress,
        &mut |bytes| bar.inc(bytes),
    );
    drop(bar);
    let thinned = thinned.map_err(|error| match error {
        fatbin::Error::Unsupported(why) => Error::user(
            format!("{}: {why}", args.file.display()),
            "`fatcc inspect` shows what the file has",
        ),
        other => Error::in_file(args.file.display())(other),
    })?;
    let mode = fs_err::metadata(&args.file)?.permissions().mode() & 0o777;
    let bar = progress("Writing", thinned.len());
    // In place, a link such as libx.so stays one, and the file behind it shrinks.
    let behind = args
        .output
        .canonicalize()
        .ok()
        .filter(|real| args.file.canonicalize().is_ok_and(|input| input == *real));
    write_output(behind.as_ref().unwrap_or(&args.output), |out| {
        if out.metadata()?.is_file() && args.output.as_os_str() != "-" {
            out.set_permissions(PermissionsExt::from_mode(mode))?;
        }
        thinned.write_to(&mut bar.wrap_write(out))
    })?;
    drop(bar);
    Ok(writeln!(
        std::io::stderr(),
        "{}: {}, from {}",
        args.output.display(),
        size(thinned.len()),
        size(file.len())
    )?)
}
