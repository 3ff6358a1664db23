//! Compiling at run time, beside ROCm's hiprtc.

use std::path::Path;

use crate::measure::{FATCC, Place, medians, output, seconds};
use crate::report::Report;

const PEER: &str = "ROCm's hiprtc";

pub fn rtc(place: &Place, report: &mut Report) {
    place.write("rtc.c", include_str!("sources/rtc.c"));
    output(&mut place.command("gcc", "-O1 -D__HIP_PLATFORM_AMD__ rtc.c -lhiprtc -pthread -o rtc"));
    std::os::unix::fs::symlink(
        Path::new(FATCC).with_file_name("deps/libhiprtc.so"),
        place.path("libhiprtc.so.6"),
    )
    .unwrap();
    let command = |is_ours: bool, args: &str| {
        let mut command = place.command(place.path("rtc"), args);
        command.envs(is_ours.then(|| ("LD_LIBRARY_PATH", place.path(""))));
        command
    };
    let numbers = |is_ours: bool, args: &str| -> Vec<f64> {
        output(&mut command(is_ours, args))
            .split(' ')
            .map(|number| number.parse().unwrap())
            .collect()
    };
    let each = |first: usize, count: usize, step: usize| {
        [false, true]
            .map(|is_ours| numbers(is_ours, &format!("{first} {count} {step} 1"))[0] / count as f64)
    };
    let process = |number: usize| {
        [false, true].map(|is_ours| seconds(&mut command(is_ours, &format!("{number} 1 0 1"))))
    };
    let cold = |round: usize| (place.empty_cache(), process(round)).1;
    report.row("A program's first kernel, empty cache", PEER, medians(7, cold));
    report.row(
        "A program's first kernel, a new one",
        PEER,
        medians(7, |round| process(10 + round)),
    );
    let later = |round: usize| {
        [false, true]
            .map(|is_ours| numbers(is_ours, &format!("{} 21 1 1", 100 + round * 30))[3] / 20.0)
    };
    report.row("Each later new kernel", PEER, medians(3, later));
    each(0, 1, 1);
    report.row("The same again", PEER, medians(3, |_| each(0, 20, 0)));
    report.row("The same from a new process", PEER, medians(11, |_| process(0)));
    let threads = |round: usize| {
        [(1, 40), (2, 20)].map(|(threads, count)| {
            numbers(true, &format!("{} {count} 1 {threads}", 1000 * (round * 2 + threads)))[0]
        })
    };
    report.row("40 new kernels on two threads", "fatcc on one", medians(3, threads));
    let memory = numbers(true, "10000 500 1 2");
    report.remark(format!("Compiling at run time: {:.1} MB are resident after 100 new kernels, and {:.1} MB after 1,000.", memory[1] / 1e3, memory[2] / 1e3));
}
