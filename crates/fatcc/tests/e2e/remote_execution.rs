//! Jobs on a worker.

use crate::support::*;

#[test]
#[ignore = "needs buildbox-casd"]
fn large_back_ends_and_device_links_run_on_workers_with_the_same_bytes() {
    let farm = Farm::start();
    let p = Project::new();
    let build = |args: &str| p.same_as_clang_with(args, |command| farm.using("execute", command));
    build(&format!("{BARE} k.hip")).counts("too small to gain", 4);
    p.write("k.hip", heavy_kernel(1));
    build(&format!("{BARE} k.hip"))
        .counts("optimiser: remote: job run", 2)
        .counts("code generation: remote: job run", 2)
        .counts("warning", 0);

    p.fatcc(&format!("{BARE} -fgpu-rdc -c k.hip")).ok();
    let link = format!("{BARE} -fgpu-rdc k.o -r -o");
    farm.using("execute", p.fatcc(&link).arg("there.o"))
        .ok()
        .counts("device link: remote: job run", 2);
    p.fatcc(&link).arg("here.o").env("FATCC_CACHE", "0").ok();
    assert!(p.read("there.o") == p.read("here.o"));
    farm.using("execute", p.fatcc("doctor")).ok().says(&["runs jobs with this clang"]);
    p.fatcc("cache stats").ok().says(&["Remote", "6  job run"]);
    p.assert_tmp_is_empty();
}

#[test]
#[ignore = "needs buildbox-casd"]
fn a_job_with_messages_is_run_again_for_their_positions() {
    let farm = Farm::start();
    let p = Project::new();
    p.write("k.hip", heavy_kernel(1) + "__global__ void bad() { asm(\"nonsense\"); }\n");
    let run = farm
        .using("execute", p.fatcc(&format!("{BARE} -c k.hip")))
        .fails(&["k.hip:4:", "it failed, or has messages"]);
    run.counts("warning", 0);
}

#[test]
#[ignore = "needs buildbox-casd"]
fn code_is_generated_on_a_worker_though_the_optimiser_warns() {
    let farm = Farm::start();
    for (seed, pragma, warnings) in
        [(1, "", 1), (2, "#pragma clang diagnostic ignored \"-Wpass-failed\"\n", 0)]
    {
        let p = Project::new();
        p.write("k.hip", heavy_kernel(seed) + pragma + LOOP_THAT_WARNS);
        let run = p.agrees_with(&format!("{ONE} k.hip"), |command| farm.using("execute", command));
        run.counts("code generation: remote: job run", 1).counts("loop not unrolled", warnings);
    }
}

#[test]
#[ignore = "needs buildbox-casd"]
fn jobs_on_workers_leave_makes_slots_to_others() {
    let farm = Farm::start();
    // No job starts until four have arrived, from twice as many commands as make may run.
    farm.before_each_job(
        "touch came-$$; until [ $(ls came-* | wc -l) -ge 4 ]; do sleep 0.05; done",
    );
    let p = Project::new();
    let options = BARE.replace("--offload-arch=gfx906", "");
    p.write("Makefile", format!("all: 0.o 1.o 2.o 3.o\n%.o: %.hip\n\t+{FATCC} {options} -c $<\n"));
    for number in 0..4 {
        p.write(format!("{number}.hip"), heavy_kernel(number));
    }
    // make would complain of a token too many or too few.
    farm.using("execute", p.command("make").arg("-j2")).ok().counts("job run", 8).counts("make", 0);
}

#[test]
#[ignore = "needs buildbox-casd and nginx"]
fn an_interrupt_cancels_the_jobs() {
    let mut farm = Farm::start();
    farm.before_each_job("touch came; while [ -e came ]; do sleep 0.05; done");
    let port = farm.proxy("", "location / { PASS }");
    let p = Project::new();
    p.write("k.hip", heavy_kernel(1));
    let mut command = farm
        .using("execute", p.fatcc(&format!("{BARE} -c k.hip")))
        .env("FATCC_REMOTE", format!("grpc://127.0.0.1:{port}"));
    let child = command.spawn();
    wait_until("a job runs", || farm.home.has("came"));
    p.command("sh").arg("-c").arg(format!("sleep 0.5; kill -INT {}", child.id())).ok();
    assert_eq!(Run::of(child).counts("warning", 0).code, None);
    wait_until("it is cancelled", || farm.home.text("calls").contains("CancelOperation"));
    assert!(!p.has("k.o"));
    p.assert_tmp_is_empty();
}
