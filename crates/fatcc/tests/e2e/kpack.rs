//! Libraries whose device code is in kpack archives, imitated after kpack's own writer.

use serde_json::json;

use crate::support::*;

/// An archive with this code for the two bundles of `lib/libk.so`, and for another library.
fn archive(target: &str, code: &[u8], is_compressed: bool) -> Vec<u8> {
    let piece = json!({target: {"type": "hsaco", "ordinal": 0, "original_size": code.len()}});
    let toc = json!({"lib/libk.so#0": piece, "lib/libk.so#1": piece, "lib/other.so#0": piece});
    let frame = zstd::encode_all(code, 1).unwrap();
    let (contents, table) = match is_compressed {
        true => (
            [&1u32.to_le_bytes()[..], &(frame.len() as u32).to_le_bytes(), &frame].concat(),
            json!({"compression_scheme": "zstd-per-kernel", "zstd_offset": 64, "toc": toc}),
        ),
        false => (
            code.into(),
            json!({"compression_scheme": "none", "blobs": [{"offset": 64, "size": code.len()}], "toc": toc}),
        ),
    };
    let table_offset = (64 + contents.len() as u64).to_le_bytes();
    [
        &b"KPAK\x01\0\0\0"[..],
        &table_offset,
        &[0; 48],
        &contents,
        &rmp_serde::to_vec(&table).unwrap(),
    ]
    .concat()
}

#[test]
fn the_code_is_read_from_the_archives_or_their_place_is_named() {
    let p = Project::new();
    p.fatcc(&format!("{BARE} -fPIC -c k.hip")).ok();
    let reference = json!({"kernel_name": "lib/libk.so", "kpack_search_paths": ["../.kpack/k_@GFXARCH@.kpack"]});
    p.write("rocm/lib/reference", rmp_serde::to_vec(&reference).unwrap())
        .run("gcc -shared k.o -o whole.so");
    p.run("objcopy --add-section .rocm_kpack_ref=rocm/lib/reference whole.so rocm/lib/libk.so");
    p.link("libk.so", "rocm/lib/libk.so");
    p.fatcc("inspect libk.so").fails(&["kpack archives", ".kpack/k_@GFXARCH@.kpack"]);

    let codes = code_objects(&p.read("k.o"));
    for (target, is_compressed) in [("gfx906", true), ("gfx1030", false)] {
        p.write(
            format!("rocm/.kpack/k_{target}.kpack"),
            archive(target, &codes[target], is_compressed),
        );
    }
    p.fatcc("inspect --kernels libk.so").ok().says(&[
        "2 bundles",
        "in kpack archives",
        "gfx906",
        "gfx1030",
        "store",
    ]);
    p.fatcc("inspect rocm/.kpack/k_gfx906.kpack").ok().says(&["3 bundles"]);
    p.fatcc("inspect libk.so --gpu gfx1030").ok();
    p.fatcc("diff libk.so whole.so").ok();
    p.fatcc("extract libk.so --target gfx906 -o out").ok();
    assert!(
        files_under(&p.path("out"))
            .iter()
            .map(|file| p.read(file))
            .eq([0, 1].map(|_| codes["gfx906"].clone()))
    );
    p.fatcc("thin libk.so --keep gfx906 -o thin.so").fails(&["kpack archives", "delete"]);

    let whole = archive("gfx906", &codes["gfx906"], true);
    for len in (4..whole.len()).step_by(97) {
        p.write("cut.kpack", &whole[..len]).fatcc("inspect cut.kpack").fails(&["cut.kpack"]);
    }
}
