use std::ffi::OsStr;
use std::fmt;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

/// The BLAKE3 hash of some contents, or of a [`Key`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(reader)?.finalize().into()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

/// Hashes a sequence of fields. Each is framed, so two different sequences never look alike.
#[derive(Clone)]
pub struct Key(blake3::Hasher);

impl Key {
    /// `purpose` keeps keys for different kinds of things apart.
    pub fn new(purpose: &str) -> Self {
        Self(blake3::Hasher::new()).text(purpose)
    }

    pub fn bytes(mut self, field: &[u8]) -> Self {
        self.0.update(&(field.len() as u64).to_le_bytes()).update(field);
        self
    }

    pub fn text(self, field: impl AsRef<OsStr>) -> Self {
        self.bytes(field.as_ref().as_bytes())
    }

    pub fn digest(self, field: Digest) -> Self {
        self.bytes(&field.0)
    }

    pub fn texts(self, fields: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        fields.into_iter().fold(self, Self::text).end_list()
    }

    pub fn digests(self, fields: impl IntoIterator<Item = Digest>) -> Self {
        fields.into_iter().fold(self, Self::digest).end_list()
    }

    /// No field is this long.
    fn end_list(mut self) -> Self {
        self.0.update(&u64::MAX.to_le_bytes());
        self
    }

    pub fn finish(&self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_a_boundary_changes_the_key() {
        let key =
            |first: &[&str], second: &[&str]| Key::new("t").texts(first).texts(second).finish();
        let keys =
            [key(&["ab"], &[]), key(&["a", "b"], &[]), key(&["a"], &["b"]), key(&[], &["ab"])];
        assert_eq!(std::collections::HashSet::from(keys).len(), keys.len());
    }
}
