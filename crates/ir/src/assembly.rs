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

/// All of those start with a dot. A dot may also follow a register's number, or start a local label.
fn has_directives(assembly: &[u8]) -> bool {
    let is_harmless = |dot: usize| {
        let (before, after) = (&assembly[..dot], &assembly[dot + 1..]);
        let is_in_word = before.last().is_some_and(u8::is_ascii_alphanumeric)
            && !after.get(1).is_some_and(u8::is_ascii_alphabetic);
        is_in_word
            || after.first().is_some_and(u8::is_ascii_digit)
            || after.starts_with(b"L") && !after.get(1).is_some_and(u8::is_ascii_uppercase)
    };
    // Operands and variants are pasted into the text, and quotes allow escapes.
    assembly
        .iter()
        .enumerate()
        .any(|(place, &byte)| byte == b'"' || byte == b'.' && !is_harmless(place))
}

#[cfg(test)]
mod tests {
    use super::has_directives;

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
            ".LONG 1",
            "\"\\056\"",
        ] {
            assert!(has_directives(other.as_bytes()), "{other}");
        }
    }
}
