//! Code that is generated kernel by kernel is the code of the whole module.

use crate::support::*;

const BARE_HIP: &str = "-nogpuinc -nogpulib -O2";

/// Kernels in and out of `.text`, with LDS, data of each kind, and callees in two sections.
const MIXED: &str = r#"__device__ int counter; static __device__ const int table[5] = {1, 2, 3, 4, 9};
__constant__ int constants[3]; __device__ const char *names[] = {"a", "bc"}; static __device__ int zeros[9];
static __device__ __attribute__((noinline)) int leaf(int x) { for (int i = 0; i < counter; i++) x = x * x + table[i % 5]; return x; }
static __device__ __attribute__((noinline, cold)) int rare(int x) { return leaf(x) + 1; }
extern "C" __global__ void first(int *p) { *p = "xyz"[counter] + zeros[*p]++; }
KERNEL(1)
__global__ void second(int *p) { *p = table[counter - 7] + constants[1]; }
__global__ void third(int *p) { *p = leaf(*p); }
static __global__ void fourth(int *p) { extern __attribute__((shared)) int any[]; *p = leaf(any[counter]); asm volatile("s_nop 2"); }
template <int N> __global__ void shares(int *p) {
    __attribute__((shared)) int part[N]; part[*p] = *names[counter]; __builtin_amdgcn_s_barrier(); *p = rare(part[counter]); }
template __global__ void shares<8>(int *); template __global__ void shares<9>(int *);
void *address() { return (void *)fourth; }
KERNEL(2) KERNEL(3)
"#;

fn write(p: &Project, name: &str, edited: u32, kernels: &str) {
    p.write(name, format!("#include \"gpu.h\"\n#define EDITED {edited}\n{BALLAST}{kernels}\n"));
}

#[test]
#[ignore = "needs clang 21 to 23"]
fn each_driver_joins_clangs_object_and_generates_only_what_has_changed() {
    for (version, driver, gpus) in [
        (21, "", "gfx906,gfx90a,gfx1030,gfx1100,gfx1201"),
        (21, "--offload-new-driver -flto-partitions=1", "gfx942"),
        (21, "-fasynchronous-unwind-tables", "gfx906,gfx1100"),
        (22, "", "gfx1100"),
        (23, "", "gfx90a,gfx1201"),
        (23, "--cuda-device-only", "gfx1100"),
    ] {
        let (p, clang, count) =
            (Project::new(), Toolchain::release(version), gpus.split(',').count());
        let build = || {
            clang.same_object(&p, "", &format!("{BARE_HIP} {driver} --offload-arch={gpus} k.hip"))
        };
        write(&p, "k.hip", 0, MIXED);
        build().counts("of which 0 are stored", count).counts("one piece", 0);
        write(&p, "k.hip", 2, MIXED);
        build().counts("cut into", count).counts("of which 0 are stored", 0).counts("one piece", 0);
    }
}

#[test]
#[ignore = "needs clang 21 to 23"]
fn a_kernel_takes_along_the_functions_that_it_is_the_first_to_call() {
    let owners = |body: &str| {
        format!(
        "static __device__ __attribute__((noinline)) int common(int x) {{ return x * x + 3; }}
        __global__ void first(int *p) {{ *p = common(*p); }}
        template <int N> static __device__ __attribute__((noinline)) void inner(int *p) {{ {body} }}
        template <int N> static __device__ __attribute__((noinline)) void outer(int *p) {{ inner<N>(p); work<N>(); *p = common(N == EDITED); }}
        template <int N> __global__ void owner(int *p) {{ outer<N>(p); work<N>(); }}
        template __global__ void owner<1>(int *); __global__ void between(int *p) {{ inner<1>(p); }}
        template __global__ void owner<2>(int *); template __global__ void owner<3>(int *);"
    )
    };
    let registers = "int all[N * 9]; for (int i = 0; i < N * 9; i++) all[i] = ((volatile int *)p)[i]; for (int v : all) *(volatile int *)p = v;";
    let aligned_loop = "_Pragma(\"nounroll\") for (int i = 0; i < p[N]; i++) p[i * 5] = (p[i] * p[i + 9] ^ p[i + 70]) * p[i * 3];";
    for (version, options, body, grows) in [
        (21, "gfx90a", registers, 0),
        (21, "gfx1100 -ffunction-sections", aligned_loop, 0),
        (21, "gfx1100", aligned_loop, 1),
        (22, "gfx1100", registers, 0),
        (23, "gfx1201", aligned_loop, 0),
    ] {
        let p = Project::new();
        for (edited, stored) in [(0, 0), (2, 3)] {
            write(&p, "k.hip", edited, &owners(body));
            let run = Toolchain::release(version).same_object(
                &p,
                "",
                &format!("{BARE_HIP} --offload-arch={options} k.hip"),
            );
            run.says(&[&format!("of which {stored} are stored")])
                .counts("one piece", 0)
                .counts("the base grows", grows);
        }
    }
}

#[test]
#[ignore = "needs clang 21"]
fn a_call_keeps_its_callee_where_two_lie_as_far_apart_as_their_calls() {
    let p = Project::new();
    let pair = |n: u32| {
        format!(
        "static __device__ __attribute__((noinline)) void f{n}() {{ asm volatile(\"{}\"); }}
        static __device__ __attribute__((noinline)) void g{n}() {{ asm volatile(\"s_nop 1\\ns_nop 1\\ns_nop 1\"); }}\n",
        "s_nop 0\\n".repeat(n as usize)
    )
    };
    let calls = |order: [char; 2]| {
        String::from_iter((3..24).flat_map(|n| order.map(|name| format!("{name}{n}(); "))))
    };
    let kernels = format!(
        "__global__ void first() {{ {} }} template <int> __global__ void later() {{ {} }} template __global__ void later<1>();",
        calls(['g', 'f']),
        calls(['f', 'g'])
    );
    write(
        &p,
        "k.hip",
        0,
        &format!("{}{kernels} KERNEL(1) KERNEL(2) KERNEL(3)", String::from_iter((3..24).map(pair))),
    );
    toolchain()
        .same_object(&p, "", &format!("{ONE} k.hip"))
        .counts("cut into", 1)
        .counts("one piece", 0);
}

#[test]
#[ignore = "needs clang 22"]
fn code_ends_as_clangs_does_where_no_kernel_calls_a_function() {
    let p = Project::new();
    write(
        &p,
        "k.hip",
        0,
        "KERNEL(1) __global__ void in_text(int *p) { *p = 1; } KERNEL(2) KERNEL(3)",
    );
    let run = Toolchain::release(22).same_object(
        &p,
        "",
        &format!("{BARE_HIP} --offload-arch=gfx1100 k.hip"),
    );
    run.counts("cut into", 1).counts("one piece", 0);
}

#[test]
#[ignore = "needs clang 21"]
fn unwind_tables_are_whole_after_an_odd_number_of_functions() {
    let p = Project::new();
    write(&p, "k.hip", 0, "__global__ void alone() {} KERNEL(1) KERNEL(2) KERNEL(3)");
    toolchain()
        .same_object(&p, "", &format!("{ONE} -fasynchronous-unwind-tables k.hip"))
        .counts("cut into", 1)
        .counts("one piece", 0);
}

#[test]
#[ignore = "needs clang 21"]
fn another_file_and_a_related_gpu_get_the_stored_kernels() {
    let p = Project::new();
    write(&p, "k.hip", 0, "KERNEL(1) KERNEL(2) KERNEL(3)");
    write(&p, "other.hip", 0, "__device__ int more; KERNEL(3) KERNEL(4) KERNEL(1)");
    let build =
        |args: &str| toolchain().same_object(&p, "", &format!("{BARE_HIP} --offload-arch={args}"));
    build("gfx1030 k.hip").says(&["cut into 3 kernels, of which 0 are stored"]);
    build("gfx1031 other.hip").says(&["cut into 3 kernels, of which 2 are stored"]);
    build("gfx1030 -ffast-math k.hip").says(&["of which 0 are stored"]);
    build("gfx1100,gfx1101 k.hip").counts("optimiser: hit", 1).counts("cut into 3 kernels", 2);
}

#[test]
#[ignore = "needs clang 21"]
fn what_ties_kernels_together_stays_in_one_piece() {
    let p = Project::new();
    let function = "static __device__ __attribute__((noinline)) int";
    for (more, options, why) in [
        (
            format!(
                "__attribute__((shared)) int part[9]; {function} f(int i) {{ return part[i]++; }}"
            ),
            "",
            "LDS outside of a kernel",
        ),
        (
            format!("__device__ int (*pointer)(int); {function} f(int i) {{ return pointer(i); }}"),
            "",
            "through a pointer",
        ),
        (
            format!("{function} f(int i) {{ return i < 2 ? i : f(i - 1) * f(i - 2) + 3; }}"),
            "",
            "recursion",
        ),
        (
            format!(
                "__device__ __attribute__((aligned(256))) int far[9]; {function} f(int i) {{ return far[i]; }}"
            ),
            "",
            "aligned to more",
        ),
        (format!("{function} f(int i) {{ asm(\"here: s_nop 0\"); return i; }}"), "", "has a label"),
        (
            format!("{function} f(int i) {{ return i * i; }}"),
            "-gline-tables-only",
            "debug information",
        ),
    ] {
        write(
            &p,
            "k.hip",
            0,
            &format!(
                "{more} __global__ void calls(int *p) {{ *p = f(*p); }} KERNEL(1) KERNEL(2) KERNEL(3)"
            ),
        );
        let run = toolchain().same_object(
            &p,
            "",
            &format!("{BARE_HIP} {options} --offload-arch=gfx906 --cuda-device-only k.hip"),
        );
        run.says(&["in one piece: ", why]);
    }
}

#[test]
#[ignore = "needs clang 21 to 23"]
fn the_names_of_arguments_count_where_clang_keeps_them() {
    let p = Project::new();
    for (version, name, cuts) in [(21, "first", 1), (21, "second", 1), (23, "first", 0)] {
        write(
            &p,
            "k.hip",
            0,
            &format!(
                "__global__ void named(int *{name}) {{ *{name} = 1; }} KERNEL(1) KERNEL(2) KERNEL(3)"
            ),
        );
        Toolchain::release(version)
            .same_object(&p, "", &format!("{ONE} -fno-discard-value-names k.hip"))
            .counts("cut into", cuts);
    }
}

#[test]
#[ignore = "needs clang 21"]
fn messages_are_clangs() {
    let p = Project::new();
    for (more, said, pieces) in [
        (LOOP_THAT_WARNS, "loop not unrolled", 0),
        ("__global__ void bad() { asm(\"nonsense\"); }", "invalid instruction", 1),
    ] {
        write(&p, "k.hip", 0, &format!("KERNEL(1) KERNEL(2) KERNEL(3)\n{more}"));
        p.agrees(&format!("{ONE} k.hip"))
            .counts("cut into", 1)
            .counts("in one piece", pieces)
            .counts(said, 1);
    }
}

#[test]
#[ignore = "needs clang 21"]
fn a_device_link_is_cut_where_lld_makes_one_piece() {
    let p = Project::new();
    write(
        &p,
        "a.hip",
        0,
        "extern __device__ int shared; __global__ void reads(int *p) { *p = shared; } KERNEL(1) KERNEL(2)",
    );
    write(&p, "b.hip", 0, &format!("__device__ int shared; {MIXED}"));
    p.fatcc(&format!("{ONE} -fgpu-rdc -c a.hip b.hip")).ok();
    for (partitions, cuts) in [(1, 1), (2, 0)] {
        let link = format!("{ONE} -fgpu-rdc -flto-partitions={partitions} a.o b.o -r -o");
        p.fatcc(&link)
            .arg("cut.o")
            .explained()
            .ok()
            .counts("cut into", cuts)
            .counts("one piece", 0);
        p.fatcc(&link).arg("whole.o").env("FATCC_CACHE", "0").ok();
        assert!(p.read("cut.o") == p.read("whole.o"));
    }
}

#[test]
#[ignore = "needs buildbox-casd"]
fn batches_run_on_workers() {
    let (farm, p) = (Farm::start(), Project::new());
    write(&p, "k.hip", 0, MIXED);
    let run = p.agrees_with(&format!("{ONE} k.hip"), |command| farm.using("execute", command));
    run.says(&["cut into", "kernels: remote: job run"]).counts("one piece", 0);
}
