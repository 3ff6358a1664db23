//! Calls into the LLVM that the tool has loaded.

use std::ffi::{CStr, c_void};

pub type Object = *mut c_void;

/// # Safety
/// `F` must be the type of a pointer to the function.
pub unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}
