//! Takes kernels out of a module. What stays is untouched, down to the order of its lists of uses.

use std::collections::HashSet;
use std::ffi::{CString, c_char, c_int, c_uint};

use crate::llvm::{Object, Text, functions, string};
use crate::protocol::Selection;
use crate::walk::Walk;

const LDS: c_uint = 3;
// From `LLVMVisibility` and `LLVMLinkage`.
const HIDDEN: c_int = 1;
const EXTERNAL: c_int = 0;
const INTERNAL: c_int = 8;
const PRIVATE: c_int = 9;

functions!(Llvm {
    name = c"LLVMGetValueName2": fn(Object, &mut usize) -> *const u8;
    set_name = c"LLVMSetValueName2": fn(Object, Text);
    comdat = c"LLVMGetOrInsertComdat": fn(Object, *const c_char) -> Object;
    set_comdat = c"LLVMSetComdat": fn(Object, Object);
    delete = c"LLVMDeleteFunction": fn(Object);
    linkage = c"LLVMGetLinkage": fn(Object) -> c_int;
    set_linkage = c"LLVMSetLinkage": fn(Object, c_int);
    set_visibility = c"LLVMSetVisibility": fn(Object, c_int);
    type_of = c"LLVMTypeOf": fn(Object) -> Object;
    address_space = c"LLVMGetPointerAddressSpace": fn(Object) -> c_uint;
});

pub fn apply(
    module: Object,
    Selection { kernels, set_apart, private_name }: &Selection,
) -> Option<()> {
    let (llvm, walk, kept) = (Llvm::find()?, Walk::new()?, HashSet::<_>::from_iter(kernels));
    let is_needless = |&function: &Object| match (llvm.linkage)(function) {
        INTERNAL => walk.uses(function).next().is_none(),
        _ => !kept.contains(&string(llvm.name, function)),
    };
    loop {
        let needless: Vec<Object> = walk.definitions(module).filter(is_needless).collect();
        if needless.is_empty() {
            break;
        }
        needless.into_iter().for_each(|function| (llvm.delete)(function));
    }

    for function in walk.definitions(module) {
        let name = string(llvm.name, function);
        if set_apart.contains(&name) {
            (llvm.set_comdat)(function, (llvm.comdat)(module, CString::new(name).ok()?.as_ptr()));
        }
    }

    let is_data =
        |&(_, variable): &(usize, Object)| (llvm.address_space)((llvm.type_of)(variable)) != LDS;
    for (number, variable) in walk.variables(module).enumerate().filter(is_data) {
        let linkage = (llvm.linkage)(variable);
        if let Some(start) = private_name.as_ref().filter(|_| linkage == PRIVATE) {
            (llvm.set_name)(variable, format!("{start}{number}").as_bytes().into());
        }
        // Code reaches a hidden variable as it does a local one.
        if [INTERNAL, PRIVATE].contains(&linkage) {
            (llvm.set_linkage)(variable, EXTERNAL);
            (llvm.set_visibility)(variable, HIDDEN);
        }
    }
    Some(())
}
