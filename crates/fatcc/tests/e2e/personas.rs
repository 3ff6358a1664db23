//! fatcc as hipcc, hipconfig, clang and a launcher, and `fatcc doctor`.

use crate::support::*;

const FLAGS: &str = "-nogpuinc -nogpulib --offload-arch=gfx906";

#[test]
fn hipccs_own_options() {
    let p = Project::new();
    let hipcc = |args: &str| p.called("hipcc", args).ok();
    let version = hipcc("--short-version").stdout;
    assert!(
        p.run("hipconfig --version").stdout.starts_with(version.trim()) && version.contains('.')
    );
    hipcc("--version").says(&["HIP version: ", "clang version"]);
    assert!(
        hipcc("--cxxflags --offload-arch=gfx906").stdout.ends_with("--offload-arch=gfx906 -O3")
    );
    assert!(hipcc("--ldflags").stdout.ends_with("--hip-link"));
    let options = "-### --amdgpu-target=gfx906,gfx000 --amdhsa-code-object-version=4 -use_fast_math --hipcc-other -use-staticlib -c k.hip";
    hipcc(options)
        .says(&["-mcode-object-version=4", "HIP_FAST_MATH", "-use-staticlib has no effect"])
        .counts("early-inline", 0);
    hipcc(&format!("{options} --hipcc-no-func-supp")).says(&["-amdgpu-early-inline-all=true"]);
    hipcc(&format!("{options} --hipcc-no-func-supp -O0")).counts("early-inline", 0);
    p.write("plain.cpp", "");
    hipcc("-### -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -c plain.cpp").counts("amdgcn", 0);
    p.called("hipcc", "").fails(&["no arguments"]);
}

#[test]
fn hipccs_variables_are_part_of_the_key() {
    let p = Project::new();
    p.write("k.hip", kernel("#ifndef VALUE\n#define VALUE 0\n#endif\n#ifdef __HIP_HCC_COMPAT_MODE__\nint compatible;\n#endif", "VALUE"));
    let build = |name: &str, value: &str| {
        p.called("hipcc", &format!("{FLAGS} -c k.hip")).env(name, value).ok();
        p.read("k.o")
    };
    let objects = [
        build("HIPCC_COMPILE_FLAGS_APPEND", ""),
        build("HIPCC_COMPILE_FLAGS_APPEND", " '-DVALUE=1 + 1'  -Wall"),
        build("HIPCC_COMPILE_FLAGS_APPEND", "-DVALUE=3"),
        build("HIP_CLANG_HCC_COMPAT_MODE", "1"),
    ];
    assert_eq!(objects.iter().collect::<std::collections::HashSet<_>>().len(), objects.len());
    assert!(build("HIPCC_LINK_FLAGS_APPEND", "-DVALUE=3") == objects[0]);

    let plan = |name: &str, value: &str| {
        p.called("hipcc", "-### --offload-arch=gfx906 k.hip").env(name, value).ok()
    };
    plan("HIPCC_LINK_FLAGS_APPEND", "-Wl,--as-needed -lextra").says(&["-lextra"]);
    plan("HIP_LIB_PATH", "/my/lib").says(&["-L/my/lib"]);
    plan("HIPCC_VERBOSE", "7").says(&["hipcc-cmd: /", "HIP_CLANG_PATH=/", "hipcc-args: -###"]);
    p.link("libraries", &toolchain().device_libraries);
    plan("DEVICE_LIB_PATH", "libraries").says(&["\"libraries/ocml.bc"]);
    p.link("hip/include/hip", "/usr/include/hip");
    p.link("hip/share/hip", "/usr/share/hip");
    plan("HIP_PATH", p.path("hip").to_str().unwrap()).says(&["work/hip/include"]);
}

#[test]
fn hipconfig_ends_no_value_with_a_newline() {
    let p = Project::new();
    let ask = |args: &str| p.called("hipconfig", args).ok().stdout;
    assert_eq!(
        [ask("--platform"), ask("-c"), ask("-r"), ask("-p"), ask("--rocmpath -n")],
        ["amd", "clang", "rocclr", "/usr", "/usr\n"]
    );
    assert_eq!(std::path::Path::new(&ask("-l")), toolchain().bin);
    assert_eq!(ask("-C"), " -D__HIP_PLATFORM_HCC__= -D__HIP_PLATFORM_AMD__= -I/usr/include");
    assert!(
        ask("").contains(&ask("-v"))
            && ask("--check").contains("complete")
            && ask("-h").contains("--path")
    );
    p.called("hipconfig", "--colour").fails(&["--colour"]);
}

#[test]
fn as_clang_it_has_clangs_defaults() {
    let p = Project::new();
    p.write("plain.cpp", "#ifdef __HIP__\n#error\n#endif\nint f(int x) { return x * 2; }")
        .write("plain.c", "int class;");
    for (name, args) in [
        ("clang++", "plain.cpp"),
        ("clang++", &format!("{FLAGS} k.hip")),
        ("clang", "plain.c"),
        ("amdclang++", "plain.cpp"),
    ] {
        let args = format!("{args} -cuid=test -Qunused-arguments -c -o");
        toolchain()
            .tool(&p, name.trim_start_matches("amd"))
            .args(&format!("--rocm-path=/usr {args} expected.o"))
            .ok();
        p.called(name, &format!("{args} found.o"))
            .env("HCC_AMDGPU_TARGET", "gfx90a")
            .env("HIPCC_COMPILE_FLAGS_APPEND", "-O1")
            .ok();
        assert!(p.read("found.o") == p.read("expected.o"), "{name} {args}");
    }
    p.called("clang++", &format!("{FLAGS} -cuid=test -Qunused-arguments -c k.hip -o found.o"))
        .explained()
        .ok()
        .counts("pass: hit", 2);
    p.called("clang", "-### plain.c").ok().counts("amdhip64", 0).counts("stdc++", 0);
}

#[test]
fn it_never_takes_itself_for_the_compiler() {
    let p = Project::new();
    let names = p.path("names");
    for name in ["clang++", "clang", "hipcc"] {
        p.link(&format!("names/{name}"), FATCC);
    }
    for launched in ["", "clang++", "hipcc", FATCC] {
        let path = format!("{}:/usr/bin:/bin", names.display());
        p.fatcc(&format!("{launched} {FLAGS} -c k.hip"))
            .env("PATH", path)
            .env("HIP_CLANG_PATH", &names)
            .ok();
    }
    p.called("clang++", &format!("{FLAGS} -c k.hip")).env("HIP_CLANG_PATH", &names).ok();
    let wrapper = p.script("wrapper", &format!("exec {FATCC} \"$@\""));
    p.fatcc(&format!("{FLAGS} -c k.hip")).env("FATCC_CLANG", wrapper).fails(&["not clang"]);
}

#[test]
fn a_launcher_has_the_meaning_of_every_clang() {
    let p = Project::new();
    for toolchain in Toolchain::all() {
        let clang = toolchain.bin.join("clang++");
        let args = format!("{FLAGS} -O1 -cuid=test -c k.hip -o");
        p.command(&clang).args(&args).arg("expected.o").ok();
        p.command(FATCC)
            .arg(&clang)
            .args(&args)
            .arg("k.o")
            .env("FATCC_CLANG", "none")
            .explained()
            .ok()
            .counts("pass: miss", 2);
        assert!(p.read("k.o") == p.read("expected.o"));
    }
    p.write("k.hip", SAXPY);
    let args = "--offload-arch=gfx906 -cuid=test -c k.hip -o";
    p.run(&format!("hipcc {args} expected.o"));
    p.fatcc(&format!("hipcc {args} k.o")).ok();
    assert!(code_objects(&p.read("k.o")) == code_objects(&p.read("expected.o")));
    p.fatcc("g++ --version").ok().says(&["Free Software Foundation"]);
}

#[test]
fn behind_ccache_a_device_only_edit_is_seen() {
    let p = Project::new();
    p.write(
        "k.hip",
        named_kernel("NAME", "#ifdef __HIP_DEVICE_COMPILE__\n#include \"name.h\"\n#endif", "1"),
    );
    let clang = toolchain().bin.join("clang++");
    for launched in ["", clang.to_str().unwrap()] {
        for name in ["first", "first", "other"] {
            p.write("name.h", format!("#define NAME {name}\n"))
                .run("touch -d 2020-01-01 name.h k.hip");
            p.run(&format!("ccache {FATCC} {launched} {FLAGS} -x hip -c k.hip -o k.o"));
            assert_eq!(kernels_of(&code_objects(&p.read("k.o"))["gfx906"]), [name]);
        }
    }
    let statistics = p.run("ccache --print-stats").stdout;
    assert!(
        statistics.lines().any(|line| line.contains("_cache_hit") && !line.ends_with("\t0")),
        "{statistics}"
    );
}

#[test]
fn the_doctor_names_each_remedy() {
    let p = Project::new();
    p.fatcc("doctor").ok().says(&["clang", "lld", "HIP", "GPUs", "cache", "compiles and links"]);
    let broken =
        p.fatcc("doctor").env("ROCM_PATH", "/nowhere").env("FATCC_CACHE_DIR", "/proc/none");
    broken.fails(&["apt-get install", "set FATCC_CACHE_DIR"]);
    p.assert_tmp_is_empty();
}

#[test]
fn a_recorded_command_line_is_the_one_that_clang_would_have_got() {
    let p = Project::new();
    let clang = toolchain().bin.join("clang++");
    p.fatcc("")
        .arg(&clang)
        .args(&format!("{BARE} -frecord-command-line -MD -c k.hip"))
        .explained()
        .ok()
        .counts("pass: miss", 3);
    let recorded =
        String::from_utf8(section(&p.read("k.o"), ".GCC.command.line").unwrap()).unwrap();
    assert!(
        recorded.contains(" -MD ") && !recorded.contains("###") && !recorded.contains(" -v "),
        "{recorded}"
    );
}

#[test]
fn an_input_that_may_be_executed_is_no_compiler() {
    let p = Project::new();
    p.write("src/a.S", "# touch run\n.text\n").run("chmod +x src/a.S");
    p.fatcc("src/a.S -c").ok();
    assert!(p.has("a.o"));
    p.write("libx.so.1.init.c", "int class;").fatcc("-c libx.so.1.init.c").ok();
    p.called("clang", "-cc1 -version").ok().says(&["LLVM version"]);
}

#[test]
fn only_the_hardening_macros_themselves_are_kept_from_the_device() {
    let p = Project::new();
    p.write("k.hip", kernel("", "MY_FORTIFY_SOURCE + sizeof(FLAGS)"));
    p.same_as_clang(&format!("{BARE} -DMY_FORTIFY_SOURCE=2 -DFLAGS=\"-D_FORTIFY_SOURCE\" k.hip"));
    p.write("k.hip", kernel("", "1"));
    p.fatcc(&format!("{BARE} -Werror -fstack-protector-strong --genco k.hip -o k.co")).ok();
}
