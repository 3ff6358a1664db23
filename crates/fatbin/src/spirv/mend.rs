//! Sets right what llvm-spirv writes against SPIR-V's rules. No repair changes what a module does.

use std::collections::{BTreeSet, HashMap, HashSet};

use spirv::{Decoration, LinkageType, Op};

use super::{HEADER_LEN, Instruction, instructions};
use crate::error::Result;

/// The module in `bytes`, with the faults of LLVM's translator repaired.
pub fn mend(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut module = instructions(bytes)?;
    specialise_composites(&mut module);
    correct_linkage(&mut module);
    let wide = wide_integers(&module);
    for part in module.split_mut(|instruction| instruction.op() == Some(Op::FunctionEnd)) {
        if let Some(entry) = part.iter().position(is_label) {
            order_blocks(&mut part[entry..], &wide);
        }
    }
    drop_misplaced_hints(&mut module);
    let words = module.into_iter().flat_map(|Instruction { opcode, operands }| {
        [(operands.len() as u32 + 1) << 16 | u32::from(opcode)].into_iter().chain(operands)
    });
    Ok(bytes[..HEADER_LEN].iter().copied().chain(words.flat_map(u32::to_le_bytes)).collect())
}

fn is_label(instruction: &Instruction) -> bool {
    instruction.op() == Some(Op::Label)
}

/// Only a specialisation constant may hold another, such as the address of a string.
fn specialise_composites(module: &mut [Instruction]) {
    let mut special = HashSet::new();
    for instruction in module {
        match (instruction.op(), &instruction.operands[..]) {
            (Some(Op::SpecConstantOp | Op::SpecConstantComposite), &[_, id, ..]) => {
                special.insert(id);
            }
            (Some(Op::ConstantComposite), [_, id, parts @ ..])
                if parts.iter().any(|part| special.contains(part)) =>
            {
                special.insert(*id);
                instruction.opcode = Op::SpecConstantComposite as u16;
            }
            _ => {}
        }
    }
}

/// A loop's hint must stand before a plain branch, and no two may end in the same block.
fn drop_misplaced_hints(module: &mut Vec<Instruction>) {
    let following: Vec<_> = module.iter().skip(1).map(Instruction::op).collect();
    let mut following = following.into_iter();
    let mut ends = HashSet::new();
    module.retain(|instruction| {
        let branches =
            matches!(following.next().flatten(), Some(Op::Branch | Op::BranchConditional));
        match (instruction.op(), &instruction.operands[..]) {
            (Some(Op::LoopMerge), &[end, next, ..]) => branches && end != next && ends.insert(end),
            _ => true,
        }
    });
}

/// An `inline` function comes out as an import with a body, which by C99 is the module's own. The
/// translator's helper functions get a linkage that only it knows. Both need none.
fn correct_linkage(module: &mut Vec<Instruction>) {
    let mut defined = HashSet::new();
    let mut function = None;
    for instruction in module.iter() {
        match instruction.op() {
            Some(Op::Function) => function = instruction.operands.get(1).copied(),
            Some(Op::Label) => defined.extend(function.take()),
            _ => {}
        }
    }
    module.retain(|instruction| match (instruction.op(), &instruction.operands[..]) {
        (Some(Op::Decorate), [id, decoration, .., linkage])
            if *decoration == Decoration::LinkageAttributes as u32 =>
        {
            let is_inline = *linkage == LinkageType::Import as u32 && defined.contains(id);
            !is_inline && LinkageType::from_u32(*linkage).is_some()
        }
        _ => true,
    });
}

/// A block must come after those that dominate it, which `goto` can upset. It does so if it comes
/// after one of the blocks that lead to it, so each waits for that and the rest keep their order.
fn order_blocks(body: &mut [Instruction], wide: &HashSet<u32>) {
    let blocks: Vec<&[Instruction]> = body.chunk_by(|_, next| !is_label(next)).collect();
    let labels = blocks.iter().enumerate();
    let by_label: HashMap<u32, usize> =
        labels.filter_map(|(index, block)| Some((*block[0].operands.first()?, index))).collect();
    let mut ready = BTreeSet::from([0]);
    let mut is_reached = vec![false; blocks.len()];
    is_reached[0] = true;
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(index);
        let labels = blocks[index].iter().flat_map(|instruction| targets(instruction, wide));
        for next in labels.filter_map(|label| by_label.get(&label)) {
            if !std::mem::replace(&mut is_reached[*next], true) {
                ready.insert(*next);
            }
        }
    }
    order.extend((0..blocks.len()).filter(|&index| !is_reached[index]));
    let ordered: Vec<_> = order.into_iter().flat_map(|index| blocks[index].to_vec()).collect();
    body.clone_from_slice(&ordered);
}

fn targets(instruction: &Instruction, wide: &HashSet<u32>) -> Vec<u32> {
    match (instruction.op(), &instruction.operands[..]) {
        (Some(Op::Branch), &[label]) => vec![label],
        (Some(Op::BranchConditional), &[_, yes, no, ..]) => vec![yes, no],
        (Some(Op::Switch), [selector, labels @ ..]) => {
            labels.iter().copied().step_by(if wide.contains(selector) { 3 } else { 2 }).collect()
        }
        _ => Vec::new(),
    }
}

/// The values of 64 bits, whose cases in a switch take two words.
fn wide_integers(module: &[Instruction]) -> HashSet<u32> {
    let (mut types, mut values) = (HashSet::new(), HashSet::new());
    for instruction in module {
        match (instruction.op(), &instruction.operands[..]) {
            (Some(Op::TypeInt), &[id, 64, _]) => types.extend([id]),
            (_, [kind, id, ..]) if types.contains(kind) => values.extend([*id]),
            _ => {}
        }
    }
    values
}
