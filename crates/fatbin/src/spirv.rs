//! What a SPIR-V module says about itself.

use crate::error::{Result, malformed};

/// The first bytes of a little-endian module.
pub const MAGIC: &[u8] = b"\x03\x02\x23\x07";

const EXTENSION: u32 = 10;
const ENTRY_POINT: u32 = 15;
const CAPABILITY: u32 = 17;
const FUNCTION_END: u32 = 56;
const FUNCTION: u32 = 54;

/// The declarations at the start of a module.
#[derive(Debug, Default)]
pub struct Module {
    /// The major and minor version of SPIR-V.
    pub version: (u8, u8),
    /// The capabilities that it needs, by name.
    pub capabilities: Vec<String>,
    /// The SPIR-V extensions that it needs.
    pub extensions: Vec<String>,
    /// The names of its entry points.
    pub kernels: Vec<String>,
}

/// Reads a module.
pub fn read(bytes: &[u8]) -> Result<Module> {
    let (words @ [_, version, _, _, _, _, ..], []) = bytes.as_chunks::<4>() else {
        return malformed("the SPIR-V module is truncated");
    };
    let text = |words: &[[u8; 4]]| {
        let bytes = words.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default();
        String::from_utf8_lossy(bytes).into_owned()
    };
    let mut module = Module { version: (version[2], version[1]), ..Module::default() };
    let mut rest = &words[5..];
    let mut last_opcode = 0;
    let mut has_functions = false;
    while let Some(&first) = rest.first() {
        let first = u32::from_le_bytes(first);
        let Some(([_, operands @ ..], next)) = rest.split_at_checked((first >> 16) as usize) else {
            return malformed("an instruction of the SPIR-V module is truncated or has no length");
        };
        (last_opcode, rest) = (first & 0xffff, next);
        match (last_opcode, operands) {
            (CAPABILITY, [number]) => {
                let number = u32::from_le_bytes(*number);
                let known = spirv::Capability::from_u32(number);
                module
                    .capabilities
                    .push(known.map_or(number.to_string(), |name| format!("{name:?}")));
            }
            (EXTENSION, name) => module.extensions.push(text(name)),
            (ENTRY_POINT, [_, _, name @ ..]) => module.kernels.push(text(name)),
            (FUNCTION, _) => has_functions = true,
            _ => {}
        }
    }
    if (has_functions || !module.kernels.is_empty()) && last_opcode != FUNCTION_END {
        return malformed("the SPIR-V module is truncated");
    }
    Ok(module)
}
