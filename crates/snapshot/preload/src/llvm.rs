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

/// `llvm::StringRef`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text(*const u8, usize);

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.as_ptr(), bytes.len())
    }
}

/// Declares a struct of LLVM's functions, which are looked up together.
macro_rules! functions {
    ($name:ident { $($field:ident = $symbol:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)* }) => {
        struct $name {
            $($field: extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl $name {
            /// `None` if this LLVM lacks one.
            fn find() -> Option<Self> {
                // SAFETY: each has the type that LLVM's headers give it.
                Some(unsafe { Self { $($field: $crate::llvm::function($symbol)?,)* } })
            }
        }
    };
}
pub(crate) use functions;

/// The elements of one of LLVM's linked lists.
pub fn list(first: Object, next: extern "C" fn(Object) -> Object) -> impl Iterator<Item = Object> {
    let unless_null = |object: Object| (!object.is_null()).then_some(object);
    std::iter::successors(unless_null(first), move |&object| unless_null(next(object)))
}

/// A copy of the string that `getter` has for `object`. It sets a length of 32 or 64 bits.
pub fn string(getter: extern "C" fn(Object, &mut usize) -> *const u8, object: Object) -> Vec<u8> {
    let mut len = 0;
    let start = getter(object, &mut len);
    // SAFETY: the object holds that many bytes.
    if len == 0 { Vec::new() } else { unsafe { std::slice::from_raw_parts(start, len) }.to_vec() }
}
