//! Linking relocatable device code for five GPUs, beside hipcc.

use crate::compile::{TARGETS, cuid, fat_binary};
use crate::measure::{FATCC, Place};
use crate::report::Report;

const FILES: usize = 4;
const FUNCTIONS_PER_FILE: usize = 70;

/// Compiles with both. hipcc's object has a name of its own.
fn compile(place: &Place, name: &str, source: &str) -> String {
    place.write(&format!("{name}.hip"), format!("#include <hip/hip_runtime.h>\n{source}"));
    let args = format!("-O3 -std=c++17 -fgpu-rdc {TARGETS} -c {name}.hip");
    place.time("hipcc", &format!("{args} {} -o hipcc-{name}.o", cuid(place, &args)));
    place.time(FATCC, &args);
    name.into()
}

/// Links the objects and a `main` with both, whose code must be the same.
fn both(place: &Place, names: &[String], exit_code: usize) -> [f64; 2] {
    let main = compile(place, "main", &format!("int main() {{ return {exit_code}; }}\n"));
    let times = [("hipcc", "hipcc-"), (FATCC, "")].map(|(linker, start)| {
        let objects: String =
            names.iter().chain([&main]).map(|name| format!("{start}{name}.o ")).collect();
        place.time(linker, &format!("-O3 -fgpu-rdc {TARGETS} {objects} -o {start}app"))
    });
    assert!(fat_binary(place, "app") == fat_binary(place, "hipcc-app"), "not clang's code");
    times
}

/// One kernel whose functions are spread over files, as in a chemistry code. lld cannot divide it.
fn one_kernel(place: &Place) -> Vec<String> {
    let rates =
        |file: usize| (0..FUNCTIONS_PER_FILE).map(move |index| file * FUNCTIONS_PER_FILE + index);
    let file = |file: usize| {
        let source: String = rates(file)
            .map(|n| include_str!("sources/rate.hip").replace("NUMBER", &n.to_string()))
            .collect();
        compile(place, &format!("rates{file}"), &source)
    };
    let all = || (0..FILES).flat_map(rates);
    let declarations: String =
        all().map(|n| format!("__device__ void rate{n}(double *);\n")).collect();
    let calls: String = all().map(|n| format!("  rate{n}(cells + threadIdx.x * 64);\n")).collect();
    let kernel = format!("{declarations}__global__ void react(double *cells) {{\n{calls}}}\n");
    (0..FILES).map(file).chain([compile(place, "react", &kernel)]).collect()
}

pub fn link(place: &Place, report: &mut Report) {
    let names = one_kernel(place);
    report.row("A device link: one kernel across five files", "hipcc", both(place, &names, 0));
    report.row("The same after a host-only edit", "hipcc", both(place, &names, 1));
    let sort = |key: &str| {
        compile(place, key, &include_str!("sources/sort.hip").replace("int *", &format!("{key} *")))
    };
    let names = ["int", "float", "double"].map(sort);
    report.row("A device link: three rocPRIM sorts", "hipcc", both(place, &names, 0));
}
