//! Enough of a C++ lexer to find directives, and to tell code from comments and literals.

use std::borrow::Cow;

use memchr::{memchr, memmem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Identifier(&'a [u8]),
    /// A string or character literal, with its quotes.
    Literal(&'a [u8]),
    /// `#` or `%:`
    Hash,
    /// A number, or one byte of punctuation.
    Other(u8),
    EndOfLine,
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    pub text: &'a [u8],
    pub position: usize,
}

/// Drops a byte order mark, turns every kind of line ending into `\n`, and joins lines that end
/// in a backslash.
pub(super) fn logical_lines(text: &[u8]) -> Cow<'_, [u8]> {
    let text = crate::bytes::without_mark(text);
    let mut result = Vec::new();
    let mut copied = 0;
    for index in memchr::memchr2_iter(b'\\', b'\r', text) {
        if index < copied {
            continue;
        }
        let blanks =
            text[index + 1..].iter().take_while(|byte| b" \t\x0b\x0c".contains(byte)).count();
        let (ending, replacement) =
            if text[index] == b'\r' { (index, &b"\n"[..]) } else { (index + 1 + blanks, &b""[..]) };
        let len = match text[ending..] {
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => continue,
        };
        result.extend(&text[copied..index]);
        result.extend(replacement);
        copied = ending + len;
    }
    if copied == 0 {
        return Cow::Borrowed(text);
    }
    result.extend(&text[copied..]);
    Cow::Owned(result)
}

fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

pub(crate) fn has_word(text: &[u8], word: &[u8]) -> bool {
    memmem::find_iter(text, word).any(|start| {
        let neighbours = [text[..start].last(), text.get(start + word.len())];
        !neighbours.into_iter().flatten().any(|&byte| is_identifier_byte(byte))
    })
}

impl<'a> Lexer<'a> {
    /// `<name>` or `"name"`, if that comes next, and whether it is quoted. Nothing in a header's
    /// name is an escape or a comment.
    pub fn header_name(&mut self) -> Option<(&'a [u8], bool)> {
        self.skip_blanks();
        let (&open, rest) = self.rest().split_first()?;
        let close = match open {
            b'<' => b'>',
            b'"' => b'"',
            _ => return None,
        };
        let len = memchr::memchr2(close, b'\n', rest).filter(|&len| rest[len] == close)?;
        self.position += len + 2;
        Some((&rest[..len], open == b'"'))
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.position..]
    }

    fn skip_blanks(&mut self) {
        loop {
            let rest = self.rest();
            self.position += match rest {
                [b' ' | b'\t' | b'\x0b' | b'\x0c' | 0, ..] => 1,
                [b'/', b'/', ..] => memchr(b'\n', rest).unwrap_or(rest.len()),
                [b'/', b'*', body @ ..] => {
                    memmem::find(body, b"*/").map_or(rest.len(), |end| end + 4)
                }
                _ => return,
            };
        }
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let taken = &self.rest()[..len];
        self.position += len;
        taken
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        let rest = self.rest();
        let (len, token) = match *rest {
            [] => return None,
            [b'\n', ..] => (1, Token::EndOfLine),
            [b'#', ..] => (1, Token::Hash),
            [b'%', b':', ..] => (2, Token::Hash),
            [b'"' | b'\'', ..] => return Some(Token::Literal(self.take(literal_len(rest)))),
            [first @ b'0'..=b'9', ..] => (number_len(rest), Token::Other(first)),
            [first, ..] if is_identifier_byte(first) => {
                let len =
                    rest.iter().position(|&byte| !is_identifier_byte(byte)).unwrap_or(rest.len());
                let is_raw_prefix = matches!(&rest[..len], b"R" | b"LR" | b"uR" | b"UR" | b"u8R");
                return Some(match is_raw_prefix.then(|| raw_string_len(&rest[len..])).flatten() {
                    Some(raw_len) => Token::Literal(self.take(len + raw_len)),
                    None => Token::Identifier(self.take(len)),
                });
            }
            [other, ..] => (1, Token::Other(other)),
        };
        self.position += len;
        Some(token)
    }
}

/// A literal that is not closed, such as an apostrophe in skipped text, ends with its line.
fn literal_len(text: &[u8]) -> usize {
    let mut len = 1;
    while let Some(&byte) = text.get(len).filter(|&&byte| byte != b'\n') {
        len += if byte == b'\\' && text.get(len + 1) != Some(&b'\n') { 2 } else { 1 };
        if byte == text[0] {
            break;
        }
    }
    len.min(text.len())
}

/// Includes digit separators, which must not be taken for the start of a character literal.
fn number_len(text: &[u8]) -> usize {
    let continues = |index: usize| match text[index..] {
        [b'\'', next, ..] => is_identifier_byte(next),
        [byte, ..] => byte == b'.' || is_identifier_byte(byte),
        [] => false,
    };
    (1..).find(|&index| !continues(index)).unwrap_or(text.len())
}

fn raw_string_len(text: &[u8]) -> Option<usize> {
    let after_quote = text.strip_prefix(b"\"")?;
    let delimiter = &after_quote[..after_quote.iter().take(17).position(|&byte| byte == b'(')?];
    let end = [b")", delimiter, b"\""].concat();
    Some(memmem::find(text, &end).map_or(text.len(), |start| start + end.len()))
}
