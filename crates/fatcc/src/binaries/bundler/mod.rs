//! `fatcc bundle`, and the same under the name `clang-offload-bundler`.

mod ids;
mod unbundle;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser};
use fatbin::bundle::{self, Entry};
use fatbin::compressed::{DEFAULT_LEVEL, Packer};
use fatbin::{Data, bundled_object, text_bundle};
use fatcc_driver::{Error, Result, variable};

use super::write;

const TYPES: [&str; 12] = ["i", "ii", "cui", "hipi", "d", "ll", "bc", "s", "o", "a", "gch", "ast"];

/// Bundles files for several targets into one, or takes a bundle apart. Options take one dash or two.
#[derive(Parser)]
#[command(name = "clang-offload-bundler", version, args_override_self = true)]
struct Args {
    /// The kind of the files
    #[arg(long = "type", value_parser = TYPES)]
    kind: String,
    /// Entry IDs: KIND-TRIPLE[-TARGET]
    #[arg(long, value_delimiter = ',')]
    targets: Vec<String>,
    /// An input; - is standard input
    #[arg(long)]
    input: Vec<PathBuf>,
    #[arg(long, value_delimiter = ',', conflicts_with = "input", hide = true)]
    inputs: Vec<PathBuf>,
    /// An output; - is standard output
    #[arg(long)]
    output: Vec<PathBuf>,
    #[arg(long, value_delimiter = ',', conflicts_with = "output", hide = true)]
    outputs: Vec<PathBuf>,
    /// Write one output for each target
    #[arg(long)]
    unbundle: bool,
    /// Print the IDs of the entries
    #[arg(long, conflicts_with_all = ["unbundle", "targets", "output", "outputs"])]
    list: bool,
    /// Write an empty file for a target that the bundle lacks
    #[arg(long)]
    allow_missing_bundles: bool,
    /// The alignment of the entries of a binary bundle
    #[arg(long, default_value_t = 1, value_parser = alignment)]
    bundle_align: u64,
    /// Compress the bundle, in format 2
    #[arg(long)]
    compress: bool,
    /// The level of zstd
    #[arg(long)]
    compression_level: Option<i32>,
    /// Refuse an archive with a member whose targets conflict
    #[arg(long)]
    check_input_archive: bool,
    /// Take the kinds hip and openmp for the same
    #[arg(long)]
    hip_openmp_compatible: bool,
    /// Say how large each output is
    #[arg(long)]
    verbose: bool,
    /// Print the other programs that would be run, which are none
    #[arg(long = "###", short = '#', action = clap::ArgAction::Count)]
    _dry_run: u8,
}

pub fn run(args: Vec<OsString>) -> Result<()> {
    let args = fatcc_driver::expand_response_files(args)?.into_iter().filter_map(respelled);
    let mut args = Args::parse_from(["clang-offload-bundler".into()].into_iter().chain(args));
    args.input.append(&mut args.inputs);
    args.output.append(&mut args.outputs);
    let (inputs, outputs) = match (args.list, args.unbundle) {
        (true, _) => (1, 0),
        _ if args.targets.is_empty() => {
            return Err(Error::user("no target was given", "name the entries with -targets=ID,ID"));
        }
        (_, true) => (1, args.targets.len()),
        _ => (args.targets.len(), 1),
    };
    if (args.input.len(), args.output.len()) != (inputs, outputs) {
        let cause =
            format!("there are {} inputs and {} outputs", args.input.len(), args.output.len());
        return Err(Error::user(cause, format!("this takes {inputs} and {outputs}")));
    }
    if args.list {
        let lines: String =
            unbundle::list(&args)?.iter().map(|id| super::printable(id) + "\n").collect();
        return Ok(std::io::stdout().write_all(lines.as_bytes())?);
    }
    let contents = if args.unbundle { unbundle::unbundle(&args)? } else { vec![bundle(&args)?] };
    for (path, data) in args.output.iter().zip(&contents) {
        write(path, data)?;
        if args.verbose {
            writeln!(std::io::stderr(), "{}: {} bytes", path.display(), data.len())?;
        }
    }
    Ok(())
}

/// LLVM's tools take long options after one dash, and values for switches.
fn respelled(arg: OsString) -> Option<OsString> {
    let arg: OsString = match arg.as_bytes() {
        [b'-', b'a'..=b'z', _, ..] => ["-".as_ref(), &*arg].into_iter().collect(),
        _ => arg,
    };
    let Some((name, value)) =
        arg.to_str().and_then(|text| text.strip_prefix("--")?.split_once('='))
    else {
        return Some(arg);
    };
    let is_switch = || {
        Args::command()
            .get_arguments()
            .any(|option| option.get_long() == Some(name) && !option.get_action().takes_values())
    };
    match &*value.to_lowercase() {
        "true" | "1" if is_switch() => Some(format!("--{name}").into()),
        "false" | "0" if is_switch() => None,
        _ => Some(arg),
    }
}

fn alignment(text: &str) -> std::result::Result<u64, &'static str> {
    let number = text
        .strip_prefix("0x")
        .map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    number.ok().filter(|&number| number <= 1 << 30).ok_or("give a number of bytes, up to 1 GiB")
}

fn open(path: &Path) -> Result<Data> {
    Ok(Data::open(if path == Path::new("-") { "/dev/stdin".as_ref() } else { path })?)
}

/// What starts a comment in a file of this type, if it is text.
fn comment(kind: &str) -> Option<&'static str> {
    match kind {
        "i" | "ii" | "cui" | "hipi" => Some("//"),
        "d" | "s" => Some("#"),
        "ll" => Some(";"),
        _ => None,
    }
}

fn bundle(args: &Args) -> Result<Data> {
    if args.kind == "a" {
        return Err(Error::user(
            "archives can only be unbundled",
            "bundle the objects, then use ar",
        ));
    }
    let ids = ids::parse(&args.targets)?;
    ids::check_for_bundling(&ids)?;
    let entry = |(id, path): (_, &PathBuf)| Ok(Entry { id: ids::spelling(id), data: open(path)? });
    let entries = ids.iter().zip(&args.input).map(entry).collect::<Result<Vec<_>>>()?;
    let host = entries.iter().position(Entry::is_host);
    let bundle = match (comment(&args.kind), host) {
        (Some(comment), _) => text_bundle::write(&entries, comment),
        (None, Some(host)) if args.kind == "o" && entries[host].data.starts_with(b"\x7fELF") => {
            return bundled_object::write(&entries)
                .map_err(Error::in_file(args.input[host].display()));
        }
        _ => bundle::write(&entries, args.bundle_align),
    };
    let setting = |name: &str| {
        variable(&format!("OFFLOAD_BUNDLER_{name}")).and_then(|value| value.into_string().ok())
    };
    let setting =
        |name| setting(name).filter(|_| setting("IGNORE_ENV_VAR").is_none_or(|value| value != "1"));
    if !args.compress && setting("COMPRESS").is_none_or(|value| value != "1") {
        return Ok(bundle);
    }
    let level = args.compression_level.or_else(|| setting("COMPRESSION_LEVEL")?.parse().ok());
    Ok(Packer::new(level.unwrap_or(DEFAULT_LEVEL))?.pack(&bundle)?)
}
