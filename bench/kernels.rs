//! Code generation kernel by kernel: one heavy file, the cut of a huge module, and all of ggml.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::compile::{HARMLESS_EDIT, ggml_options};
use crate::measure::{FATCC, Place, output};
use crate::report::Report;
use crate::today::{Build, SOURCES, check_out};

/// The columns of two `fattn-mma` files.
const HEAVY: [(u32, &str); 2] =
    [(4, "`fattn-mma` for 4 and 4 columns, clean"), (8, "`fattn-mma` for 8 and 8 columns, clean")];
/// A file with a large module.
const LARGE: &str = "mmvq";
/// A comment at the start of its kernel, and a statement that changes one of the kernel's instances.
const EDIT: [&str; 2] = [
    "    // Skip unused kernel variants for faster compilation:\n",
    "    if (DKQ == 64 && !use_logit_softcap && ne00 == 12345) return;\n",
];

pub fn kernels(place: &Place, report: &mut Report) {
    for (columns, work) in HEAVY {
        let (checkout, file) = (
            format!("for-{columns}"),
            format!("template-instances/fattn-mma-f16-instance-ncols1_{columns}-ncols2_{columns}"),
        );
        check_out(place, &checkout);
        place.empty_cache();
        let build = Build::new(place, &checkout, "build", &[&file], "1100", "");
        report.row(work, "hipcc", build.both());
        let header = format!("{checkout}/{SOURCES}/fattn-mma-f16.cuh");
        let text = String::from_utf8(place.read(&header)).unwrap();
        assert!(text.contains(EDIT[0]));
        // In the comment's place, so that no line moves.
        place.write(&header, text.replacen(EDIT[0], EDIT[1], 1));
        report.row("The same after an edit of one of its kernels", "hipcc", build.both());
    }
    check_out(place, "first");
    growth(place, report);
}

/// Reports the time and the memory that the cut takes, for a large module and for ten of it in one.
fn growth(place: &Place, report: &mut Report) {
    let args = format!(
        "{} --offload-arch=gfx1100 --cuda-device-only -S -emit-llvm {SOURCES}/{LARGE}.cu -o ../0.ll",
        ggml_options()
    );
    output(place.command("hipcc", &args).current_dir(place.path("first")));
    let text = String::from_utf8(place.read("0.ll")).unwrap();
    (1..10).for_each(|copy| {
        place.write(
            &format!("{copy}.ll"),
            text.replace("_ZL", &format!("_ZL{copy}"))
                .replace("__hip_cuid_", &format!("__hip_cuid_{copy}")),
        )
    });
    for copies in [1, 10] {
        let inputs: String = (0..copies).map(|copy| format!(" {copy}.ll")).collect();
        output(&mut place.command("llvm-link-21", &format!("-o linked.bc{inputs}")));
        let bitcode = place.read("linked.bc");
        let memory = |field: &str| {
            let status = std::fs::read_to_string("/proc/self/status").unwrap();
            status
                .lines()
                .find_map(|line| {
                    line.strip_prefix(field)?.strip_suffix("kB")?.trim().parse::<u64>().ok()
                })
                .unwrap()
        };
        std::fs::write("/proc/self/clear_refs", "5").unwrap();
        let (before, start) = (memory("VmRSS:"), Instant::now());
        let cut = fatcc_ir::cut(&bitcode, &[0; 1 << 14]).unwrap();
        let (time, added, instructions) = (
            start.elapsed(),
            memory("VmHWM:") - before,
            cut.kernels.iter().map(|kernel| kernel.weight).sum::<usize>(),
        );
        report.remark(format!(
            "Cutting {instructions} instructions, in {} MB of bitcode: {time:.0?}, {added} kB",
            bitcode.len() >> 20
        ));
    }
}

/// The CPU seconds of one file's pass.
#[derive(Default)]
struct Pass {
    /// The front end and the optimiser, and code that is generated in one piece.
    serial: f64,
    in_one_piece: f64,
    in_batches: f64,
    cutting: f64,
    largest_kernel: f64,
}

/// The macros that CMake defines for `GGML_CUDA_FA_QUANTS=all`.
fn all_attention_types() -> String {
    let types = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "BF16", "F16", "F8_E4M3"];
    let pairs =
        types.map(|key| types.map(|value| format!("-DGGML_CUDA_FA_{key}_{value}=1 ")).concat());
    pairs.concat()
}

pub fn whole(place: &Place, report: &mut Report) {
    check_out(place, "first");
    let root = place.path(&format!("first/{SOURCES}"));
    let paths = ["", "template-instances"]
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(root.join(folder)).unwrap())
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<String> = paths
        .filter_map(|path| {
            Some(path.strip_prefix(&root).ok()?.to_str()?.strip_suffix(".cu")?.into())
        })
        .collect();
    files.sort();
    let build = Build::new(
        place,
        "first",
        "build",
        &Vec::from_iter(files.iter().map(String::as_str)),
        "1100",
        &all_attention_types(),
    );
    let [hipccs, ours] = build.both();
    report.row("All of its files, one GPU, clean", "hipcc", [hipccs, ours]);
    let code = build.code();
    let cache = output(place.command("du", "-sb").arg(place.cache()));
    report.remark(format!(
        "{} files have {} bytes of device code; the cache has {}",
        files.len(),
        code.iter().map(Vec::len).sum::<usize>(),
        cache.split('\t').next().unwrap()
    ));

    let (mut passes, jobs) = (BTreeMap::<&str, Pass>::new(), place.last_jobs());
    for (name, seconds) in &jobs {
        let (subject, job) = name.split_once("]: ").unwrap_or((name, ""));
        let pass = passes.entry(subject).or_default();
        *match job {
            _ if job.starts_with("code generation for") => &mut pass.in_batches,
            _ if job.starts_with("cutting") => &mut pass.cutting,
            "code generation" => &mut pass.in_one_piece,
            _ => &mut pass.serial,
        } += seconds;
    }
    for line in place.last_messages().lines() {
        let Some((subject, rest)) =
            line.strip_prefix("fatcc: ").and_then(|line| line.split_once("]: "))
        else {
            continue;
        };
        let share = rest
            .split_once("the largest is ")
            .and_then(|(_, rest)| rest.split('%').next()?.parse::<f64>().ok());
        passes.get_mut(subject).zip(share).into_iter().for_each(|(pass, share)| {
            pass.largest_kernel = pass.in_batches * (share + 1.0) / 100.0
        });
        if rest.contains("in one piece") {
            report.remark(format!("{}: {rest}", subject.rsplit('/').next().unwrap()));
        }
    }
    passes.retain(|subject, _| subject.contains(" ["));
    estimate(&Vec::from_iter(passes.into_values()), report);

    // Every file includes this header, so hipcc would repeat its clean build, with or without ccache.
    place.append(&format!("first/{SOURCES}/common.cuh"), HARMLESS_EDIT);
    let edited = place.cost(&mut build.make(FATCC), true);
    assert!(build.code() == code, "not clang's code");
    report.row("The same after a harmless edit of `common.cuh`", "hipcc", [hipccs, edited]);
}

/// A build lasts at least its work over the cores, and at least its longest chain of jobs.
fn estimate(passes: &[Pass], report: &mut Report) {
    let sum = |part: fn(&Pass) -> f64| passes.iter().map(part).sum::<f64>();
    let longest = |chain: fn(&Pass) -> f64| passes.iter().map(chain).fold(0.0, f64::max);
    let (cut, whole, cutting) =
        (sum(|pass| pass.in_batches), sum(|pass| pass.in_one_piece), sum(|pass| pass.cutting));
    let work = sum(|pass| pass.serial) + cut + whole;
    let before = longest(|pass| pass.serial + pass.in_one_piece + pass.in_batches);
    let after =
        longest(|pass| pass.serial + pass.in_one_piece + pass.cutting + pass.largest_kernel);
    report.remark(format!(
        "Of {work:.0} s, code generation is {:.0} s, of which {cut:.0} s are cut. Cutting adds {cutting:.0} s",
        cut + whole
    ));
    report.remark(format!("The critical path is {before:.1} s in one piece, and {after:.1} s cut"));
    for cores in [16.0, 64.0, 256.0] {
        report.remark(format!(
            "{cores} cores, estimated: {:.1} s in one piece, {:.1} s cut",
            before.max(work / cores),
            after.max((work + cutting) / cores)
        ));
    }
}
