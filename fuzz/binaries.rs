//! Feeds every parser of `fatbin`. From the project's root: `cargo fuzz run binaries`.

#![no_main]

use std::path::Path;

use fatbin::{
    Data, TargetId, archive, bundled_object, choice, compare, host_object, kernel, pieces, rename,
    scan, spirv, text_bundle, thin,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A thin archive would have the fuzzer open files of this machine.
    if bytes.starts_with(archive::THIN_MAGIC) {
        return;
    }
    let file = Data::from(bytes.to_vec());
    let gpu = TargetId { processor: "gfx906".into(), sramecc: None, xnack: None };
    let _ = scan::data(&file, Path::new(""), &mut |container| {
        let _ = choice::for_gpu(&container, &gpu);
        for entry in container.device_entries() {
            let _ = (
                kernel::count(&entry.data),
                kernel::other_symbols(&entry.data),
                kernel::list(&entry.data),
            );
        }
        Ok(())
    });
    let _ = thin::thin(&file, Path::new(""), &[gpu], false, &mut drop);
    let _ = (text_bundle::read(bytes), spirv::mend(bytes), compare::differences(&file, &file));
    let _ =
        (rename::processor(bytes, "gfx1030", "gfx1031"), rename::symbols(&file, b"cuid", b"unit"));
    let _ = (rename::checksums(bytes, &[[1; 16]], &[[2; 16]]), pieces::Batch::parse(&file));
    let _ = (bundled_object::host(&file), host_object::launched_kernels(&file));
    let _ = host_object::embed_fat_binary(&file, &file, &[]);
    let _ = host_object::embed_kernels(&file, host_object::KERNEL_SECTION, b"k", &file);
});
