//! LLVM's passes go through the uses of a value in the order of a list, so a function's code depends
//! on that order. Bitcode has it only across the module, and this tells it for each function.

use std::collections::{HashMap, HashSet};
use std::ffi::c_uint;

use xxhash_rust::xxh3::xxh3_128;

use crate::llvm::{Object, functions};
use crate::walk::Walk;

functions!(Llvm {
    operand_use = c"LLVMGetOperandUse": fn(Object, c_uint) -> Object;
    as_global = c"LLVMIsAGlobalValue": fn(Object) -> Object;
});

/// A digest for each function with a body. `None` if the module has fewer instructions than `at_least`.
pub fn of(module: Object, at_least: usize) -> Option<Vec<u128>> {
    let (llvm, walk) = (Llvm::find()?, Walk::new()?);
    let bodies: Vec<Object> = walk.definitions(module).collect();
    let instructions = |function| walk.blocks(function).flat_map(|block| walk.instructions(block));
    // Each instruction's function, and its position there.
    let mut places: HashMap<Object, (usize, u32)> = HashMap::new();
    for (number, &function) in bodies.iter().enumerate() {
        places.extend(instructions(function).zip((0..).map(|position| (number, position))));
    }
    (places.len() >= at_least).then_some(())?;

    let values = bodies.iter().flat_map(|&function| {
        walk.parameters(function).chain(walk.blocks(function)).chain(instructions(function))
    });
    let (mut digests, mut lists, mut touched) =
        (vec![0u128; bodies.len()], vec![Vec::new(); bodies.len()], Vec::new());
    for value in values.chain(walk.variables(module)).chain(walk.functions(module)) {
        // A global is also used through the constants that are made of it.
        let (mut pending, mut seen) = (vec![walk.uses(value)], HashSet::new());
        while let Some(uses) = pending.last_mut() {
            let Some((place, user)) = uses.next() else {
                pending.pop();
                continue;
            };
            if let Some(&(function, position)) = places.get(&user) {
                let operand =
                    (place as usize).wrapping_sub((llvm.operand_use)(user, 0) as usize) as u32;
                touched.extend(lists[function].is_empty().then_some(function));
                lists[function].extend([position, operand].map(u32::to_le_bytes).as_flattened());
            } else if (llvm.as_global)(user).is_null() && seen.insert(user) {
                pending.push(walk.uses(user));
            }
        }
        // A list tells its own value, so a sum keeps all that matters and not the order of the globals.
        for function in touched.drain(..) {
            digests[function] = digests[function].wrapping_add(xxh3_128(&lists[function]));
            lists[function].clear();
        }
    }
    Some(digests)
}
