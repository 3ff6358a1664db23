//! What one source file could make the compiler do, whichever way its conditions go.

use std::ffi::OsString;

use super::lexer::{Lexer, Token, logical_lines};
use super::mentions::Mentions;
use crate::bytes::{contains, os};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Include {
    pub name: OsString,
    pub quoted: bool,
}

/// What makes clang skip all of a header that it has read before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Guard {
    Once,
    /// It holds while this is defined.
    Macro(Vec<u8>),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Scan {
    pub guard: Option<Guard>,
    pub asks_include_level: bool,
    /// A pragma may turn on a warning that only the main file's macros get.
    pub warns_of_unused_macros: bool,
    /// Every header that an `#include` names.
    pub includes: Vec<Include>,
    /// `#include MACRO`
    pub computes_includes: bool,
    /// `#pragma GCC dependency`, in any of its forms.
    pub compares_times: bool,
    /// Whether it has anything but directives.
    pub has_code: bool,
    pub mentions: Mentions,
}

impl Scan {
    pub fn of(text: &[u8]) -> Self {
        let text = logical_lines(text);
        let mut scanner = Scanner {
            lexer: Lexer { text: &text, position: 0 },
            scan: Scan { mentions: Mentions::of(&text), ..Scan::default() },
            depth: 0,
            wrapper: None,
            last_word: b"",
        };
        scanner.file();
        if contains(&text, "??=") || contains(&text, "??/\n") {
            // Trigraphs may hide a directive.
            (scanner.scan.guard, scanner.scan.has_code) = (None, true);
        }
        scanner.scan
    }
}

struct Scanner<'a> {
    lexer: Lexer<'a>,
    scan: Scan,
    /// How many conditions are open.
    depth: u32,
    /// The macro of an `#ifndef` that has held all of the text so far.
    wrapper: Option<&'a [u8]>,
    last_word: &'a [u8],
}

impl<'a> Scanner<'a> {
    fn file(&mut self) {
        let mut is_first = true;
        while let Some(first) = self.lexer.next() {
            if first != Token::EndOfLine && self.depth == 0 {
                self.wrapper =
                    std::mem::take(&mut is_first).then(|| self.tested_macro(first)).flatten();
            }
            match first {
                Token::EndOfLine => {}
                Token::Hash => self.directive(),
                _ => {
                    self.scan.has_code = true;
                    self.note(first);
                    while self.next_in_line().is_some() {}
                }
            }
        }
        let wrapper = self.wrapper.map(|name| Guard::Macro(name.into()));
        self.scan.guard = self.scan.guard.take().or(wrapper);
    }

    /// The macro of `#ifndef NAME` or `#if !defined(NAME)`, if that is the line that `first` starts.
    fn tested_macro(&self, first: Token<'a>) -> Option<&'a [u8]> {
        use Token::{Hash, Identifier, Other};
        let rest = self.lexer.clone().take_while(|&token| token != Token::EndOfLine).take(7);
        match [first].into_iter().chain(rest).collect::<Vec<_>>()[..] {
            [Hash, Identifier(b"ifndef"), Identifier(name)]
            | [
                Hash,
                Identifier(b"if"),
                Other(b'!'),
                Identifier(b"defined"),
                Other(b'('),
                Identifier(name),
                Other(b')'),
            ] => Some(name),
            _ => None,
        }
    }

    fn next_in_line(&mut self) -> Option<Token<'a>> {
        let token = self.lexer.next()?;
        if token == Token::EndOfLine {
            self.lexer.position -= 1;
            return None;
        }
        self.note(token);
        Some(token)
    }

    fn identifier(&mut self) -> &'a [u8] {
        if let Some(Token::Identifier(name)) = self.next_in_line() { name } else { b"" }
    }

    /// Looks out for what matters wherever it stands.
    fn note(&mut self, token: Token<'a>) {
        let scan = &mut self.scan;
        match token {
            Token::Identifier(b"__INCLUDE_LEVEL__") => scan.asks_include_level = true,
            Token::Identifier(b"dependency") if matches!(self.last_word, b"GCC" | b"clang") => {
                scan.compares_times = true
            }
            Token::Literal(text) if text.len() > 8 => {
                scan.compares_times |= self.last_word == b"_Pragma" && contains(text, "dependency");
                scan.warns_of_unused_macros |= self.last_word != b"ignored"
                    && (contains(text, "-Wunused-macros") || contains(text, "-Weverything"))
                    && !contains(text, "ignored");
            }
            Token::Identifier(word) => self.last_word = word,
            _ => {}
        }
    }

    fn directive(&mut self) {
        let name = self.identifier();
        match name {
            b"if" | b"ifdef" | b"ifndef" => self.depth += 1,
            b"endif" => self.depth = self.depth.saturating_sub(1),
            b"else" | b"elif" | b"elifdef" | b"elifndef" if self.depth == 1 => self.wrapper = None,
            _ => {}
        }
        match name {
            b"include" | b"include_next" | b"import" | b"__include_macros" => {
                self.scan.computes_includes |= self.header_name().is_none()
            }
            b"pragma" if self.identifier() == b"once" && self.depth == 0 => {
                self.scan.guard = Some(Guard::Once)
            }
            _ => {}
        }
        while self.next_in_line().is_some() {}
    }

    fn header_name(&mut self) -> Option<Include> {
        let (name, quoted) = self.lexer.header_name()?;
        let include = Include { name: os(name).into(), quoted };
        self.scan.includes.push(include.clone());
        Some(include)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    /// Lines that include nothing, though some look as if they did.
    const DECOYS: [&str; 8] = [
        "// #include <no>",
        "/* \n#include <no>\n */",
        "auto text = R\"x(\n#include <no>\n)x\";",
        "int big = 1'000; char quote = '\"';",
        "const char *open = \"/*\";",
        "#error don't",
        "// joined \\\n#include <no>",
        "",
    ];
    const SPELLINGS: [&str; 4] =
        ["#include <@>", " # include /* */ \"@\"", "%:include_next <@>", "#inc\\\nlude <@>"];

    proptest! {
        #[test]
        fn finds_every_include_and_no_decoy(
            lines in vec((select(&DECOYS[..]), select(&SPELLINGS[..]), "[a-z/.]{1,8}"), 0..8),
            ending in select(&["\n", "\r\n", "\r"][..]),
            start in select(&["", "\u{feff}"][..]),
        ) {
            let text: String = lines.iter().map(|(decoy, spelling, name)| format!("{decoy}\n{}\n", spelling.replace('@', name))).collect();
            let scan = Scan::of(format!("{start}{}", text.replace('\n', ending)).as_bytes());
            let names: Vec<_> = scan.includes.iter().map(|include| include.name.to_str().unwrap()).collect();
            prop_assert_eq!(names, lines.iter().map(|(.., name)| name).collect::<Vec<_>>());
        }

        #[test]
        fn a_guard_holds_all_of_the_text(
            (text, expected) in select(&[
                ("// x\n#ifndef G\n#define G\n#if A\n#else\n#endif\n#endif // G\n", Some("G")),
                ("#if !defined(G)\nint x;\n#endif", Some("G")),
                ("int x;\n#pragma once\n", Some("")),
                ("#if A\n#pragma once\n#endif\n", None),
                ("#ifndef G\n#else\n#endif\n", None),
                ("#ifndef G\n#endif\nint x;\n", None),
                ("#ifndef G\n#endif\n#ifndef H\n#endif\n", None),
                ("#include <a>\n#ifndef G\n#endif\n", None),
                ("#if !defined(G) || A\n#endif\n", None),
            ][..]),
            ending in select(&["\n", "\r\n", "\n\n \n"][..]),
        ) {
            let expected = expected.map(|name| if name.is_empty() { Guard::Once } else { Guard::Macro(name.into()) });
            prop_assert_eq!(Scan::of(text.replace('\n', ending).as_bytes()).guard, expected);
        }

        #[test]
        fn any_text_is_scanned_to_its_end(text in "(#|include|if|ndef|define|__has_include|R|[ \n\r\\\\\"'()<>/*a1]){0,40}") {
            let scan = Scan::of(text.as_bytes());
            prop_assert!(scan.includes.len() <= text.matches("include").count() + text.matches('\\').count());
        }
    }
}
