//! The real binary on the real toolchain, with clang's own output as the judge.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail the test")]

mod cache_storage;
mod cache_traps;
mod command_line;
mod dependencies;
mod discovery;
mod failures;
mod jobs;
mod messages;
mod precompiled;
mod same_code;
mod support;
mod targets;
