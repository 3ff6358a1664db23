//! The directives that a file starts with. Only what is read here as clang would read it, beyond
//! doubt, counts; anything unusual ends the lead.

use super::lexer::Token::{self, EndOfLine, Hash, Identifier};
use super::lexer::{Lexer, logical_lines};
use super::scan::Include;
use crate::bytes::{BYTE_ORDER_MARK, contains, os, without_mark};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub kind: StepKind,
    /// The number of its first line, and the offset after its last.
    pub line: u32,
    pub end: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum StepKind {
    Include(Include),
    /// Other directives, such as a `#define` or a whole `#if` block, as they are written.
    Verbatim {
        text: Vec<u8>,
        has_include: bool,
    },
    /// `#pragma once`, or the two lines that open this guard.
    Guard(Option<Vec<u8>>),
}

/// One logical line, or several that a comment joins.
#[derive(PartialEq)]
enum Line {
    Blank,
    Include(Include),
    Once,
    IfNotDefined(Vec<u8>),
    If,
    EndIf,
    /// A `#define` of which clang has nothing to say.
    Flag(Vec<u8>),
    Other,
}

/// A header's lead may start with a guard. In a main file those lines mean something else.
pub(crate) fn lead(text: &[u8], is_header: bool) -> Vec<Step> {
    let mut position = text.len() - without_mark(text).len();
    let (mut steps, mut number) = (Vec::new(), 1);
    // The start of the step so far, and how many conditions are open in it.
    let (mut start, mut depth, mut has_include) = ((position, number), 0, false);
    let mut guard = None;
    while let Some((line, len)) = read_line(&text[position..]) {
        number += memchr::memchr_iter(b'\n', &text[position..position + len]).count() as u32;
        position += len;
        let kind = match (line, guard.take()) {
            (Line::Blank, pending) if depth == 0 => {
                guard = pending;
                start = (position, number);
                continue;
            }
            (Line::Flag(name), Some(opened)) if name == opened => StepKind::Guard(Some(name)),
            (_, Some(_)) => break,
            (Line::IfNotDefined(name), _) if is_header && depth == 0 => {
                guard = Some(name);
                continue;
            }
            (Line::Once, _) if is_header && depth == 0 => StepKind::Guard(None),
            (Line::Include(include), _) if depth == 0 => StepKind::Include(include),
            (Line::Once, _) => break,
            (Line::EndIf, _) if depth == 0 => break,
            (line, _) => {
                depth += u32::from(matches!(line, Line::If | Line::IfNotDefined(_)));
                depth -= u32::from(line == Line::EndIf);
                has_include |= matches!(line, Line::Include(_));
                if depth > 0 {
                    continue;
                }
                StepKind::Verbatim {
                    text: text[start.0..position].into(),
                    has_include: std::mem::take(&mut has_include),
                }
            }
        };
        steps.push(Step { kind, line: start.1, end: position });
        start = (position, number);
    }
    steps
}

/// The first line of `text`, and its length.
fn read_line(text: &[u8]) -> Option<(Line, usize)> {
    let opens_comment = text.trim_ascii_start().strip_prefix(b"/*");
    let comment_len = match opens_comment
        .filter(|_| !text[..text.len() - text.trim_ascii_start().len()].contains(&b'\n'))
    {
        Some(rest) => text.len() - rest.len() + memchr::memmem::find(rest, b"*/")?,
        None => 0,
    };
    let mut ends = memchr::memchr_iter(b'\n', &text[comment_len..]).map(|end| comment_len + end);
    let is_joined = |end: usize| {
        text[..end].iter().rfind(|byte| !b" \t\r\x0b\x0c".contains(byte)) == Some(&b'\\')
    };
    let raw = &text[..=ends.find(|&end| !is_joined(end))?];
    let is_odd = |(index, &byte): (usize, &u8)| match byte {
        0 => true,
        b'\r' => raw[index + 1] != b'\n',
        b'?' => raw[index + 1] == b'?' && b"=/'()!<>-".contains(&raw[index + 2]),
        _ => false,
    };
    (!raw.iter().enumerate().any(is_odd) && !contains(raw, BYTE_ORDER_MARK)).then_some(())?;

    let joined = logical_lines(raw);
    let tokens: Vec<Token> = Lexer { text: &joined, position: 0 }.collect();
    let [words @ .., EndOfLine] = &tokens[..] else { return None };
    let is_raw_string =
        |word: &Token| matches!(word, Token::Literal(text) if !b"\"'".contains(&text[0]));
    (!words.contains(&EndOfLine) && !words.iter().any(is_raw_string)).then_some(())?;
    // clang warns of the first two, and joins the others to the declaration that follows.
    let has_any = |marks: &[&str]| marks.iter().any(|mark| contains(&joined, mark));
    let is_documentation =
        has_any(&["//<", "/*<"]) || !words.is_empty() && has_any(&["///", "//!", "/**", "/*!"]);
    (!is_documentation).then_some(())?;
    // clang has nothing to say of these comments, so they can be left out.
    let is_silent = std::str::from_utf8(raw).is_ok()
        && !contains(
            &raw[..raw.len() - 1]
                .iter()
                .filter(|byte| !b" \t\r".contains(byte))
                .copied()
                .chain([b'\n'])
                .collect::<Vec<_>>(),
            "\\\n",
        )
        && (raw.trim_ascii_start().starts_with(b"//")
            || memchr::memmem::find_iter(raw, "/*").count() <= 1);
    let line = match *words {
        [] if is_silent => Line::Blank,
        [] => Line::Other,
        _ if comment_len > 0 => return None,
        [Hash, Identifier(b"include"), ..] if is_silent => Line::Include(include(&joined)?),
        [Hash, Identifier(b"pragma"), Identifier(b"once")] if is_silent => Line::Once,
        [
            Hash,
            Identifier(b"pragma"),
            Identifier(b"GCC" | b"clang"),
            Identifier(b"diagnostic"),
            ..,
        ] => Line::Other,
        [Hash, Identifier(b"ifndef"), Identifier(name)] if is_silent => {
            Line::IfNotDefined(name.into())
        }
        [Hash, Identifier(b"if" | b"ifdef" | b"ifndef"), ..]
            if !contains(raw, "<") || !contains(raw, "/*") =>
        {
            Line::If
        }
        [Hash, Identifier(b"endif"), ..] => Line::EndIf,
        [Hash, Identifier(b"define"), Identifier(name)]
        | [Hash, Identifier(b"define"), Identifier(name), Token::Other(b'0'..=b'9')]
            if is_silent && is_unreserved(name) =>
        {
            Line::Flag(name.into())
        }
        [Hash, Identifier(b"define"), Identifier(_), ..] => Line::Other,
        [Hash, Identifier(b"undef" | b"else"), ..] => Line::Other,
        [Hash, Identifier(b"elif" | b"error" | b"warning"), ..] if !contains(raw, "/*") => {
            Line::Other
        }
        _ => return None,
    };
    Some((line, raw.len()))
}

fn is_unreserved(name: &[u8]) -> bool {
    let is_plain = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_plain && !name.starts_with(b"_") && !contains(name, "__")
}

/// What a line includes, if it holds nothing else.
fn include(line: &[u8]) -> Option<Include> {
    let mut lexer = Lexer { text: line, position: 0 };
    lexer.nth(1);
    let (name, quoted) = lexer.header_name()?;
    let is_plain = !name.is_empty() && !name.iter().any(|byte| b"\\\">".contains(byte));
    (is_plain && lexer.next() == Some(EndOfLine)).then(|| Include { name: os(name).into(), quoted })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    const SILENT: [&str; 5] =
        ["", " \t", "// #include <no> /* /*", "/* Ä\n#include <no>\n*/", "/**/ // x"];
    const KEPT: [&str; 5] = [
        "#define A \\\n  1",
        "// joined \\\n#include <no>",
        "/* /* */",
        "#if A\n#include <maybe>\n#else\n#undef B\n#endif",
        "#pragma clang diagnostic push",
    ];
    const ENDS: [&str; 10] = [
        "//< trailing",
        "#include <a> /// of the next",
        "int x;",
        "#pragma once",
        "#include NAME",
        "#include <a> b",
        "#define A /* open\n*/",
        "#define A R\"(\n)\"",
        "// ??/",
        "#if A\nint x;\n#endif",
    ];

    proptest! {
        #[test]
        fn steps_have_their_lines_and_end_at_anything_unusual(
            parts in vec((select(&SILENT[..]), select(&KEPT[..]), "[a-z]{1,6}"), 0..6),
            last in select(&ENDS[..]),
            newline in select(&["\n", "\r\n"][..]),
            start in select(&["", "\u{feff}"][..]),
        ) {
            let (mut text, mut expected) = (start.to_owned(), Vec::new());
            for (silent, kept, name) in parts {
                let ended = |lines: &str| format!("{lines}\n").replace('\n', newline);
                text += &ended(silent);
                for (lines, kind) in [
                    (ended(kept), StepKind::Verbatim { text: ended(kept).into(), has_include: kept.contains("maybe") }),
                    (ended(&format!(" # include <{name}> // x")), StepKind::Include(Include { name: name.into(), quoted: false })),
                ] {
                    let line = text.matches('\n').count() as u32 + 1;
                    text += &lines;
                    expected.push(Step { kind, line, end: text.len() });
                }
            }
            prop_assert_eq!(lead(format!("{text}{last}\n#include <late>\n").as_bytes(), false), expected);
        }

        #[test]
        fn any_text_gives_steps_that_end_at_line_ends(text in "(#|include|ifndef|define|endif|[ \n\r\\\\\"<>/*?a]){0,40}", is_header: bool) {
            prop_assert!(lead(text.as_bytes(), is_header).iter().all(|step| text.as_bytes()[step.end - 1] == b'\n'));
        }
    }
}
