//! `fatcc opencl` and `cl_offline_compiler`.

use std::collections::BTreeSet;

use crate::support::*;

const DEVICE: &str = "# a comment\nCL_DEVICE_ADDRESS_BITS=64\nCL_DEVICE_EXTENSIONS=\"cl_khr_byte_addressable_store cl_khr_fp64 cl_vendor_own\"
CL_DEVICE_IL_VERSION=\"SPIR-V_1.0 SPIR-V_1.1\"\nCL_DEVICE_VERSION=\"OpenCL 3.1 $(touch run)\"\nCL_DEVICE_IMAGE_SUPPORT=0\nCL_DEVICE_NAME=\"a \"b\"\"\n";
const CTS: &str = "--mode=spir-v --source=k.cl --output=k.spv --cl-device-info=device";

/// LLVM's optimiser would give it integers of 3 and 33 bits.
const ORDINARY: &str = "inline uint twice(uint x) { return 2 * x; }
kernel void odd(global uint *result, uint count) {
  uint sum = 0;
  for (uint i = 0; i < count; i++) sum += i;
  switch (count % 8) { case 1: result[1] += sum; break; case 4: result[2] *= 5; break; case 7: result[3] ^= twice(sum); }
}";

fn project(source: &str) -> Project {
    let p = Project::new();
    p.write("device", DEVICE).write("k.cl", source);
    p
}

/// Every clang that has a translator.
fn clangs() -> Vec<String> {
    let has_translator =
        |version: &u32| std::path::Path::new(&format!("/usr/bin/llvm-spirv-{version}")).exists();
    let clangs: Vec<_> =
        (15..=22).filter(has_translator).map(|version| format!("clang-{version}")).collect();
    assert!(!clangs.is_empty(), "llvm-spirv is not installed");
    clangs
}

fn valid_text(p: &Project) -> String {
    p.run("spirv-val k.spv");
    p.run("spirv-dis k.spv").stdout
}

#[test]
fn every_language_gives_valid_spirv_for_the_device() {
    let p = project(ORDINARY);
    for clang in clangs() {
        for standard in [
            "CL1.0",
            "CL1.1",
            "CL1.2",
            "CL2.0",
            "CL3.0",
            "CL3.1",
            "CLC++1.0",
            "CLC++2021",
            "CL1.2 -cl-opt-disable",
            "CL1.2 -g",
        ] {
            p.called("cl_offline_compiler", &format!("{CTS} -- -cl-std={standard} -w"))
                .env("FATCC_CLANG", &clang)
                .ok();
            let text = valid_text(&p);
            assert!(
                text.contains("Physical64")
                    && text.contains("\"result\"")
                    && !text.contains("twice\" Import"),
                "{clang} {standard}"
            );
            assert!(
                ["1.0", "1.1"].contains(
                    &p.fatcc("inspect --json k.spv").ok().json()[0]["spirv"]["version"]
                        .as_str()
                        .unwrap()
                )
            );
        }
    }
    p.write("device", DEVICE.replace("=64", "=32").replace("3.1", "1.1"))
        .fatcc(&format!("opencl {CTS}"))
        .ok();
    assert!(valid_text(&p).contains("Physical32") && !p.has("run"));
    p.fatcc("inspect k.spv").ok().says(&["SPIR-V 1.", "Addresses", "Kernels", "odd"]);
    p.fatcc(&format!("opencl {CTS} -- -cl-std=CL2.0")).fails(&["newer than the device"]);
    p.assert_tmp_is_empty();
}

#[test]
fn a_kernel_sees_exactly_the_devices_macros() {
    let names = "cl_khr_fp64 cl_khr_fp16 cl_vendor_own cl_khr_subgroup_ballot cl_ext_float_atomics cl_khr_depth_images cl_intel_subgroups \
        __opencl_c_fp64 __opencl_c_images __opencl_c_atomic_scope_device __opencl_c_work_group_collective_functions __opencl_c_pipes \
        __opencl_c_generic_address_space __opencl_c_integer_dot_product_input_4x8bit __IMAGE_SUPPORT__ __FAST_RELAXED_MATH__";
    let probes: String = names
        .split(' ')
        .map(|name| format!("#ifdef {name}\nkernel void has_{name}() {{}}\n#endif\n"))
        .collect();
    let p = project(&format!(
        "{probes}#if __OPENCL_VERSION__ != 310 || __OPENCL_C_VERSION__ != STANDARD\n#error\n#endif\n"
    ));
    for clang in clangs() {
        let seen = |args: &str| -> BTreeSet<String> {
            p.fatcc(&format!("opencl {CTS} {args}"))
                .env("FATCC_CLANG", &clang)
                .ok()
                .counts("warning", 0);
            let report = p.fatcc("inspect --json k.spv").ok().json();
            report[0]["spirv"]["kernels"]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| name.as_str().unwrap()[4..].into())
                .collect()
        };
        let set = |more: &str| -> BTreeSet<String> {
            format!("cl_khr_fp64 cl_vendor_own {more}").split_whitespace().map(Into::into).collect()
        };
        assert_eq!(seen("-- -DSTANDARD=120"), set(""), "{clang}");
        assert_eq!(seen("-- -cl-std=CL3.1 -DSTANDARD=310"), set("__opencl_c_fp64"), "{clang}");
        let options = "--features=generic_address_space,__opencl_c_atomic_scope_device -- -cl-std=CL3.0 -DSTANDARD=300 -cl-fp16-enable \
            -cl-fast-relaxed-math -cl-no-subgroup-ifp -cl-zero-init-local-mem-vars";
        let more = "__opencl_c_fp64 __opencl_c_generic_address_space __opencl_c_atomic_scope_device cl_khr_fp16 __FAST_RELAXED_MATH__";
        assert_eq!(seen(options), set(more), "{clang}");
    }
}

#[test]
fn all_forms_of_the_command_and_of_the_file_agree() {
    let p = project("#include \"k.h\"\nkernel void k(global TYPE *p) { *p = VALUE; }");
    p.write("my headers/k.h", "#define VALUE 1\n");
    let result = |command: Cmd| {
        p.write("k.spv", "old");
        command.ok();
        p.read("k.spv")
    };
    let apart =
        |command: Cmd| command.arg("--").arg("-DTYPE=unsigned int").arg("-I").arg("my headers");
    let expected = result(apart(p.called("cl_offline_compiler.sh", CTS)));
    let together = " -D TYPE=unsigned int  -I \"my headers\"";
    assert!(
        expected
            == result(
                p.fatcc("opencl --source k.cl --output k.spv --cl-device-info device --")
                    .arg(together)
            )
    );
    p.write(
        "device",
        format!("\u{feff}{}\r\nOTHER=1", DEVICE.replace('=', " = ").replace('\n', "\r\n\r\n")),
    );
    apart(p.fatcc(&format!("opencl {CTS}"))).explained().ok().counts("pass: hit", 1);
    p.write("my headers/k.h", "#define VALUE 2\n");
    assert!(expected != result(apart(p.fatcc(&format!("opencl {CTS}")))));
    p.fatcc("opencl k.cl --debug -DTYPE=half").arg("-Imy headers").fails(&["\"-cc1\""]);
    p.fatcc("opencl k.cl --debug -DTYPE=double").arg("-Imy headers").ok().says(&["llvm-spirv"]);
    assert!(valid_text(&p).contains("Float64"));
}

#[test]
fn each_failure_is_named_and_leaves_no_output() {
    let p = project(
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\nkernel void k(global half *p) { half h = *p; }",
    );
    p.write("k.spv", "old")
        .fatcc(&format!("opencl {CTS} --"))
        .arg("")
        .fails(&["k.cl:2", "cl_khr_fp16, which the device lacks"]);
    assert!(!p.has("k.spv"));
    p.fatcc(&format!("opencl {CTS} -- -cl-nonsense")).fails(&["-cl-nonsense"]);
    p.fatcc(&format!("opencl {CTS} -- -cl-std=CL2.2")).fails(&["CL2.2", "CL2.0"]);
    p.fatcc(&format!("opencl {CTS} --unknown")).fails(&["--unknown"]);
    p.fatcc("opencl k.cl --cl-device-info=absent").fails(&["absent"]);
    p.fatcc("opencl k.cl -o k.cl").fails(&["also an input"]);
    for key in ["ADDRESS_BITS", "EXTENSIONS", "IL_VERSION", "VERSION", "IMAGE_SUPPORT"]
        .map(|key| format!("CL_DEVICE_{key}"))
    {
        p.write("device", DEVICE.replace(&key, "OTHER"))
            .fatcc(&format!("opencl {CTS}"))
            .fails(&[&format!("has no {key}")]);
    }
}

#[test]
fn amd_gpus_get_code_objects() {
    let p = project("kernel void wave(global float *p) { p[get_global_id(0)] = sin(*p); }");
    p.fatcc("opencl k.cl --offload-arch=gfx906").ok();
    assert_eq!(kernels_of(&p.read("k.co")), ["wave"]);
    p.fatcc("opencl k.cl --offload-arch=gfx906,gfx1030 -o both")
        .explained()
        .ok()
        .counts("pass: hit", 1);
    assert!(runtimes_choice(&p.read("both"), "gfx906") == Some(p.read("k.co")));
    assert_eq!(targets_of(&p.read("both")), ["gfx1030", "gfx906"]);
}

#[test]
#[ignore = "needs a PoCL that takes SPIR-V"]
fn kernels_run_on_pocl() {
    let p = project(
        "#define KERNEL(name) kernel void name(global int *out, read_only image2d_t image)
        KERNEL(reduce) {
          local int sums[64];
          int id = get_local_id(0);
          sums[id] = id;
          for (int step = 32; step; step /= 2) { barrier(CLK_LOCAL_MEM_FENCE); if (id < step) sums[id] += sums[id + step]; }
          if (!id) *out = sums[0];
        }
        constant char *constant words[] = {\"a\", \"bc\"};
        KERNEL(jump) { goto start; end: *out = words[get_work_dim()][1]; return; start: if (!get_global_id(0)) goto end; }
        KERNEL(count) { atomic_add(out, 3); }
        KERNEL(pixel) { *out = read_imagei(image, (int2)(1, 2)).y; }
        KERNEL(precise) { double big = *out + 1e15; if (!get_global_id(0)) *out = (big + 1 - big) * sqrt(big / 1e13); }",
    );
    p.write("run.c", include_str!("support/run_kernels.c")).run("gcc run.c -lOpenCL -o run");
    for (args, output) in
        [("", "k.spv"), ("--device -cl-std=CL3.0", "k.spv"), ("--mode=binary", "k.bin")]
    {
        p.fatcc(&format!("opencl k.cl {args}")).env("FATCC_CLANG", "clang-21").ok();
        assert_eq!(
            p.run(&format!("run {output} reduce count pixel precise jump")).stdout,
            "2016 192 7 10 99 ",
            "{args}"
        );
    }

    let listing = p.fatcc("opencl k.cl --device=none").fails(&["the devices are"]).stderr;
    let name = listing.split("0: ").nth(1).unwrap().trim();
    p.write("k.cl", "#ifndef __opencl_c_generic_address_space\n#error unknown feature\n#endif");
    p.fatcc(&format!("opencl {CTS} -- -cl-std=CL3.0")).fails(&["unknown feature"]);
    p.write(
        "device",
        DEVICE
            .replace("a \"b\"", name)
            .replace("SUPPORT=0", "SUPPORT=1")
            .replace("cl_vendor_own", "cl_khr_3d_image_writes"),
    );
    for answer in ["device query: miss", "device query: hit"] {
        p.fatcc(&format!("opencl {CTS} -- -cl-std=CL3.0")).explained().ok().says(&[answer]);
    }
}

#[test]
fn what_the_translator_gets_wrong_is_repaired() {
    let p = project(
        r#"extern inline int thrice(int x) { return x * 3; }
        constant char *constant names[] = {"a", "bc"};
        kernel void k(global int *p, long wide) {
          goto second;
        first:
          p[2] = p[3] ? thrice(p[4]) : names[p[5]][0];
          return;
        second:
        #pragma unroll
          for (int i = 0; i < 4; i++) p[i] = 1;
        #pragma unroll 2
          while (*p) --*p;
          __attribute__((opencl_unroll_hint(1))) do p[1]++; while (p[1] < 4 && p[2]);
        #pragma unroll
          do switch (wide) { case 1: p[6]++; } while (p[7]);
          switch (wide) { case 20: case 30: case 40: goto first; default: goto second; }
        }"#,
    );
    for clang in clangs() {
        for options in ["", "-- -cl-opt-disable -cl-denorms-are-zero -Werror"] {
            p.fatcc(&format!("opencl k.cl {options}")).env("FATCC_CLANG", &clang).ok();
            assert!(!valid_text(&p).contains("thrice\" Import"), "{clang} {options}");
        }
    }
}

#[test]
fn opencl_2_has_its_core_functions() {
    let p = project(
        "global int total;
        kernel void k(global atomic_int *count, global float *p, read_only pipe int in, read_write image2d_t image) {
          float *generic_pointer = p;
          atomic_fetch_add_explicit(count, work_group_reduce_add(total), memory_order_seq_cst);
          read_pipe(in, &total);
          *p = fract(read_imagef(image, (int2)(0, 0)).x, generic_pointer);
        }",
    );
    for clang in clangs() {
        for standard in ["CL2.0", "CLC++1.0"] {
            p.fatcc(&format!("opencl k.cl -cl-std={standard}")).env("FATCC_CLANG", &clang).ok();
            valid_text(&p);
        }
    }
}

#[test]
fn the_source_may_be_a_stream() {
    let p = project("");
    for (source, name) in [("-", "first"), ("-", "second"), ("/dev/stdin", "third")] {
        let text = format!(
            "kernel void {name}(global int *p) {{ *p = __OPENCL_VERSION__ + __IMAGE_SUPPORT__; }}"
        );
        for target in ["", "--offload-arch=gfx906"] {
            p.fatcc(&format!("opencl {source} {target} -o out")).stdin(&*text).ok();
            p.fatcc("inspect --kernels out").ok().says(&[name]);
        }
    }
}

#[test]
fn what_the_translator_takes_only_after_inlining() {
    let p = project("");
    for source in [
        "inline void sync(cl_mem_fence_flags flags) { barrier(flags); }
        kernel void k(global uint *p, uint n) { uint sum = 0; for (uint i = 0; i < n; i++) sum += i; sync(CLK_LOCAL_MEM_FENCE); *p = sum; }",
        "float4 at(read_only image2d_t image, sampler_t how) { return read_imagef(image, how, (int2)(1)); }
        kernel void k(read_only image2d_t image, sampler_t how, global float4 *p) { *p = at(image, how); }",
        "kernel void k(global atomic_int *p, int order) { atomic_fetch_add_explicit(p, 1, order, memory_scope_device); }",
    ] {
        for clang in clangs() {
            p.write("k.cl", source);
            p.fatcc("opencl k.cl -D A=1 -I . -- -cl-std=CL2.0").env("FATCC_CLANG", &clang).ok().counts("Stack dump", 0);
            valid_text(&p);
        }
    }
    p.fatcc("opencl absent.cl -o k.spv").fails(&["absent.cl"]);
    p.fatcc("opencl k.spv -o k.cl").fails(&["k.spv"]);
    assert!(p.has("k.cl") && !p.has("k.spv"));
}

#[test]
fn a_translator_that_starts_early_gives_the_same_module() {
    let p = project(ORDINARY);
    for clang in clangs() {
        let module = |jobs: &str| {
            let command = p.fatcc("opencl k.cl").env("FATCC_CLANG", &clang).env("FATCC_CACHE", "0");
            command.env("FATCC_JOBS", jobs).ok();
            p.read("k.spv")
        };
        assert!(module("1") == module("2"));
    }
}

#[test]
fn inline_functions_link_by_the_rules_of_c99() {
    let p = project("");
    let next = "inline int next(int x) { return x + 1; }\n";
    p.write("a.cl", format!("{next}extern inline int limit(void) {{ return next(63); }}"));
    p.write(
        "b.cl",
        format!("{next}int limit(void);\nkernel void k(global int *p) {{ *p = next(limit()); }}"),
    );
    for (clang, options) in
        clangs().iter().flat_map(|clang| [(clang, ""), (clang, "-cl-opt-disable")])
    {
        for name in ["a", "b"] {
            let args = format!(
                "opencl --source={name}.cl --output={name}.spv --mode=spir-v -- -cl-std=CL1.2 {options}"
            );
            p.fatcc(&args).env("FATCC_CLANG", clang).ok();
        }
        p.run("spirv-link a.spv b.spv -o both.spv");
        p.run("spirv-val both.spv");
    }
}
