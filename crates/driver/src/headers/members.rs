//! Finds the member functions that a source defines outside their classes.

use super::lexer::{Lexer, Token, logical_lines};

/// The `X` of each `X::name(…)` that a body, a qualifier or a constructor's tail follows.
pub(crate) fn classes_with_definitions(text: &[u8]) -> Vec<Vec<u8>> {
    use Token::{Identifier, Other};
    let text = logical_lines(text);
    let tokens: Vec<_> =
        Lexer { text: &text, position: 0 }.filter(|&token| token != Token::EndOfLine).collect();
    let mut classes = Vec::new();
    // For each open parenthesis, the class before it and whether that names its own function.
    let mut open = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token {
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
    use Token::{Identifier, Other};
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
    #[test]
    fn definitions_are_told_from_calls() {
        let text = "A::A(int x) : x(x) {} B::~B() = default; int ns::C::get()\n const { return std::max(1, 2); }
            bool D::operator==(D) { if (E::test(f())) {} return x ? F::one() : G::two(); }";
        assert_eq!(super::classes_with_definitions(text.as_bytes()), [b"A", b"B", b"C", b"D"]);
    }
}
