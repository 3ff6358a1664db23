//! Snapshots are never a burden.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// Compiles a new edit of `k.hip`.
#[track_caller]
fn edit(p: &Project, prepare: impl Fn(Cmd) -> Cmd) -> Run {
    p.write("k.hip", format!("{}int edit{};\n", p.text("k.hip"), p.text("k.hip").len()));
    p.agrees_with(&format!("{ONE} k.hip"), prepare)
}

fn proc(pid: Pid, name: &str) -> PathBuf {
    format!("/proc/{}/{name}", pid.as_raw_nonzero()).into()
}

fn wait_for_the_end_of(pids: &[Pid]) {
    assert!(!pids.is_empty());
    wait_until("the snapshots end", || !pids.iter().copied().any(is_running));
}

/// The processes that have a variable which only this test has set.
fn marked_processes(mark: &str) -> Vec<Pid> {
    let all = fs::read_dir("/proc").unwrap().flatten();
    let pids = all.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter(|&pid| {
        fs::read(proc(pid, "environ")).is_ok_and(|variables| holds(&variables, mark))
    })
    .collect()
}

/// It is 0 where the session's leader is outside this PID namespace.
fn session_of(pid: Pid) -> u32 {
    let status = fs::read_to_string(proc(pid, "stat")).unwrap();
    status.rsplit_once(") ").unwrap().1.split(' ').nth(3).unwrap().parse().unwrap()
}

#[test]
fn they_hold_nothing_of_the_build_and_are_listed() {
    let p = Project::new();
    p.write("Makefile", format!("all:\n\t+@{FATCC} {ONE} -c k.hip 7<k.hip\n")).run("make -j2");
    let snapshots = p.snapshots();
    assert_eq!(snapshots.len(), 4);
    for pid in snapshots {
        assert_eq!(fs::read_link(proc(pid, "cwd")).unwrap(), PathBuf::from("/"));
        assert_ne!(session_of(pid), session_of(rustix::process::getpid()));
        for descriptor in fs::read_dir(proc(pid, "fd")).unwrap().flatten() {
            let target = fs::read_link(descriptor.path()).unwrap_or("/dev/null".into());
            assert!(
                target
                    .to_str()
                    .is_some_and(|name| name == "/dev/null" || name.starts_with("socket:")),
                "{target:?}"
            );
        }
        assert!(!holds(&fs::read(proc(pid, "maps")).unwrap(), p.outside("").to_str().unwrap()));
    }
    p.fatcc("cache stats").ok().says(&["Snapshots", "k.hip [gfx906]: snapshot up to ./gpu.h"]);
    p.fatcc("doctor").ok().says(&["snapshots", "5 resident"]);
    p.assert_tmp_is_empty();
}

#[test]
fn they_end_with_their_cache() {
    for line in [format!("{FATCC} cache clear"), "rm -r ../cache".into()] {
        let p = Project::new();
        edit(&p, |command| command);
        let snapshots = p.snapshots();
        p.run(&line);
        wait_for_the_end_of(&snapshots);
    }
}

#[test]
fn the_least_recently_used_make_room() {
    let p = Project::new();
    let total = || -> u64 {
        let stats = p.fatcc("cache stats --json").ok().json();
        stats["snapshots"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["bytes"].as_u64().unwrap())
            .sum()
    };
    edit(&p, |command| command);
    let (first, limit) = (p.snapshots(), total() * 5 / 4);
    for level in ["-O1", "-O3", "-Os"] {
        let limited = |command: Cmd| command.env("FATCC_SNAPSHOT_MEMORY", limit.to_string());
        p.agrees_with(&format!("{ONE} {level} k.hip"), limited);
    }
    wait_for_the_end_of(&first);
    assert!((1..=limit).contains(&total()));
}

#[test]
fn one_that_is_killed_or_stopped_changes_nothing() {
    for signal in [Signal::KILL, Signal::STOP] {
        let p = Project::new();
        edit(&p, |command| command);
        let snapshots = p.snapshots();
        snapshots.iter().for_each(|&pid| kill_process(pid, signal).unwrap());
        wait_until("the signal arrives", || {
            snapshots
                .iter()
                .all(|&pid| !holds(&fs::read(proc(pid, "stat")).unwrap_or_default(), ") S "))
        });
        edit(&p, |command| command).forked_after("./gpu.h").says(&["the snapshot has ended"]);
        wait_for_the_end_of(&snapshots);
    }
}

/// A compile whose one fork waits at the pipe `pause.h`, and that fork.
fn blocked_fork(p: &Project, launcher: &str) -> (std::process::Child, Pid, fs::File) {
    p.write("k.hip", kernel("int before;\n#include \"pause.h\"", "1")).run("mkfifo pause.h");
    let mark = p.outside("mark").display().to_string();
    let args = format!("{launcher} {FATCC} {ONE} --cuda-device-only -c k.hip -o k.o");
    let child = p.command("env").args(&args).env("TZ", &mark).explained().spawn();
    let pipe = fs::File::options().write(true).open(p.path("pause.h")).unwrap();
    let has_pipe = |&pid: &Pid| {
        let mut descriptors = fs::read_dir(proc(pid, "fd")).into_iter().flatten().flatten();
        descriptors
            .any(|one| fs::read_link(one.path()).is_ok_and(|target| target.ends_with("pause.h")))
    };
    wait_until("it has the pipe", || marked_processes(&mark).iter().any(has_pipe));
    (child, marked_processes(&mark).into_iter().find(has_pipe).unwrap(), pipe)
}

#[test]
fn a_fork_dies_with_its_caller() {
    for signal in [Signal::KILL, Signal::TERM] {
        let p = Project::new();
        let (child, fork, _pipe) = blocked_fork(&p, "");
        kill_process(Pid::from_child(&child), signal).unwrap();
        Run::of(child);
        assert_eq!(p.snapshots().len(), 2);
        wait_for_the_end_of(&[fork]);
    }
}

#[test]
fn a_fork_that_is_killed_or_stopped_is_replaced() {
    for signal in [Signal::KILL, Signal::STOP] {
        let p = Project::new();
        let (child, fork, _pipe) = blocked_fork(&p, "");
        p.write("empty.h", "").run("mv empty.h pause.h");
        kill_process(fork, signal).unwrap();
        assert_eq!(Run::of(child).says(&["from the text"]).code, Some(0));
        wait_for_the_end_of(&[fork]);
    }
}

#[test]
fn a_fork_has_its_callers_priority_affinity_and_limits() {
    let p = Project::new();
    let (child, ..) = blocked_fork(&p, "");
    Run::of(child);
    fs::remove_file(p.path("pause.h")).unwrap();
    let core = fs::read_to_string("/proc/self/status").unwrap();
    let core =
        core.split_once("Cpus_allowed_list:\t").unwrap().1.split(['-', ',', '\n']).next().unwrap();
    let (child, fork, pipe) =
        blocked_fork(&p, &format!("nice -n 19 taskset -c {core} prlimit --nofile=222"));
    assert_eq!(rustix::process::getpriority_process(Some(fork)), Ok(19));
    assert!(holds(
        &fs::read(proc(fork, "status")).unwrap(),
        format!("Cpus_allowed_list:\t{core}\n")
    ));
    assert!(holds(&fs::read(proc(fork, "limits")).unwrap(), " 222 "));
    drop(pipe);
    Run::of(child).forked_after("./gpu.h");
}

#[test]
fn with_the_cache_or_snapshots_off_nothing_outlives_the_command() {
    for variable in ["FATCC_CACHE", "FATCC_SNAPSHOTS"] {
        let p = Project::new();
        let mark = p.outside("mark").display().to_string();
        let off = |command: Cmd| command.env(variable, "0").env("TZ", &mark);
        edit(&p, off).counts("snapshot", 0);
        edit(&p, off).counts("[gfx906]: back end: hit", usize::from(variable == "FATCC_SNAPSHOTS"));
        wait_until("all have ended", || marked_processes(&mark).is_empty());
    }
}

#[test]
fn commands_that_start_together_make_each_snapshot_once() {
    let p = Project::new();
    for index in 0..4 {
        p.write(format!("{index}.hip"), format!("{SAXPY}int number = {index};"));
    }
    let start = |index: usize| {
        p.fatcc(&format!("--offload-arch=gfx906 -c {index}.hip")).explained().spawn()
    };
    let runs: Vec<_> = (0..4).map(start).collect::<Vec<_>>().into_iter().map(Run::of).collect();
    let made = runs
        .iter()
        .map(|run| run.forked_after("hip_runtime.h").stderr.matches("snapshot: miss").count());
    assert_eq!(made.sum::<usize>(), 4);
}

#[test]
fn where_nothing_can_be_preloaded_the_text_is_compiled() {
    let p = Project::new();
    // This library ends a process that has fatcc's in it, as a policy of the system might.
    let refuse = "#include <stdlib.h>\n#include <string.h>\n__attribute__((constructor)) void f(void) { if (strstr(getenv(\"LD_PRELOAD\"), \"/proc\")) abort(); }";
    p.write("refuse.c", refuse).run("cc -shared -fPIC refuse.c -o refuse.so");
    edit(&p, |command| command.env("LD_PRELOAD", p.path("refuse.so")))
        .counts("as a plain process", 2)
        .counts("not stored: fatcc cannot see", 2);
}
