//! Compiling HIP for five GPUs, beside hipcc and ccache.

use object::{Object, ObjectSection};

use crate::chart;
use crate::measure::{Cost, FATCC, Place, download, medians, output, peak_memory};
use crate::report::Report;

pub const TARGETS: &str = "--offload-arch=gfx908,gfx90a,gfx942,gfx1030,gfx1100";
pub const HARMLESS_EDIT: &str = "static inline int unused() { return 1; }\n";
const LIGHT_FILES: &str = "acc arange argmax argsort clamp concat conv-transpose-1d count-equal \
    cross-entropy-loss diagmask gla im2col norm pad pool2d quantize scale softmax ssm-conv sumrows \
    tsembd unary upscale wkv";

/// The option that gives clang the unit ID that fatcc chooses for this command.
pub fn cuid(place: &Place, args: &str) -> String {
    let plan = output(place.command(FATCC, args).arg("-###").env("FATCC_CACHE", "0"));
    plan.split('"').find(|word| word.starts_with("-cuid=")).unwrap().to_owned()
}

/// A rule for make, in which `peer` gets fatcc's unit ID. Any peer but hipcc is launched by fatcc.
pub fn rule(place: &Place, peer: &str, object: &str, args: &str) -> String {
    let launched = if peer == "hipcc" { "" } else { peer };
    let cuid = cuid(place, &format!("{launched} {args}"));
    format!("{object}:\n\t+$(CC) {args} $(if $(filter {peer},$(firstword $(CC))),{cuid})\n")
}

/// The device code of an object, relocatable or not. One without kernels has none.
pub fn fat_binary(place: &Place, file: &str) -> Vec<u8> {
    let bytes = place.read(file);
    let file = object::File::parse(&*bytes).unwrap();
    let holds_code = |name: &str| name == ".hip_fatbin" || name.contains("BUNDLE__hip");
    let section = file.sections().find(|section| section.name().is_ok_and(holds_code));
    section.map_or(Vec::new(), |section| section.data().unwrap().to_vec())
}

/// Compiles with hipcc and then with fatcc, whose code must be the same.
fn both(place: &Place, args: &str) -> [Cost; 2] {
    let args = format!("{args} -c -o out.o");
    let hipccs =
        place.cost(&mut place.command("hipcc", &format!("{args} {}", cuid(place, &args))), true);
    let expected = fat_binary(place, "out.o");
    let ours = place.cost(&mut place.command(FATCC, &args), true);
    assert!(fat_binary(place, "out.o") == expected, "not clang's code: {args}");
    [hipccs, ours]
}

fn unchanged(place: &Place, args: &str) -> [f64; 2] {
    let args = format!("-x hip {args} -c -o out.o");
    // Neither cache takes a file that was written a moment ago on trust.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let round = |_| [place.time("ccache", &format!("hipcc {args}")), place.time(FATCC, &args)];
    let times = medians(201, round);
    let statistics = output(&mut place.command("ccache", "--print-stats"));
    assert!(statistics.contains("direct_cache_hit\t200\n"), "{statistics}");
    times
}

pub fn small_source(number: usize) -> String {
    include_str!("sources/small.hip").replace("NUMBER", &number.to_string())
}

/// These figures are the chart's.
pub fn all(place: &Place, report: &mut Report) {
    small(place, report);
    ggml(&Place::new(), report);
    hipcub(&Place::new(), report);
    std::fs::write(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/benchmark.svg"),
        chart::draw(&report.rows),
    )
    .unwrap();
}

fn small(place: &Place, report: &mut Report) {
    let new_file = |number: usize| {
        place.write(&format!("small{number}.hip"), small_source(number));
        format!("-O3 {TARGETS} small{number}.hip")
    };
    let cold = medians(3, |round| {
        place.empty_cache();
        both(place, &new_file(round))
    });
    report.row("A small file, empty cache", "hipcc", cold);
    let warm = medians(9, |round| both(place, &new_file(10 + round)));
    report.row("A new small file, headers already seen", "hipcc", warm);
    report.row("No change", "ccache", unchanged(place, &new_file(20)));
}

fn hipcub(place: &Place, report: &mut Report) {
    let args = format!("-O3 -std=c++17 {TARGETS} sort.hip");
    place.write("sort.hip", include_str!("sources/scan.hip"));
    let edit = |number: usize| {
        place.append("sort.hip", &format!("int answer{number}() {{ return {number}; }}\n"));
    };
    report.row("A hipCUB scan and sort, empty cache", "hipcc", both(place, &args));
    let edits = medians(3, |round| {
        edit(round);
        both(place, &args)
    });
    report.row("The same, repeated host-only edits", "hipcc", edits);
    let sixth = both(place, &format!("{args} --offload-arch=gfx1201"));
    report.row("The same, adding a sixth target", "hipcc", sixth);
    place.empty_cache();
    let compile = format!("{args} -c -o out.o");
    report.memory("A hipCUB scan and sort", peak_memory(&mut place.command(FATCC, &compile)));
}

pub fn ggml_options() -> &'static str {
    "-x hip -O3 -std=gnu++17 -fPIC -DGGML_USE_HIP -DNDEBUG -Iggml/include -Iggml/src -isystem blas"
}

/// A copy of ggml with a Makefile for its light files, which are returned. It takes `CC`.
pub fn ggml_project(place: &Place, peer: &str, options: &str) -> Vec<String> {
    for (from, to) in [("ggml", "ggml"), ("blas/usr/include", "blas")] {
        output(place.command("cp", "-rL").arg(download(from)).arg(to));
    }
    let objects: Vec<String> = LIGHT_FILES.split(' ').map(|name| format!("{name}.o")).collect();
    let mut makefile = format!("all: {}\n", objects.join(" "));
    for name in LIGHT_FILES.split(' ') {
        let args = format!(
            "{} {options} {TARGETS} -c ggml/src/ggml-cuda/{name}.cu -o {name}.o",
            ggml_options()
        );
        makefile += &rule(place, peer, &format!("{name}.o"), &args);
    }
    place.write("Makefile", makefile);
    objects
}

pub fn make(place: &Place, compiler: &str) -> std::process::Command {
    let mut make = place.command("make", "-B -j2");
    make.arg(format!("CC={compiler}"));
    make
}

fn ggml(place: &Place, report: &mut Report) {
    let objects = ggml_project(place, "hipcc", "");
    let build = || {
        let [(hipccs, expected), (ours, found)] = ["hipcc", FATCC].map(|compiler| {
            let time = place.cost(&mut make(place, compiler), true);
            (time, objects.iter().map(|object| fat_binary(place, object)).collect::<Vec<_>>())
        });
        assert!(found == expected, "not clang's code");
        [hipccs, ours]
    };
    report.row("ggml's 24 light files, empty cache", "hipcc", build());
    place.append("ggml/src/ggml-cuda/common.cuh", HARMLESS_EDIT);
    report.row("The same after a harmless edit of `common.cuh`", "hipcc", build());
}
