//! Arguments and paths are bytes that need not be UTF-8.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

pub(crate) use fatcc_engine::replace;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(crate) fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// Without a byte order mark, and with `\n` at the ends of lines.
pub(crate) fn plain_lines(text: &[u8]) -> Vec<u8> {
    replace(without_mark(text), b"\r\n", b"\n")
}

pub(crate) fn os(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

pub(crate) fn contains(haystack: &[u8], needle: impl AsRef<[u8]>) -> bool {
    memchr::memmem::find(haystack, needle.as_ref()).is_some()
}

/// `--option=` and its value as one argument.
pub(crate) fn joined(prefix: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> OsString {
    let mut word = prefix.as_ref().to_owned();
    word.push(value);
    word
}

pub(crate) trait Word {
    fn bytes(&self) -> &[u8];

    fn begins(&self, prefix: &str) -> bool {
        self.bytes().starts_with(prefix.as_bytes())
    }

    fn after(&self, prefix: &str) -> Option<&OsStr> {
        self.bytes().strip_prefix(prefix.as_bytes()).map(os)
    }

    /// The parts before and after the first `separator`.
    fn around(&self, separator: u8) -> Option<(&OsStr, &OsStr)> {
        let index = memchr::memchr(separator, self.bytes())?;
        Some((os(&self.bytes()[..index]), os(&self.bytes()[index + 1..])))
    }
}

impl<T: AsRef<OsStr> + ?Sized> Word for T {
    fn bytes(&self) -> &[u8] {
        self.as_ref().as_bytes()
    }
}

/// A list of `OsString`s from any mixture of strings and paths.
macro_rules! words {
    ($($word:expr),* $(,)?) => {
        vec![$(std::ffi::OsString::from(AsRef::<std::ffi::OsStr>::as_ref(&$word))),*]
    };
}
pub(crate) use words;
