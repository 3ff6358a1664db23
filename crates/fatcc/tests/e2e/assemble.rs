//! `fatcc assemble` and `hc-kernel-assemble`.

use crate::support::*;

const DEVICE: &str = "-nogpuinc -nogpulib -O2 --cuda-device-only";

/// With `k.bc` for gfx906, and `host.o`, whose program writes out the bytes between two symbols.
fn project(stem: &str) -> Project {
    let p = Project::new();
    p.fatcc(&format!("{DEVICE} --offload-arch=gfx906 -emit-llvm -c k.hip -o k.bc")).ok();
    let host = r#"#include <stdio.h>
        extern char _binary_STEM_start[], _binary_STEM_end[];
        int main() { return !fwrite(_binary_STEM_start, _binary_STEM_end - _binary_STEM_start, 1, fopen("found", "w")); }"#;
    p.write("host.c", host.replace("STEM", stem)).run("gcc -c host.c");
    p
}

fn embedded(p: &Project, objects: &str) -> Vec<u8> {
    p.run(&format!("gcc -Wl,--fatal-warnings {objects} -o app"));
    p.run("app");
    p.read("found")
}

#[test]
fn bitcode_is_kept_as_ir() {
    let p = project("k_bc");
    p.fatcc("assemble k.bc -o kernel.o").ok();
    assert_eq!(section(&p.read("kernel.o"), ".kernel_ir"), Some(p.read("k.bc")));
    assert_eq!(embedded(&p, "host.o kernel.o"), p.read("k.bc"));
    p.fatcc("assemble k.bc --host host.o -o both.o").ok();
    assert_eq!(embedded(&p, "both.o"), p.read("k.bc"));
}

#[test]
fn every_kind_of_input_is_finalised_for_its_targets() {
    let p = project("kernel_bundle");
    p.fatcc(&format!("{DEVICE} --offload-arch=gfx1030 -S k.hip -o k.s")).ok();
    p.fatcc(&format!("{DEVICE} --offload-arch=gfx1010 -S -emit-llvm k.hip -o k.ll")).ok();
    p.fatcc(&format!("{DEVICE} --offload-arch=gfx803 --genco k.hip -o k.co")).ok();
    p.write("k.ll", format!("\u{feff}{}", p.text("k.ll").replace('\n', "\r\n")));
    p.fatcc("assemble k.bc k.s k.ll k.co --host host.o -o both.o").ok();
    let bundle = embedded(&p, "both.o");
    assert_eq!(targets_of(&bundle), ["gfx1010", "gfx1030", "gfx803", "gfx906"]);
    for (target, code) in code_objects(&bundle) {
        assert_eq!(kernels_of(&runtimes_choice(&bundle, &target).unwrap()), ["store"]);
        assert!(holds(&code, format!("amdhsa--{target}")));
    }
    p.fatcc("assemble k.bc --offload-arch=gfx1030 -o x.o")
        .fails(&["no input has code for gfx1030"]);
    p.write("bad.s", "s_nonsense\n")
        .fatcc("assemble bad.s --offload-arch=gfx906 -o x.o")
        .fails(&["bad.s:1"]);
    p.fatcc("assemble bad.s -o x.o").fails(&["--offload-arch"]);
    p.fatcc("assemble host.o -o x.o").fails(&["host.o", "not for an AMD GPU"]);
    assert!(!p.has("x.o"));
    p.assert_tmp_is_empty();
}

#[test]
fn ir_for_no_gpu_in_particular_gets_the_device_libraries() {
    let p = Project::new();
    let source = "float __ocml_sin_f32(float); kernel void wave(global float *p) { *p = __ocml_sin_f32(*p); }";
    p.write("k.cl", source)
        .clang("-target amdgcn-amd-amdhsa -nogpulib -emit-llvm -c k.cl -o k.bc")
        .ok();
    p.fatcc("assemble k.bc --offload-arch=gfx906,gfx1030,gfx906 -o k.o").ok();
    let codes = code_objects(&section(&p.read("k.o"), ".kernel").unwrap());
    assert!(codes.len() == 2 && codes.values().all(|code| kernels_of(code) == ["wave"]));
}

#[test]
fn edited_assembly_becomes_a_program() {
    let p = Project::new().with_runtime();
    p.write("k.hip", kernel("int main() {}", "0x1234567"))
        .write("other.hip", named_kernel("other", "", "2"));
    for name in ["k", "other"] {
        p.fatcc(&format!("{BARE} --cuda-host-only -c {name}.hip")).ok();
        p.fatcc(&format!("{DEVICE} --offload-arch=gfx906 -S {name}.hip -o {name}.s")).ok();
        p.fatcc(&format!("assemble {name}.s --host {name}.o -o {name}.o")).ok();
    }
    p.write("k.s", p.text("k.s").replace("0x1234567", "0x7654321"));
    p.fatcc("assemble k.s --host k.o --link -o app -- other.o runtime.o").ok();
    assert_eq!(p.kernels_for("app", "gfx906"), ["other", "store"]);
    assert!(holds(&p.registered("app").concat(), 0x7654321u32.to_le_bytes()));
    p.fatcc("assemble other.s --host k.o -o x.o").fails(&["has the kernel store"]);
    p.fatcc(&format!("{BARE} --genco --offload-compress k.hip -o packed")).ok();
    p.fatcc(&format!("{BARE} -fgpu-rdc -c k.hip -o relocatable.o")).ok();
    for input in ["packed", "relocatable.o"] {
        p.fatcc(&format!("assemble {input} --host k.o -o x.o")).ok();
        assert_eq!(targets_of(&p.read("x.o")), ["gfx1030", "gfx906"]);
    }
    p.fatcc("assemble k.s --host runtime.o --hip -o x.o").fails(&["--cuda-host-only"]);
}

#[test]
fn the_scripts_arguments_and_variables() {
    let p = project("kernel_bundle");
    let script = |args: &str| p.called("hc-kernel-assemble", args);
    script("k.bc host.o --amdgpu-target=gfx906").env("KMDUMPLLVM", "1").ok();
    assert!(symbols(&p.read("host.o")).contains(&"_binary_k_bc_bc_end".into()));
    assert!(p.text("dump.kernel_input.ll").contains("@store(") && p.has("host.o.kernel_input.ll"));

    script("k.bc host.o --amdgpu-target=gfx906 --amdgpu-target=gfx90a --early_finalize").ok();
    assert_eq!(targets_of(&embedded(&p, "host.o")), ["gfx906", "gfx90a"]);
    assert!(holds(&code_objects(&p.read("found"))["gfx90a"], "amdhsa--gfx90a"));
    assert!(
        section(&p.read("host.o"), ".kernel_ir").is_none()
            && !symbols(&p.read("host.o")).concat().contains("k_bc")
    );

    let variables = [
        ("AMDGPU_OBJ_CODEGEN", "1"),
        ("HCC_EXTRA_GPU_ARCH", "gfx900"),
        ("HC_REPLACE_GPU_FE_LLVM", "k.bc"),
        ("KMDBSCRIPT", "1"),
    ];
    let command = variables
        .iter()
        .fold(script("missing.bc host.o --amdgpu-func-calls"), |command, (name, value)| {
            command.env(name, value)
        });
    command.ok().says(&["k.bc", "-plugin-opt=mcpu=gfx900"]).counts("early-inline", 0);
    assert_eq!(targets_of(&embedded(&p, "host.o")), ["gfx900"]);

    let before = p.read("host.o");
    p.write("cut.bc", &p.read("k.bc")[..200]);
    script("cut.bc host.o").fails(&["cut.bc", "truncated"]);
    script("k.bc host.o --early-finalize").fails(&["--amdgpu-target"]);
    script("k.bc host.o --early-finalize --amdgpu-target=gfx9o6").fails(&["gfx906"]);
    script("k.bc host.o --fast").fails(&["--fast"]);
    assert!(p.read("host.o") == before);
    p.write("clash.c", "int _binary_k_bc_bc_start = 1;").run("gcc -c clash.c");
    script("k.bc clash.o").fails(&["_binary_k_bc_bc_start is defined already"]);
}

#[test]
fn bitcode_for_one_setting_of_xnack_is_not_passed_off_for_both() {
    let p = Project::new();
    p.fatcc("-nogpuinc -nogpulib -O2 --offload-arch=gfx90a:xnack- --cuda-device-only --no-gpu-bundle-output -emit-llvm -c k.hip -o k.bc").ok();
    p.fatcc("assemble k.bc --offload-arch=gfx90a -o k.o").ok();
    p.fatcc("extract k.o -o code").ok();
    let code = &files_under(&p.path("code"))[0];
    p.fatcc("inspect --gpu gfx90a:xnack+").arg(code).ok();
}
