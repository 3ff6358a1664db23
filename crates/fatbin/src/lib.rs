//! GPU fat binaries: offload bundles, target IDs, and the host objects that carry them.
//!
//! Everything works on [`Data`], a byte string whose pieces may stay in files, so that the memory
//! in use does not grow with the size of a binary.

#![deny(missing_docs)]

pub mod archive;
pub mod bitcode;
pub mod bundle;
pub mod bundled_object;
mod code_object;
pub mod compressed;
mod data;
mod elf;
mod entry_id;
mod error;
pub mod host_object;
mod processor;
mod target;

pub use code_object::CodeObject;
pub use data::Data;
pub use entry_id::EntryId;
pub use error::{Error, Result};
pub use processor::Processor;
pub use target::{TargetError, TargetId};
