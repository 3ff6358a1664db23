//! The hardening options of distributions, which are meant for the host and break device code.

use std::ffi::OsString;

use crate::bytes::{Word, words};

const OPTIONS: [&str; 9] = [
    "-fstack-protector",
    "-fstack-clash-protection",
    "-fcf-protection",
    "-mbranch-protection=",
    "-fzero-call-used-regs=",
    "-mharden-sls=",
    "-mshstk",
    "-mretpoline",
    "-fsanitize=safe-stack",
];
/// The first clang whose headers let device code call the assertions of libstdc++.
const DEVICE_ASSERTIONS: u32 = 21;

/// The words that give this option to the host pass alone, if it is such a one.
pub(super) fn for_host_only(option: &[OsString], clang_version: u32) -> Option<Vec<OsString>> {
    let word: OsString = option.iter().map(OsString::as_os_str).collect();
    let sets = |name: &str| {
        let mut parts = word.after("-Wp,").unwrap_or(&word).bytes().split(|&byte| byte == b',');
        parts.all(|part| match part {
            [b'-', b'D' | b'U', rest @ ..] => {
                rest.split(|&byte| byte == b'=').next() == Some(name.as_bytes())
            }
            _ => false,
        })
    };
    // With these macros the C and C++ libraries call checking functions that only the host has.
    let is_hardening = OPTIONS.iter().any(|start| word.begins(start))
        || sets("_FORTIFY_SOURCE")
        || (sets("_GLIBCXX_ASSERTIONS") && clang_version < DEVICE_ASSERTIONS);
    is_hardening.then(|| words!["-Xarch_host", word])
}
