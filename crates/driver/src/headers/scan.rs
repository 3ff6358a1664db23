//! What one source file could make the compiler do, whichever way its conditions go.

use std::ffi::OsString;

use super::lexer::{Lexer, Token, is_identifier_byte, logical_lines};
use crate::bytes::{Word, contains, os};

const PASTES: &str = "may paste the name of a built-in macro together";
const BACK_END_WARNINGS: [&str; 6] = [
    "-Wpass-failed",
    "-Wframe-larger-than",
    "-Wattribute-warning",
    "-Winline-asm",
    "-Wbackend-plugin",
    "-Wsource-mgr",
];

const FLEETING_PRAGMAS: [&str; 4] =
    ["redefine_extname", "clang deprecated", "clang restrict_expansion", "clang final"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Include {
    pub name: OsString,
    pub quoted: bool,
}

/// A directive that comes before everything else in its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lead {
    Include(Include),
    /// `#define` of a plain name, or `#undef`.
    Macro {
        name: Vec<u8>,
        line: Vec<u8>,
    },
    /// `#ifndef NAME` and `#define NAME`.
    Guard(Vec<u8>),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Scan {
    pub lead: Vec<Lead>,
    /// Every header that an `#include` or a `__has_include` names.
    pub includes: Vec<Include>,
    /// `#include MACRO`
    pub computes_includes: bool,
    /// Something that depends on files that neither this scan nor clang's list can name.
    pub opaque: Option<&'static str>,
    /// The words of `__has_include(<…>)` in macros, where other macros would replace them.
    pub probed_words: Vec<Box<[u8]>>,
    /// The macros without parameters that are not reserved for the toolchain.
    pub macros: Vec<Box<[u8]>>,
    /// `.incbin` or `.include`, whose file the back end reads.
    pub assembler_reads_files: bool,
    pub reads_clock: bool,
    /// A macro whose value would be another in a precompiled header.
    pub asks_about_main_file: bool,
    /// A condition that depends on the GPU's features, and names no macro for them.
    pub asks_about_gpu: bool,
    /// The kind and the macro of each `#pragma clang deprecated`, `restrict_expansion` or `final`.
    pub annotations: Vec<(String, Vec<u8>)>,
    /// A pragma that a precompiled header forgets, and that is not among `annotations`.
    pub has_fleeting_pragma: bool,
    /// `push_macro` less `pop_macro`. A precompiled header loses that stack.
    pub pushed_macros: i32,
    /// Likewise for `diagnostic push` and `diagnostic pop`.
    pub pushed_diagnostics: i32,
    /// It names a warning that the back end gives, so a pragma may turn that on or off.
    pub steers_back_end: bool,
}

impl Scan {
    pub fn of(text: &[u8]) -> Self {
        let text = logical_lines(text);
        let mut scanner = Scanner {
            lexer: Lexer { text: &text, position: 0 },
            scan: Scan::default(),
            leading: true,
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
    leading: bool,
}

impl<'a> Scanner<'a> {
    fn file(&mut self) {
        while let Some(first) = self.lexer.next() {
            match first {
                Token::EndOfLine => {}
                Token::Hash => self.directive(),
                _ => {
                    self.leading = false;
                    self.note(first);
                    while self.next_in_line().is_some() {}
                }
            }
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
    fn note(&mut self, token: Token) {
        let scan = &mut self.scan;
        match token {
            Token::Identifier(b"__DATE__" | b"__TIME__" | b"__TIMESTAMP__") => {
                scan.reads_clock = true
            }
            Token::Identifier(b"__BASE_FILE__" | b"__INCLUDE_LEVEL__") => {
                scan.asks_about_main_file = true
            }
            Token::Identifier(
                b"__has_inc" | b"_has_include" | b"__TIME" | b"TIME__" | b"__DATE" | b"DATE__",
            ) => scan.opaque = Some(PASTES),
            // The C++ library pastes its own names onto this one, in the same macro.
            Token::Identifier(b"__has_") if self.lexer.peek() != Some(Token::Hash) => {
                scan.opaque = Some(PASTES)
            }
            Token::Identifier(b"redefine_extname") => scan.has_fleeting_pragma = true,
            Token::Identifier(b"incbin" | b"INCBIN") => scan.assembler_reads_files = true,
            Token::Identifier(b"push_macro") => scan.pushed_macros += 1,
            Token::Identifier(b"pop_macro") => scan.pushed_macros -= 1,
            Token::Literal(text) if text.len() > 8 => {
                scan.assembler_reads_files |= text.windows(7).any(|part| {
                    part.eq_ignore_ascii_case(b".incbin") || part.eq_ignore_ascii_case(b".includ")
                });
                scan.has_fleeting_pragma |=
                    FLEETING_PRAGMAS.iter().any(|name| contains(text, name));
                scan.pushed_macros += i32::from(contains(text, "push_macro"))
                    - i32::from(contains(text, "pop_macro"));
                scan.pushed_diagnostics += i32::from(contains(text, "diagnostic push"))
                    - i32::from(contains(text, "diagnostic pop"));
                scan.steers_back_end |= contains(text, "-W")
                    && BACK_END_WARNINGS.iter().any(|name| contains(text, name));
            }
            _ => {}
        }
    }

    fn directive(&mut self) {
        let start = self.lexer.position;
        let was_leading = std::mem::take(&mut self.leading);
        let mut lead = None;
        match self.identifier() {
            kind @ (b"include" | b"include_next" | b"import" | b"__include_macros") => {
                match self.header_name() {
                    Some(include) => lead = (kind == b"include").then_some(Lead::Include(include)),
                    None => self.scan.computes_includes = true,
                }
            }
            b"embed" => self.scan.opaque = Some("uses #embed"),
            b"if" | b"elif" => self.expression(None),
            b"ifndef" if was_leading => lead = self.guard(),
            b"define" | b"undef" => {
                let name = self.identifier();
                let has_parameters = self.lexer.text.get(self.lexer.position) == Some(&b'(');
                if !has_parameters && !name.starts_with(b"_") {
                    self.scan.macros.push(name.into());
                }
                self.expression(Some(Definition { name, has_parameters }));
                let line = || [b"#", &self.lexer.text[start..self.lexer.position]].concat();
                lead = (was_leading && !has_parameters)
                    .then(|| Lead::Macro { name: name.to_vec(), line: line() });
            }
            b"pragma" => match [self.identifier(), self.identifier()] {
                [b"once", _] => self.leading = was_leading,
                [b"GCC" | b"clang", b"diagnostic"] => {
                    let action = self.identifier();
                    self.scan.pushed_diagnostics +=
                        i32::from(action == b"push") - i32::from(action == b"pop");
                }
                [b"clang", kind @ (b"deprecated" | b"restrict_expansion" | b"final")] => {
                    self.next_in_line();
                    let name = self.identifier().to_vec();
                    self.scan.annotations.push((String::from_utf8_lossy(kind).into(), name));
                }
                [b"GCC" | b"clang", b"dependency"] | [b"include_alias", _] => {
                    self.scan.opaque = Some("has a pragma that names a file")
                }
                _ => {}
            },
            _ => {}
        }
        while self.next_in_line().is_some() {}
        if was_leading && let Some(lead) = lead {
            self.scan.lead.push(lead);
            self.leading = true;
        }
    }

    fn header_name(&mut self) -> Option<Include> {
        let (name, quoted) = self.lexer.header_name()?;
        let include = Include { name: os(name).into(), quoted };
        self.scan.includes.push(include.clone());
        Some(include)
    }

    /// After `#ifndef`: takes `NAME`, `#define NAME` if that is what follows.
    fn guard(&mut self) -> Option<Lead> {
        let name = self.identifier();
        let mut ahead = self.lexer.clone();
        let mut tokens = ahead.by_ref().skip_while(|&token| token == Token::EndOfLine);
        let expected = [Token::Hash, Token::Identifier(b"define"), Token::Identifier(name)];
        expected.iter().all(|&token| tokens.next() == Some(token)).then_some(())?;
        self.lexer = ahead;
        self.expression(Some(Definition { name, has_parameters: false }));
        Some(Lead::Guard(name.to_vec()))
    }

    /// The rest of an `#if`, or of a `#define`.
    fn expression(&mut self, definition: Option<Definition>) {
        let mut after_defined = false;
        while let Some(token) = self.next_in_line() {
            match token {
                Token::Identifier(name)
                    if definition.is_none() && name.starts_with(b"__builtin_amdgcn") =>
                {
                    self.scan.asks_about_gpu = true
                }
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
            (Some(_), None) => true,
            // In a macro, a quoted name is relative to the file that uses the macro, and an
            // angled one may hold a parameter.
            (Some(include), Some(definition)) => {
                let words = include.name.bytes().split(|&byte| !is_identifier_byte(byte));
                self.scan.probed_words.extend(words.filter(|word| !word.is_empty()).map(Box::from));
                !include.quoted && !definition.has_parameters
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
        fn any_text_is_scanned_to_its_end(text in "(#|include|if|ndef|define|__has_include|R|[ \n\r\\\\\"'()<>/*a1]){0,40}") {
            let scan = Scan::of(text.as_bytes());
            prop_assert!(scan.includes.len() <= text.matches("include").count() + text.matches('\\').count());
        }
    }
}
