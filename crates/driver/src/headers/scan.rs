//! What one source file could make the compiler do, whichever way its conditions go.

use std::ffi::OsString;

use super::lexer::{Lexer, Token, is_identifier_byte, logical_lines};
use crate::bytes::{Word, contains, os};

const PASTES: &str = "may paste the name of a built-in macro together";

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
    /// Every header that an `#include` or a `__has_include` names.
    pub includes: Vec<Include>,
    /// `#include MACRO`
    pub computes_includes: bool,
    /// Something that depends on files that neither this scan nor clang's list can name.
    pub opaque: Option<&'static str>,
    /// The words of `__has_include(<…>)` in macros and their arguments, where other macros would replace them.
    pub probed_words: Vec<Box<[u8]>>,
    /// The macros without parameters that are not reserved for the toolchain.
    pub macros: Vec<Box<[u8]>>,
    /// `.incbin` or `.include`, whose file the back end reads.
    pub assembler_reads_files: bool,
    /// Those that it names of `__DATE__`, `__TIME__` and `__TIMESTAMP__`.
    pub clock_macros: Vec<Box<[u8]>>,
}

impl Scan {
    pub fn of(text: &[u8]) -> Self {
        let text = logical_lines(text);
        let mut scanner = Scanner {
            lexer: Lexer { text: &text, position: 0 },
            scan: Scan::default(),
            depth: 0,
            wrapper: None,
            last_word: b"",
        };
        scanner.file();
        if contains(&text, "??=") || contains(&text, "??/\n") {
            scanner.scan.opaque = Some("has trigraphs");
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
            Token::Identifier(name @ (b"__DATE__" | b"__TIME__" | b"__TIMESTAMP__")) => {
                scan.clock_macros.push(name.into())
            }
            Token::Identifier(
                b"__has_inc" | b"_has_include" | b"__TIME" | b"TIME__" | b"__DATE" | b"DATE__",
            ) => scan.opaque = Some(PASTES),
            // The C++ library pastes its own names onto this one, in the same macro.
            Token::Identifier(b"__has_") if self.lexer.peek() != Some(Token::Hash) => {
                scan.opaque = Some(PASTES)
            }
            Token::Identifier(b"__INCLUDE_LEVEL__") => scan.asks_include_level = true,
            Token::Identifier(b"incbin" | b"INCBIN") => scan.assembler_reads_files = true,
            Token::Literal(text) if text.len() > 8 => {
                scan.assembler_reads_files |= text.windows(7).any(|part| {
                    part.eq_ignore_ascii_case(b".incbin") || part.eq_ignore_ascii_case(b".includ")
                });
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
            b"embed" => self.scan.opaque = Some("uses #embed"),
            b"if" | b"elif" => self.expression(None),
            b"define" | b"undef" => {
                let name = self.identifier();
                let has_parameters = self.lexer.text.get(self.lexer.position) == Some(&b'(');
                if !has_parameters && !name.starts_with(b"_") {
                    self.scan.macros.push(name.into());
                }
                self.expression(Some(Definition { name, has_parameters }));
            }
            b"pragma" => match [self.identifier(), self.identifier()] {
                [b"once", _] if self.depth == 0 => self.scan.guard = Some(Guard::Once),
                [b"GCC" | b"clang", b"dependency"] | [b"include_alias", _] => {
                    self.scan.opaque = Some("has a pragma that names a file")
                }
                _ => {}
            },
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

    /// The rest of an `#if`, or of a `#define`.
    fn expression(&mut self, definition: Option<Definition>) {
        let mut after_defined = false;
        while let Some(token) = self.next_in_line() {
            match token {
                Token::Identifier(b"__has_embed") if !after_defined => {
                    self.scan.opaque = Some("uses __has_embed")
                }
                Token::Identifier(name)
                    if is_probe(name) && !after_defined && !self.probe(name, definition) =>
                {
                    self.scan.opaque = Some("gives __has_include a name that a macro makes");
                }
                _ => {}
            }
            after_defined = token == Token::Identifier(b"defined")
                || (after_defined && token == Token::Other(b'('));
        }
    }

    /// After `__has_include` or a wrapper of it. False if the header cannot be told.
    fn probe(&mut self, name: &[u8], definition: Option<Definition>) -> bool {
        let defines_wrapper = definition.is_some_and(|definition| is_probe(definition.name));
        if self.lexer.peek() != Some(Token::Other(b'(')) {
            return defines_wrapper
                || (definition.is_none() && !name.starts_with(b"__has_include"));
        }
        self.lexer.next();
        match (self.header_name(), definition) {
            (Some(include), None) if include.quoted || name.starts_with(b"__has_include") => true,
            // Macros are expanded in a wrapper's argument and in a macro's body. There a quoted name
            // is relative to the file that uses the macro, and an angled one may hold a parameter.
            (Some(include), definition) => {
                let words = include.name.bytes().split(|&byte| !is_identifier_byte(byte));
                self.scan.probed_words.extend(words.filter(|word| !word.is_empty()).map(Box::from));
                !include.quoted && definition.is_none_or(|definition| !definition.has_parameters)
            }
            // A wrapper that hands on its parameter is accounted for where it is used.
            (None, _) => {
                let mut ahead = self.lexer.clone();
                let hands_on = matches!(
                    [ahead.next(), ahead.next()],
                    [Some(Token::Identifier(_)), Some(Token::Other(b')'))]
                );
                defines_wrapper
                    && hands_on
                    && definition.is_some_and(|definition| definition.has_parameters)
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Definition<'a> {
    name: &'a [u8],
    has_parameters: bool,
}

/// Libraries wrap `__has_include` in macros such as `FMT_HAS_INCLUDE`.
fn is_probe(name: &[u8]) -> bool {
    name.windows(11).any(|part| part.eq_ignore_ascii_case(b"has_include"))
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
    const SPELLINGS: [&str; 5] = [
        "#include <@>",
        " # include /* */ \"@\"",
        "%:include_next <@>",
        "#inc\\\nlude <@>",
        "#if __has_include(<@>)",
    ];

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
