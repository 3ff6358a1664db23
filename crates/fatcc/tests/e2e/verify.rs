//! `FATCC_VERIFY`

use crate::support::*;

const CALLS: &str = "#include <string>
__device__ int table[4] = {1, 2, 3, 4};
template <class T> __device__ __attribute__((noinline)) T pick(T i) { return table[i] + __popc(i); }
__global__ void calls(int *out) { *out = pick(*out) + pick(1L); atomicAdd(out, __shfl(*out, 1)); }
std::string name() { return std::to_string(1) + \"st\"; }
";

#[test]
fn it_accepts_what_the_promises_allow() {
    let p = Project::new();
    p.write("k.hip", [SAXPY, CALLS].concat());
    for options in ["-O3 --offload-compress", "-O0", "-O2 -g", "-O0 -g --genco", "-O2 -fgpu-rdc"] {
        let command = p.fatcc(&format!("{options} --offload-arch=gfx90a -c k.hip -o k.o"));
        command.env("FATCC_VERIFY", "1").explained().ok().counts("k.hip: verified", 1);
    }
    p.assert_tmp_is_empty();
}

/// A variable that reaches only plain clang stands for a fault of fatcc.
#[test]
fn it_fails_with_the_difference() {
    let p = Project::new();
    let host = "#ifndef __HIP_DEVICE_COMPILE__";
    let clang = toolchain().bin.join("clang++");
    let two_faced = p.script(
        "bin/clang++",
        &format!(
            "case \"$*\" in *'-###'*) ;; *) set -- \"$@\" -DPLAIN ;; esac\nexec {} \"$@\"",
            clang.display()
        ),
    );
    p.link("bin/lld", clang.with_file_name("lld"));
    for (options, plain, expected) in [
        ("", "#define VALUE 2", "gfx906: the bytes"),
        ("-O0", "#define VALUE 2", "gfx906: the symbol store"),
        ("-fgpu-rdc", "#define VALUE 2", "gfx1030: the bytes"),
        ("-g", "#line 100", "gfx906: the section .debug_line"),
        ("", &format!("{host}\nint extra;\n#endif"), "host: the symbol extra"),
        ("", &format!("{host}\n#define SCALE 1.5\n#endif"), "host: the section .rodata.cst8"),
        ("", "#warning unheard", "only clang says k.hip:3:2: warning: unheard"),
        ("", "#error refused", "clang fails: k.hip:3:2: error: refused"),
    ] {
        p.write(
            "k.hip",
            kernel(
                &format!("#ifdef PLAIN\n{plain}\n#endif\n#ifndef VALUE\n#define VALUE 1\n#endif\n#ifndef SCALE\n#define SCALE 2.5\n#endif\ndouble scaled(double x) {{ return x * SCALE; }}"),
                "VALUE",
            ),
        );
        let command = p.fatcc(&format!("{BARE} {options} -c k.hip")).env("FATCC_CLANG", &two_faced);
        command.env("FATCC_VERIFY", "1").fails(&[expected]);
        assert!(!p.has("k.o"));
    }
}

#[test]
fn a_result_of_clang_that_varies_is_no_failure() {
    let p = Project::new();
    let counting = format!(
        "case \"$*\" in *'-###'*) ;; *) set -- \"$@\" -DRUN=$$ ;; esac\nexec {} \"$@\"",
        toolchain().bin.join("clang++").display()
    );
    let clang = p.script("bin/clang++", &counting);
    p.link("bin/lld", toolchain().bin.join("lld"));
    p.write("k.hip", kernel("#ifndef RUN\n#define RUN 0\n#endif", "RUN"));
    let command = p.fatcc(&format!("{BARE} -c k.hip")).env("FATCC_CLANG", clang);
    command.env("FATCC_VERIFY", "1").ok().says(&["differs from run to run"]);
}

#[test]
fn variables_that_clang_orders_by_their_addresses_are_no_failure() {
    let p = Project::new();

    for number in 0..12 {
        let between = "int between();\n".repeat(number);
        let variables = format!(
            "static __device__ int a[2];\n{between}static __device__ int b;\n
            void *first() {{ return a; }} void *second() {{ return &b; }}"
        );
        p.write("k.hip", kernel(&variables, "1"));
        p.fatcc(&format!("{ONE} -c k.hip"))
            .env("FATCC_VERIFY", "1")
            .explained()
            .ok()
            .says(&["verified"]);
    }
}
