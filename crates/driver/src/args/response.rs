//! Response files, read as LLVM reads them. That is not as a shell would: a backslash escapes
//! inside single quotes too, and nothing is expanded.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use crate::bytes::Word;
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 64;
const MAX_FILES: usize = 100_000;
const MAX_BYTES: u64 = 64 << 20;

/// Replaces each `@file` by the file's arguments. As in clang, `@name` stays as it is if there is
/// no such file, and nested names are relative to the working directory.
pub fn expand(args: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut expansion = Expansion { args: Vec::new(), files: 0, bytes: 0 };
    expansion.add(args, 0)?;
    Ok(expansion.args)
}

struct Expansion {
    args: Vec<OsString>,
    files: usize,
    bytes: u64,
}

impl Expansion {
    fn add(&mut self, args: Vec<OsString>, depth: usize) -> Result<()> {
        for arg in args {
            match arg
                .after("@")
                .map(|name| self.read(Path::new(name), depth))
                .transpose()?
                .flatten()
            {
                Some(text) => self.add(split(&text), depth + 1)?,
                None => self.args.push(arg),
            }
        }
        Ok(())
    }

    fn read(&mut self, path: &Path, depth: usize) -> Result<Option<Vec<u8>>> {
        let refuse = |why: String, remedy: &str| {
            Err(Error::user(format!("response file {}: {why}", path.display()), remedy))
        };
        let mut text = Vec::new();
        match File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1 - self.bytes).read_to_end(&mut text))
        {
            Ok(len) => self.bytes += len as u64,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => {
                return refuse(
                    error.to_string(),
                    "@ must be followed by the name of a readable file",
                );
            }
        }
        self.files += 1;
        if depth >= MAX_DEPTH {
            return refuse(
                format!("includes itself, or is nested more than {MAX_DEPTH} deep"),
                "remove the @ that leads back to it",
            );
        }
        if self.files > MAX_FILES || self.bytes > MAX_BYTES {
            let why = format!(
                "with it the command has more than {MAX_FILES} response files or {} MiB",
                MAX_BYTES >> 20
            );
            return refuse(why, "check that it holds arguments, and is not included many times");
        }
        if text.contains(&0) {
            return refuse("holds NUL bytes".into(), "save it as UTF-8, not UTF-16");
        }
        Ok(Some(text))
    }
}

pub(crate) fn split(text: &[u8]) -> Vec<OsString> {
    // Without this, a line that ends in a backslash would mean something else after CRLF.
    let text = crate::bytes::plain_lines(text);
    let mut args = Vec::new();
    let mut word = Vec::new();
    let mut quote = None;
    let mut bytes = text.into_iter();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (_, Some(open)) if byte == open => quote = None,
            (b'"' | b'\'', None) => quote = Some(byte),
            (b' ' | b'\t' | b'\r' | b'\n', None) => args.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    args.push(word);
    args.into_iter().filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn arguments() -> impl Strategy<Value = Vec<OsString>> {
        let byte = prop_oneof![1..=255u8, proptest::sample::select(&b" \\\"'\r\n"[..])];
        vec(vec(byte, 1..12).prop_map(OsString::from_vec), 0..8)
    }

    proptest! {
        #[test]
        fn what_is_joined_splits_again(args in arguments()) {
            let (program, environment) = Default::default();
            let process = fatcc_engine::Process { program, args, leading_args: 0, environment, stdin: None };
            prop_assert_eq!(split(&process.response_file()), process.args);
        }

        #[test]
        fn line_endings_spacing_and_a_bom_do_not_matter(args in vec("[-a-z=/.]{1,9}", 0..8), gap in "( |\t|\n|\r\n){1,4}") {
            prop_assert_eq!(split(format!("\u{feff}{gap}{}{gap}", args.join(&gap)).as_bytes()), args.iter().map(OsString::from).collect::<Vec<_>>());
        }

        #[test]
        fn no_text_gives_an_empty_argument(text in vec(any::<u8>(), 0..64)) {
            prop_assert!(split(&text).iter().all(|arg| !arg.is_empty()));
        }
    }
}
