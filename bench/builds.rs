//! Clean builds for one GPU, in which there is much to share, little or nothing.

use crate::compile::{TARGETS, fat_binary, ggml_options, make, rule, small_source};
use crate::measure::{Cost, FATCC, Place, download, medians, output};
use crate::report::Report;

const ONE: &str = "--offload-arch=gfx1100";
const LOOP_THAT_WARNS: &str = "__global__ void walk(int *p) {\n#pragma unroll\nfor (int i = 0; p[i]; i++) p[i] = p[p[i]]; }\n";

/// Builds with hipcc and then with fatcc, whose code must be the same. `commands` have no output.
fn clean_build(place: &Place, commands: &[String]) -> [Cost; 2] {
    let objects: Vec<String> = (0..commands.len()).map(|number| format!("{number}.o")).collect();
    let mut makefile = format!("all: {}\n", objects.join(" "));
    for (args, object) in commands.iter().zip(&objects) {
        let args = format!("{args} -c -o {object}");
        makefile += &rule(place, "hipcc", object, &args);
    }
    place.write("Makefile", makefile);
    place.empty_cache();
    let [(hipccs, expected), (ours, found)] = ["hipcc", FATCC].map(|compiler| {
        let cost = place.cost(&mut make(place, compiler), true);
        (cost, objects.iter().map(|object| fat_binary(place, object)).collect::<Vec<_>>())
    });
    assert!(found == expected, "not clang's code: {}", commands[0]);
    [hipccs, ours]
}

pub fn builds(place: &Place, report: &mut Report) {
    let target = |number: usize| {
        std::fs::create_dir(place.path(&format!("target{number}"))).unwrap();
        place.write(&format!("target{number}/main.hip"), small_source(number));
        format!("-O3 {ONE} -Itarget{number} -Dtarget{number}_EXPORTS target{number}/main.hip")
    };
    let targets: Vec<_> = (0..10).map(target).collect();
    report.row(
        "Ten small targets, each with its own `-I` and `-D`",
        "hipcc",
        clean_build(place, &targets),
    );

    for (from, to) in [("ggml-new", "ggml"), ("blas/usr/include", "blas")] {
        output(place.command("cp", "-rL").arg(download(from)).arg(to));
    }
    let file = "ggml/src/ggml-cuda/template-instances/fattn-tile-instance-dkq128-dv128.cu";
    place.append(file, LOOP_THAT_WARNS);
    let heavy = format!("{} {ONE} {file}", ggml_options());
    report.row("A heavy file whose optimiser warns", "hipcc", clean_build(place, &[heavy]));
    assert!(output(&mut make(place, FATCC)).contains("-Wpass-failed"));

    for (work, targets, is_first) in [
        ("A compile that fails, empty cache", ONE, true),
        ("The same, headers already seen", ONE, false),
        ("The same for five GPUs", TARGETS, false),
    ] {
        place.write("Makefile", format!("all:\n\t+$(CC) -O3 {targets} -c broken.hip\n"));
        let round = |number: usize| {
            place.write("broken.hip", small_source(number).replace("y[i] +", "z[i] +"));
            is_first.then(|| place.empty_cache());
            ["hipcc", FATCC].map(|compiler| place.cost(&mut make(place, compiler), false))
        };
        report.row(work, "hipcc", medians(5, round));
    }

    place.write(
        "heavy.h",
        "#pragma once\n#include <hip/hip_runtime.h>\n#include <hipcub/hipcub.hpp>\n",
    );
    for number in 0..20 {
        place.write(
            &format!("user{number}.hip"),
            small_source(number).replace("<hip/hip_runtime.h>", "\"heavy.h\""),
        );
    }
    for (work, options) in [
        ("Twenty files that share hipCUB's header, `-O3`", "-O3"),
        ("The same with `-O2 -g`", "-O2 -g"),
        ("The same with `-fgpu-rdc -ffast-math`", "-O3 -fgpu-rdc -ffast-math"),
    ] {
        let commands: Vec<_> =
            (0..20).map(|number| format!("{options} -std=c++17 {ONE} user{number}.hip")).collect();
        report.row(work, "hipcc", clean_build(place, &commands));
    }
}
