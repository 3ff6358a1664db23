//! Tells fatcc when the back end raises a warning. Whether clang shows it depends on the source's
//! pragmas, so only a back end that raises none is a function of its bitcode.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use crate::job;
use crate::llvm::{Object, function};
use crate::protocol::Report;

/// `llvm::LLVMContext::getDiagHandlerPtr`
const HANDLER_OF: &CStr = c"_ZNK4llvm11LLVMContext17getDiagHandlerPtrEv";
/// The place of `handleDiagnostics` in a handler's virtual table, after two destructors.
const HANDLE: usize = 2;
/// A table has these words before its functions.
const HEADER: usize = 2;
const LLVM_DS_WARNING: c_int = 1;

type Handle = extern "C" fn(Object, Object) -> bool;
/// Longer than any release's.
type Table = [usize; HEADER + 12];

struct Originals {
    handle: Handle,
    severity_of: extern "C" fn(Object) -> c_int,
}

static ORIGINALS: OnceLock<Originals> = OnceLock::new();

/// Puts [`handle`] in front of clang's handler. `None` if this LLVM is not as expected.
///
/// # Safety
/// `module` must be an `llvm::Module`.
pub unsafe fn watch(module: Object) -> Option<()> {
    extern "C" fn set_flag(_diagnostic: Object, flag: &mut bool) {
        *flag = true;
    }
    // SAFETY: the types are those of LLVM's functions, and a handler starts with its table's address.
    unsafe {
        let new_context: extern "C" fn() -> Object = function(c"LLVMContextCreate")?;
        let context_of: extern "C" fn(Object) -> Object = function(c"LLVMGetModuleContext")?;
        let handler_of: extern "C" fn(Object) -> *mut *const Handle = function(HANDLER_OF)?;
        let set_callback: extern "C" fn(Object, extern "C" fn(Object, &mut bool), *mut bool) =
            function(c"LLVMContextSetDiagnosticHandler")?;
        let severity_of = function(c"LLVMGetDiagInfoSeverity")?;

        // LLVM's own handler passes a diagnostic on unread, which shows that the place is right.
        let (sample, mut is_called) = (new_context(), false);
        set_callback(sample, set_flag, &raw mut is_called);
        let plain = handler_of(sample);
        (*(*plain).add(HANDLE))(plain.cast(), std::ptr::null_mut());
        is_called.then_some(())?;

        let clangs = handler_of(context_of(module));
        ORIGINALS.set(Originals { handle: *(*clangs).add(HANDLE), severity_of }).ok()?;
        let table = Box::leak(Box::new((*clangs).sub(HEADER).cast::<Table>().read()));
        table[HEADER + HANDLE] = handle as Handle as usize;
        *clangs = table[HEADER..].as_ptr().cast();
    }
    Some(())
}

extern "C" fn handle(handler: Object, diagnostic: Object) -> bool {
    ORIGINALS.get().is_some_and(|originals| {
        if (originals.severity_of)(diagnostic) <= LLVM_DS_WARNING {
            job::current().iter_mut().for_each(|job| job.report(&Report::Complained));
        }
        (originals.handle)(handler, diagnostic)
    })
}
