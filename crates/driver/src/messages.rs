//! Merges the messages of a file's passes.
//!
//! Passes always run with colour. That lets one cache entry serve terminals and logs, and the
//! colour tells a message's first line from a line of source that merely looks like one.

use std::collections::HashMap;

use crate::bytes::contains;

const WARNING: &str = "\x1b[0;1;35mwarning: ";
const ERRORS: [&str; 2] = ["\x1b[0;1;31merror: ", "\x1b[0;1;31mfatal error: "];
const REMARK: &str = "\x1b[0;1;34mremark: ";
const RESET: &str = "\x1b[0m";

/// A warning, error or remark with its source lines and notes.
#[derive(Default)]
struct Message {
    /// The `In file included from` lines. clang omits them if the message before had the same.
    include_stack: Vec<u8>,
    body: Vec<u8>,
}

/// Joins what each named pass printed. A warning or error that several passes share appears once.
/// Messages that only some of them raise are followed by their names.
pub(crate) fn merge(passes: &[(&str, &[u8])]) -> Vec<u8> {
    merge_up_to(passes, None)
}

/// The same, where the passes after one that has `failed` were given up.
pub(crate) fn merge_up_to(passes: &[(&str, &[u8])], failed: Option<&str>) -> Vec<u8> {
    let mut merged: Vec<(Message, Vec<&str>)> = Vec::new();
    let mut positions: HashMap<(Vec<u8>, usize), usize> = HashMap::new();
    for &(pass, text) in passes {
        let mut repeats: HashMap<Vec<u8>, usize> = HashMap::new();
        for message in split(text) {
            let mut body = without_colour(&message.body);
            // A built-in macro stands on another line for each target.
            body.truncate(memchr::memmem::find(&body, b"\n<built-in>:").unwrap_or(body.len()));
            // A remark may go on from the one before it, as a kernel's figures follow its name.
            if contains(&message.body, REMARK) {
                body.extend(pass.bytes());
            }
            let repeat = *repeats.entry(body.clone()).and_modify(|count| *count += 1).or_default();
            let position = *positions.entry((body, repeat)).or_insert(merged.len());
            if position == merged.len() {
                merged.push((message, Vec::new()));
            }
            merged[position].1.push(pass);
        }
    }

    let mut text = Vec::new();
    for run in merged.chunk_by(|(_, first), (_, second)| first == second) {
        for (message, _) in run {
            text.extend([&message.include_stack[..], &message.body].concat());
        }
        if run[0].1.len() < passes.len() {
            let names = run[0].1.join(", ");
            let which = if run.len() > 1 { format!("these {} ", run.len()) } else { String::new() };
            text.extend(format!("{RESET}\x1b[1mfatcc: \x1b[0;1;36mnote: {RESET}{which}only when compiling for {names}\n").bytes());
        }
    }
    let count = |marks: &[&str], noun: &str| match merged
        .iter()
        .filter(|(message, _)| marks.iter().any(|mark| contains(&message.body, mark)))
        .count()
    {
        0 => None,
        1 => Some(format!("1 {noun}")),
        count => Some(format!("{count} {noun}s")),
    };
    let counts: Vec<_> =
        count(&[WARNING], "warning").into_iter().chain(count(&ERRORS, "error")).collect();
    if !counts.is_empty() {
        let pass = failed.map(|name| format!(" when compiling for {name}")).unwrap_or_default();
        text.extend(format!("{RESET}{} generated{pass}.\n", counts.join(" and ")).bytes());
    }
    text
}

pub(crate) fn has_error(text: &[u8]) -> bool {
    ERRORS.iter().any(|mark| contains(text, mark))
}

/// Without the line in which clang counts its warnings and errors.
pub(crate) fn without_summary(text: &[u8]) -> Vec<u8> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines.filter(|line| !is_summary(&without_colour(line))).flatten().copied().collect()
}

fn split(text: &[u8]) -> Vec<Message> {
    let mut messages: Vec<Message> = Vec::new();
    let mut include_stack = Vec::new();
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let plain = without_colour(line);
        if plain.is_empty() || is_summary(&plain) {
            continue;
        }
        if plain.starts_with(b"In file included from ") {
            include_stack.extend(line);
            continue;
        }
        let starts_message =
            [WARNING, REMARK].iter().chain(&ERRORS).any(|mark| contains(line, mark));
        match messages.last_mut() {
            Some(message) if !starts_message => {
                message.body.append(&mut include_stack);
                message.body.extend(line);
            }
            _ => messages.push(Message {
                include_stack: std::mem::take(&mut include_stack),
                body: line.to_vec(),
            }),
        }
    }
    messages
}

/// `2 warnings and 1 error generated when compiling for gfx90a.`
fn is_summary(line: &[u8]) -> bool {
    let words: Vec<_> = line.trim_ascii_end().split(|&byte| byte == b' ').collect();
    matches!(words[..], [count, noun, ..]
        if !count.is_empty() && count.iter().all(u8::is_ascii_digit)
            && (noun.starts_with(b"warning") || noun.starts_with(b"error")))
        && contains(line, " generated")
}

/// Removes colour codes and nothing else: a path in a message may hold any other byte.
pub(crate) fn without_colour(text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = memchr::memmem::find(rest, b"\x1b[") {
        let digits = rest[start + 2..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit() || **byte == b';')
            .count();
        let end = start + 2 + digits;
        let is_colour = rest.get(end) == Some(&b'm');
        plain.extend(&rest[..if is_colour { start } else { end }]);
        rest = &rest[end + usize::from(is_colour)..];
    }
    plain.extend(rest);
    plain
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn passes_that_agree_are_shown_as_one(texts in vec("[a-z ]{1,12}", 1..5), passes in 1..4usize) {
            let said: String = texts.iter().map(|text| format!("k.hip:1:1: {WARNING}{text}\n  code\n")).collect();
            let merged = merge(&vec![("gfx90a", said.as_bytes()); passes]);
            prop_assert_eq!(&merged, &merge(&[("host", said.as_bytes())]));
            prop_assert!(merged.starts_with(said.as_bytes()) && split(&merged).len() == texts.len());
        }

        #[test]
        fn only_colour_is_removed(parts in vec("[a-z\\[;0-9]{0,6}", 0..5)) {
            prop_assert_eq!(without_colour(parts.join("\x1b[0;1m").as_bytes()), parts.concat().into_bytes());
        }
    }
}
