//! Finds the module that clang has made, and writes it as bitcode.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_uint};
use std::fs::File;
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use crate::llvm::{Object, Text, function, functions, string};
use crate::memory::Memory;
use crate::protocol::Checkpoint;
use crate::walk::Walk;

// The C interface cannot keep the order of use lists, on which LLVM's results depend.
functions!(Writer {
    open = c"_ZN4llvm14raw_fd_ostreamC1EibbNS_11raw_ostream11OStreamKindE": fn(Object, c_int, bool, bool, c_int);
    write = c"_ZN4llvm18WriteBitcodeToFileERKNS_6ModuleERNS_11raw_ostreamEbPKNS_18ModuleSummaryIndexEbPSt5arrayIjLm5EE": fn(Object, Object, bool, Object, bool, Object);
    close = c"_ZN4llvm14raw_fd_ostreamD1Ev": fn(Object);
});

functions!(Origin {
    source_name = c"LLVMGetSourceFileName": fn(Object, &mut usize) -> *const u8;
    set_source_name = c"LLVMSetSourceFileName": fn(Object, Text);
    context = c"LLVMGetModuleContext": fn(Object) -> Object;
    as_call = c"LLVMIsACallInst": fn(Object) -> Object;
    callee = c"LLVMGetCalledValue": fn(Object) -> Object;
    as_assembly = c"LLVMIsAInlineAsm": fn(Object) -> Object;
    kind = c"LLVMGetMDKindIDInContext": fn(Object, *const c_char, c_uint) -> c_uint;
    metadata = c"LLVMGetMetadata": fn(Object, c_uint) -> Object;
    set_metadata = c"LLVMSetMetadata": fn(Object, c_uint, Object);
    long = c"LLVMInt64TypeInContext": fn(Object) -> Object;
    integer = c"LLVMConstInt": fn(Object, u64, c_int) -> Object;
    node = c"LLVMMDNodeInContext": fn(Object, &Object, c_uint) -> Object;
});

/// Replaces the contents of `file`. `None` if this clang does not export what that takes.
pub fn write(
    module: Object,
    mut file: &File,
    hides_origin: bool,
    keeps_use_lists: bool,
) -> Option<()> {
    let (llvm, origin) = (Writer::find()?, Origin::find()?);
    file.set_len(0).and(file.rewind()).ok()?;
    let hidden = if hides_origin { origin.hide(&Walk::new()?, module) } else { Vec::new() };
    let mut room = [0u128; 64];
    let stream = room.as_mut_ptr().cast();
    (llvm.open)(stream, file.as_raw_fd(), false, false, 0);
    (llvm.write)(module, stream, keeps_use_lists, null_mut(), false, null_mut());
    (llvm.close)(stream);
    hidden
        .into_iter()
        .for_each(|(call, kind, position)| (origin.set_metadata)(call, kind, position));
    Some(())
}

impl Origin {
    /// An object names its source without the folder. The positions of inline assembly are for
    /// messages, and the code depends only on which are equal. Returns those, to be put back.
    fn hide(&self, walk: &Walk, module: Object) -> Vec<(Object, c_uint, Object)> {
        let source = string(self.source_name, module);
        (self.set_source_name)(
            module,
            source.rsplit(|&byte| byte == b'/').next().unwrap_or_default().into(),
        );

        let instructions = walk
            .functions(module)
            .flat_map(|function| walk.blocks(function))
            .flat_map(|block| walk.instructions(block));
        let is_assembly = |&call: &Object| {
            !(self.as_call)(call).is_null() && !(self.as_assembly)((self.callee)(call)).is_null()
        };
        let (context, mut numbers) = ((self.context)(module), HashMap::new());
        let hide = |call: Object| {
            let kind = (self.kind)(context, c"srcloc".as_ptr(), 6);
            let (position, next) = ((self.metadata)(call, kind), numbers.len() as u64);
            (!position.is_null()).then(|| {
                let number = (self.integer)(
                    (self.long)(context),
                    *numbers.entry(position).or_insert(next),
                    0,
                );
                (self.set_metadata)(call, kind, (self.node)(context, &number, 1));
                (call, kind, position)
            })
        };
        instructions.filter(is_assembly).filter_map(hide).collect()
    }
}

/// A module holds the input's name twice, in two strings side by side.
pub fn find(Checkpoint { input, triple, .. }: &Checkpoint) -> Option<Object> {
    let memory = Memory::of_tool(0).ok()?;
    // SAFETY: the types are those of LLVM's C interface. Its getters only load a word from the
    // object, which lies in the tool's memory.
    unsafe {
        let new_context: extern "C" fn() -> Object = function(c"LLVMContextCreate")?;
        let new_module: extern "C" fn(*const c_char, Object) -> Object =
            function(c"LLVMModuleCreateWithNameInContext")?;
        let name_of: extern "C" fn(Object, &mut usize) -> usize =
            function(c"LLVMGetModuleIdentifier")?;
        let triple_of: extern "C" fn(Object) -> usize = function(c"LLVMGetTarget")?;
        // A short string lies in its own object, after the pointer and the length.
        let sample = new_module(c"m".as_ptr(), new_context());
        let offset = name_of(sample, &mut 0)
            .checked_sub(sample as usize + 16)
            .filter(|&offset| offset < 1024)?;

        let is_input = |words: &[usize]| {
            words[1] == input.len() && memory.bytes(words[0], words[1]) == Some(input)
        };
        let candidates =
            memory.windows::<6>().filter(|(_, words)| is_input(words) && is_input(&words[4..]));
        let mut modules = candidates
            .map(|(address, _)| address - offset)
            .filter(|&module| memory.bytes(module, 2048).is_some());
        modules
            .find(|&module| memory.bytes(triple_of(module as Object), triple.len()) == Some(triple))
            .map(|module| module as Object)
    }
}
