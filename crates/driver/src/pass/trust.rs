//! Signs that precompiled headers may have changed what a compile made or said. Each check gives
//! the reason to compile again without them.

use std::path::Path;
use std::sync::Mutex;

use fatcc_engine::locked;

use crate::bytes::contains;
use crate::clang::Cc1;
use crate::headers::Reading;
use crate::precompiled::Stack;

const LOST_PUSH: &str = "a diagnostic pragma pops what they pushed";

pub(super) fn doubt_in_messages(stack: &Stack, messages: &[u8]) -> Option<&'static str> {
    if stack.is_empty() {
        return None;
    }
    let points_in = stack.is_named_in(messages).then_some("a message points into them");
    points_in.or(contains(messages, "no matching push").then_some(LOST_PUSH))
}

pub(super) fn doubt_in_files(stack: &Stack, reading: &Reading) -> Option<&'static str> {
    if stack.is_empty() {
        return None;
    }
    if reading.dependencies().any(|file| stack.would_rename(&file.path)) {
        return Some("one file's name starts with another's");
    }
    let pushed: i32 = reading.scans().map(|(.., scan)| scan.pushed_diagnostics).sum();
    (pushed < 0).then_some(LOST_PUSH)
}

pub(super) fn doubt_in_bitcode(stack: &Stack, cc1: &Cc1, path: &Path) -> Option<&'static str> {
    if stack.is_empty() {
        return None;
    }
    // One at a time, so that memory does not grow with the number of targets.
    static READING: Mutex<()> = Mutex::new(());
    let _turn = locked(&READING);
    let bitcode = std::fs::read(path).unwrap_or_default();
    let Ok(symbols) = fatbin::bitcode::symbols(&bitcode) else {
        return Some("its bitcode cannot be read");
    };
    // `__cxa_pure_virtual` and its kin change places, and only a vtable keeps them alive.
    if symbols.iter().any(|symbol| symbol.name.starts_with(b"_ZTV")) {
        return Some("device code has virtual functions");
    }
    // clang's error for a call to a host function is lost, and the optimiser may remove the call.
    let is_supplied = |name: &[u8]| {
        ["llvm.", "__ocml_", "__ockl_", "__oclc_", "__nvvm_", "vprintf", "__assertfail"]
            .iter()
            .any(|start| name.starts_with(start.as_bytes()))
    };
    let calls_out = symbols
        .iter()
        .any(|symbol| symbol.is_function && !symbol.is_defined && !is_supplied(symbol.name));
    (calls_out && !cc1.has("-fgpu-rdc"))
        .then_some("device code calls a function that it does not define")
}
