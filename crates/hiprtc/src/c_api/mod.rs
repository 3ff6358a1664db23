//! The functions of `hip/hiprtc.h`.
//!
//! Each trusts its pointers to be null or as that header describes them. Handles are numbers that
//! are never used twice, so a stale one is recognised.

#![allow(unsafe_code, non_snake_case, reason = "a C interface")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "all rest on the promise above")]

mod handles;
mod link;
mod program;

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

type Status = c_int;
type Result<T = ()> = std::result::Result<T, Status>;

const PROGRAM_CREATION_FAILURE: Status = 2;
const INVALID_INPUT: Status = 3;
const INVALID_PROGRAM: Status = 4;
const COMPILATION: Status = 6;
const NAME_EXPRESSION_NOT_VALID: Status = 10;
const INTERNAL_ERROR: Status = 11;
const LINKING: Status = 100;

const STATUS_NAMES: [(Status, &CStr); 13] = [
    (0, c"HIPRTC_SUCCESS"),
    (1, c"HIPRTC_ERROR_OUT_OF_MEMORY"),
    (PROGRAM_CREATION_FAILURE, c"HIPRTC_ERROR_PROGRAM_CREATION_FAILURE"),
    (INVALID_INPUT, c"HIPRTC_ERROR_INVALID_INPUT"),
    (INVALID_PROGRAM, c"HIPRTC_ERROR_INVALID_PROGRAM"),
    (5, c"HIPRTC_ERROR_INVALID_OPTION"),
    (COMPILATION, c"HIPRTC_ERROR_COMPILATION"),
    (7, c"HIPRTC_ERROR_BUILTIN_OPERATION_FAILURE"),
    (8, c"HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION"),
    (9, c"HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION"),
    (NAME_EXPRESSION_NOT_VALID, c"HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID"),
    (INTERNAL_ERROR, c"HIPRTC_ERROR_INTERNAL_ERROR"),
    (LINKING, c"HIPRTC_ERROR_LINKING"),
];

/// Runs the body of a function, from which nothing unwinds and nothing is printed.
fn guarded(body: impl FnOnce() -> Result) -> Status {
    static PREPARED: std::sync::Once = std::sync::Once::new();
    PREPARED.call_once(|| {
        // The shared library has a copy of Rust's runtime, so this hook is its own.
        std::panic::set_hook(Box::new(|_| {}));
        fatcc_engine::survive_forks();
        handles::survive_forks();
    });
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(INTERNAL_ERROR)).err().unwrap_or(0)
}

unsafe fn text<'a>(pointer: *const c_char) -> Result<&'a [u8]> {
    if pointer.is_null() {
        Err(INVALID_INPUT)
    } else {
        Ok(unsafe { CStr::from_ptr(pointer) }.to_bytes())
    }
}

unsafe fn array<'a, T>(start: *const T, len: impl TryInto<usize>) -> Result<&'a [T]> {
    match len.try_into().map_err(|_| INVALID_INPUT)? {
        0 => Ok(&[]),
        _ if start.is_null() => Err(INVALID_INPUT),
        len => Ok(unsafe { std::slice::from_raw_parts(start, len) }),
    }
}

unsafe fn options(start: *const *const c_char, len: impl TryInto<usize>) -> Result<Vec<OsString>> {
    unsafe {
        array(start, len)?
            .iter()
            .map(|&option| Ok(OsStr::from_bytes(text(option)?).into()))
            .collect()
    }
}

unsafe fn store<T>(place: *mut T, value: T) -> Result {
    if place.is_null() {
        return Err(INVALID_INPUT);
    }
    unsafe { place.write(value) };
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetErrorString(status: Status) -> *const c_char {
    STATUS_NAMES
        .iter()
        .find(|(known, _)| *known == status)
        .map_or(std::ptr::null(), |(_, name)| name.as_ptr())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcVersion(major: *mut c_int, minor: *mut c_int) -> Status {
    guarded(|| unsafe { store(major, 9).and(store(minor, 0)) })
}
