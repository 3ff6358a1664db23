//! AMD's device libraries tell GPUs apart by comparing a constant, which the optimiser folds. GPUs
//! for which every such comparison comes out the same get the same code.

use std::ffi::{c_char, c_int, c_uint};

use crate::llvm::{Object, function, functions};
use crate::walk::Walk;

// From `LLVMOpcode` and `LLVMLinkage`.
const SWITCH: c_int = 3;
const ADD: c_int = 8;
const LOAD: c_int = 27;
const COMPARE: c_int = 42;
const FREEZE: c_int = 68;
const INTERNAL: c_int = 8;
const OF_FUNCTION: c_uint = !0;

functions!(Llvm {
    global = c"LLVMGetNamedGlobal": fn(Object, *const c_char) -> Object;
    linkage = c"LLVMGetLinkage": fn(Object) -> c_int;
    is_constant = c"LLVMIsGlobalConstant": fn(Object) -> c_int;
    initial_value = c"LLVMGetInitializer": fn(Object) -> Object;
    set_initial_value = c"LLVMSetInitializer": fn(Object, Object);
    opcode = c"LLVMGetInstructionOpcode": fn(Object) -> c_int;
    operand = c"LLVMGetOperand": fn(Object, c_uint) -> Object;
    predicate = c"LLVMGetICmpPredicate": fn(Object) -> c_int;
    successors = c"LLVMGetNumSuccessors": fn(Object) -> c_uint;
    is_volatile = c"LLVMGetVolatile": fn(Object) -> c_int;
    block = c"LLVMGetInstructionParent": fn(Object) -> Object;
    function = c"LLVMGetBasicBlockParent": fn(Object) -> Object;
    attribute_kind = c"LLVMGetEnumAttributeKindForName": fn(*const c_char, usize) -> c_uint;
    attribute = c"LLVMGetEnumAttributeAtIndex": fn(Object, c_uint, c_uint) -> Object;
    type_of = c"LLVMTypeOf": fn(Object) -> Object;
    as_integer = c"LLVMIsAConstantInt": fn(Object) -> Object;
    number = c"LLVMConstIntGetZExtValue": fn(Object) -> u64;
    integer = c"LLVMConstInt": fn(Object, u64, c_int) -> Object;
});

/// Calls `write` while the module has the first of the versions that it cannot tell from its own,
/// and returns those.
pub fn as_first_alike(
    module: Object,
    versions: Option<&(Vec<u32>, u32)>,
    write: impl FnOnce() -> Option<()>,
) -> Option<Vec<u32>> {
    let (Some((related, own)), Some(llvm), Some(walk)) = (versions, Llvm::find(), Walk::new())
    else {
        return write().map(|()| Vec::new());
    };
    let global = (llvm.global)(module, c"__oclc_ISA_version".as_ptr());
    if global.is_null() {
        return write().map(|()| related.clone());
    }
    let (initial, outcomes) =
        ((llvm.initial_value)(global), |version| llvm.outcomes(&walk, global, version));
    let is_own = (llvm.linkage)(global) == INTERNAL
        && (llvm.is_constant)(global) != 0
        && llvm.constant(initial) == Some(*own);
    let Some(expected) = is_own.then(|| outcomes(*own)).flatten() else {
        return write().map(|()| Vec::new());
    };
    let alike: Vec<u32> = related
        .iter()
        .copied()
        .filter(|&other| outcomes(other).as_ref() == Some(&expected))
        .collect();
    (llvm.set_initial_value)(
        global,
        (llvm.integer)((llvm.type_of)(initial), (*alike.first()?).into(), 0),
    );
    let written = write();
    (llvm.set_initial_value)(global, initial);
    written.map(|()| alike)
}

impl Llvm {
    /// All that the code learns of this version. `None` if it does more than load and compare it.
    fn outcomes(&self, walk: &Walk, global: Object, version: u32) -> Option<Vec<bool>> {
        let (mut outcomes, unoptimised) =
            (Vec::new(), (self.attribute_kind)(c"optnone".as_ptr(), 7));
        let integer = (self.type_of)((self.initial_value)(global));
        for (_, load) in walk.uses(global) {
            let is_folded = (self.opcode)(load) == LOAD
                && (self.is_volatile)(load) == 0
                && (self.type_of)(load) == integer
                && (self.attribute)((self.function)((self.block)(load)), OF_FUNCTION, unoptimised)
                    .is_null();
            is_folded.then(|| self.follow(walk, load, version, &mut outcomes))??;
        }
        Some(outcomes)
    }

    fn follow(
        &self,
        walk: &Walk,
        value: Object,
        number: u32,
        outcomes: &mut Vec<bool>,
    ) -> Option<()> {
        for (_, user) in walk.uses(value) {
            let other = || self.constant((self.operand)(user, 1));
            match (self.opcode)(user) {
                FREEZE => self.follow(walk, user, number, outcomes)?,
                ADD => {
                    let ((sum, carries), (_, overflows)) = (
                        number.overflowing_add(other()?),
                        (number as i32).overflowing_add(other()? as i32),
                    );
                    outcomes.extend([carries, overflows]);
                    self.follow(walk, user, sum, outcomes)?;
                }
                COMPARE => outcomes.extend([
                    holds((self.predicate)(user), number, other()?)?,
                    (number as i32) < 0,
                ]),
                SWITCH => {
                    for case in 1..(self.successors)(user) {
                        outcomes.push(self.constant(self.case_value(user, case))? == number);
                    }
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// From 22 on, these are not operands.
    fn case_value(&self, switch: Object, case: c_uint) -> Object {
        // SAFETY: that is the function's type.
        match unsafe {
            function::<extern "C" fn(Object, c_uint) -> Object>(c"LLVMGetSwitchCaseValue")
        } {
            Some(case_value) => case_value(switch, case),
            None => (self.operand)(switch, 2 * case),
        }
    }

    fn constant(&self, value: Object) -> Option<u32> {
        (!(self.as_integer)(value).is_null()).then(|| (self.number)(value).try_into().ok())?
    }
}

/// `predicate` is an `LLVMIntPredicate`.
fn holds(predicate: c_int, left: u32, right: u32) -> Option<bool> {
    let (unsigned, signed) = (left.cmp(&right), (left as i32).cmp(&(right as i32)));
    let ordered =
        |order: std::cmp::Ordering| [order.is_gt(), order.is_ge(), order.is_lt(), order.is_le()];
    let all =
        [&[unsigned.is_eq(), unsigned.is_ne()][..], &ordered(unsigned), &ordered(signed)].concat();
    all.get(usize::try_from(predicate - 32).ok()?).copied()
}
