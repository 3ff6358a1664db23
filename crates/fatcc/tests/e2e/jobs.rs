//! How many compilers run at once, read from the timeline.

use std::io::{Read, Write};

use crate::support::*;

const FOUR: &str = "-nogpuinc -nogpulib --offload-arch=gfx900,gfx906,gfx908,gfx1030 -c k.hip";

fn most_at_once(p: &Project) -> usize {
    let trace: serde_json::Value = serde_json::from_slice(&p.read("trace.json")).unwrap();
    let jobs =
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "job");
    let spans: Vec<_> =
        jobs.map(|job| (job["ts"].as_u64().unwrap(), job["dur"].as_u64().unwrap())).collect();
    let running_at = |time: u64| {
        spans.iter().filter(|&&(start, length)| (start..start + length).contains(&time)).count()
    };
    spans.iter().map(|&(start, _)| running_at(start)).max().unwrap()
}

fn traced(command: Cmd) -> Cmd {
    command.env("FATCC_TRACE", "trace.json")
}

#[test]
fn makes_pipe_gives_the_slots() {
    for jobs in [2, 3] {
        let p = Project::new();
        p.write("Makefile", format!("all:\n\t+@{FATCC} {FOUR}\n"));
        assert_eq!(traced(p.command("make")).arg(format!("-j{jobs}")).ok().stderr, "");
        assert_eq!(most_at_once(&p), jobs);
    }
}

#[test]
fn a_fifo_gives_the_slots_and_gets_them_all_back() {
    for (options, limit, expected) in [("", "", 4), ("", "2", 2), ("-parallel-jobs=3", "", 3)] {
        let p = Project::new();
        p.run("mkfifo tokens");
        let mut fifo =
            std::fs::File::options().read(true).write(true).open(p.path("tokens")).unwrap();
        fifo.write_all(b"abc").unwrap();
        let flags = format!("-j4 --jobserver-auth=fifo:{}", p.path("tokens").display());
        traced(p.fatcc(FOUR)).args(options).env("FATCC_JOBS", limit).env("MAKEFLAGS", flags).ok();
        assert_eq!(most_at_once(&p), expected);
        fifo.write_all(b"z").unwrap();
        let mut tokens = [0; 8];
        let count = fifo.read(&mut tokens).unwrap();
        tokens[..count].sort();
        assert_eq!(&tokens[..count], b"abcz");
    }
}

#[test]
fn a_jobserver_that_cannot_be_used_means_one_job_and_no_word() {
    for flags in ["-j8 --jobserver-auth=98,99", "-j8 --jobserver-auth=fifo:/absent"] {
        let p = Project::new();
        assert_eq!(traced(p.fatcc(FOUR)).env("MAKEFLAGS", flags).ok().stderr, "");
        assert_eq!(most_at_once(&p), 1);
    }
}

#[test]
fn without_one_all_processes_share_the_cores() {
    let p = Project::new();
    let start = |index: usize| traced(p.fatcc(FOUR)).arg(format!("-o{index}.o")).spawn();
    for child in (0..4).map(start).collect::<Vec<_>>() {
        assert_eq!(Run::of(child).code, Some(0));
    }
    assert!(most_at_once(&p) <= std::thread::available_parallelism().unwrap().get());
}

#[test]
fn a_command_that_waits_at_a_pipe_holds_no_core() {
    let p = Project::new();
    p.write("long.c", (0..50_000).map(|number| format!("int x{number};\n")).collect::<String>());
    let on_one_core = format!("taskset -c \"$core\" timeout 60 {FATCC} -x c");
    let core = "core=$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')";
    let reader = format!("read -r first; {on_one_core} -fsyntax-only -");
    let script = p.script("pipe", &format!("{core}\n{on_one_core} -E -P long.c | {{ {reader}; }}"));
    p.command(script).ok();
}

#[test]
fn a_suspended_holder_of_the_statistics_stops_no_compile() {
    let p = Project::new();
    let build = || p.fatcc(&format!("{BARE} -c k.hip")).explained().ok();
    build();
    let held = std::fs::File::open(p.outside("cache/v1/counters")).unwrap();
    held.lock().unwrap();
    build().counts("pass: hit", 3);
    p.fatcc("cache clear").fails(&["suspended"]);
}

#[test]
fn passes_that_would_not_fit_into_memory_together_take_turns() {
    let p = Project::new();
    p.write("Makefile", format!("all:\n\t+@{FATCC} {FOUR}\n"));
    let build = |value: &str| {
        p.write("k.hip", kernel("", value)).write("trace.json", "");
        traced(p.command("make")).arg("-j3").env("FATCC_MEMORY", "8M").ok();
        most_at_once(&p)
    };
    assert!(build("1") > 1);
    assert_eq!(build("2"), 1);
}

#[test]
fn a_compiler_that_is_killed_beside_others_runs_again_alone() {
    let p = Project::new();
    let killer = "#include <fcntl.h>\n#include <signal.h>\n#include <stdlib.h>\n#include <string.h>
        __attribute__((constructor)) void f(int count, char **args) {
          if (strstr(getenv(\"LD_PRELOAD\"), \"/proc\")) abort();
          if (count > 3 && !strcmp(args[1], \"-cc1\") && open(\"killed\", O_CREAT | O_EXCL, 0600) >= 0) raise(SIGKILL);
        }";
    p.write("killer.c", killer).run("cc -shared -fPIC killer.c -o killer.so");
    p.fatcc(FOUR)
        .env("LD_PRELOAD", p.path("killer.so"))
        .explained()
        .ok()
        .says(&["one job runs at a time"]);
    assert_eq!(targets_of(&p.read("k.o")).len(), 4);
}

#[test]
fn low_limits_on_open_files_and_processes() {
    let targets =
        "--offload-arch=gfx801,gfx803,gfx900,gfx902,gfx904,gfx906,gfx908,gfx90a,gfx1010,gfx1030";
    // The limit on processes does not bind root, and counts those of a user's other namespaces apart.
    let as_user = match rustix::process::geteuid().is_root() {
        true => "setpriv --reuid=61234 --regid=61234 --clear-groups",
        false => "unshare --user --map-current-user",
    };
    let few_processes = format!(
        "{as_user} prlimit --nproc={}",
        8 + std::thread::available_parallelism().unwrap().get()
    );
    for (limit, is_planned) in [
        ("prlimit --nofile=30:4096", true),
        ("prlimit --nofile=100", true),
        ("prlimit --nofile=20", false),
        (&few_processes, false),
    ] {
        let p = Project::new();
        p.write("l.hip", kernel("", "2")).command("cp").arg(FATCC).arg("fatcc").ok();
        p.command("chmod").args("-R a+rwX").arg(p.outside("")).ok();
        let (program, options) = limit.split_once(' ').unwrap();
        let args = format!("{options} ./fatcc -nogpuinc -nogpulib {targets} -c k.hip l.hip");
        let run = p.command(program).args(&args).explained().ok();
        assert!(!is_planned || !run.stderr.contains("left to clang"), "{limit}\n{}", run.stderr);
        assert!(limit != few_processes || !run.stderr.contains("start-up"), "{}", run.stderr);
        assert_eq!(["k.o", "l.o"].map(|object| targets_of(&p.read(object)).len()), [10; 2]);
    }
}
