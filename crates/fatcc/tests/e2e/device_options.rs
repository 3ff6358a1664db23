//! Each option that steers device code has clang's effect, and an entry of its own in the cache.

use std::collections::HashSet;

use crate::support::*;

const SOURCE: &str = r#"#include "gpu.h"
extern "C" __device__ float __ocml_sqrt_f32(float), __ocml_sin_f32(float);
__device__ __attribute__((noinline)) float scale(float x) { return x * FACTOR; }
int host() { return FACTOR; }
extern "C" __global__ void k(float *p) { *p = __ocml_sqrt_f32(scale(p[1])) / __ocml_sin_f32(p[2]) + 0.0f; }
"#;
const BASE: &str = "-nogpuinc -O2 --offload-arch=gfx1030 -DFACTOR=3 -Wno-macro-redefined k.hip";

#[test]
fn options_for_the_device_pass() {
    let p = Project::new();
    p.write("k.hip", SOURCE);
    let mut seen = HashSet::new();
    for options in [
        "",
        "-fgpu-flush-denormals-to-zero",
        "-ffast-math",
        "-ffinite-math-only",
        "-funsafe-math-optimizations",
        "-fno-hip-fp32-correctly-rounded-divide-sqrt",
        "-mwavefrontsize64",
        "--gpu-max-threads-per-block=256",
        "-fvisibility=protected",
        "-Xarch_device -DFACTOR=5",
        "-Xarch_host -DFACTOR=5",
    ] {
        p.same_as_clang(&format!("{BASE} {options}")).says(&["pass: miss"]);
        assert!(seen.insert(p.read("k.o")), "{options} has no effect");
    }
    p.fatcc(&format!("{BASE} -nogpulib -c")).fails(&["__ocml_s"]);
}

#[test]
fn the_users_own_device_libraries() {
    let p = Project::new();
    p.write("k.hip", kernel("extern \"C\" __device__ int value();", "value()"));
    let library = |path: &str, text: &str| {
        p.write("library.c", text).write(path, "");
        p.clang(&format!(
            "-x c -target amdgcn-amd-amdhsa -nogpulib -O2 -emit-llvm -c library.c -o {path}"
        ))
        .ok();
    };
    let mut seen = HashSet::new();
    let mut build = |options: &str, variable: &str| {
        let args = format!("-nogpuinc -O2 --offload-arch=gfx906 k.hip {options}");
        p.same_as_clang_with(&args, |command| command.env("HIP_DEVICE_LIB_PATH", variable))
            .says(&["[gfx906]: pass: miss"]);
        assert!(seen.insert(p.read("k.o")), "{options} {variable}");
    };
    for (number, path) in ["a/own.bc", "b/own.bc", "a/other.bc", "c/own.bc"].into_iter().enumerate()
    {
        library(path, &format!("int value(void) {{ return {number}; }}"));
    }
    build("--hip-device-lib-path=a --hip-device-lib=own.bc", "");
    build("--hip-device-lib-path=b --hip-device-lib=own.bc", "");
    build("--hip-device-lib-path=a --hip-device-lib=other.bc", "");
    build("--hip-device-lib=own.bc", "c");
    for number in [7, 8] {
        library("probe.bc", &format!("int value(void) {{ return {number}; }}"));
        build("--gpu-instrument-lib=probe.bc", "");
    }
}

#[test]
fn the_address_sanitizer_for_the_gpu() {
    let p = Project::new();
    let args = "-nogpuinc -O1 --offload-arch=gfx90a:xnack+ -fsanitize=address k.hip";
    for (option, is_checked) in [("-fgpu-sanitize", true), ("-fno-gpu-sanitize", false)] {
        p.same_as_clang(&format!("{args} {option}")).says(&["[gfx90a:xnack+]: pass: miss"]);
        assert_eq!(holds(&code_objects(&p.read("k.o"))["gfx90a:xnack+"], "asan"), is_checked);
    }
}

#[test]
fn hardening_protects_the_host_and_spares_the_device() {
    let p = Project::new();
    p.write(
        "k.hip",
        r#"#include <hip/hip_runtime.h>
        #include <array>
        #include <cstring>
        extern "C" __global__ void pick(int *p, int n) {
          std::array<int, 64> window;
          for (int i = 0; i < 64; i++) window[i] = p[i];
          printf("%d\n", window[n]);
        }
        void consume(char *);
        void host(char *from) { char text[128]; strcpy(text, from); consume(text); }"#,
    );
    let hardening = "-fstack-protector-strong -fstack-clash-protection -fcf-protection=full \
        -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=2 -D _GLIBCXX_ASSERTIONS -Wformat -Werror";
    p.fatcc(&format!("-std=c++17 -O2 --offload-arch=gfx906 {hardening} -c k.hip")).ok();
    assert_eq!(kernels_of(&code_objects(&p.read("k.o"))["gfx906"]), ["pick"]);
    p.run("readelf -snW k.o").says(&["__stack_chk_fail", "__strcpy_chk", "IBT"]);
}
