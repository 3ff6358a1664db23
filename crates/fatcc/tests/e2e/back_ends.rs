//! Edits that leave the IR as it was, and so skip a back end.

use crate::support::*;

#[test]
fn an_edit_of_a_kernel_skips_the_hosts_back_end() {
    let p = Project::new();
    for (value, hits) in [("1", 0), ("2", 1)] {
        p.write("k.hip", kernel("", value));
        p.agrees(&format!("{ONE} k.hip"))
            .counts("[host]: back end: hit", hits)
            .counts("[gfx906]: back end: miss", 1);
    }
}

#[test]
fn with_debug_information_an_edit_that_moves_no_line_skips_the_other_side() {
    let p = Project::new();
    for (value, rest, device_hits, host_hits) in [
        ("1", "", 0, 0),
        ("1", "int more() { return 1; }", 1, 0),
        ("2", "int more() { return 1; }", 0, 1),
    ] {
        p.write("k.hip", kernel("", value) + rest);
        p.agrees(&format!("{ONE} -g k.hip"))
            .counts("[gfx906]: back end: hit", device_hits)
            .counts("[host]: back end: hit", host_hits);
    }
}

#[test]
fn inline_assembly_may_move() {
    let p = Project::new();
    for (before, hits) in [("", 0), ("inline int unused() { return 1; }", 1)] {
        p.write("k.hip", kernel(before, "1; asm volatile(\"s_nop 1\")"));
        p.agrees(&format!("{ONE} k.hip")).counts("[gfx906]: back end: hit", hits);
    }
}

#[test]
fn the_optimisers_warning_is_raised_again_where_the_source_now_has_it() {
    let p = Project::new();
    let args = format!("{ONE} --cuda-device-only k.hip");
    let with =
        |before: &str| p.write("k.hip", kernel(&format!("{before}\n{LOOP_THAT_WARNS}"), "1"));
    with("#pragma clang diagnostic ignored \"-Wpass-failed\"")
        .agrees(&args)
        .counts("loop not unrolled", 0);
    with("\n\n")
        .agrees(&args)
        .counts("back end: hit", 1)
        .says(&["k.hip:5:17: warning: loop not unrolled"]);
    with("#pragma clang diagnostic error \"-Wpass-failed\"")
        .agrees(&args)
        .says(&["error: loop not unrolled"]);
}

#[test]
fn with_debug_information_a_warning_has_its_loops_line() {
    let p = Project::new();
    p.write("loop.h", LOOP_THAT_WARNS);
    for (before, place) in
        [(LOOP_THAT_WARNS, "k.hip:4:1: warning"), ("#include \"loop.h\"", "loop.h:3:1: warning")]
    {
        let args = format!("{ONE} -g --cuda-device-only k.hip");
        p.write("k.hip", kernel(before, "1")).agrees(&args).says(&[place]);
        p.write("k.hip", kernel(before, "1") + "// more\n")
            .agrees(&args)
            .says(&[place, "back end: hit"]);
    }
}

#[test]
#[ignore = "needs clang 19 or later"]
fn a_library_that_is_linked_in_late_is_part_of_the_key() {
    let p = Project::new();
    p.write("k.hip", kernel("extern \"C\" __device__ int value();", "value()"));
    for value in [1, 2] {
        p.write("late.cl", format!("int value(void) {{ return {value}; }}"));
        p.clang("--target=amdgcn-amd-amdhsa -nogpulib -O2 -emit-llvm -c late.cl -o late.bc").ok();
        let link =
            "-Xclang -mlink-builtin-bitcode-postopt -Xclang -mlink-builtin-bitcode -Xclang late.bc";
        p.same_as_clang(&format!("{ONE} --cuda-device-only {link} k.hip"));
    }
}

#[test]
fn relocatable_code_without_a_unit_id_is_left_to_clang() {
    let run =
        Project::new().fatcc(&format!("{ONE} -fgpu-rdc -fuse-cuid=none -c k.hip")).explained().ok();
    run.says(&["left to clang: relocatable code without a unit ID"]);
}
