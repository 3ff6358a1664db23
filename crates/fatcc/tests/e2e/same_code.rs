//! The output is clang's, whichever shortcuts were taken.

use crate::support::*;

const TWO: &str = "--offload-arch=gfx90a --offload-arch=gfx1030";

#[test]
fn every_clang_gives_its_own_object() {
    for toolchain in Toolchain::all() {
        let p = Project::new();
        p.write("k.hip", SAXPY);
        let args = format!("-O3 {TWO} -cuid=test -c k.hip -o");
        toolchain.chosen(toolchain.clang(&p)).args(&args).arg("clang.o").ok();
        let run = toolchain.chosen(p.fatcc(&args)).arg("k.o").explained().ok();
        run.counts("snapshot: used up to /usr/include/hip/hip_runtime.h", 3)
            .counts("from the text", 0);
        assert!(p.read("k.o") == p.read("clang.o"), "clang {}", toolchain.version);
    }
}

#[test]
fn the_state_of_the_cache_does_not_show() {
    let p = Project::new();
    p.write("k.hip", SAXPY);
    for options in ["-O2", "-O0", "-O2 -g"] {
        let build = |cache: &str, jobs: &str| {
            let command = p.fatcc(&format!("{options} --offload-arch=gfx90a -c k.hip"));
            (command.env("FATCC_CACHE", cache).env("FATCC_JOBS", jobs).ok().stderr, p.read("k.o"))
        };
        let cold = build("1", "4");
        assert!(cold == build("1", "1") && cold == build("0", "2"), "{options}");
    }
}

#[test]
fn unoptimised_and_debug_builds_are_clangs() {
    let p = Project::new();
    p.write("k.hip", SAXPY);
    for options in ["-O0", "-O0 -g", "-O2 -g", "-O2 -gdwarf-4", "-O2 -gline-tables-only"] {
        p.same_as_clang(&format!("{options} --offload-arch=gfx90a k.hip"));
    }
}

#[test]
fn options_that_reach_into_the_back_end_or_the_host_keep_their_effect() {
    let p = Project::new();
    p.write(
        "k.hip",
        kernel("__device__ float a, b, c; __device__ int wide[64];", "a * b + c / a + wide[*out]"),
    );
    for options in [
        "-Os",
        "-ffast-math",
        "-ffp-contract=fast",
        "-ffp-contract=off",
        "-munsafe-fp-atomics",
        "-mcumode",
        "--gpu-max-threads-per-block=512 -fgpu-allow-device-init -Werror",
        "-std=c++20 -Weverything -Wno-everything -fgpu-flush-denormals-to-zero",
        "-fno-exceptions -fno-rtti -fgpu-inline-threshold=100 -fgpu-exclude-wrong-side-overloads -fno-hip-fp32-correctly-rounded-divide-sqrt",
        "-flto",
        "-fPIC -fvisibility=hidden",
        "-ffunction-sections -fdata-sections",
        "-mcmodel=large",
        "-Xarch_host -fsanitize=undefined",
        "-mllvm -amdgpu-early-inline-all=true",
        "-g -O0",
        "--cuda-host-only",
        "--cuda-device-only",
        "--cuda-device-only -emit-llvm --no-offload-arch=gfx906",
    ] {
        p.same_as_clang(&format!("{BARE} {options} k.hip"));
    }
}

#[test]
fn files_with_no_kernel_or_with_virtual_functions() {
    let p = Project::new();
    p.write("k.hip", "int answer() { return 42; }\n").same_as_clang(&format!("{BARE} k.hip"));
    let shapes = "#include <hip/hip_runtime.h>
        struct Shape { __device__ virtual int sides() = 0; __device__ virtual void gone() = delete; };
        struct Square : Shape { __device__ int sides() override { return 4; } };
        __device__ __attribute__((noinline)) int count(Shape *shape) { return shape->sides(); }
        __global__ void k(int *out) { Square square; *out = count(&square); }";
    p.write("k.hip", shapes).same_as_clang("-O1 --offload-arch=gfx90a k.hip");
}

#[test]
fn a_host_edit_skips_the_back_end_and_a_new_target_compiles_alone() {
    let p = Project::new();
    let args = format!("{BARE} k.hip");
    p.same_as_clang(&args).counts("back end: miss", 3);
    p.write("k.hip", kernel("// a comment\nint host() { return 7; }", "1"));
    p.same_as_clang(&args).counts("back end: hit", 2).counts("pass: miss", 3);
    p.fatcc(&format!("{args} -c")).ok();
    let run = p.fatcc(&format!("{args} --offload-arch=gfx90a -c")).explained().ok();
    run.counts("pass: hit", 3).counts("[gfx90a]: pass: miss", 1);
    assert_eq!(targets_of(&p.read("k.o")), ["gfx1030", "gfx906", "gfx90a"]);
}

#[test]
fn the_runtime_finds_each_gpus_code() {
    let p = Project::new();
    p.fatcc(&format!("{BARE} -c k.hip")).ok();
    let bundle = section(&p.read("k.o"), ".hip_fatbin").unwrap();
    for (target, code) in code_objects(&bundle) {
        assert_eq!(runtimes_choice(&bundle, &target), Some(code));
    }
    assert_eq!(runtimes_choice(&bundle, "gfx900"), None);
}

#[test]
#[ignore = "needs clang 19 or later"]
fn compression_writes_format_2_that_llvm_reads() {
    let p = Project::new();
    p.fatcc(&format!("{BARE} -cuid=test --genco k.hip -o plain")).ok();
    p.fatcc(&format!("{BARE} -cuid=test --offload-compress -c k.hip")).ok();
    let compressed = section(&p.read("k.o"), ".hip_fatbin").unwrap();
    assert_eq!(&compressed[..6], b"CCOB\x02\x00");
    p.write(
        "packed",
        &compressed[..u32::from_le_bytes(compressed[8..12].try_into().unwrap()) as usize],
    );
    let newest = Toolchain::all().pop().unwrap();
    p.fatcc(&format!("{BARE} -cuid=test --offload-compress --genco k.hip -o packed"))
        .env("FATCC_CLANG", newest.bin.join("clang++"))
        .ok();
    let unbundle =
        "-unbundle -type=o -input=packed -targets=hipv4-amdgcn-amd-amdhsa--gfx906 -output=code";
    newest.tool(&p, "clang-offload-bundler").args(unbundle).ok();
    assert_eq!(kernels_of(&p.read("code")), ["store"]);
}

#[test]
fn files_share_a_plan_unless_their_names_are_in_it() {
    let p = Project::new();
    p.write("sub/other.name.hip", kernel("const char *name = __BASE_FILE__;", "2"));
    let_files_age();
    for (options, asks) in [("-g", 0), ("-g -frecord-command-line", 1)] {
        p.fatcc(&format!("{BARE} {options} -I. -c k.hip")).ok();
        p.fatcc(&format!("{BARE} {options} -I. -c sub/other.name.hip"))
            .explained()
            .ok()
            .counts("plan: miss", asks);
        let shared = p.read("other.name.o");
        p.fatcc(&format!("{BARE} {options} -I. -c sub/other.name.hip"))
            .env("FATCC_CACHE", "0")
            .ok();
        assert!(p.read("other.name.o") == shared, "{options}");
    }
}
