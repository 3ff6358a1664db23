//! Finds, by their tokens alone, the declarations that a precompiled header treats differently.

use super::lexer::Token::{self, Identifier, Other};
use super::lexer::{Lexer, logical_lines};

fn tokens(text: &[u8]) -> impl Iterator<Item = Token<'_>> {
    Lexer { text, position: 0 }.filter(|&token| token != Token::EndOfLine)
}

/// Whether preprocessed text may declare an inline variable for the device.
pub(crate) fn has_inline_device_variable(text: &[u8]) -> bool {
    let mut statement = Vec::new();
    // For each open brace, whether it is a namespace's.
    let mut scopes = Vec::new();
    for token in tokens(text) {
        let Other(end @ (b';' | b'{' | b'}')) = token else {
            statement.push(token);
            continue;
        };
        let words = words_of_variable(&statement).unwrap_or_default();
        let has = |names: &[&str]| names.iter().any(|name| words.contains(&name.as_bytes()));
        let is_constant_member =
            scopes.last() == Some(&false) && has(&["static"]) && has(&["constexpr"]);
        if has(&["__attribute__"])
            && has(&["device", "constant", "__device__", "__constant__"])
            && (has(&["inline", "__inline", "__inline__"]) || is_constant_member)
        {
            return true;
        }
        match end {
            b'{' => scopes.push(has(&["namespace"])),
            b'}' => drop(scopes.pop()),
            _ => {}
        }
        statement.clear();
    }
    false
}

/// The words of a declaration before its initial value, unless it is a function's.
fn words_of_variable<'a>(statement: &[Token<'a>]) -> Option<Vec<&'a [u8]>> {
    let mut words = Vec::new();
    let (mut angles, mut parentheses) = (0u32, 0u32);
    for (index, &token) in statement.iter().enumerate() {
        let is_outermost = angles + parentheses == 0;
        match token {
            Identifier(b"operator") if is_outermost => return None,
            Identifier(word) => words.push(word),
            Other(b'=') if is_outermost => break,
            Other(b'(') if !is_outermost => parentheses += 1,
            Other(b'(') => match (words.last().copied(), statement.get(index + 1)) {
                (Some(b"__attribute__" | b"alignas" | b"decltype" | b"__typeof__"), _) => {
                    parentheses += 1
                }
                // A pointer to a function, or an initial value.
                (_, Some(Other(b'*' | b'-' | b'0'..=b'9'))) => break,
                _ => return None,
            },
            Other(b')') => parentheses = parentheses.saturating_sub(1),
            Other(b'<') if parentheses == 0 => angles += 1,
            Other(b'>') if parentheses == 0 => angles = angles.saturating_sub(1),
            _ => {}
        }
    }
    (angles == 0).then_some(words)
}

/// The `X` of each `class X::Name`, and of each `X::name(…)` that a body, a qualifier or a
/// constructor's tail follows.
pub(crate) fn classes_with_definitions(text: &[u8]) -> Vec<Vec<u8>> {
    let text = logical_lines(text);
    let tokens: Vec<_> = tokens(&text).collect();
    let mut classes = Vec::new();
    // For each open parenthesis, the class before it and whether that names its own function.
    let mut open = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token {
            Identifier(b"class" | b"struct" | b"union") => {
                if let [Identifier(class), Other(b':'), Other(b':'), ..] = tokens[index + 1..] {
                    classes.push(class.to_vec());
                }
            }
            Other(b'(') => open.push(member_before(&tokens[index.saturating_sub(7)..index])),
            Other(b')') => match (open.pop().flatten(), tokens.get(index + 1)) {
                (Some((class, _)), Some(Other(b'{') | Identifier(_)))
                | (Some((class, true)), Some(Other(b':' | b'='))) => classes.push(class.to_vec()),
                _ => {}
            },
            _ => {}
        }
    }
    classes.sort();
    classes.dedup();
    classes
}

fn member_before<'a>(tokens: &[Token<'a>]) -> Option<(&'a [u8], bool)> {
    (0..tokens.len()).rev().find_map(|start| match tokens[start..] {
        [Identifier(class), Other(b':'), Other(b':'), ref rest @ ..] => match *rest {
            [Identifier(name)] | [Other(b'~'), Identifier(name)] => Some((class, name == class)),
            [Identifier(b"operator"), ..] => Some((class, true)),
            _ => None,
        },
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn inline_variables_are_told_from_functions(
            (declaration, expected) in prop::sample::select(&[
                ("inline @ float gain[4];", true),
                ("template <int N = 1> @ inline Array<int, size(N)> all{};", true),
                ("inline @ int (*call)(int) = f;", true),
                ("struct S { static constexpr @ int one = 1; };", true),
                ("namespace n { static constexpr @ int one = 1; }", false),
                ("@ int plain; inline int host = 1;", false),
                ("template <int N> inline @ enable_if_t<N == 1> f() { int device = 1; }", false),
                ("struct S { static constexpr @ int f(); inline @ S &operator=(S) = default; };", false),
            ][..]),
            space in "(device|constant)",
            gap in "[ \n]{1,2}",
        ) {
            let text = declaration.replace('@', &format!("__attribute__(({space}))")).replace(' ', &gap);
            prop_assert_eq!(super::has_inline_device_variable(text.as_bytes()), expected);
        }
    }

    #[test]
    fn definitions_are_told_from_calls() {
        let text = "A::A(int x) : x(x) {} B::~B() = default; int ns::C::get()\n const { return std::max(1, 2); }
            bool D::operator==(D) { if (E::test(f())) {} return x ? F::one() : G::two(); } struct H::Inner {};";
        assert_eq!(
            super::classes_with_definitions(text.as_bytes()),
            [b"A", b"B", b"C", b"D", b"H"]
        );
    }
}
