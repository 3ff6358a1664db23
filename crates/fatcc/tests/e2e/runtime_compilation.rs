//! `libhiprtc.so` and `fatcc rtc-builtins`.

use std::path::Path;

use object::{Object, ObjectSymbol};

use crate::support::*;

/// With fatcc and the library installed in `prefix`.
fn project() -> Project {
    let p = Project::new();
    p.write("built/.keep", "");
    p.command("cp")
        .arg(FATCC)
        .arg(Path::new(FATCC).with_file_name("deps/libhiprtc.so"))
        .arg("built")
        .ok();
    p.run("built/fatcc install prefix");
    p.write("compile.c", include_str!("support/rtc_compile.c"))
        .write("interface.c", include_str!("support/rtc_interface.c"));
    p
}

fn build(p: &Project, name: &str) {
    let flags = p
        .command("pkg-config")
        .args("--cflags --libs hiprtc")
        .env("PKG_CONFIG_PATH", p.path("prefix/lib/pkgconfig"))
        .ok()
        .stdout;
    p.run(&format!("gcc {name}.c -o {name} -pthread {flags}"));
}

#[test]
#[ignore = "needs a hiprtc.h with the link functions"]
fn the_c_interface() {
    let p = project();
    build(&p, "interface");
    let run = p.run("interface");
    assert_eq!(run.stdout + &run.stderr, "");
    assert_eq!(kernels_of(&p.read("linked.co")), ["_Z1kILi1EEvPf"]);
    p.command(p.path("interface"))
        .arg("briefly")
        .env("FATCC_CACHE_DIR", "")
        .env("HOME", "/proc/none")
        .ok();
    assert!(
        files_under(&p.outside("")).iter().all(|file| !file.ends_with("escape.h"))
            && !Path::new("/escape.h").exists()
    );
    p.assert_tmp_is_empty();
    let exported = p.run("nm -D --defined-only prefix/lib/fatcc/libhiprtc.so").stdout;
    assert!(
        exported.lines().count() == 18 && exported.lines().all(|line| line.contains(" T hiprtc")),
        "{exported}"
    );
}

const KERNELS: &str = r#"
extern "C" __global__ void math(float *p, double *d) { p[threadIdx.x] = sinf(p[0]) * expf(p[1]) + rsqrtf(p[2]); *d = pow(*d, d[1]); }
extern "C" __global__ void halves(__half *h, __half2 *w) { *h = __hadd(*h, __float2half(2.f)); *w = __hfma2(*w, w[1], w[2]); }
extern "C" __global__ void atomics(int *i, float *f, unsigned long long *u) { atomicAdd(i, 2); atomicAdd(f, 1.f); atomicCAS(u, 1, 2); atomicMax(i, 7); }
extern "C" __global__ void __launch_bounds__(256, 2) shared(int *p) {
  __shared__ int tile[256];
  tile[threadIdx.x] = p[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  *p = tile[255 - threadIdx.x];
}
extern "C" __global__ void __launch_bounds__(64) shuffles(int *p) { *p = __shfl_down(*p, 1) + __shfl_xor(*p, 2) + __ballot(*p) + warpSize; }
template <class T, int N> __global__ void scale(T *p, uint64_t n) { for (uint64_t i = 0; i < n; i++) p[i] *= N; }
"#;
const NAMES: &str = "=scale<float,2> =scale<int2,3> =math";

#[test]
#[ignore = "needs ROCm's own library"]
fn the_code_is_that_of_rocms_library() {
    let p = project();
    p.write("k.cu", KERNELS).run("gcc -D__HIP_PLATFORM_AMD__ compile.c -o compile -lhiprtc");
    let library = p.path("prefix/lib/fatcc");
    for target in ["gfx90a", "gfx942", "gfx1030", "gfx1100"] {
        let results = [
            ("UNUSED", library.clone()),
            ("LD_LIBRARY_PATH", library.clone()),
            ("LD_PRELOAD", library.join("libhiprtc.so")),
        ]
        .map(|(name, value)| {
            let run = p
                .command(p.path("compile"))
                .args(&format!("k.cu k.co --offload-arch={target} {NAMES}"))
                .env(name, value)
                .explained()
                .ok();
            assert_eq!(run.stderr.contains("pass: "), name != "UNUSED");
            (run.stdout, functions(&p, &p.read("k.co")), section(&p.read("k.co"), ".note"))
        });
        assert_eq!(results[0].0.lines().count(), 3);
        assert!(
            results[0] == results[1] && results[1] == results[2],
            "{target}\n{:?}\n{:?}",
            results[0].1,
            results[1].1
        );
    }
}

#[test]
fn cmake_finds_the_library_and_a_changed_header_is_seen() {
    let p = project();
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(demo C)\nfind_package(hiprtc REQUIRED)\n\
        add_executable(compile compile.c)\ntarget_link_libraries(compile hiprtc::hiprtc)";
    p.write("CMakeLists.txt", lists).run(&format!(
        "cmake -S . -B b -G Ninja -DCMAKE_PREFIX_PATH={}",
        p.path("prefix").display()
    ));
    p.run("cmake --build b");
    p.write("k.cu", format!("#include <cstdint>\n#include <type_traits>\n#include <name.h>\n{KERNELS}__global__ void NAME() {{}}"));
    for (name, answer) in
        [("first", "pass: miss"), ("first", "pass: hit"), ("other", "snapshot: used up to")]
    {
        p.write("include/name.h", format!("#define NAME {name}"));
        let run = p
            .command(p.path("b/compile"))
            .args("k.cu k.co --offload-arch=gfx906 -Iinclude =NAME")
            .explained()
            .ok();
        assert_eq!(run.says(&[answer]).stdout, format!("_Z5{name}v\n"));
    }
}

#[test]
fn snapshots_end_with_the_program_and_narrow_floats_come_when_they_are_named() {
    let p = project();
    build(&p, "compile");
    let narrow = if toolchain().version > 15 { "__hip_bfloat16" } else { "float" };
    p.write("k.cu", format!("__global__ void k({narrow} *p) {{ *p = p[1] + p[2]; }}"));
    let run = p.command(p.path("compile")).args("k.cu k.co --offload-arch=gfx906").explained().ok();
    run.forked_after("the toolchain's own headers");
    wait_until("they end", || {
        p.fatcc("cache stats --json").ok().json()["snapshots"] == serde_json::json!([])
    });
}

#[test]
#[ignore = "needs the templates that HIP 6 declares"]
fn uses_of_namespace_std_and_options_that_amds_library_takes() {
    let p = project();
    build(&p, "compile");
    for (before, options) in [
        (
            "struct H {}; namespace std { template <> struct is_floating_point<H> : true_type {}; }",
            "",
        ),
        (
            "#include <type_traits>\nusing namespace std;\nstatic_assert(is_same<int, int>::value, \"\");",
            "",
        ),
        (
            "namespace std { template <class T> struct is_integral; }\nint n = std::is_integral<int>::value;",
            "",
        ),
        ("static_assert(warpSize == 64, \"\");", "-mwavefrontsize64"),
        ("", "-g -gsplit-dwarf -fsave-optimization-record -H -emit-llvm"),
    ] {
        p.write("k.cu", format!("{before}\n{KERNELS}"));
        p.run(&format!("compile k.cu k.co --offload-arch=gfx1100 {options}"));
        assert!(kernels_of(&p.read("k.co")).contains(&"math".into()), "{before}");
    }
}

#[test]
fn the_builtins_in_every_form() {
    let p = project();
    let write = |output: &str, cache: &str| {
        p.fatcc(&format!("rtc-builtins --offload-arch=gfx906,gfx1030 -o {output}"))
            .env("FATCC_CACHE", cache)
            .ok();
        p.read(output)
    };
    let text = write("builtins.h", "1");
    assert!(text == write("again.h", "0"));
    p.write("dump.c", "#include <stdio.h>\nextern const char __hipRTC_header[]; extern const unsigned __hipRTC_header_size;\n\
        int main() { fwrite(__hipRTC_header, 1, __hipRTC_header_size, stdout); return __hipRTC_header[__hipRTC_header_size]; }");
    for file in ["builtins.o", "libbuiltins.so.6"] {
        assert!(section(&write(file, "1"), ".hipRTC_header").is_some());
        p.run(&format!("gcc dump.c ./{file} -Wl,--fatal-warnings,-rpath,. -o dump"));
        assert!(p.run("dump").stdout.as_bytes() == text);
    }
    assert!(!p.run("readelf -lW libbuiltins.so.6 dump").stdout.contains("RWE"));
    let coff = write("builtins.obj", "1");
    let names: Vec<_> = object::File::parse(&*coff)
        .unwrap()
        .symbols()
        .map(|symbol| symbol.name().unwrap().to_owned())
        .collect();
    assert!(
        names == ["__hipRTC_header", "__hipRTC_header_size"]
            && section(&coff, ".hipRTC_header").unwrap().starts_with(&text)
    );

    p.write("k.hip", format!("{KERNELS}static_assert(INT_MAX == 2147483647);"));
    let without_headers = "-nogpuinc -nostdinc -std=c++17 -O2 -Wall -Werror --cuda-device-only -include builtins.h -c k.hip -o";
    for target in ["gfx906", "gfx1030"] {
        p.clang(&format!("{without_headers} k.co --offload-arch={target}")).ok();
    }
    p.clang(&format!("{without_headers} k.co --offload-arch=gfx900"))
        .fails(&["not made for this GPU"]);
    build(&p, "compile");
    let command =
        p.command(p.path("compile")).args("k.hip k.co --offload-arch=gfx906 -nostdinc =math");
    assert_eq!(
        command
            .env("FATCC_RTC_BUILTINS", "builtins.h")
            .explained()
            .ok()
            .counts("builtins: ", 0)
            .stdout,
        "math\n"
    );
}

#[test]
fn builtins_without_targets_serve_every_gpu() {
    let p = project();
    p.fatcc("rtc-builtins -o builtins.h").ok();
    p.write("k.hip", KERNELS);
    for target in ["gfx803", "gfx90a", "gfx1030"] {
        p.clang("-nogpuinc -std=c++17 --cuda-device-only -include builtins.h -fsyntax-only k.hip")
            .arg(format!("--offload-arch={target}"))
            .ok();
    }
}

#[test]
fn side_outputs_land_in_the_working_folder() {
    let p = project();
    p.write("compile.c", "#include <hip/hiprtc.h>
        int main(int count, const char **args) {
          hiprtcProgram program;
          const char *text = \"#define STEP 1\", *name = \"step.h\";
          const char *source = \"#include <step.h>\\n__global__ void bump(int *value) { *value += STEP; }\";
          return hiprtcCreateProgram(&program, source, \"bump.hip\", 1, &text, &name) || hiprtcCompileProgram(program, count - 1, args + 1);
        }");
    build(&p, "compile");
    for (option, extension, contents) in
        [("--save-temps", "s", "s_endpgm"), ("-fsave-optimization-record", "yaml", "bump")]
    {
        p.run(&format!("compile --offload-arch=gfx906 {option}"));
        let mut files = files_under(&p.path(""))
            .into_iter()
            .filter(|file| file.extension() == Some(extension.as_ref()));
        assert!(files.any(|file| holds(&p.read(file), contents)), "{option}");
    }
    p.assert_tmp_is_empty();
}

#[test]
#[ignore = "needs clang 23"]
fn on_clang_23_and_in_place_of_rocm_6_and_7() {
    let p = project();
    p.write("k.cu", KERNELS);
    let names = p.run("nm -D --defined-only -j prefix/lib/fatcc/libhiprtc.so").stdout;
    let theirs = p.run("nm -D --defined-only -j /usr/lib/x86_64-linux-gnu/libhiprtc.so.6").stdout;
    assert_eq!(names, theirs);
    // ROCm 7 has the same functions under a new name. These ones fail.
    p.write(
        "seven.c",
        names.lines().map(|name| format!("int {name}() {{ return 1; }}\n")).collect::<String>(),
    );
    p.run("gcc -shared -fPIC seven.c -Wl,-soname,libhiprtc.so.7 -o libhiprtc.so.7");
    p.run("gcc -D__HIP_PLATFORM_AMD__ compile.c libhiprtc.so.7 -Wl,-rpath,.,--enable-new-dtags -o seven");
    p.run("gcc -D__HIP_PLATFORM_AMD__ compile.c -lamdhip64 -o six");
    let (folder, library) = (p.path("prefix/lib/fatcc"), p.path("prefix/lib/fatcc/libhiprtc.so"));
    for (program, variable, value) in [
        ("seven", "LD_LIBRARY_PATH", &folder),
        ("seven", "LD_PRELOAD", &library),
        ("six", "LD_PRELOAD", &library),
    ] {
        let command = p
            .command(p.path(program))
            .args("k.cu k.co --offload-arch=gfx1100")
            .env(variable, value);
        Toolchain::release(23).chosen(command).ok();
        assert!(
            holds(&p.read("k.co"), "clang version 23")
                && kernels_of(&p.read("k.co")).contains(&"math".into())
        );
        p.run("rm k.co");
    }
}

#[test]
fn a_warning_of_the_back_end_keeps_its_place_with_debug_information() {
    let p = project();
    build(&p, "compile");
    p.write("k.cu", LOOP_THAT_WARNS);
    let compile = || p.command(p.path("compile")).args("k.cu k.co --offload-arch=gfx906 -g");
    let plain = compile().env("FATCC_CACHE", "0").ok();
    plain.says(&["k.cu:3:1: warning: loop not unrolled"]);
    assert_eq!(compile().ok().stderr, plain.stderr);
}
