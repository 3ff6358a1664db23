//! `fatcc opencl`, and the same under the name `cl_offline_compiler`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use fatcc_driver::{DeviceChoice, OpenCl, Product, Result, Settings};
use fatcc_engine::SlotPool;

#[derive(clap::Args)]
pub struct Args {
    /// The OpenCL C source
    #[arg(required_unless_present = "source")]
    file: Option<PathBuf>,
    /// The same, as the CTS gives it
    #[arg(long, conflicts_with = "file", value_name = "FILE")]
    source: Option<PathBuf>,
    /// The file to write [default: the source's name, with .spv, .bin or .co]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Write SPIR-V, or have the device's driver make its own binary
    #[arg(long, value_parser = ["spir-v", "binary"])]
    mode: Option<String>,
    /// The CTS's description of the device
    #[arg(long, value_name = "FILE")]
    cl_device_info: Option<PathBuf>,
    /// Compile for a device of this machine: the first, or with =, one by number or name
    #[arg(long, conflicts_with = "cl_device_info", num_args = 0..=1, require_equals = true, default_missing_value = "", value_name = "NAME")]
    device: Option<String>,
    /// The device's features of OpenCL C 3.0
    #[arg(long, value_name = "NAME[,NAME]")]
    features: Option<String>,
    /// Write a code object for this AMD GPU, or a bundle for several
    #[arg(long, value_name = "ID[,ID]", conflicts_with_all = ["mode", "cl_device_info", "device", "features"])]
    offload_arch: Vec<String>,
    /// Print the commands
    #[arg(long)]
    debug: bool,
    /// OpenCL's build options. -DNAME, -IFOLDER and -cl-… need no -- before them
    #[arg(last = true)]
    options: Vec<OsString>,
}

/// Moves the build options that people type among the other arguments behind a `--`.
pub fn with_options_last(args: Vec<OsString>) -> Vec<OsString> {
    let (mut others, mut options) = (Vec::new(), Vec::new());
    let mut args = args.into_iter();
    while let Some(arg) = args.next().filter(|arg| arg != "--") {
        match arg.as_bytes() {
            [b'-', b'D' | b'I' | b'U'] => options.extend([arg].into_iter().chain(args.next())),
            [b'-', b'D' | b'I' | b'U', ..] | [b'-', b'c', b'l', b'-', ..] => options.push(arg),
            _ => others.push(arg),
        }
    }
    options.extend(fatcc_driver::split_opencl_options(&Vec::from_iter(args)));
    [others, vec!["--".into()], options].concat()
}

pub fn run(args: Args, settings: &Settings, pool: SlotPool) -> Result<()> {
    let source = args.file.or(args.source).unwrap_or_default();
    let (product, extension) = match args.mode.as_deref() {
        _ if !args.offload_arch.is_empty() => (Product::ForAmd(args.offload_arch), "co"),
        Some("binary") => (Product::Binary, "bin"),
        _ => (Product::SpirV, "spv"),
    };
    let request = OpenCl {
        output: args.output.unwrap_or_else(|| {
            PathBuf::from(source.file_name().unwrap_or_default()).with_extension(extension)
        }),
        source,
        product,
        device: (args.cl_device_info.map(DeviceChoice::File))
            .or(args.device.map(DeviceChoice::Live))
            .unwrap_or(DeviceChoice::Default),
        features: args.features,
        options: args.options,
    };
    // A hit would have no commands to print.
    let settings =
        Settings { echo: args.debug, cache: settings.cache && !args.debug, ..settings.clone() };
    fatcc_driver::compile_opencl(&request, &settings, pool)
}
