//! The commands that Makefiles and CMake really send.

use crate::support::*;

const MAIN: &str = "int answer(); int main() { return answer() - 42; }";
const ANSWER: &str = "int answer() { return 42; }";

#[test]
fn from_makefiles() {
    let p = Project::new().with_runtime();
    let hipcc = |args: &str| {
        p.called("hipcc", &format!("-nogpuinc {args}")).env("HCC_AMDGPU_TARGET", "gfx90a").ok()
    };
    let kernels = || p.kernels_for("exe", "gfx90a");
    p.write("main.hip", named_kernel("main_kernel", MAIN, "1")).write("glad.cpp", ANSWER);
    p.write("lib.hip", named_kernel("lib_kernel", ANSWER, "2"));

    hipcc("-o exe main.hip glad.cpp runtime.o -ldl");
    assert_eq!(kernels(), ["main_kernel"]);
    hipcc("-c -fgpu-rdc -o lib.o lib.hip");
    p.run("ar rcs libX.a lib.o");
    hipcc("-fgpu-rdc -o exe libX.a main.hip runtime.o");
    assert_eq!(kernels(), ["lib_kernel", "main_kernel"]);
    hipcc("--emit-static-lib -fPIC -o libY.a lib.hip");
    p.write("main.cpp", MAIN).run("g++ main.cpp libY.a runtime.o -o exe");
    assert_eq!(kernels(), ["lib_kernel"]);
    hipcc("--genco -o module.co lib.hip");
    assert_eq!(targets_of(&p.read("module.co")), ["gfx90a"]);

    hipcc("-c --cuda-host-only main.hip");
    hipcc("--cuda-device-only -c -emit-llvm --offload-arch=gfx90a -o x.bc main.hip");
    hipcc("--cuda-device-only -S --offload-arch=gfx90a -o x.s main.hip");
    hipcc("--cuda-device-only -S -emit-llvm --offload-arch=gfx90a -o x.ll main.hip");
    for (input, output) in [("x.s", "s.o"), ("x.ll", "ll.o")] {
        p.called("clang", &format!("-target amdgcn-amd-amdhsa -mcpu=gfx90a -o {output} {input}"))
            .ok();
    }
    for code in ["x.bc", "s.o", "ll.o"] {
        p.fatcc(&format!("assemble {code} --host main.o --link -o exe -- libY.a runtime.o")).ok();
        assert_eq!(kernels(), ["lib_kernel", "main_kernel"]);
    }
}

#[test]
fn from_cmake() {
    let p = Project::new().with_runtime();
    p.write("src", kernel(&format!("{ANSWER} {MAIN}"), "1"));
    let runtime = "/usr/lib/x86_64-linux-gnu/libamdhip64.so";
    for name in ["fatcc", "clang++"] {
        let cc = |args: &str| p.called(name, args).ok();
        cc(
            "-nogpuinc -D__HIP_ROCclr__=1 -std=c++17 --offload-arch=gfx90a -MD -MT o -MF d -o o -x hip -c src",
        );
        assert!(p.text("d").starts_with("o: src"));
        cc(&format!(
            "--offload-arch=gfx90a --hip-link -unwindlib=libgcc -Xlinker --dependency-file=f o runtime.o -o exe {runtime}"
        ));
        assert_eq!(p.kernels_for("exe", "gfx90a"), ["store"]);
        cc(&format!("o runtime.o -o exe {runtime}"));
        assert_eq!(p.kernels_for("exe", "gfx90a"), ["store"]);

        cc("--version").says(&["clang version"]);
        p.write("id.hip", "int main() {}");
        cc("-nogpuinc -v id.hip").says(&[" -target-cpu gfx", "ld\" ", "-lamdhip64"]);
        assert!(p.has("a.out"));
        cc("-v -print-targets").says(&["Found HIP installation: /usr,"]);
        let library = cc("-print-libgcc-file-name --rtlib=compiler-rt");
        assert!(library.stdout.contains("builtins") && library.stderr.is_empty());
        cc("-nogpuinc --cuda-host-only -v -x hip -c id.hip");
        cc("-nogpuinc -parallel-jobs=1 -x c++ -x hip -c id.hip");
        assert!(std::path::Path::new(cc("-print-resource-dir").stdout.trim()).is_dir());
        cc("-E -x c++-header gpu.h -o -").says(&["struct dim3"]);
    }
    let clang = toolchain().bin.join("clang++");
    let remarks = format!("{BARE} -Rpass-analysis=kernel-resource-usage --save-temps -c k.hip");
    p.run(&format!("ccache {FATCC} {} {remarks}", clang.display()));
    assert_eq!(targets_of(&p.read("k.o")), ["gfx1030", "gfx906"]);
}

#[test]
fn from_meson() {
    let p = Project::new();
    p.write("meson.build", "project('p', 'cpp')\nstatic_library('saxpy', 'saxpy.cpp', cpp_args: '--offload-arch=gfx90a')\n").write("saxpy.cpp", SAXPY);
    p.command("meson").args("setup --buildtype=release build").env("CXX", FATCC).ok();
    p.command("meson")
        .args("compile -C build")
        .env("FATCC_EXPLAIN", "1")
        .ok()
        .says(&["saxpy.cpp: miss"]);
    p.fatcc("inspect build/libsaxpy.a --gpu gfx90a").ok();
}
