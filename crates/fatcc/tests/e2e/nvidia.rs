//! NVIDIA's GPUs, with clang's CUDA mode as the judge.

use std::path::{Path, PathBuf};

use crate::support::*;

const TARGETS: &str = "--offload-arch=sm_80 --offload-arch=sm_90";

/// What `scripts/test-toolchains` has downloaded.
fn download(name: &str) -> PathBuf {
    let path = Path::new(FATCC).ancestors().nth(2).unwrap().join("downloads").join(name);
    assert!(path.exists(), "{} is missing; scripts/test-toolchains downloads it", path.display());
    path
}

/// With the examples, and the toolkit in NVIDIA's layout as `toolkit`.
fn project() -> Project {
    let p = Project::new();
    p.command("cp")
        .arg("-r")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/."))
        .arg(".")
        .ok();
    for (name, target) in [
        ("bin/nvcc", "bin/nvcc"),
        ("bin/nvlink", "bin/nvlink"),
        ("bin/nvdisasm", "bin/nvdisasm"),
        ("bin/ptxas", "bin/ptxas"),
        ("bin/fatbinary", "bin/fatbinary"),
        ("nvvm", "nvvm"),
        ("include", "targets/x86_64-linux/include"),
        ("lib64", "targets/x86_64-linux/lib"),
    ] {
        p.link(&format!("toolkit/{name}"), download("cuda").join(target));
    }
    p.write(
        "toolkit/bin/nvcc.profile",
        "TOP = $(_HERE_)/..\nNVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice\n",
    );
    p
}

fn with_cuda(p: &Project, command: Cmd) -> Cmd {
    command.env("CUDA_PATH", p.path("toolkit")).env("HIP_PATH", download("hip-nvidia/usr"))
}

fn clang_options(p: &Project) -> String {
    format!(
        "--cuda-path={} -Wno-unknown-cuda-version -isystem {}",
        p.path("toolkit").display(),
        download("hip-nvidia/usr/include").display()
    )
}

#[test]
#[ignore = "needs the CUDA toolkit"]
fn objects_are_clangs_through_every_shortcut() {
    let p = project();
    let newest = Toolchain::all().pop().unwrap();
    p.write("constant.h", format!("{}/*{}*/", p.text("constant.h"), " ".repeat(300_000)));
    let same = |name: &str, targets: &str| {
        let args = format!("{targets} -O3 -cuid=test -c {name}.hip -o");
        let reference = format!(
            "-x cuda {} -D__HIP_PLATFORM_NVIDIA__= --no-cuda-include-ptx=all --cuda-include-ptx=sm_90 {args} clang.o",
            clang_options(&p)
        );
        newest.tool(&p, "clang++").args(&reference).ok();
        let run = with_cuda(&p, p.fatcc(&args)).arg("k.o").explained().ok();
        assert!(p.read("k.o") == p.read("clang.o"), "{name}\n{}", run.stderr);
        run
    };
    same("matrix_product", TARGETS).counts("snapshot: used up to", 3).counts("from the text", 0);
    p.write("matrix_product.hip", p.text("matrix_product.hip") + "int host() { return 1; }\n");
    same("matrix_product", TARGETS)
        .counts("back end: hit", 2)
        .counts("ptxas: hit", 2)
        .counts("fatbinary: hit", 1);
    same("constant", "--offload-arch=sm_90");
    p.write("constant.hip", p.text("constant.hip") + "int host() { return 1; }\n");
    same("constant", "--offload-arch=sm_90");
}

#[test]
#[ignore = "needs the CUDA toolkit"]
fn the_examples_link_and_say_what_they_run_on() {
    let p = project();
    for sources in [
        "saxpy.hip",
        "reduction.hip",
        "histogram.hip",
        "matrix_product.hip",
        "constant.hip",
        "two_files.hip two_files_double.hip",
    ] {
        with_cuda(&p, p.fatcc(&format!("{TARGETS} {sources} -o app"))).ok().counts("warning", 0);
    }
    p.fatcc("inspect --kernels app").ok().says(&[
        "2 bundles",
        "sm_80",
        "compute_90",
        "PTX",
        "change(int*)",
    ]);
    for (gpu, chosen) in [("sm_86", "sm_80"), ("sm_90", "sm_90"), ("sm_120", "compute_90")] {
        p.fatcc(&format!("inspect app --gpu {gpu}")).ok().says(&[&format!("takes {chosen}")]);
    }
    p.fatcc("inspect app --gpu sm_75").fails(&["cannot"]);
    with_cuda(&p, p.fatcc(&format!("{TARGETS} -c saxpy.hip"))).ok();
    with_cuda(&p, p.fatcc("saxpy.o -o app")).ok();
    p.assert_tmp_is_empty();
}

#[test]
#[ignore = "needs the CUDA toolkit"]
fn toolkits_are_found_and_mistakes_are_explained() {
    let p = project();
    p.write("k.cu", "__global__ void k() {}\nint main() {}");
    p.link("venv/lib/python3.13/site-packages/nvidia/cu13", p.path("toolkit"));
    for (name, prefix) in [
        ("CONDA_PREFIX", download("cuda")),
        ("VIRTUAL_ENV", p.path("venv")),
        ("CUDA_PATH", download("cuda")),
    ] {
        p.fatcc("-### k.cu")
            .env("HIP_PLATFORM", "nvidia")
            .env(name, prefix)
            .ok()
            .says(&["ptxas", "cudart_static"]);
    }
    p.fatcc("--offload-arch=sm_80 k.cu")
        .arg(format!("--cuda-path={}", download("cuda").display()))
        .ok();
    let rdc = with_cuda(&p, p.fatcc("--offload-arch=sm_80 -fgpu-rdc k.cu")).explained().ok();
    rdc.says(&["left to clang: relocatable CUDA code"]);

    p.fatcc("--offload-arch=sm_80,gfx90a -c k.cu").fails(&["gfx90a and sm_80", "build once for"]);
    p.fatcc("--offload-arch=sm_80 --cuda-path=none -c k.cu")
        .fails(&["none: has no bin/ptxas", "CUDA_PATH"]);
    with_cuda(&p, p.fatcc("--offload-arch=sm_1 -c k.cu")).fails(&["cannot compile for 'sm_1'"]);
    with_cuda(&p, p.fatcc("--offload-arch=sm_80 -c saxpy.hip"))
        .env("HIP_PATH", "/usr")
        .fails(&["do not fit the toolkit", "HIP_PATH"]);

    let on_nvidia = |command| with_cuda(&p, command).env("HIP_PLATFORM", "nvidia").ok();
    assert_eq!(on_nvidia(p.called("hipconfig", "-P -r")).stdout, "nvidiacuda");
    on_nvidia(p.fatcc("doctor")).says(&["NVIDIA", "compiles and links"]);
}

#[test]
#[ignore = "needs the CUDA toolkit"]
fn cmake_by_the_package_and_by_the_launcher() {
    let p = project();
    p.fatcc("install prefix").ok();
    let build = |lists: &str, args: &str| {
        p.write("CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.21)\n{lists}"));
        with_cuda(&p, p.command("cmake")).args(&format!("-S . -B b --fresh -G Ninja {args}")).ok();
        with_cuda(&p, p.command("cmake"))
            .args("--build b")
            .explained()
            .ok()
            .says(&["[sm_90]: ptxas: "]);
        p.fatcc("inspect b/app --gpu sm_90").ok();
    };
    p.run("cp saxpy.hip saxpy.cpp");
    let package = "project(demo CXX)\nfind_package(hip REQUIRED)\nadd_executable(app saxpy.cpp)\ntarget_link_libraries(app hip::device)";
    build(
        package,
        &format!(
            "-DCMAKE_CXX_COMPILER={FATCC} -DGPU_TARGETS=sm_90 -DCMAKE_PREFIX_PATH={}",
            p.path("prefix").display()
        ),
    );

    p.write("k.cu", "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }");
    let clang = Toolchain::all().pop().unwrap().bin.join("clang++");
    let compiler = format!(
        "-DCMAKE_CUDA_COMPILER={} -DCUDAToolkit_ROOT={}",
        clang.display(),
        p.path("toolkit").display()
    );
    build(
        "project(demo CUDA)\nadd_executable(app k.cu)",
        &format!("{compiler} -DCMAKE_CUDA_COMPILER_LAUNCHER={FATCC} -DCMAKE_CUDA_ARCHITECTURES=90"),
    );
}

#[test]
#[ignore = "needs the CUDA toolkit"]
fn fatccs_own_options_bring_no_warning() {
    let p = project();
    p.write("k.cu", "__global__ void k() {}");
    for mode in ["-fgpu-rdc -c", "--genco", "-E", "-fsyntax-only", "--cuda-host-only -c"] {
        with_cuda(&p, p.fatcc(&format!("--offload-arch=sm_80 -Werror {mode} k.cu -o out"))).ok();
    }
}

#[test]
#[ignore = "needs the CUDA toolkit"]
fn genco_writes_a_fat_binary() {
    let p = project();
    p.write("k.cu", "__global__ void k() {}");
    with_cuda(&p, p.fatcc(&format!("{TARGETS} --genco k.cu"))).ok();
    assert!(p.read("k.fatbin").starts_with(&0xba55_ed50_u32.to_le_bytes()));
    p.fatcc("inspect k.fatbin --gpu sm_120").ok();
    p.fatcc("inspect k.fatbin").ok().says(&["sm_80", "sm_90"]);
}

#[test]
#[ignore = "needs the CUDA toolkit"]
fn nvccs_options_are_translated_or_refused() {
    let p = project();
    let host_only = "#if defined(__CUDA_ARCH__) == defined(__FAST_MATH__)\n#error\n#endif\n";
    p.write("k.cu", format!("{host_only}__global__ void k(float *x) {{ *x = x[1] / x[2] ; }}"));
    let fatcc =
        |args: &str| with_cuda(&p, p.fatcc(&format!("{args} -Xcompiler -ffast-math,-O1 k.cu")));
    let codes =
        "-gencode arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_90,code=sm_90";
    fatcc(&format!("{codes} --expt-relaxed-constexpr -lineinfo -Xcompiler=-fPIC -c"))
        .ok()
        .counts("warning", 0);
    p.fatcc("inspect k.o").ok().says(&["sm_80", "compute_80", "sm_90"]);
    for (option, division) in
        [("-ftz=false", "div.rn.f32"), ("--use_fast_math", "div.approx.ftz.f32")]
    {
        fatcc(&format!("-arch=sm_86 {option} -ptx -o k.ptx")).ok();
        let ptx = p.text("k.ptx");
        assert!(
            ptx.contains(division)
                && ptx.contains(".target sm_86")
                && !ptx.contains("__local_depot"),
            "{ptx}"
        );
    }
    fatcc("-arch sm_90 -maxrregcount 32 -Xptxas -v -c").ok().says(&["registers"]);
    fatcc("-ccbin g++ -c")
        .env("HIP_PLATFORM", "nvidia")
        .fails(&["nvcc's option -ccbin", "FATCC_CLANG"]);
}

#[test]
#[ignore = "needs the CUDA toolkit"]
fn cubins_are_disassembled() {
    let p = project();
    p.write("k.cu", "__global__ void first(int *p) { *p = 0x1234; } __global__ void second() {}");
    with_cuda(&p, p.fatcc("--offload-arch=sm_80 -c k.cu")).ok();
    let run = with_cuda(&p, p.fatcc("inspect k.o --disassemble --filter first")).ok();
    assert_eq!(run.says(&["sm_80: first(int*)", "0x1234"]).stdout.matches("EXIT").count(), 1);
}
