//! Asks this very LLVM whether two processors have the same features and the same scheduling.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use crate::llvm::{Object, Text, functions};
use crate::memory::{Memory, WORD};

functions!(Llvm {
    triple = c"LLVMGetTarget": fn(Object) -> *const c_char;
    find_target = c"LLVMGetTargetFromTriple": fn(*const c_char, &mut Object, Object) -> c_int;
    new_machine = c"LLVMCreateTargetMachine": fn(Object, *const c_char, *const c_char, *const c_char, c_int, c_int, c_int) -> Object;
    describe = c"_ZN4llvm15MCSubtargetInfo19InitMCProcessorInfoENS_9StringRefES1_S1_": fn(Object, Text, Text, Text);
});

/// One subtarget is made to describe each in turn. It then holds all that the tables say of that
/// processor, but not its name, so its bytes can be compared without knowing their meaning.
pub fn are_equal(module: Object, processors: &[String; 2], features: &str) -> Option<bool> {
    let llvm = Llvm::find()?;
    let (triple, mut target) = ((llvm.triple)(module), null_mut());
    ((llvm.find_target)(triple, &mut target, null_mut()) == 0).then_some(())?;
    let machine = (llvm.new_machine)(target, triple, c"gfx900".as_ptr(), c"".as_ptr(), 0, 0, 0);
    // SAFETY: LLVM has returned a C string, and has taken its objects from `malloc`.
    let (triple, size_of) =
        unsafe { (CStr::from_ptr(triple).to_bytes(), |object| libc::malloc_usable_size(object)) };

    // A subtarget starts with its table and its triple.
    let memory = Memory::of_tool(0).ok()?;
    let is_subtarget = |&object: &usize| {
        let text = || {
            memory.bytes(memory.word(object.checked_add(WORD)?)?, memory.word(object + 2 * WORD)?)
        };
        text() == Some(triple)
    };
    let mut fields = (0..size_of(machine) / WORD)
        .filter_map(|index| memory.word(machine as usize + index * WORD));
    let subtarget = fields.find(is_subtarget)? as Object;
    let described = |processor: &str| {
        let name = processor.as_bytes().into();
        // Its copy of the features goes back and forth between two places.
        (0..2).for_each(|_| (llvm.describe)(subtarget, name, name, features.as_bytes().into()));
        memory.bytes(subtarget as usize, size_of(subtarget)).map(<[u8]>::to_vec)
    };
    let first = described(&processors[0])?;
    Some(first == described(&processors[1])? && first != described("gfx700")?)
}
