//! `hiprtcProgram`

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};

use super::handles::{self, Handle};
use super::{
    COMPILATION, INVALID_INPUT, INVALID_PROGRAM, NAME_EXPRESSION_NOT_VALID, Result, Status, array,
    guarded, store, text,
};
use crate::{Compiled, Program, current_gpu};

#[derive(Default)]
struct State {
    program: Program,
    log: String,
    compiled: Option<Compiled>,
    /// The strings that were handed out, which last as long as the program.
    lent_names: BTreeMap<String, CString>,
}

impl State {
    fn code(&self) -> Result<&[u8]> {
        Ok(self.compiled.as_ref().map_or(&[], |compiled| &compiled.code))
    }

    fn bitcode(&self) -> Result<&[u8]> {
        self.compiled
            .as_ref()
            .filter(|compiled| compiled.is_bitcode)
            .ok_or(INVALID_PROGRAM)
            .and(self.code())
    }

    fn log(&self) -> Result<&[u8]> {
        Ok(self.log.as_bytes())
    }
}

fn with(handle: Handle, work: impl FnOnce(&mut State) -> Result) -> Status {
    guarded(|| handles::with(handle, work).unwrap_or(Err(INVALID_PROGRAM)))
}

unsafe fn string(pointer: *const c_char) -> Result<String> {
    Ok(String::from_utf8_lossy(unsafe { text(pointer) }?).into())
}

unsafe fn expression(pointer: *const c_char) -> Result<String> {
    let text = unsafe { string(pointer) }?;
    Ok(text.trim().trim_start_matches('&').trim().into())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcCreateProgram(
    handle: *mut Handle,
    source: *const c_char,
    name: *const c_char,
    count: c_int,
    headers: *const *const c_char,
    names: *const *const c_char,
) -> Status {
    guarded(|| unsafe {
        store(handle, 0).or(Err(INVALID_PROGRAM))?;
        let filled = |pointer| {
            text(pointer)
                .ok()
                .filter(|text| !text.is_empty())
                .map(<[u8]>::to_vec)
                .ok_or(INVALID_INPUT)
        };
        let headers = array(names, count)?
            .iter()
            .zip(array(headers, count)?)
            .map(|(&name, &text)| Ok((string(name)?, filled(text)?)));
        let program = Program {
            name: string(name).unwrap_or_default(),
            source: filled(source)?,
            headers: headers.collect::<Result<_>>()?,
            name_expressions: Vec::new(),
        };
        store(handle, handles::add(State { program, ..State::default() }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcDestroyProgram(handle: *const Handle) -> Status {
    guarded(|| {
        handles::remove::<State>(*unsafe { handle.as_ref() }.ok_or(INVALID_INPUT)?)
            .ok_or(INVALID_PROGRAM)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcCompileProgram(
    handle: Handle,
    count: c_int,
    options: *const *const c_char,
) -> Status {
    with(handle, |state| {
        let outcome =
            state.program.compile(&unsafe { super::options(options, count) }?, &current_gpu);
        (state.compiled, state.log) = (outcome.product, outcome.log);
        state.compiled.as_ref().map(drop).ok_or(COMPILATION)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcAddNameExpression(handle: Handle, text: *const c_char) -> Status {
    with(handle, |state| {
        let expression = Some(unsafe { expression(text) }?)
            .filter(|text| !text.is_empty())
            .ok_or(INVALID_INPUT)?;
        state.program.name_expressions.push(expression);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcGetLoweredName(
    handle: Handle,
    text: *const c_char,
    name: *mut *const c_char,
) -> Status {
    with(handle, |state| unsafe {
        let expression = expression(text)?;
        let lowered =
            state.compiled.as_ref().and_then(|compiled| compiled.lowered_names.get(&expression));
        let lowered = lowered.ok_or(NAME_EXPRESSION_NOT_VALID)?;
        let lent = state
            .lent_names
            .entry(lowered.clone())
            .or_insert_with(|| CString::new(&**lowered).unwrap_or_default());
        store(name, lent.as_ptr())
    })
}

/// A function that gives the size of some bytes, and one that copies them. No NUL follows them.
macro_rules! getters {
    ($size:ident, $copy:ident, $bytes:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $size(handle: Handle, len: *mut usize) -> Status {
            with(handle, |state| unsafe { store(len, state.$bytes()?.len()) })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $copy(handle: Handle, buffer: *mut u8) -> Status {
            with(handle, |state| {
                let bytes = state.$bytes()?;
                let buffer = std::ptr::NonNull::new(buffer).ok_or(INVALID_INPUT)?;
                unsafe { buffer.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                Ok(())
            })
        }
    };
}

getters!(hiprtcGetCodeSize, hiprtcGetCode, code);
getters!(hiprtcGetBitcodeSize, hiprtcGetBitcode, bitcode);
getters!(hiprtcGetProgramLogSize, hiprtcGetProgramLog, log);
