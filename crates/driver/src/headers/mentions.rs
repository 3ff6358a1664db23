//! Where a source has the few names by which it can learn its GPU or its unit ID.
//!
//! Each line is judged by itself, and in doubt it mentions the name. So nothing here depends on
//! whether the line is part of a comment, of a literal, or of text that clang skips.

use std::collections::BTreeSet;

use memchr::{memchr, memmem, memrchr};
use serde::{Deserialize, Serialize};

use super::lexer::{Lexer, Token};
use crate::bytes::contains;

/// These tell any two GPUs apart.
pub(crate) const NAMES_OF_GPU: [&str; 3] =
    ["__amdgcn_processor__", "__amdgcn_target_id__", "__builtin_amdgcn_processor_is"];
/// With `-fgpu-rdc`, its result may hold the unit ID's hash.
pub(crate) const NAME_OF_KERNEL: &str = "__builtin_get_device_side_mangled_name";
/// How the macro for each GPU starts.
const GPU_MACRO: &str = "__gfx";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mentions {
    /// The names of one group stand together in a condition that asks whether any of them is defined.
    groups: BTreeSet<BTreeSet<Vec<u8>>>,
}

impl Mentions {
    /// `text` has logical lines.
    pub(super) fn of(text: &[u8]) -> Self {
        let mut mentions = Self::default();
        // A trigraph may join two lines in the middle of any name.
        if contains(text, "??/") {
            NAMES_OF_GPU
                .iter()
                .chain([&NAME_OF_KERNEL])
                .for_each(|name| mentions.add(name.as_bytes()));
        }
        let starts = NAMES_OF_GPU.iter().chain(&[NAME_OF_KERNEL, GPU_MACRO]);
        for start in starts {
            let (finder, mut rest) = (memmem::Finder::new(start), text);
            while let Some(place) = finder.find(rest) {
                let end = memchr(b'\n', &rest[place..]).map_or(rest.len(), |len| place + len);
                let line = without_comment(
                    &rest[memrchr(b'\n', &rest[..place]).map_or(0, |last| last + 1)..end],
                );
                match *start == GPU_MACRO {
                    true => mentions.add_macros(line),
                    false if contains(line, start) => mentions.add(start.as_bytes()),
                    false => {}
                }
                rest = &rest[end..];
            }
        }
        mentions
    }

    pub fn add(&mut self, name: &[u8]) {
        self.groups.insert([name.to_vec()].into());
    }

    pub fn extend(&mut self, other: &Self) {
        self.groups.extend(other.groups.iter().cloned());
    }

    pub fn has(&self, name: &str) -> bool {
        self.groups.iter().any(|group| group.contains(name.as_bytes()))
    }

    /// Whether it could matter which of these two macros is the one that is defined.
    pub fn tell_apart(&self, one: &str, other: &str) -> bool {
        self.groups
            .iter()
            .any(|group| group.contains(one.as_bytes()) != group.contains(other.as_bytes()))
    }

    fn add_macros(&mut self, line: &[u8]) {
        let mut all: Vec<&[u8]> =
            memmem::find_iter(line, GPU_MACRO).map(|start| macro_at(&line[start..])).collect();
        let is_gpus =
            |name: &&[u8]| name.starts_with(GPU_MACRO.as_bytes()) && macro_at(name) == *name;
        let chains: Vec<Vec<&[u8]>> = chains(line)
            .into_iter()
            .map(|chain| chain.into_iter().filter(is_gpus).collect())
            .collect();
        if chains.iter().map(Vec::len).sum::<usize>() == all.len() {
            all.clear();
            self.groups.extend(
                chains.iter().map(|chain| chain.iter().map(|name| name.to_vec()).collect()),
            );
        }
        all.into_iter().for_each(|name| self.add(name));
    }
}

/// `__gfx90a__`, if `text` starts with that.
fn macro_at(text: &[u8]) -> &[u8] {
    let digits = text[GPU_MACRO.len()..].iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    &text[..text.len().min(GPU_MACRO.len() + digits + 2)]
}

/// A `//` counts only where nothing on the line could put it into a literal or another comment.
fn without_comment(line: &[u8]) -> &[u8] {
    let is_plain = !line.iter().any(|byte| b"\"'<*".contains(byte));
    memmem::find(line, b"//").filter(|_| is_plain).map_or(line, |start| &line[..start])
}

/// The names in each whole `defined(A) || defined(B)` or `!defined(A) && !defined(B)` of a condition.
fn chains(line: &[u8]) -> Vec<Vec<&[u8]>> {
    use Token::{Hash, Identifier, Other};
    let tokens: Vec<Token> = Lexer { text: line, position: 0 }.collect();
    let [Hash, Identifier(b"if" | b"elif"), condition @ ..] = &tokens[..] else {
        return Vec::new();
    };
    // In a macro's arguments, a name is expanded before `defined` sees it.
    let may_call = condition.windows(2).any(|pair| {
        pair[1] == Other(b'(')
            && matches!(pair[0], Identifier(..) | Other(b')'))
            && pair[0] != Identifier(b"defined")
    });
    let depths = condition.iter().scan(0, |depth, token| {
        *depth += i32::from(*token == Other(b'(')) - i32::from(*token == Other(b')'));
        Some(*depth)
    });
    if may_call
        || depths.into_iter().any(|depth| depth < 0)
        || contains(line, "/*")
        || contains(line, "*/")
    {
        return Vec::new();
    }

    let (mut found, mut start) = (Vec::new(), 0);
    while start < condition.len() {
        let joint = if condition[start] == Other(b'!') { b'&' } else { b'|' };
        // A neighbour that binds more tightly would take the first or the last term away.
        let is_loose = |token: Token| token == Other(b'|') || token == Other(joint);
        let (mut names, mut end, mut next) = (Vec::new(), start, start);
        while let Some((name, len)) = term(&condition[next..], joint == b'&') {
            let rest = &condition[next + len..];
            if !(matches!(rest, [] | [Other(b')'), ..])
                || rest.len() > 1 && rest[0] == rest[1] && is_loose(rest[0]))
            {
                break;
            }
            names.push(name);
            end = next + len;
            next = if rest.starts_with(&[Other(joint); 2]) { end + 2 } else { condition.len() };
        }
        let before = &condition[..start];
        if matches!(before, [] | [.., Other(b'(')])
            || matches!(before, [.., one, other] if one == other && is_loose(*one))
        {
            found.push(names);
            start = end.max(start + 1);
        } else {
            start += 1;
        }
    }
    found
}

/// The name in the `defined` that `tokens` start with, and how many of them that takes.
fn term<'a>(tokens: &[Token<'a>], is_negated: bool) -> Option<(&'a [u8], usize)> {
    use Token::{Identifier, Other};
    let skipped = usize::from(is_negated);
    match *if is_negated { tokens.strip_prefix(&[Other(b'!')])? } else { tokens } {
        [Identifier(b"defined"), Other(b'('), Identifier(name), Other(b')'), ..] => {
            Some((name, skipped + 4))
        }
        [Identifier(b"defined"), Identifier(name), ..] => Some((name, skipped + 2)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    const MACROS: [&str; 3] = ["__gfx1030__", "__gfx1031__", "OTHER"];

    fn tells_apart(text: &str) -> bool {
        Mentions::of(text.replace('A', MACROS[0]).replace('B', MACROS[1]).as_bytes())
            .tell_apart(MACROS[0], MACROS[1])
    }

    #[test]
    fn only_whole_chains_count_as_one() {
        for same in [
            "#if defined(A) || defined(B)\n#endif // defined(A)",
            " # elif (defined A || defined(X) || defined(B)) && Y",
            "#if X && !defined(A) && !defined(B) || Y",
            "// A",
        ] {
            assert!(!tells_apart(same), "{same}");
        }
        for other in [
            "#ifdef A",
            "#if A || B",
            "#if X && defined(A) || defined(B)",
            "#if defined(A) || defined(B) && X",
            "#if !defined(A) || defined(B)",
            "#if M(defined(A) || defined(B))",
            "#define M defined(A) || defined(B)",
            "#pragma push_macro(\"A\")",
            "// */ A",
            "\"//\" A",
        ] {
            assert!(tells_apart(other), "{other}");
        }
    }

    proptest! {
        #[test]
        fn a_condition_that_is_let_through_has_one_value(
            terms in vec((any::<bool>(), select(&MACROS[..]), any::<bool>()), 1..7),
            has_other in any::<bool>(),
        ) {
            let written = terms.iter().map(|&(is_negated, name, is_and)| {
                format!("{}defined({name}) {} ", if is_negated { "!" } else { "" }, if is_and { "&&" } else { "||" })
            });
            let line = format!("#if {}", written.collect::<String>().trim_end_matches([' ', '&', '|']));
            let value = |gpu: &str| {
                let holds = |&(is_negated, name, _): &(bool, &str, bool)| is_negated != (name == gpu || name == "OTHER" && has_other);
                terms.split_inclusive(|&(.., is_and)| !is_and).any(|all| all.iter().all(holds))
            };
            prop_assert!(tells_apart(&line) || value(MACROS[0]) == value(MACROS[1]), "{line}");
        }
    }
}
