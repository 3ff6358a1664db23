//! LLVM bitcode, of any release since 5. Bytes in, bytes out: no LLVM is loaded.

mod assembly;
mod codes;
mod cut;
mod module;
mod positions;
mod rename;
#[cfg(test)]
mod sample;
mod stream;
#[cfg(test)]
mod tests;

pub use assembly::has_assembler_directives;
pub use cut::{Cut, Kernel, PRIVATE_NAME, cut};
pub use module::{Symbol, attribute, has_value_names, llvm_version, symbols};
pub use positions::has_source_positions;
pub use rename::{derived_hashes, sole_difference, source_checksums, with_processor, with_texts};

/// The first bytes of bitcode.
pub const MAGIC: &[u8] = b"BC\xc0\xde";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Malformed(String),
    /// It is sound, but has something that stands in the way.
    #[error("{0}")]
    Unsupported(String),
}

pub type Result<T> = std::result::Result<T, Error>;

fn malformed<T>(fault: impl Into<String>) -> Result<T> {
    Err(Error::Malformed(fault.into()))
}

fn unsupported<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Unsupported(why.into()))
}
