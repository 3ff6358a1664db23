//! Calls into the libraries that the tool has loaded.

use std::ffi::{CStr, c_void};

pub type Object = *mut c_void;

/// # Safety
/// `F` must be the type of a pointer to the function.
pub unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: passed on to the caller.
    unsafe { find(libc::RTLD_DEFAULT, name) }
}

/// The function that this library stands in for.
///
/// # Safety
/// As for [`function`].
pub unsafe fn hidden<F>(name: &CStr) -> Option<F> {
    // SAFETY: passed on to the caller.
    unsafe { find(libc::RTLD_NEXT, name) }
}

unsafe fn find<F>(place: Object, name: &CStr) -> Option<F> {
    // SAFETY: the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(place, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}
