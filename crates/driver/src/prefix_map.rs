//! `-ffile-prefix-map=OLD=NEW` and its kin.

use std::ffi::{OsStr, OsString};

use crate::bytes::{Word, joined, os};

/// `path` as clang rewrites it under these `OLD=NEW` pairs: the longest prefix wins.
pub(crate) fn apply<'a>(pairs: impl Iterator<Item = &'a OsStr>, path: &OsStr) -> OsString {
    let matches = pairs.filter_map(|pair| {
        let (old, new) = pair.around(b'=')?;
        Some((new, path.bytes().strip_prefix(old.bytes())?))
    });
    matches
        .min_by_key(|(_, rest)| rest.len())
        .map_or_else(|| path.to_owned(), |(new, rest)| joined(new, os(rest)))
}
