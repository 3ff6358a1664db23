//! Hands fatcc the bitcode between clang's front end and its optimiser. If the cache knows what
//! that bitcode gives, clang is stopped; otherwise it goes on, having done nothing twice.
//!
//! clang loads this library as a pass plugin, which adds no pass: being called is all that it needs.

use std::ffi::{CStr, c_char, c_int};
use std::os::fd::RawFd;

use crate::llvm::{Object, function};
use crate::memory::Memory;
use crate::protocol::Checkpoint;
use crate::{complaints, job};

/// `llvm::WriteBitcodeToFile`, and the constructor and destructor of `llvm::raw_fd_ostream`. The C
/// interface cannot keep the order of use lists, on which the optimiser's result depends.
const WRITE_BITCODE: &CStr = c"_ZN4llvm18WriteBitcodeToFileERKNS_6ModuleERNS_11raw_ostreamEbPKNS_18ModuleSummaryIndexEbPSt5arrayIjLm5EE";
const OPEN_STREAM: &CStr = c"_ZN4llvm14raw_fd_ostreamC1EibbNS_11raw_ostream11OStreamKindE";
const CLOSE_STREAM: &CStr = c"_ZN4llvm14raw_fd_ostreamD1Ev";

/// LLVM's `PassPluginLibraryInfo`, which has `N` callbacks that fatcc leaves empty.
#[repr(C)]
struct PluginInfo<const N: usize> {
    interface_version: u32,
    name: *const c_char,
    version: *const c_char,
    register_passes: extern "C" fn(Object),
    unused: [usize; N],
}

extern "C" fn plugin_info<const N: usize>() -> PluginInfo<N> {
    let (name, version) = (c"fatcc".as_ptr(), c"".as_ptr());
    PluginInfo { interface_version: N as u32 + 1, name, version, register_passes, unused: [0; N] }
}

// What the function returns has another size in each version, so the loader asks which one to take.
std::arch::global_asm!(".type llvmGetPassPluginInfo, %gnu_indirect_function");

#[unsafe(export_name = "llvmGetPassPluginInfo")]
extern "C" fn choose_plugin_info() -> *const () {
    match job::plugin_version() {
        1 => plugin_info::<0> as *const (),
        _ => plugin_info::<1> as *const (),
    }
}

extern "C" fn register_passes(_pass_builder: Object) {
    job::offer_bitcode(|checkpoint, file| write_bitcode(checkpoint, file).is_some());
}

/// `None` if this clang does not export what that takes.
fn write_bitcode(checkpoint: &Checkpoint, file: RawFd) -> Option<()> {
    // SAFETY: the types are those of LLVM's functions, and the stream has ample room.
    unsafe {
        let open: extern "C" fn(Object, c_int, bool, bool, c_int) = function(OPEN_STREAM)?;
        let write: extern "C" fn(Object, Object, bool, Object, bool, Object) =
            function(WRITE_BITCODE)?;
        let close: extern "C" fn(Object) = function(CLOSE_STREAM)?;
        let module = find_module(checkpoint)?;
        complaints::watch(module)?;
        let mut room = [0u128; 64];
        let (stream, none) = (room.as_mut_ptr().cast(), std::ptr::null_mut());
        open(stream, file, false, false, 0);
        write(module, stream, true, none, false, none);
        close(stream);
    }
    Some(())
}

/// A module holds the input's name twice, in two strings side by side.
fn find_module(Checkpoint { input, triple }: &Checkpoint) -> Option<Object> {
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
