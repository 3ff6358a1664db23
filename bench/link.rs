//! Linking relocatable device code for five GPUs, beside hipcc.

use crate::compile::{TARGETS, cuid, fat_binary};
use crate::measure::{FATCC, Place};
use crate::report::Report;

const KEYS: [&str; 3] = ["int", "float", "double"];

pub fn link(place: &Place, report: &mut Report) {
    let compile = |name: &str| format!("-O3 -std=c++17 -fgpu-rdc {TARGETS} -c {name}.hip");
    for key in KEYS {
        place.write(
            &format!("{key}.hip"),
            include_str!("sources/sort.hip").replace("int *", &format!("{key} *")),
        );
        let args = compile(key);
        place.time("hipcc", &format!("{args} {} -o hipcc-{key}.o", cuid(place, &args)));
        place.time(FATCC, &args);
    }
    let both = |round: usize| {
        place.write(
            "main.hip",
            format!("#include <hip/hip_runtime.h>\nint main() {{ return {round}; }}\n"),
        );
        let args = compile("main");
        place.time("hipcc", &format!("{args} {} -o hipcc-main.o", cuid(place, &args)));
        place.time(FATCC, &args);
        let times = [("hipcc", "hipcc-"), (FATCC, "")].map(|(linker, start)| {
            let objects = KEYS.map(|key| format!("{start}{key}.o")).join(" ");
            place.time(
                linker,
                &format!("-O3 -fgpu-rdc {TARGETS} {start}main.o {objects} -o {start}app"),
            )
        });
        assert!(fat_binary(place, "app") == fat_binary(place, "hipcc-app"), "not clang's code");
        times
    };
    report.row("A device link of three rocPRIM sorts", "hipcc", both(0));
    report.row("The same after a host-only edit", "hipcc", both(1));
}
