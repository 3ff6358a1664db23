use crate::support::*;

const NOT_UNROLLED: &str =
    "__global__ void walk(int *p) {\n#pragma unroll\nfor (int i = 0; p[i]; i++) p[i] = p[p[i]]; }";

fn build(p: &Project) -> Cmd {
    p.fatcc(&format!("{BARE} -c k.hip"))
}

#[test]
fn a_shared_message_stands_once_and_others_name_their_targets() {
    let p = Project::new();
    p.write(
        "k.hip",
        kernel("#warning everywhere\n#ifdef __gfx1030__\n#warning narrow\n#endif", "1"),
    );
    let first = build(&p).ok();
    first.counts("k.hip:2:2: warning: everywhere", 1).counts("k.hip:4:2: warning: narrow", 1);
    first
        .counts("only when compiling for", 1)
        .says(&["only when compiling for gfx1030\n", "2 warnings generated"]);
    assert_eq!(build(&p).ok().stderr, first.stderr);
    assert_eq!(build(&p).env("FATCC_CACHE", "0").ok().stderr, first.stderr);
}

#[test]
#[ignore = "needs clang 19 or later"]
fn each_targets_remarks_stay_together_under_one_note() {
    let p = Project::new();
    let remarks = |targets: &str| {
        let args = "-nogpuinc -nogpulib -O2 --genco -Rpass-analysis=kernel-resource-usage k.hip";
        // Old releases give the option to lld too, which leaves the job to clang.
        let newest =
            Toolchain::all().into_iter().max_by_key(|toolchain| toolchain.version).unwrap();
        let command = p.fatcc(&format!("{args} --offload-arch={targets}"));
        command.env("FATCC_CLANG", newest.bin.join("clang++")).ok()
    };
    let together = remarks("gfx906,gfx90a");
    together.counts("only when compiling for", 2);
    together.says(&[&remarks("gfx906").stderr, &remarks("gfx90a").stderr]);
}

#[test]
fn one_entry_is_replayed_with_and_without_colour() {
    let p = Project::new();
    p.write("k.hip", kernel("#warning look", "1"));
    build(&p).ok().counts("\x1b", 0);
    build(&p)
        .arg("-fcolor-diagnostics")
        .explained()
        .ok()
        .counts("pass: hit", 3)
        .says(&["\x1b[0;1;35mwarning: "]);
}

#[test]
fn the_back_ends_messages_keep_their_positions() {
    let p = Project::new();
    p.write(
        "k.hip",
        kernel("__device__ int f() { asm volatile(\"no_such_instruction\"); return 1; }", "f()"),
    );
    build(&p).fails(&["k.hip:2:", "no_such_instruction"]);

    for (padding, position) in [("", "k.hip:2:"), ("\n\n", "k.hip:4:")] {
        p.write("k.hip", kernel(&format!("{padding}{NOT_UNROLLED}"), "1"));
        build(&p).ok().says(&[position]).counts("warning: loop not unrolled", 1);
    }
}

#[test]
fn a_pragma_that_silences_the_back_end_does_so_only_while_it_is_there() {
    for group in ["pass-failed", "everything"] {
        let p = Project::new();
        let pragma =
            format!("#ifdef QUIET\n#pragma clang diagnostic ignored \"-W{group}\"\n#endif");
        p.write("k.hip", kernel(&format!("{pragma}\n{NOT_UNROLLED}"), "1"));
        for toolchain in Toolchain::all() {
            let build =
                || build(&p).arg("-Werror").env("FATCC_CLANG", toolchain.bin.join("clang++"));
            build().arg("-DQUIET").ok();
            build().explained().fails(&["not unrolled", "back end: hit"]);
        }
    }
}

#[test]
fn the_first_pass_that_fails_is_named_and_ends_the_compile() {
    let p = Project::new();
    p.write("k.hip", kernel("#ifdef __gfx906__\n#error unsupported\n#endif", "1"));
    build(&p).fails(&["k.hip:3:2: error: unsupported", "only when compiling for gfx906"]);
    p.write("k.hip", kernel("", "no_such_name"));
    build(&p)
        .explained()
        .fails(&["1 error generated when compiling for gfx1030"])
        .counts("only when", 0);
}

#[test]
fn the_trace_is_one_timeline_for_a_whole_build() {
    let p = Project::new();
    for _ in 0..2 {
        build(&p).env("FATCC_TRACE", "trace.json").ok();
    }
    let trace: serde_json::Value = serde_json::from_slice(&p.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(events.iter().filter(|event| event["name"] == "process_name").count(), 2);
    let back_end = events.iter().find(|event| event["name"] == "k.hip [host]: back end").unwrap();
    assert!(back_end["ph"] == "X" && back_end["dur"].as_u64().unwrap() > 0);
}
