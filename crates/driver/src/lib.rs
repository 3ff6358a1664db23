//! Turns a command line into jobs for the engine: arguments, toolchain discovery and planners.

mod args;
mod bytes;
mod clang;
mod context;
mod depfile;
mod error;
mod gpus;
mod headers;
mod hip;
mod messages;
mod precompiled;
mod prefix_map;
mod settings;
mod targets;
mod toolchain;

pub use context::statistics;
pub use error::{Error, Result};
pub use hip::compile;
pub use settings::Settings;
