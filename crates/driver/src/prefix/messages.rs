//! Turns what a snapshot and its forks have printed into what clang prints for the text.

use std::path::{Path, PathBuf};

use fatcc_snapshot::has_trace_of_stand_in;

use super::cuts::{Cut, FIRST_TAG};
use crate::bytes::{Word, contains};
use crate::messages::without_colour;

/// How the names of the files with a snapshot's directives go on after their folder. A number follows.
pub(super) const DIRECTIVES: &str = "/.fatcc-";
const INCLUDED_FROM: &str = "In file included from ";

pub(super) struct Translator<'a> {
    pub source: &'a Path,
    pub cuts: &'a [Cut],
    /// Whether clang breaks long lines, at places that depend on a file's name.
    pub wraps: bool,
}

impl Translator<'_> {
    /// `None` if a message is about something that the source does not have.
    pub fn translate(&self, messages: &[u8]) -> Option<Vec<u8>> {
        let mut lines: Vec<Vec<u8>> = Vec::new();
        // The line number, in the innermost file of directives, of the chain of includes being read.
        let mut chain_end = None;
        for line in messages.split_inclusive(|&byte| byte == b'\n') {
            let is_chain = |line: &[u8]| without_colour(line).starts_with(INCLUDED_FROM.as_bytes());
            let Some((name_end, number)) = position_in_directives(line) else {
                if let Some(number) = chain_end.take() {
                    lines.last_mut()?.extend(self.chain(number)?);
                }
                lines.push(line.into());
                continue;
            };
            // The stand-in includes the directives, which the source does not.
            if let Some(last) =
                lines.last_mut().filter(|last| chain_end.is_none() && is_chain(last))
            {
                last.truncate(memchr::memmem::find(last, INCLUDED_FROM.as_bytes())?);
            }
            chain_end = is_chain(line).then_some(number);
            if chain_end.is_none() {
                (number < FIRST_TAG && !self.wraps).then_some(())?;
                let name_start = line.len() - after_colour(line).len();
                lines.push([&line[..name_start], self.source.bytes(), &line[name_end..]].concat());
            }
        }
        let text = lines.concat();
        (chain_end.is_none() && !has_trace_of_stand_in(&text) && !contains(&text, DIRECTIVES))
            .then_some(text)
    }

    /// The chain of includes that leads to a line of the directives.
    fn chain(&self, number: u32) -> Option<Vec<u8>> {
        let line = |(file, number): &(PathBuf, u32)| {
            [INCLUDED_FROM.as_bytes(), file.bytes(), format!(":{number}:\n").as_bytes()].concat()
        };
        if number < FIRST_TAG {
            return Some(line(&(self.source.into(), number)));
        }
        let mut origins = self
            .cuts
            .iter()
            .flat_map(|cut| &cut.directives)
            .filter_map(|directive| directive.origin.as_ref());
        origins
            .find(|(tag, _)| *tag == number)
            .map(|(_, chain)| chain.iter().flat_map(line).collect())
    }
}

/// Where the name of a file of directives ends in `line`, and the line number that follows it.
fn position_in_directives(line: &[u8]) -> Option<(usize, u32)> {
    let start = memchr::memmem::find(line, DIRECTIVES.as_bytes())? + DIRECTIVES.len();
    let mut fields = line[start..].split(|&byte| byte == b':');
    let name_end = start + fields.next()?.len();
    Some((name_end, std::str::from_utf8(fields.next()?).ok()?.parse().ok()?))
}

fn after_colour(mut line: &[u8]) -> &[u8] {
    while let Some(end) = line.starts_with(b"\x1b[").then(|| memchr::memchr(b'm', line)).flatten() {
        line = &line[end + 1..];
    }
    line
}
