//! `fatcc rtc-builtins`

use std::path::PathBuf;

use fatcc_driver::rtc::{BuiltinsFormat, write_builtins};
use fatcc_driver::{Result, Settings};
use fatcc_engine::SlotPool;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write
    #[arg(short, long, default_value = "-")]
    output: PathBuf,
    /// The form of the output [default: by its extension, .o, .obj or .so, and else text]
    #[arg(long, value_parser = ["text", "elf", "coff", "shared"])]
    format: Option<String>,
    /// The GPUs that it is to serve [default: all that clang knows]
    #[arg(long, value_name = "ID[,ID]")]
    offload_arch: Vec<String>,
}

pub fn run(args: &Args, settings: &Settings, pool: SlotPool) -> Result<()> {
    let name = args.output.file_name().unwrap_or_default().to_string_lossy();
    let extension =
        name.rsplit('.').find(|part| part.parse::<u32>().is_err()).filter(|_| name.contains('.'));
    let format = match args.format.as_deref().or(extension) {
        Some("elf" | "o") => BuiltinsFormat::Elf,
        Some("coff" | "obj") => BuiltinsFormat::Coff,
        Some("shared" | "so") => BuiltinsFormat::SharedLibrary,
        _ => BuiltinsFormat::Text,
    };
    write_builtins(&args.offload_arch, format, &args.output, settings, pool)
}
