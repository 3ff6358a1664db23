//! Folders that may lie elsewhere the next time, such as a checkout.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// Starts the name of a root, which its number ends. No path holds it.
const MARK: u8 = 0;

/// Absolute folders, each without a final slash.
#[derive(Clone, Debug, Default)]
pub struct Roots(Vec<OsString>);

impl Roots {
    /// `None` if there are too many to number.
    pub fn new(folders: Vec<OsString>) -> Option<Self> {
        u8::try_from(folders.len()).ok().map(|_| Self(folders))
    }

    pub fn folders(&self) -> &[OsString] {
        &self.0
    }

    /// `text`, with the outermost root's number in place of the root, if it starts with one. What
    /// follows stays, so roots inside one another must be so on every machine.
    pub fn abstracted(&self, text: &OsStr) -> OsString {
        let matches = (0u8..).zip(&self.0).filter_map(|(number, root)| {
            let rest = text.as_bytes().strip_prefix(root.as_bytes())?;
            matches!(rest.first(), None | Some(b'/')).then_some((number, rest))
        });
        match matches.max_by_key(|(_, rest)| rest.len()) {
            Some((number, rest)) => OsString::from_vec([&[MARK, number], rest].concat()),
            None => text.into(),
        }
    }

    /// The reverse, for this machine. `None` if there is no such root.
    pub fn concrete(&self, text: &OsStr) -> Option<OsString> {
        let [MARK, number, rest @ ..] = text.as_bytes() else { return Some(text.into()) };
        Some(OsString::from_vec([self.0.get(usize::from(*number))?.as_bytes(), rest].concat()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn paths_come_back_as_they_were(path in "[ab/]{0,8}", folders in proptest::collection::vec("(/[ab]){1,2}", 0..3)) {
            let roots = Roots(folders.into_iter().map(OsString::from).collect());
            prop_assert_eq!(roots.concrete(&roots.abstracted(path.as_ref())), Some(path.into()));
        }
    }

    #[test]
    fn only_whole_names_move() {
        let [here, there] = ["/src/a", "/b"].map(|root| Roots(vec![root.into()]));
        let moved = |path: &str| there.concrete(&here.abstracted(path.as_ref())).unwrap();
        assert_eq!(["/src/a", "/src/a/k.h", "/src/ab"].map(moved), ["/b", "/b/k.h", "/src/ab"]);
    }
}
