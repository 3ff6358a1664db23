//! Make-style dependency files: reading clang's, and writing the user's.

use std::path::{Path, PathBuf};

use crate::bytes::{Word, os};
use crate::error::{Error, Result};

/// The prerequisites in a dependency file that clang wrote with `-MT x`.
pub(crate) fn parse(text: &[u8]) -> Vec<PathBuf> {
    let mut rest = text.strip_prefix(b"x:").unwrap_or(text);
    rest = rest.strip_suffix(b"\n").unwrap_or(rest);
    let mut paths = Vec::new();
    let mut name = Vec::new();
    loop {
        let backslashes = rest.iter().take_while(|&&byte| byte == b'\\').count();
        rest = match rest {
            [b' ', b'\\', b'\n', after @ ..] | [b' ', after @ ..] | after @ [] => {
                if !name.is_empty() {
                    paths.push(PathBuf::from(os(&std::mem::take(&mut name))));
                }
                if rest.is_empty() {
                    return paths;
                }
                after
            }
            // Backslashes are doubled only before a space.
            [b'\\', ..] if rest.get(backslashes) == Some(&b' ') => {
                name.extend(std::iter::repeat_n(b'\\', backslashes / 2).chain([b' ']));
                &rest[backslashes + 1..]
            }
            [b'\\', byte @ b'#', after @ ..]
            | [b'$', byte @ b'$', after @ ..]
            | [byte, after @ ..] => {
                name.push(*byte);
                after
            }
        };
    }
}

/// A name as make and Ninja read it.
pub(crate) fn escape(name: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(name.len());
    for (index, &byte) in name.iter().enumerate() {
        match byte {
            b' ' | b'\t' => {
                let backslashes =
                    name[..index].iter().rev().take_while(|&&byte| byte == b'\\').count();
                escaped.extend(std::iter::repeat_n(b'\\', backslashes + 1));
            }
            b'#' | b':' => escaped.push(b'\\'),
            b'$' => escaped.push(b'$'),
            _ => {}
        }
        escaped.push(byte);
    }
    escaped
}

/// One rule. `targets` are already escaped. With `phony`, each header gets an empty rule too.
pub(crate) fn write(
    targets: &[Vec<u8>],
    source: Option<&Path>,
    headers: &[&Path],
    phony: bool,
) -> Result<Vec<u8>> {
    let mut text = targets.join(&b' ');
    text.push(b':');
    for (index, path) in source.iter().chain(headers).enumerate() {
        if path.bytes().contains(&b'\n') {
            return Err(Error::user(
                format!(
                    "{path:?} has a line break in its name, which a dependency file cannot hold"
                ),
                "rename it",
            ));
        }
        text.extend(if index == 0 { &b" "[..] } else { b" \\\n  " });
        text.extend(escape(path.bytes()));
    }
    text.push(b'\n');
    for header in headers.iter().filter(|_| phony) {
        text.extend([b"\n", &escape(header.bytes())[..], b":\n"].concat());
    }
    Ok(text)
}

/// A path as dependency files spell it: without leading `./`.
pub(crate) fn spelling(path: &Path) -> &Path {
    let mut bytes = path.bytes();
    while let [b'.', b'/', rest @ ..] = bytes {
        bytes = &rest[rest.iter().take_while(|&&byte| byte == b'/').count()..];
    }
    Path::new(os(bytes))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn what_is_written_parses_again(names in vec(r"[a-z #$/.\\é]{0,8}[a-z]", 0..6)) {
            // make's own syntax cannot tell these from an escape.
            prop_assume!(names.iter().all(|name| !name.contains("\\#")));
            let paths: Vec<&Path> = names.iter().map(Path::new).collect();
            prop_assert_eq!(parse(&write(&[b"x".to_vec()], None, &paths, false).unwrap()), paths);
        }

        #[test]
        fn no_text_gives_an_empty_name(text in "[x: \\\\\n$#]{0,24}") {
            prop_assert!(parse(text.as_bytes()).iter().all(|path| !path.as_os_str().is_empty()));
        }
    }
}
