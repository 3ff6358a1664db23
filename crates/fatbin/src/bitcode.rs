//! Reads the producer, the symbols and the target of LLVM bitcode, of any LLVM release since 5.

pub use fatcc_ir::{MAGIC, Symbol};

use crate::error::Result;
use crate::target::TargetId;

/// The major version of the LLVM that wrote `bitcode`. An older LLVM cannot read it.
pub fn llvm_version(bitcode: &[u8]) -> Result<u32> {
    Ok(fatcc_ir::llvm_version(bitcode)?)
}

/// The functions and global variables of `bitcode`, in the module's order.
pub fn symbols(bitcode: &[u8]) -> Result<Vec<Symbol<'_>>> {
    Ok(fatcc_ir::symbols(bitcode)?)
}

/// The processor that the functions of `bitcode` were compiled for, if they name one.
pub fn processor(bitcode: &[u8]) -> Result<Option<String>> {
    Ok(fatcc_ir::attribute(bitcode, "target-cpu")?)
}

/// That processor, with the settings of `xnack` and `sramecc` that the functions need.
pub fn target(bitcode: &[u8]) -> Result<Option<TargetId>> {
    let features = fatcc_ir::attribute(bitcode, "target-features")?.unwrap_or_default();
    let setting = |name: &str| {
        features.split(',').find_map(|feature| feature.strip_suffix(name)).map(|sign| sign == "+")
    };
    let plain = processor(bitcode)?.and_then(|name| name.parse().ok());
    Ok(plain.map(|plain| TargetId {
        xnack: setting("xnack"),
        sramecc: setting("sramecc"),
        ..plain
    }))
}

/// Whether inline assembly in `bitcode` may use `.incbin` or `.include`.
pub fn assembly_reads_files(bitcode: &[u8]) -> bool {
    bitcode.starts_with(MAGIC) && fatcc_ir::has_assembler_directives(bitcode)
}
