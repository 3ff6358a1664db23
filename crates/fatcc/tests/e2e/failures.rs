//! Failures and signals leave nothing behind.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

#[test]
fn a_failed_compile_removes_the_old_output() {
    let p = Project::new();
    p.fatcc(&format!("{BARE} -c k.hip")).ok();
    p.write("k.hip", kernel("__device__ int undefined();", "undefined()"));
    p.fatcc(&format!("{BARE} -c k.hip")).fails(&["undefined hidden symbol", "k-gfx1030.o"]);
    assert!(!p.has("k.o"));
    p.assert_tmp_is_empty();
}

#[test]
fn outputs_that_cannot_be_written() {
    let p = Project::new();
    let build = |output: &str| p.fatcc(&format!("{BARE} -c k.hip -o {output}"));
    build("absent/k.o").fails(&["absent/k.o", "No such file or directory"]);
    build("/dev/full").fails(&["/dev/full", "No space left on device"]);
    build("k.o -MD -MF absent/k.d").fails(&["absent/k.d", "No such file or directory"]);
    build("k.hip").fails(&["also an input"]);
    build("other.o -DOTHER")
        .env("TMPDIR", "/absent")
        .fails(&["TMPDIR", "No such file or directory"]);
    assert_eq!(files_under(&p.path("")), [p.path("gpu.h"), p.path("k.hip")]);
}

#[test]
fn a_write_that_stops_halfway_leaves_no_part() {
    let p = Project::new();
    p.fatcc(&format!("{BARE} -c k.hip")).ok();
    let limited =
        || p.command("prlimit").args("--fsize=9000").arg(FATCC).args(BARE).args("-c k.hip");
    limited().fails(&["k.o", "File too large"]);
    assert_eq!(files_under(&p.path("")), [p.path("gpu.h"), p.path("k.hip")]);
    p.assert_tmp_is_empty();
}

/// The compilers that are at work in this project.
fn processes_of(p: &Project) -> usize {
    let folder = p.path("").canonicalize().unwrap();
    let is_compiler = |process: &std::path::PathBuf| {
        fs::read_link(process.join("cwd")).is_ok_and(|found| found == folder)
            && fs::read(process.join("cmdline")).is_ok_and(|line| holds(&line, "-cc1"))
    };
    fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(is_compiler).count()
}

#[test]
fn a_signal_stops_the_compilers_and_removes_the_temporary_files() {
    for (signal, options) in [(Signal::INT, ""), (Signal::TERM, ""), (Signal::TERM, "-v")] {
        let p = Project::new();
        // clang waits at the pipe for ever.
        p.write("k.hip", kernel("#include \"pause.h\"", "1")).run("mkfifo pause.h");
        let mut child = p
            .fatcc(&format!("{BARE} {options} -c k.hip"))
            .env("MAKEFLAGS", "--jobserver-auth=98,99")
            .spawn();
        wait_until("a compiler starts", || processes_of(&p) > 0);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        wait_until("the compilers have ended", || processes_of(&p) == 0);
        p.assert_tmp_is_empty();
        assert!(!p.has("k.o"));
    }
}

#[test]
fn a_mistyped_link_leaves_the_source_that_it_names_as_its_output() {
    let p = Project::new();
    for input in ["app", "other.hip"] {
        p.fatcc(&format!("{BARE} -o k.hip {input}")).fails(&[input]);
        assert!(p.has("k.hip"));
    }
}
