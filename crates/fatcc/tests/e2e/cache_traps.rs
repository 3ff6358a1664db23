//! Build, change one thing, and expect clang's new object.

use std::fs;

use crate::support::*;

/// Checks that the build is cached, and that after `change` it gives clang's object, a new one.
#[track_caller]
fn notices<T>(p: &Project, options: &str, change: impl FnOnce() -> T) -> Run {
    let args = format!("{BARE} {options} k.hip");
    p.same_as_clang(&args);
    p.same_as_clang(&args).counts("pass: hit", 3);
    rebuilds(p, &args, change)
}

#[track_caller]
fn rebuilds<T>(p: &Project, args: &str, change: impl FnOnce() -> T) -> Run {
    let before = p.read("k.o");
    change();
    let run = p.same_as_clang(args);
    assert!(p.read("k.o") != before, "the change has no effect on clang");
    run
}

fn with_header(include: &str, header: &str) -> Project {
    let p = Project::new();
    p.write("k.hip", kernel(include, "VALUE")).write(header, "#define VALUE 1\n");
    p
}

const CHANGED: &str = "#define VALUE 2\n";

#[test]
fn an_edit_that_keeps_size_and_time() {
    let p = with_header("#include \"value.h\"", "value.h");
    let backdate = || p.run("touch -d 2020-01-01 value.h");
    backdate();
    let_files_age();
    notices(&p, "", || (p.write("value.h", CHANGED), backdate())).says(&["value.h changed"]);
}

#[test]
fn edits_in_quick_succession_and_back_again() {
    let p = with_header("#include \"value.h\"", "value.h");
    let build = |value: u32| {
        p.write("value.h", format!("#define VALUE {value}\n"));
        (p.fatcc(&format!("{BARE} -c k.hip")).explained().ok(), p.read("k.o"))
    };
    let objects: Vec<_> = (1..5).map(|value| build(value).1).collect();
    assert!(objects.windows(2).all(|pair| pair[0] != pair[1]));
    for (value, object) in (1..).zip(objects) {
        let (run, again) = build(value);
        run.counts("pass: hit", 3);
        assert!(again == object);
    }
}

#[test]
fn an_edit_during_the_compile_is_not_stored() {
    let p = with_header("#include \"value.h\"\n#include \"pause.h\"", "value.h");
    // clang waits at the pipe, with value.h behind it.
    p.run("mkfifo pause.h");
    let args = "-nogpuinc -nogpulib -O2 --offload-arch=gfx906 --cuda-device-only k.hip";
    let child = p.fatcc(&format!("{args} -cuid=test -c -o k.o")).explained().spawn();
    let pipe = fs::File::options().write(true).open(p.path("pause.h")).unwrap();
    p.write("value.h", CHANGED).write("empty.h", "");
    fs::rename(p.path("empty.h"), p.path("pause.h")).unwrap();
    drop(pipe);
    Run::of(child).says(&["not stored", "changed while fatcc was running"]);
    rebuilds(&p, args, || ());
}

#[test]
fn a_new_header_earlier_on_the_search_path() {
    for (include, options, shadow) in [
        ("#include <value.h>", "-Ifirst -Isecond", "first/value.h"),
        ("#include \"value.h\"", "-Isecond", "value.h"),
        ("#include \"value.h\"", "-iquote first -Isecond", "first/value.h"),
        ("#include <value.h>", "-isystem first -idirafter second", "first/value.h"),
        ("#define NAME <value.h>\n#include NAME", "-Ifirst -Isecond", "first/value.h"),
        ("#include \"inner/user.h\"", "-Isecond", "inner/value.h"),
        ("#include <next.h>", "-Iinner -Ifirst -Isecond", "first/value.h"),
        ("", "-include value.h -Isecond", "value.h"),
    ] {
        let p = with_header(include, "second/value.h");
        p.write("inner/user.h", "#include \"value.h\"\n")
            .write("inner/next.h", "#include_next <value.h>\n");
        notices(&p, options, || p.write(shadow, CHANGED)).says(&["now exists"]);
    }
}

#[test]
fn a_shadow_in_an_old_folder_and_its_removal() {
    let p = with_header("#include <sub/value.h>", "second/sub/value.h");
    p.write("first/sub/other.h", "");
    let_files_age();
    notices(&p, "-Ifirst -Isecond", || p.write("first/sub/value.h", CHANGED));
    notices(&p, "-Ifirst -Isecond", || fs::remove_file(p.path("first/sub/value.h")).unwrap());
}

#[test]
fn a_link_that_points_elsewhere() {
    let p = with_header("#include <value.h>", "one/value.h");
    p.write("two/value.h", CHANGED).link("current", "one");
    let_files_age();
    notices(&p, "-Icurrent", || p.link("current", "two"));
}

#[test]
fn has_include_turns_true() {
    let choice = "\n#define VALUE 2\n#else\n#define VALUE 1\n#endif";
    for condition in [
        "#if __has_include(\"new.h\")",
        "#if 1 && \\\n __has_include( <new.h> )",
        "#define MY_HAS_INCLUDE(x) __has_include(x)\n#if MY_HAS_INCLUDE(<new.h>)",
        "#define NAME <new.h>\n#if __has_include(NAME)",
        "#define TEST(x) __has_include(x)\n#if TEST(<new.h>)",
        "#define MY_HAS_INCLUDE(x) __has_include(x)\n#define old new\n#if MY_HAS_INCLUDE(<old.h>)",
        "#define JOIN(a, b) a##b\n#if JOIN(__ha, s_include)(\"new.h\")",
    ] {
        let p = with_header(&format!("{condition}{choice}"), "unused.h");
        notices(&p, "-I.", || p.write("new.h", ""));
    }
}

#[test]
fn a_system_header_under_mmd_and_one_that_only_one_target_reads() {
    let p = with_header("#include <value.h>", "system/value.h");
    notices(&p, "-MMD -isystem system", || p.write("system/value.h", CHANGED));
    let p = with_header(
        "#ifdef __gfx1030__\n#include \"value.h\"\n#else\n#define VALUE 0\n#endif",
        "value.h",
    );
    notices(&p, "", || p.write("value.h", CHANGED)).counts("pass: hit", 2);
}

#[test]
fn the_same_text_at_another_path() {
    let p = Project::new();
    let source = kernel("const char *name = __FILE__;", "1");
    p.write("k.hip", &source).write("other.hip", &source).same_as_clang(&format!("{BARE} k.hip"));
    rebuilds(&p, &format!("{BARE} other.hip"), || ());
}

#[test]
fn constants_in_place_of_the_clock_are_cached() {
    let p = Project::new();
    p.write("k.hip", kernel("const char *built = __DATE__ __TIME__;", "1"));
    for (options, hits) in [("-D__DATE__=\"-\"", 0), ("-D__DATE__=\"-\" -D__TIME__=\"-\"", 3)] {
        let build = || p.fatcc(&format!("{BARE} -w {options} -c k.hip")).explained().ok();
        build();
        build().counts("pass: hit", hits);
    }
}

#[test]
fn every_clang_is_seen_to_read_the_clock() {
    for toolchain in Toolchain::all() {
        let p = Project::new();
        for name in ["__TIME__", "__DATE__", "__TIMESTAMP__", "JOIN(__TI, ME__)"] {
            p.write(
                "k.hip",
                kernel(&format!("#define JOIN(a, b) a##b\nconst char *built = {name};"), "1"),
            );
            for _ in 0..2 {
                let command = p
                    .fatcc(&format!("{ONE} -c k.hip"))
                    .env("FATCC_CLANG", toolchain.bin.join("clang++"));
                command
                    .explained()
                    .ok()
                    .counts("pass: hit", 0)
                    .counts("not stored: it uses __DATE__", 2);
            }
        }
    }
}

#[test]
fn files_that_the_assembler_or_embed_reads() {
    let mut sources = vec![
        kernel(r#"asm(".section .rodata\n.inc" "bin \"blob\"\n.text");"#, "1"),
        kernel(r#"__device__ int f() { asm volatile(".inc" "bin \"blob\""); return 1; }"#, "f()"),
        kernel(r#"asm(".section .rodata\n.incbin \"blob\"\n.text");"#, "1"),
        kernel(r#"__device__ int f() { asm volatile(".incbin \"blob\""); return 1; }"#, "f()"),
    ];
    if toolchain().version >= 19 {
        sources.push(kernel("__device__ const char bytes[] = {\n#embed \"blob\"\n};", "bytes[0]"));
    }
    for source in sources {
        let p = Project::new();
        let args = format!("{BARE} -w k.hip");
        p.write("k.hip", source).write("blob", "1234").same_as_clang(&args);
        rebuilds(&p, &args, || p.write("blob", "5678"));
    }
}

#[test]
fn files_that_options_name() {
    let p = Project::new();
    p.write("k.hip", kernel("int add(int a, int b) { return a + b; }", "1"))
        .write("ignored.txt", "fun:none\n");
    let options =
        "-Xarch_host -fsanitize=signed-integer-overflow -fsanitize-ignorelist=ignored.txt";
    notices(&p, options, || p.write("ignored.txt", "fun:*add*\n"));

    let library = |value: u32| {
        p.write("lib.cl", format!("int from_library(void) {{ return {value}; }}"));
        p.clang("-x cl -target amdgcn-amd-amdhsa -nogpulib -O2 -emit-llvm -c lib.cl -o lib.bc")
            .ok();
    };
    library(1);
    p.write("k.hip", kernel("extern \"C\" __device__ int from_library();", "from_library()"));
    let args =
        "-nogpuinc -O2 --offload-arch=gfx906 --hip-device-lib-path=. --hip-device-lib=lib.bc k.hip";
    p.same_as_clang(args);
    rebuilds(&p, args, || library(2)).says(&["lib.bc changed"]);
}

#[test]
fn overlays_and_modules_are_left_to_clang() {
    let p = Project::new();
    p.write("overlay.yaml", "{ 'version': 0, 'roots': [] }");
    for options in ["-ivfsoverlay overlay.yaml", "-fmodules -fmodules-cache-path=modules"] {
        p.same_as_clang(&format!("{BARE} {options} k.hip")).says(&["left to clang"]);
    }
    assert_eq!(
        p.fatcc("cache stats --json").ok().json()["left_to_clang"]["the option -ivfsoverlay"],
        1
    );
}

#[test]
fn line_moves_under_debug_info_and_the_working_folder() {
    let p = Project::new();
    notices(&p, "-g", || p.write("k.hip", kernel("\n\n", "1")));
    p.write("sub/k.hip", p.read("k.hip")).write("sub/gpu.h", p.read("gpu.h"));
    p.fatcc(&format!("{BARE} -g -cuid=test -c k.hip")).in_folder(p.path("sub")).ok();
    assert!(holds(&p.read("sub/k.o"), "work/sub"));
}

#[test]
fn variables_that_clang_reads() {
    let p = with_header("#include <value.h>", "one/value.h");
    p.write("two/value.h", CHANGED);
    let args = format!("{BARE} k.hip");
    let object_with = |variables: &[(&str, &str)]| {
        p.same_as_clang_with(&args, |command| {
            variables.iter().fold(command, |command, (name, value)| command.env(name, value))
        });
        p.read("k.o")
    };
    let first = object_with(&[("CPATH", "one")]);
    assert!(first != object_with(&[("CPATH", "two")]));
    assert!(first != object_with(&[("CPATH", "one"), ("CCC_OVERRIDE_OPTIONS", "#+-Itwo")]));
}

#[test]
fn response_and_configuration_files() {
    let p = with_header("", "unused.h");
    p.write("outer.rsp", "@inner.rsp").write("inner.rsp", "-DVALUE=1");
    notices(&p, "@outer.rsp", || p.write("inner.rsp", "-DVALUE=2"));
    p.write("flags.cfg", "@more.cfg\n").write("more.cfg", "-DVALUE=3\n");
    let_files_age();
    notices(&p, "--config ./flags.cfg", || p.write("more.cfg", "-DVALUE=4\n"));
    p.write("flags.cfg", "# don't edit\r\n-DOPEN=\"\r\n@more.cfg\r\n");
    let_files_age();
    notices(&p, "-w --config ./flags.cfg", || p.write("more.cfg", "-DVALUE=5\n"));
    for (value, option) in [(6, "-Wp,@more.cfg"), (7, "-Xpreprocessor -w -Wp,@more.cfg")] {
        let args = format!("{BARE} {option} k.hip");
        p.same_as_clang(&args).says(&["left to clang"]);
        rebuilds(&p, &args, || p.write("more.cfg", format!("-DVALUE={value}\n")));
    }
}

#[test]
fn a_compiler_whose_library_changes() {
    let p = Project::new();
    let library =
        |text: &str| drop(p.write("lib.c", text).run("cc -shared -fPIC lib.c -o libextra.so"));
    let build = || {
        p.fatcc(&format!("{BARE} -c k.hip"))
            .env("LD_PRELOAD", p.path("libextra.so"))
            .explained()
            .ok()
    };
    library("int one;");
    build();
    build().counts("pass: hit", 3);
    library("int two;");
    build().counts("pass: hit", 0).counts("back end: hit", 0);
}

#[test]
fn side_outputs_appear_every_time() {
    let p = Project::new();
    for (options, file) in [
        ("-g -gsplit-dwarf", "k.dwo"),
        ("-fstack-usage", "k.su"),
        ("-MJ k.json", "k.json"),
        ("--serialize-diagnostics k.dia", "k.dia"),
        ("-fsave-optimization-record", "k.opt.yaml"),
    ] {
        for _ in 0..2 {
            p.fatcc(&format!("{BARE} {options} -c k.hip -o k.o")).ok();
            fs::remove_file(p.path(file)).unwrap_or_else(|_| panic!("{options} made no {file}"));
        }
    }
}

#[test]
fn no_temporary_name_reaches_the_output() {
    let p = Project::new();
    p.write("k.hip", SAXPY).fatcc("-g -O1 --offload-arch=gfx906 -c k.hip").ok();
    for place in ["tmp", "cache"] {
        assert!(!holds(&p.read("k.o"), p.outside(place).to_str().unwrap()));
    }
}

#[test]
fn an_output_that_is_edited_does_not_reach_the_cache() {
    let p = Project::new();
    let args = format!("{BARE} --cuda-host-only k.hip");
    p.same_as_clang(&args);
    p.write("k.o", "overwritten in place").same_as_clang(&args).counts("pass: hit", 1);
    p.fatcc(&format!("{args} -c -o /dev/null")).ok();
    assert!(!std::path::Path::new("/dev/null").is_file());
}

#[test]
fn a_folder_that_is_swapped_during_the_compile() {
    for (snapshots, before) in [("0", ""), ("1", "int after_the_prefix;\n")] {
        let p = with_header(
            &format!("{before}#include <value.h>\nint x;\n#include \"pause.h\""),
            "generated/value.h",
        );
        p.write("next/value.h", CHANGED).run("mkfifo pause.h");
        let args = format!("{ONE} --cuda-device-only -Igenerated k.hip");
        let mut command = p
            .fatcc(&format!("{args} -cuid=test -c -o k.o"))
            .env("FATCC_SNAPSHOTS", snapshots)
            .explained();
        let child = command.spawn();
        let pipe = fs::File::options().write(true).open(p.path("pause.h")).unwrap();
        p.command(p.script(
            "swap",
            "mv generated old; mv next generated; touch generated/stamp; rm pause.h; touch pause.h",
        ))
        .ok();
        drop(pipe);
        Run::of(child).says(&["not stored", "generated/value.h changed"]);
        rebuilds(&p, &args, || ());
    }
}

#[test]
fn a_search_folder_that_stops_being_a_system_folder() {
    let p = with_header("#include <value.h>", "system/value.h");
    p.write("own/value.h", CHANGED).link("first", "system");
    notices(&p, "-Ifirst -isystem system", || p.link("first", "own"));
}

#[test]
fn a_toolchain_that_is_replaced_during_the_compile() {
    let p = Project::new();
    let library = |text: &str| p.write("lib.c", text).run("cc -shared -fPIC lib.c -o libextra.so");
    library("int one;");
    p.write("k.hip", kernel("#include \"pause.h\"", "1")).run("mkfifo pause.h");
    let command =
        p.fatcc(&format!("{ONE} --cuda-device-only -c k.hip")).env("FATCC_SNAPSHOTS", "0");
    let child = command.env("LD_PRELOAD", p.path("libextra.so")).explained().spawn();
    let pipe = fs::File::options().write(true).open(p.path("pause.h")).unwrap();
    library("int two;");
    drop(pipe);
    Run::of(child).says(&["not stored: the toolchain changed"]);
}

#[test]
fn a_link_to_a_header_that_becomes_a_copy() {
    for between in ["", "int after_the_prefix;"] {
        let p = with_header(&format!("#include \"a.h\"\n{between}\n#include \"b.h\""), "unused.h");
        p.write("a.h", "#pragma once\n#ifdef VALUE\n#undef VALUE\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n");
        p.link("b.h", "a.h");
        notices(&p, "", || p.run("cp --remove-destination a.h b.h"));
        rebuilds(&p, &format!("{BARE} k.hip"), || p.link("b.h", "a.h"));
    }
}

#[test]
fn names_that_a_plain_reading_misses() {
    let probe = "#define HAVE __has_include(<folder/a.h>)\n#define folder real\n#if HAVE\n#define VALUE 2\n#else\n#define VALUE 1\n#endif";
    let capitals = "#define VALUE 1\nasm(\".INCBIN \\\"data\\\"\");";
    for (before, file) in [(probe, "real/a.h"), (capitals, "data")] {
        let p = Project::new();
        p.write("k.hip", kernel(before, "VALUE")).write("data", "old!");
        let args = format!("{BARE} -I. k.hip");
        p.same_as_clang(&args);
        rebuilds(&p, &args, || p.write(file, "new!"));
    }
}
