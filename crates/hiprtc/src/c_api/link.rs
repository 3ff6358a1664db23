//! `hiprtcLinkState`

use std::ffi::{OsStr, OsString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;

use super::handles::{self, Handle};
use super::{
    INVALID_INPUT, LINKING, PROGRAM_CREATION_FAILURE, Result, Status, array, guarded, store, text,
};
use crate::current_gpu;

const OPTIMISATION_LEVEL: c_int = 7;
const COMPILER_OPTIONS: c_int = 10000;
const COMPILER_OPTION_COUNT: c_int = 10001;
/// Bitcode or IR text, a bundle of that, and an archive of bundles.
const INPUT_TYPES: std::ops::RangeInclusive<c_int> = 100..=102;

#[derive(Default)]
struct State {
    options: Vec<OsString>,
    inputs: Vec<(String, Vec<u8>)>,
    /// Every result lasts as long as the state.
    outputs: Vec<Vec<u8>>,
}

fn with(handle: Handle, work: impl FnOnce(&mut State) -> Result) -> Status {
    guarded(|| handles::with(handle, work).unwrap_or(Err(INVALID_INPUT)))
}

fn add(handle: Handle, kind: c_int, read: impl FnOnce() -> Result<(String, Vec<u8>)>) -> Status {
    with(handle, |state| {
        INPUT_TYPES.contains(&kind).then_some(()).ok_or(INVALID_INPUT)?;
        state.inputs.push(read()?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcLinkCreate(
    count: c_uint,
    names: *const c_int,
    values: *const *const c_void,
    handle: *mut Handle,
) -> Status {
    guarded(|| unsafe {
        store(handle, 0)?;
        let (names, values) = (array(names, count)?, array(values, count)?);
        let value = |wanted| Some(values[names.iter().rposition(|&name| name == wanted)?]);
        // Numbers stand in the place of the pointer.
        let level = value(OPTIMISATION_LEVEL)
            .map(|level| level.addr() as c_uint)
            .filter(|&level| level <= 3);
        let mut options: Vec<OsString> =
            level.map(|level| format!("-O{level}").into()).into_iter().collect();
        if let Some((list, len)) = value(COMPILER_OPTIONS).zip(value(COMPILER_OPTION_COUNT)) {
            options.extend(super::options(list.cast(), len.addr() as c_uint)?);
        }
        store(handle, handles::add(State { options, ..State::default() }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcLinkAddFile(
    handle: Handle,
    kind: c_int,
    path: *const c_char,
    _: c_uint,
    _: *const c_int,
    _: *const c_void,
) -> Status {
    add(handle, kind, || {
        let path = OsStr::from_bytes(unsafe { text(path) }?);
        Ok((path.display().to_string(), std::fs::read(path).or(Err(PROGRAM_CREATION_FAILURE))?))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcLinkAddData(
    handle: Handle,
    kind: c_int,
    start: *const u8,
    len: usize,
    name: *const c_char,
    _: c_uint,
    _: *const c_int,
    _: *const c_void,
) -> Status {
    add(handle, kind, || unsafe {
        let bytes =
            Some(array(start, len)?).filter(|bytes| !bytes.is_empty()).ok_or(INVALID_INPUT)?;
        // Text may come with its NUL.
        let is_text = bytes.iter().position(|&byte| byte == 0) == Some(len - 1);
        Ok((
            String::from_utf8_lossy(text(name).unwrap_or(b"data")).into(),
            bytes[..len - usize::from(is_text)].to_vec(),
        ))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcLinkComplete(
    handle: Handle,
    start: *mut *const u8,
    len: *mut usize,
) -> Status {
    with(handle, |state| unsafe {
        store(start, std::ptr::null()).and(store(len, 0))?;
        let code =
            crate::link(&state.inputs, &state.options, &current_gpu).product.ok_or(LINKING)?;
        store(start, code.as_ptr()).and(store(len, code.len()))?;
        state.outputs.push(code);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcLinkDestroy(handle: Handle) -> Status {
    guarded(|| handles::remove::<State>(handle).ok_or(INVALID_INPUT))
}
