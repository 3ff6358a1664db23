//! clang 23, whose driver can run a file's passes side by side itself.

use crate::compile::{fat_binary, ggml_project, make};
use crate::measure::{FATCC, Place};
use crate::report::Report;

pub const CLANG: &str = "/usr/bin/clang++-23";

/// Debian has no HIP for this release, so it gets the older one, with the declarations that it misses there.
pub fn options() -> String {
    let headers = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/support/old_hip");
    let libraries = "/usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode";
    format!("-I{headers} --rocm-path=/usr --hip-device-lib-path={libraries}")
}

pub fn light_files(place: &Place, report: &mut Report) {
    let objects = ggml_project(place, CLANG, &options());
    let build = |compiler: &str| {
        let cost = place.cost(&mut make(place, compiler), true);
        (cost, objects.iter().map(|object| fat_binary(place, object)).collect::<Vec<_>>())
    };
    let (serial, expected) = build(CLANG);
    let (parallel, _) = build(&format!("{CLANG} --offload-jobs=jobserver"));
    let (ours, found) = build(&format!("{FATCC} {CLANG}"));
    assert!(found == expected, "not clang's code");
    let (peer, best) = match serial.wall < parallel.wall {
        true => ("clang 23", serial),
        false => ("clang 23 with `--offload-jobs=jobserver`", parallel),
    };
    report.row("ggml's 24 light files, empty cache", peer, [best, ours]);
}
