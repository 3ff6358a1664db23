//! The output of `clang -###`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::bytes::{Word, contains, os};
use crate::messages::without_colour;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    pub commands: Vec<ListedCommand>,
    /// The driver's own warnings and errors.
    pub messages: Vec<u8>,
    /// Programs that had a say in the commands, but are not among them.
    pub consulted: Vec<PathBuf>,
    /// Lines of the form `Label: value`, such as `InstalledDir: /usr/bin`.
    facts: Vec<(String, PathBuf)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ListedCommand {
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

impl ListedCommand {
    /// The values of the arguments that start with `prefix`.
    pub fn values<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a OsStr> {
        self.args.iter().filter_map(move |arg| arg.after(prefix))
    }

    pub fn value_after(&self, option: &str) -> Option<&OsStr> {
        self.args.iter().skip_while(|arg| *arg != option).nth(1).map(OsString::as_os_str)
    }
}

impl Listing {
    pub fn parse(mut text: &[u8]) -> Self {
        let mut listing = Self::default();
        while !text.is_empty() {
            let mut words = Vec::new();
            while let Some(rest) = text.strip_prefix(b" \"") {
                let word;
                (word, text) = unquote(rest);
                words.push(OsString::from_vec(word));
            }
            let line;
            (line, text) =
                text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1));
            let plain = without_colour(line);
            if !words.is_empty() {
                listing
                    .commands
                    .push(ListedCommand { program: words.remove(0).into(), args: words });
            } else if ["warning: ", "error: ", "note: "].iter().any(|level| contains(&plain, level))
            {
                listing.messages.extend(line);
            } else if let Some((label, value)) = os(&plain).around(b':') {
                listing
                    .facts
                    .push((label.to_string_lossy().into(), os(value.bytes().trim_ascii()).into()));
            }
        }
        listing
    }

    pub fn has_errors(&self) -> bool {
        contains(&self.messages, "error: ")
    }

    pub fn facts(&self, label: &str) -> impl Iterator<Item = &PathBuf> {
        self.facts.iter().filter(move |(name, _)| name == label).map(|(_, value)| value)
    }
}

fn unquote(mut text: &[u8]) -> (Vec<u8>, &[u8]) {
    let mut word = Vec::new();
    loop {
        text = match text {
            [b'"', rest @ ..] | rest @ [] => return (word, rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                word.push(*byte);
                rest
            }
        };
    }
}

/// A command as `clang -###` prints it, which a shell can also run.
pub(crate) fn quote(program: &Path, args: &[OsString]) -> Vec<u8> {
    let mut line = Vec::new();
    for word in [program.bytes()].into_iter().chain(args.iter().map(Word::bytes)) {
        line.extend(b" \"");
        for &byte in word {
            if b"\"\\$`".contains(&byte) {
                line.push(b'\\');
            }
            line.push(byte);
        }
        line.push(b'"');
    }
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn quoted_commands_parse_again(words in vec(vec(1..=255u8, 0..10).prop_map(OsString::from_vec), 0..6)) {
            let command = ListedCommand { program: "/bin/a \"b\"".into(), args: words };
            let listing = Listing::parse(&[&b"InstalledDir: /bin\n"[..], &quote(&command.program, &command.args), &quote(&command.program, &command.args)].concat());
            prop_assert_eq!(listing.facts("InstalledDir").collect::<Vec<_>>(), [Path::new("/bin")]);
            prop_assert_eq!(listing.commands, [command.clone(), command]);
        }

        #[test]
        fn a_cut_listing_has_no_more_commands_than_lines(text in "[ \"\\\\\na:]{0,32}") {
            prop_assert!(Listing::parse(text.as_bytes()).commands.len() <= text.lines().count());
        }
    }
}
