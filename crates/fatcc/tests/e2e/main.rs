//! The real binary on the real toolchain, with clang's own output as the judge.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail the test")]

mod assemble;
mod back_ends;
mod bundler;
mod cache_storage;
mod cache_traps;
mod cmake;
mod command_line;
mod damaged_binaries;
mod dependencies;
mod device_link;
mod device_options;
mod disassembly;
mod discovery;
mod failures;
mod housekeeping;
mod inspect;
mod install;
mod jobs;
mod kernels;
mod kpack;
mod messages;
mod new_driver;
mod nvidia;
mod opencl;
mod other_folders;
mod personas;
mod random_steps;
mod real_builds;
mod related_gpus;
mod remote_execution;
mod remote_faults;
mod remote_sharing;
mod report;
mod runtime_compilation;
mod same_code;
mod shared_folder;
mod snapshot_lives;
mod snapshot_results;
mod structure;
mod support;
mod targets;
mod thin;
mod verify;
