//! What a SPIR-V module says about itself.

mod mend;

use spirv::Op;

pub use self::mend::mend;
use crate::error::{Result, malformed};

/// The first bytes of a little-endian module.
pub const MAGIC: &[u8] = b"\x03\x02\x23\x07";

const HEADER_LEN: usize = 20;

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

#[derive(Clone)]
struct Instruction {
    opcode: u16,
    operands: Vec<u32>,
}

impl Instruction {
    fn op(&self) -> Option<Op> {
        Op::from_u32(self.opcode.into())
    }
}

fn instructions(bytes: &[u8]) -> Result<Vec<Instruction>> {
    let Some((mut rest @ [_, ..], [])) = bytes.get(HEADER_LEN..).map(<[u8]>::as_chunks::<4>) else {
        return malformed("the SPIR-V module is truncated");
    };
    let mut instructions = Vec::new();
    while let Some(first) = rest.first().copied().map(u32::from_le_bytes) {
        let Some(([_, operands @ ..], next)) = rest.split_at_checked((first >> 16) as usize) else {
            return malformed("an instruction of the SPIR-V module is truncated or has no length");
        };
        let operands = operands.iter().copied().map(u32::from_le_bytes).collect();
        instructions.push(Instruction { opcode: first as u16, operands });
        rest = next;
    }
    Ok(instructions)
}

/// Reads a module.
pub fn read(bytes: &[u8]) -> Result<Module> {
    let instructions = instructions(bytes)?;
    let text = |words: &[u32]| {
        let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
        String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
    };
    let mut module = Module { version: (bytes[6], bytes[5]), ..Module::default() };
    let mut has_functions = false;
    for instruction in &instructions {
        match (instruction.op(), &instruction.operands[..]) {
            (Some(Op::Capability), &[number]) => {
                let known = spirv::Capability::from_u32(number);
                module
                    .capabilities
                    .push(known.map_or(number.to_string(), |name| format!("{name:?}")));
            }
            (Some(Op::Extension), name) => module.extensions.push(text(name)),
            (Some(Op::EntryPoint), [_, _, name @ ..]) => module.kernels.push(text(name)),
            (Some(Op::Function), _) => has_functions = true,
            _ => {}
        }
    }
    let last = instructions.last().and_then(Instruction::op);
    if (has_functions || !module.kernels.is_empty()) && last != Some(Op::FunctionEnd) {
        return malformed("the SPIR-V module is truncated");
    }
    Ok(module)
}
