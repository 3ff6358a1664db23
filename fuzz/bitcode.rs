//! Feeds the reader of LLVM's bitcode. From the project's root: `cargo fuzz run bitcode`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ =
        (fatcc_ir::llvm_version(bytes), fatcc_ir::symbols(bytes), fatcc_ir::has_value_names(bytes));
    let _ = (fatcc_ir::has_assembler_directives(bytes), fatcc_ir::has_source_positions(bytes));
    let _ = (fatcc_ir::attribute(bytes, "target-cpu"), fatcc_ir::source_checksums(bytes));
    let _ = (
        fatcc_ir::derived_hashes(bytes, "cuid", "unit"),
        fatcc_ir::with_texts(bytes, &["cuid"], &["unit"]),
    );
    if let Ok(renamed) = fatcc_ir::with_processor(bytes, "gfx1030", "gfx1031") {
        let _ = fatcc_ir::sole_difference(bytes, &renamed);
    }
    if let Ok(mut cut) = fatcc_ir::cut(bytes, &[0; 256]) {
        cut.kernels.len().checked_sub(1).into_iter().for_each(|last| cut.widen_base(last));
        cut.base_key();
    }
});
