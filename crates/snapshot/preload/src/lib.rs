//! Lives inside clang or lld. It pauses the tool when that asks for a chosen file, and forks it for
//! each request. See docs/snapshots.md for why a fork gives what the tool would have given.
//!
//! Whatever goes wrong here ends the process without a report, and fatcc then runs the plain tool.

#![allow(unsafe_code, reason = "it stands in for the C library, and edits the tool's memory")]

mod arena;
mod checkpoint;
mod complaints;
mod composed;
mod interpose;
mod isa_version;
mod job;
mod llvm;
mod memory;
mod module;
#[path = "../../src/protocol.rs"]
mod protocol;
mod selection;
mod server;
mod stand_in;
mod string_map;
mod survey;
mod tables;
mod use_orders;
mod walk;
