//! Goes through the parts of a module, and through the uses of a value.

use crate::llvm::{Object, functions, list};

functions!(Lists {
    first_variable = c"LLVMGetFirstGlobal": fn(Object) -> Object;
    next_variable = c"LLVMGetNextGlobal": fn(Object) -> Object;
    first_function = c"LLVMGetFirstFunction": fn(Object) -> Object;
    next_function = c"LLVMGetNextFunction": fn(Object) -> Object;
    first_parameter = c"LLVMGetFirstParam": fn(Object) -> Object;
    next_parameter = c"LLVMGetNextParam": fn(Object) -> Object;
    first_block = c"LLVMGetFirstBasicBlock": fn(Object) -> Object;
    next_block = c"LLVMGetNextBasicBlock": fn(Object) -> Object;
    first_instruction = c"LLVMGetFirstInstruction": fn(Object) -> Object;
    next_instruction = c"LLVMGetNextInstruction": fn(Object) -> Object;
    first_use = c"LLVMGetFirstUse": fn(Object) -> Object;
    next_use = c"LLVMGetNextUse": fn(Object) -> Object;
    user = c"LLVMGetUser": fn(Object) -> Object;
});

pub struct Walk(Lists);

impl Walk {
    pub fn new() -> Option<Self> {
        Lists::find().map(Self)
    }

    pub fn variables(&self, module: Object) -> impl Iterator<Item = Object> {
        list((self.0.first_variable)(module), self.0.next_variable)
    }

    pub fn functions(&self, module: Object) -> impl Iterator<Item = Object> {
        list((self.0.first_function)(module), self.0.next_function)
    }

    /// Those that have a body.
    pub fn definitions(&self, module: Object) -> impl Iterator<Item = Object> {
        self.functions(module).filter(|&function| self.blocks(function).next().is_some())
    }

    pub fn parameters(&self, function: Object) -> impl Iterator<Item = Object> {
        list((self.0.first_parameter)(function), self.0.next_parameter)
    }

    pub fn blocks(&self, function: Object) -> impl Iterator<Item = Object> {
        list((self.0.first_block)(function), self.0.next_block)
    }

    pub fn instructions(&self, block: Object) -> impl Iterator<Item = Object> {
        list((self.0.first_instruction)(block), self.0.next_instruction)
    }

    /// Each use and its user, in LLVM's order.
    pub fn uses(&self, value: Object) -> impl Iterator<Item = (Object, Object)> {
        list((self.0.first_use)(value), self.0.next_use).map(|place| (place, (self.0.user)(place)))
    }
}
