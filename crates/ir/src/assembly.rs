//! Inline assembly can do more than name instructions: read a file, switch sections, or ask for the GPU.

use crate::Result;
use crate::codes::{block, constant, module};
use crate::stream::{Block, Item, Record, text};

/// Whether any assembly in `bitcode` may have a directive, or a symbol of the assembler's own.
/// What cannot be read is taken to have one.
pub fn has_assembler_directives(bitcode: &[u8]) -> bool {
    in_module(bitcode).unwrap_or(true)
}

fn in_module(bitcode: &[u8]) -> Result<bool> {
    let mut found = false;
    for item in Block::outermost(bitcode, block::MODULE)? {
        found |= match item? {
            Item::Record(record) => {
                record.code == module::ASSEMBLY && has_directives(&text(&record.values))
            }
            // A function's constants follow the count of its blocks.
            Item::Block(body) if body.kind == block::FUNCTION => {
                match body.take(2).last().transpose()? {
                    Some(Item::Block(block)) => in_constants(block)?,
                    _ => false,
                }
            }
            Item::Block(block) => in_constants(block)?,
        };
    }
    Ok(found)
}

fn in_constants(block: Block) -> Result<bool> {
    if block.kind != block::CONSTANTS {
        return Ok(false);
    }
    block.records().try_fold(false, |found, record| {
        let record = record?;
        Ok(found
            || constant::OLD_ASSEMBLY.contains(&record.code)
            || assembly_of(&record).is_some_and(|text| has_directives(&text)))
    })
}

/// The text of a constant that is inline assembly.
pub(crate) fn assembly_of(constant: &Record) -> Option<Vec<u8>> {
    let ([_type, _flags, len], rest) = constant.values.split_first_chunk()?;
    (constant.code == constant::ASSEMBLY).then(|| text(rest.get(..*len as usize).unwrap_or(rest)))
}

/// Whether it may have a label, set a symbol, or use the number that LLVM gives it in its module.
pub(crate) fn defines_symbol(assembly: &[u8]) -> bool {
    let has_label = |line: &[u8]| {
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        words.next().is_some_and(|first| first.contains(&b':'))
            || words.any(|word| word.starts_with(b":"))
    };
    let has = |sign: &str| memchr::memmem::find(assembly, sign.as_bytes()).is_some();
    has("=")
        || has("${:")
        || has("/*")
        || assembly.split(|byte| b"\r\n".contains(byte)).any(has_label)
}

/// All of those start with a dot. A dot may also be part of a number or a register, or start a local label.
fn has_directives(assembly: &[u8]) -> bool {
    let is_harmless = |dot: usize| {
        let (before, after) = (&assembly[..dot], &assembly[dot + 1..]);
        let may_be_plain = before.last().is_some_and(u8::is_ascii_alphanumeric)
            || matches!(after, [b'0'..=b'9' | b'L', ..]);
        may_be_plain && !after.get(1).is_some_and(u8::is_ascii_alphabetic)
    };
    // Operands and variants are pasted into the text, and quotes allow escapes.
    assembly
        .iter()
        .enumerate()
        .any(|(place, &byte)| byte == b'"' || byte == b'.' && !is_harmless(place))
}

#[cfg(test)]
mod tests {
    use super::{defines_symbol, has_directives};

    #[test]
    fn only_bare_instructions_define_nothing() {
        assert!(!defines_symbol(b"ds_read_b64 v[0:1], $0 offset:16\n\ts_nop ${1:c}"));
        for other in ["here: s_nop 0", "s_nop 0\n 1 : s_nop 0", "N = 4", "s_nop ${:uid}"] {
            assert!(defines_symbol(other.as_bytes()), "{other}");
        }
    }

    #[test]
    fn instructions_and_labels_are_no_directives() {
        for plain in ["v_dot2_f32_f16 $0, $1, $2, $0", "v_mov_b16 v0.l, 0.5", ".L${:uid}: s_nop 0"]
        {
            assert!(!has_directives(plain.as_bytes()), "{plain}");
        }
        for other in [
            ".incbin",
            "s_nop 0\n .INCBIN",
            "s_mov_b32 s0, .amdgcn.gfx_generation_stepping",
            "a:.text",
            ".Long 1",
            ".4byte 1",
            "\"\\056\"",
        ] {
            assert!(has_directives(other.as_bytes()), "{other}");
        }
    }
}
