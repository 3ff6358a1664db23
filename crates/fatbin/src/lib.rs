//! GPU fat binaries: offload bundles, target IDs, and the host files that carry them.
//!
//! [`scan`] finds the device code in any file, [`kernel`] says what is in a piece of it, [`choice`]
//! what a GPU would run, and [`thin`] drops what other GPUs would. The other modules read and write
//! one format each.
//!
//! Everything works on [`Data`], a byte string whose pieces may stay in files, so that the memory
//! in use does not grow with the size of a binary.
//!
//! ```no_run
//! # fn main() -> fatbin::Result<()> {
//! fatbin::scan::file("librocrand.so".as_ref(), &mut |container| {
//!     for entry in container.device_entries() {
//!         println!("{}: {} kernels", entry.target_name(), fatbin::kernel::count(&entry.data)?);
//!     }
//!     Ok(())
//! })
//! # }
//! ```

#![deny(missing_docs)]

pub mod archive;
pub mod bitcode;
pub mod bundle;
pub mod bundled_object;
pub mod choice;
mod code_object;
pub mod compare;
pub mod compressed;
pub mod constants;
mod data;
mod elf;
mod entry_id;
mod error;
pub mod host_object;
pub mod kernel;
mod kpack;
mod nvidia;
mod offload_binary;
pub mod pieces;
mod processor;
pub mod rename;
pub mod scan;
pub mod spirv;
mod target;
pub mod text_bundle;
pub mod thin;

pub use code_object::CodeObject;
pub use data::Data;
pub use entry_id::EntryId;
pub use error::{Error, Result};
pub use processor::Processor;
pub use target::{TargetError, TargetId};
