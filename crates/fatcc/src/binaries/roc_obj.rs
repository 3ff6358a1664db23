//! fatcc under the names `roc-obj-ls` and `roc-obj-extract`.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use clap::Parser;
use fatbin::Data;
use fatcc_driver::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use super::{each_container, printable, write};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b'+');
const MAX_FROM_MEMORY: u64 = 1 << 30;

/// Lists the code objects in programs and libraries: bundle, entry ID and URI.
#[derive(Parser)]
#[command(name = "roc-obj-ls")]
struct List {
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Print a heading for each bundle
    #[arg(short, short_alias = 'd')]
    verbose: bool,
}

pub fn list() -> Result<()> {
    let args = List::parse();
    let mut text = String::new();
    for file in &args.files {
        let path = std::path::absolute(file)?;
        let path = percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string();
        let before = text.len();
        each_container(file, |number, container| {
            if args.verbose {
                text += &format!("{:8}{:40}{:>35}\n", "Bundle#", "Entry ID:", "URI:");
            }
            for (index, (offset, entry)) in container.entries.iter().enumerate() {
                let range = match offset {
                    Some(offset) => format!("offset={offset}&size={}", entry.data.len()),
                    // Compressed code has no place of its own in the file.
                    None => {
                        format!("offset={}&size={}&entry={index}", container.offset, container.len)
                    }
                };
                text += &format!(
                    "{number:<8}{:40}{:>35}{path}#{range}\n",
                    printable(&entry.id),
                    "file://"
                );
            }
            text += if args.verbose { "\n" } else { "" };
            Ok(())
        })?;
        if text.len() == before {
            return Err(Error::user(
                format!("{} has no device code", file.display()),
                "name a HIP object, library or program",
            ));
        }
    }
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

/// Writes the code objects that URIs name to NAME-offsetN-sizeN.co.
#[derive(Parser)]
#[command(name = "roc-obj-extract")]
struct Extract {
    /// file://PATH#offset=N&size=N or memory://PID#offset=N&size=N [default: the lines of standard input]
    uris: Vec<OsString>,
    /// The folder to write to, or - for standard output [default: beside the file]
    #[arg(short)]
    output: Option<PathBuf>,
    /// Name each file that is written
    #[arg(short)]
    verbose: bool,
}

pub fn extract() -> Result<()> {
    let mut args = Extract::parse();
    if args.uris.is_empty() {
        let lines = Data::open("/dev/stdin".as_ref())?.to_vec()?;
        let lines =
            lines.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&lines).split(|&byte| byte == b'\n');
        let last_words =
            lines.filter_map(|line| line.trim_ascii().rsplit(u8::is_ascii_whitespace).next());
        args.uris = last_words
            .filter(|word| !word.is_empty() && *word != b"URI:")
            .map(|word| OsStr::from_bytes(word).into())
            .collect();
    }
    if args.uris.is_empty() {
        return Err(Error::user(
            "no URI was given",
            "take them from the last column of roc-obj-ls",
        ));
    }
    let pieces = args.uris.iter().map(|uri| resolve(uri)).collect::<Result<Vec<_>>>()?;
    for (name, data) in pieces.iter().filter(|(_, data)| !data.is_empty()) {
        let path = match &args.output {
            Some(stream) if stream == Path::new("-") => stream.clone(),
            Some(folder) => folder.join(name.file_name().unwrap_or_default()),
            None => name.clone(),
        };
        write(&path, data)?;
        if args.verbose {
            writeln!(std::io::stderr(), "{}", path.display())?;
        }
    }
    Ok(())
}

/// The default name of the output, and its contents.
fn resolve(uri: &OsStr) -> Result<(PathBuf, Data)> {
    let invalid = || {
        Error::user(
            format!("'{}' is not the URI of a code object", uri.display()),
            "it looks like file:///path#offset=4096&size=3000",
        )
    };
    let mut parts = uri.as_bytes().splitn(2, |byte| b"#?".contains(byte));
    let (place, range) = (
        parts.next().unwrap_or_default(),
        String::from_utf8_lossy(parts.next().unwrap_or_default()),
    );
    let field = |name: &str| -> Result<Option<u64>> {
        let Some(text) = range.split('&').find_map(|pair| pair.strip_prefix(name)) else {
            return Ok(None);
        };
        let number = match text.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }),
        };
        number.map(Some).map_err(|_| invalid())
    };
    let (offset, size) = (field("offset=")?.unwrap_or(0), field("size=")?);
    let (mut name, data) = if let Some(path) = place.strip_prefix(b"file://") {
        let path = PathBuf::from(OsString::from_vec(percent_decode(path).collect()));
        let file = Data::open(&path)?;
        let data = file.slice(
            offset,
            size.unwrap_or(file.len().saturating_sub(offset)),
            "the code object",
        );
        (path.clone().into_os_string(), data.map_err(Error::in_file(path.display()))?)
    } else {
        let pid = place
            .strip_prefix(b"memory://")
            .and_then(|pid| std::str::from_utf8(pid).ok()?.parse::<u32>().ok());
        let (pid, size) =
            pid.zip(size.filter(|&size| size <= MAX_FROM_MEMORY)).ok_or_else(invalid)?;
        let mut bytes = vec![0; size as usize];
        fs_err::File::open(format!("/proc/{pid}/mem"))?.file().read_exact_at(&mut bytes, offset)?;
        let program = fs_err::read_link(format!("/proc/{pid}/exe"))?;
        (
            [program.file_name().unwrap_or_default(), format!("-pid{pid}").as_ref()]
                .into_iter()
                .collect(),
            bytes.into(),
        )
    };
    name.push(format!("-offset{offset}-size{}", data.len()));
    let Some(index) = field("entry=")? else {
        name.push(".co");
        return Ok((name.into(), data));
    };
    let mut entry = None;
    let mut take = |container: fatbin::scan::Container| {
        entry = container.entries.into_iter().nth(index as usize);
        Ok(())
    };
    fatbin::scan::data(&data, Path::new(""), &mut take).map_err(Error::in_file(uri.display()))?;
    name.push(format!("-entry{index}.co"));
    Ok((name.into(), entry.ok_or_else(invalid)?.1.data))
}
