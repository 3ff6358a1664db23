//! Bundling and listing, beside LLVM's tools.

use std::io::Write;

use crate::measure::{FATCC, Place, download, medians, output, peak_memory, seconds};
use crate::report::Report;

const GPUS: [&str; 5] = ["gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100"];
const TOOLS: &str = "/usr/lib/llvm-22/bin";

fn bundling(input: &str, output: &str) -> String {
    let targets = GPUS.map(|gpu| format!(",hipv4-amdgcn-amd-amdhsa--{gpu}")).concat();
    let inputs = format!("-input={input} ").repeat(GPUS.len());
    format!(
        "-type=o -bundle-align=4096 -targets=host-x86_64-unknown-linux-gnu{targets} -input=/dev/null {inputs} -output={output}"
    )
}

pub fn binaries(place: &Place, report: &mut Report) {
    let megabyte: Vec<u8> =
        (0..1_000_000u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let mut code = std::fs::File::create(place.path("code")).unwrap();
    (0..100).for_each(|_| code.write_all(&megabyte).unwrap());
    // Each frees its own old output, as a virtual machine is slow to hand out memory that was unused.
    let bundle = |program: &str, first: &str, name: &str| {
        let _ = std::fs::remove_file(place.path(name));
        place.time(program, &format!("{first} {}", bundling("code", name)))
    };
    let bundler = format!("{TOOLS}/clang-offload-bundler");
    let times = medians(9, |_| [bundle(&bundler, "", "theirs"), bundle(FATCC, "bundle", "ours")]);
    output(&mut place.command("cmp", "theirs ours"));
    report.row("Bundling 500 MB", "clang-offload-bundler 22", times);
    for (work, len) in [("Bundling 500 MB", 100_000_000), ("Bundling 5 GB", 1_000_000_000)] {
        code.set_len(len).unwrap();
        report.memory(
            work,
            peak_memory(
                &mut place.command(FATCC, &format!("bundle {}", bundling("code", "/dev/null"))),
            ),
        );
    }

    let library = download("rocrand/usr/lib/x86_64-linux-gnu/librocrand.so.1");
    let peers = [
        ("llvm-readobj 22", format!("{TOOLS}/llvm-readobj"), "--offloading"),
        ("roc-obj-ls", "roc-obj-ls".into(), ""),
    ];
    let listers = peers.into_iter().filter(|(_, program, args)| {
        let listed = place.command(program, args).arg(&library).output();
        listed.is_ok_and(|listed| String::from_utf8_lossy(&listed.stdout).contains("gfx1030"))
    });
    let timed = listers.map(|(name, program, args)| {
        (
            name,
            medians(21, |_| {
                [(program.as_str(), args), (FATCC, "inspect")]
                    .map(|(program, args)| seconds(place.command(program, args).arg(&library)))
            }),
        )
    });
    let (fastest, times) = timed.min_by(|a, b| a.1[0].total_cmp(&b.1[0])).unwrap();
    report.row("Listing rocRAND", fastest, times);
    output(place.command(FATCC, "thin --keep gfx1030 -o thin.so").arg(&library));
    let [before, after] =
        [library, place.path("thin.so")].map(|file| file.metadata().unwrap().len() as f64 / 1e6);
    report.remark(format!(
        "Thinning rocRAND for gfx1030 takes it from {before:.0} MB to {after:.0} MB."
    ));
}
