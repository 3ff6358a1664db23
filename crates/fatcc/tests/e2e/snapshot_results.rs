//! Sources that could tell whether their headers were read ahead of them.

use crate::support::*;

const TOOLCHAINS: &str = "the toolchain's own headers";

/// Compiles `main` after `header`, from a snapshot that another source has left.
#[track_caller]
fn after(options: &str, header: &str, main: &str) -> Run {
    let p = Project::new();
    p.write("shared.h", format!("#pragma once\n#include \"gpu.h\"\n{header}\n"));
    p.write("first.hip", "#include \"shared.h\"\n").write("later.h", "const char *name = HERE;");
    p.write("k.hip", format!("// A licence.\n\n#include \"shared.h\"\n{main}"));
    p.fatcc(&format!("{ONE} -std=c++17 {options} -cuid=first -c first.hip")).run();
    p.agrees(&format!("{ONE} -std=c++17 {options} k.hip"))
}

fn store(value: &str) -> String {
    format!("__global__ void store(int *out) {{ *out = {value}; }}\n")
}

#[test]
fn all_that_clang_has_learnt_from_a_header_is_there() {
    let late = "struct Tag {};
        __device__ inline int rank(Tag, long) { return 10; }
        template <class T> __device__ int ask(T tag) { return rank(tag, 0); }
        template <class T> __device__ int width() { return 3; }
        template <class T = char> __device__ int measure() { return width<T>(); }
        __device__ inline int total() { return ask(Tag{}) + measure(); }";
    let members = "template <class T> struct Box { T side; template <int> constexpr T area() const;
        template <> constexpr T area<1>() const { return side; }
        template <> constexpr T area<2>() const { return side * side; } };";
    let set = "void copy_to(const void *);\ninline void set() { copy_to(&gain); }";
    for (header, before, value) in [
        (
            late,
            "__device__ int rank(Tag, int) { return 20; }\ntemplate <> __device__ int width<char>() { return 4; }",
            "total()",
        ),
        (
            "constexpr auto half = [](int x) { return x / 2; };",
            "constexpr auto cube = [](int x) { return x * x * x; };\nint host(int x) { return half(x) + cube(x); }",
            "half(*out) + cube(out[1])",
        ),
        (members, "int host(Box<int> box) { return box.area<1>() + box.area<2>(); }", "1"),
        (&format!("static __constant__ int gain;\n{set}"), "void prepare() { set(); }", "gain"),
        (&format!("inline __device__ int gain;\n{set}"), "void prepare() { set(); }", "1"),
        ("enum { FIRST = __COUNTER__ };", "", "FIRST + __COUNTER__"),
        (
            "inline const char *here() { return __FILE__; }",
            "const char *names[] = {here(), __FILE__, __BASE_FILE__};",
            "__LINE__ + __INCLUDE_LEVEL__",
        ),
        ("#define HERE __FILE__", "#include \"later.h\"", "1"),
        (
            "#define N 1\n#pragma push_macro(\"N\")\n#undef N\n#define N 2",
            "#pragma pop_macro(\"N\")",
            "N",
        ),
        ("#pragma clang fp contract(off)", "__device__ float a, b, c;", "a * b + c"),
        (
            "#pragma GCC visibility push(hidden)",
            "int exported() { return 1; }\n#pragma GCC visibility pop",
            "1",
        ),
        ("#pragma redefine_extname old new", "extern \"C\" int old(); int value = old();", "1"),
        ("int start(); static int first = start();", "static int second = start();", "1"),
    ] {
        for options in ["", "-O0 -g"] {
            let run = after(options, header, &format!("{before}\n{}", store(value)));
            assert_eq!(
                run.forked_after("./shared.h").counts("snapshot: miss", 0).code,
                Some(0),
                "{}",
                run.stderr
            );
        }
    }
}

#[test]
fn errors_and_warnings_that_need_the_header_come_from_one_compile() {
    let host_only = "inline int here() { return 1; }\n__host__ __device__ inline int either() { return here(); }";
    let device_only = "__device__ inline int there() { return 1; }\n__host__ __device__ inline int either() { return there(); }";
    let typed = "static const int ints __attribute__((type_tag_for_datatype(wire, int))) = 5;
        int send(const void *, int) __attribute__((pointer_with_type_tag(wire, 1, 2)));";
    let private = "class Box { int idle; public: int get(); };";
    for (options, header, main, expected) in [
        ("", host_only, &*store("either()"), "reference to __host__ function 'here'"),
        ("-fgpu-rdc", host_only, &store("either()"), "reference to __host__ function 'here'"),
        (
            "-Wfatal-errors",
            device_only,
            "int call() { return either(); }",
            "reference to __device__ function",
        ),
        (
            "-std=c++20",
            "constexpr int safe(int x) { try { return x; } catch (...) { return 0; } }",
            &store("safe(*out)"),
            "cannot use 'try'",
        ),
        (
            "",
            "inline auto times(int &n) { return [&] __device__(int x) { return n * x; }; }",
            "template <class F> __global__ void apply(F f) { f(1); }\ntemplate __global__ void apply(decltype(times(*(int *)0)));",
            "by reference",
        ),
        ("-Wall -Werror", typed, "int call(double *p) { return send(p, 5); }", "type tag"),
        ("-Wall -Werror", private, "auto Box::get() -> int { return 1; }", "'idle' is not used"),
        ("", "#define OLD 1\n#pragma clang deprecated(OLD)", &store("OLD"), "marked as deprecated"),
        (
            "",
            "template <class T> int bad(T t) { return t.none; }",
            "int use = bad(1);",
            "In file included from k.hip:3:",
        ),
        ("", "#warning going away", "#warning mine", "In file included from k.hip:3:"),
        ("", "int broken = ;", "int also = ;", "2 errors generated"),
        ("", "", "void open() {", "k.hip:4:14: error: expected '}'"),
        ("", "", "/* open", "unterminated"),
        ("-Wnewline-eof", "", "int last;", "no newline at end of file"),
    ] {
        after(options, header, main).forked_after("./shared.h").says(&[expected]);
    }
}

#[test]
fn every_clang_and_every_kind_of_build_is_forked() {
    for toolchain in Toolchain::all() {
        let p = Project::new();
        p.write("src/shared.h", "#pragma once\n#include \"../gpu.h\"\nnamespace n { struct S { __builtin_va_list v; }; }\nusing n::S;\nS made;\n#warning shared\n");
        for options in [
            "-O3",
            "-O0",
            "-O0 -g",
            "-O2 -g -ffile-prefix-map=src=there",
            "-O2 -gdwarf-4",
            "-O2 -g -fgpu-rdc -ffast-math",
            "-Os -Wall -fPIC",
        ] {
            for (number, name) in
                ["src/k.hip", p.path("src/a_longer.name.hip").to_str().unwrap(), "src/z.hip"]
                    .iter()
                    .enumerate()
            {
                let before = format!(
                    "{}#include \"shared.h\"\nint start(); int started = start();\n",
                    "\n".repeat(number)
                );
                p.write(name, format!("{before}static __global__ void fill(int *p) {{ *p = {number}; }}\nvoid *used = (void *)fill;\n"));
                let args = format!(
                    "-nogpuinc -nogpulib --offload-arch=gfx906 {options} -cuid={name} -c {name} -o"
                );
                toolchain.clang(&p).args(&args).arg("clang.o").ok();
                let command =
                    p.fatcc(&args).arg("k.o").env("FATCC_CLANG", toolchain.bin.join("clang++"));
                let run = command.env("FATCC_VERIFY", "1").explained().ok();
                run.forked_after("src/shared.h")
                    .says(&["verified", &format!("from {name}:{}:", number + 1)]);
                run.counts("back end: miss", if options.contains("-O0") { 0 } else { 2 });
            }
        }
    }
}

#[test]
fn the_options_of_real_builds_are_known() {
    let p = Project::new();
    p.write("k.hip", kernel("float mix(float a, float b) { return a * b + 1; }", "1"));
    for options in [
        "--std=c++17 -O3 -fPIC -pthread -fvisibility=hidden -fvisibility-inlines-hidden -Wall -Wextra -pedantic -m64 -march=x86-64-v3",
        "-std=gnu++20 -O2 -g -fno-omit-frame-pointer -ffunction-sections -fdata-sections -fno-strict-aliasing -fno-plt",
        "-O3 -ffast-math -munsafe-fp-atomics -fgpu-flush-denormals-to-zero -fno-exceptions -fno-rtti -funroll-loops -mcumode",
        "-O1 -gline-tables-only -ftemplate-depth=2000 -ferror-limit=0 -fno-math-errno -ffp-contract=on -mllvm -amdgpu-early-inline-all=true",
    ] {
        for toolchain in Toolchain::all() {
            let command = p.fatcc(&format!("-nogpuinc --offload-arch=gfx1030 {options} -c k.hip"));
            let command =
                command.env("FATCC_CLANG", toolchain.bin.join("clang++")).env("FATCC_VERIFY", "1");
            command.explained().ok().forked_after("./gpu.h").says(&["verified"]);
        }
    }
}

#[test]
fn hips_and_the_librarys_headers() {
    let p = Project::new();
    p.write(
        "shared.h",
        "#pragma once\n#include <hip/hip_runtime.h>\n#include <string_view>\n#include <vector>\n",
    );
    for options in ["-O2 -g", "-O2 -fgpu-rdc"] {
        for (main, code) in [
            (SAXPY.to_owned() + &store("__any(*out)"), 0),
            (store("std::string_view(\"abc\").substr(*out).size()"), 1),
        ] {
            p.write("k.hip", format!("#include \"shared.h\"\nstd::vector<int> all(3);\n{main}"));
            let run = p.agrees(&format!("{options} -std=c++17 --offload-arch=gfx906 k.hip"));
            assert_eq!(run.forked_after("./shared.h").code, Some(code));
        }
    }
}

#[test]
fn files_share_a_header_behind_their_own() {
    let p = Project::new();
    let shared = |value: u32| {
        format!(
            "#ifndef SHARED\n#define SHARED\n#include \"gpu.h\"\n#warning old\ntemplate <class T> __device__ int common() {{ 1 + 1; return {value}; }}\n#endif\n"
        )
    };
    p.write("shared.h", shared(1));
    for (name, opening, closing) in [
        ("a", "#pragma once\n", ""),
        ("b", "// b\n#ifndef B\n#define B\n\n", "#endif\n"),
        ("c", "", ""),
    ] {
        p.write(
            format!("{name}.h"),
            format!("{opening}#include \"shared.h\"\nint {name}();\n{closing}"),
        );
        p.write(
            format!("{name}.hip"),
            format!("#include \"{name}.h\"\n{}", store("common<int>()")),
        );
    }
    let compile = |name: &str| p.agrees(&format!("{ONE} -g {name}.hip"));
    compile("a").forked_after("./shared.h");
    compile("b")
        .forked_after("./shared.h")
        .counts("snapshot: miss", 0)
        .says(&["from b.hip:1:\nIn file included from ./b.h:5:"]);
    p.write("shared.h", shared(2));
    compile("c").forked_after("./shared.h").says(&["shared.h changed"]);
    // While a file is being edited, all of its includes are read ahead.
    for round in 0..2 {
        p.write("b.hip", format!("{}int round{round};\n", p.text("b.hip")));
        compile("b").forked_after("./b.h").counts("snapshot: miss", 2 - 2 * round);
    }
}

#[test]
fn a_header_that_would_notice_is_not_hoisted() {
    for (shared, reason) in [
        (
            "#pragma once\n#define JOIN(a, b) a##b\n#if JOIN(OWN, _H) + 0\nint inside;\n#endif",
            "the headers mention OWN_H",
        ),
        (
            "#pragma once\nint before;\n#include \"own.h\"\nint after;",
            "include the one that includes them",
        ),
        ("#pragma once\nint level = __INCLUDE_LEVEL__;", "__INCLUDE_LEVEL__"),
        (
            "#pragma once\n#define J(a, b) a##b\nint level = J(__INCLUDE, _LEVEL__);",
            "__INCLUDE_LEVEL__",
        ),
        ("#ifndef G\n#define G\n#undef G\nint once;\n#endif", "from the text"),
        ("int unguarded;", "other sources share no more"),
    ] {
        let p = Project::new();
        p.write("shared.h", format!("{shared}\n"))
            .write("other.hip", "#include \"gpu.h\"\n#include \"shared.h\"\n");
        p.write(
            "own.h",
            "#ifndef OWN_H\n#define OWN_H 1\n#include \"shared.h\"\nint own;\n#endif\n",
        );
        p.write("k.hip", format!("#include \"gpu.h\"\n#include \"own.h\"\n{}", store("1")));
        p.agrees(&format!("{ONE} k.hip")).says(&[reason]);
    }
}

#[test]
fn a_header_that_the_text_skips_is_not_hoisted() {
    let guarded = |name: &str| format!("#ifndef OWN\n#define OWN\n#include \"{name}\"\n#endif\n");
    for (options, included) in [("", "outer.h"), ("-DOWN", "own.h")] {
        let p = Project::new();
        p.write("shared.h", "#pragma once\nint shared;\n");
        p.write("own.h", guarded("shared.h")).write("outer.h", guarded("own.h"));
        p.write("other.hip", "#include \"shared.h\"\n").agrees(&format!("{ONE} other.hip"));
        p.write("k.hip", format!("#include \"{included}\"\nint own;\n"));
        p.agrees(&format!("{ONE} {options} k.hip")).counts("up to ./shared.h", 0);
    }
}

#[test]
fn a_hoisted_header_keeps_its_place_in_the_search_and_its_kind() {
    let p = Project::new();
    p.write("second/value.h", "#define VALUE 3\n");
    p.write(
        "first/value.h",
        "#pragma once\n#include_next <value.h>\ninline void idle() { int x; }\n",
    );
    for name in ["a", "b"] {
        p.write(format!("first/lib{name}.h"), "#pragma once\n#include \"value.h\"\n");
        p.write(format!("{name}.hip"), format!("#include <lib{name}.h>\nint value = VALUE;\n"));
    }
    for first in ["first", p.path("first").to_str().unwrap()] {
        let args = format!("{ONE} -I{first} -Isecond -Wall a.hip");
        p.agrees(&args).forked_after("first/value.h").says(&["unused variable"]);
        p.agrees(&format!("{args} --system-header-prefix=lib")).counts("unused variable", 0);
    }
}

#[test]
fn messages_name_the_first_way_to_a_header_and_keep_their_order() {
    let p = Project::new();
    p.write("shared.h", "#ifndef _Shared\n#define _Shared\n#warning old\n#endif\n");
    p.write("own.h", "#pragma once\n#include \"shared.h\"\n");
    p.write("other.hip", "#include \"shared.h\"\n");
    for (round, reached) in [(0, "other sources share no more"), (1, "that is all")] {
        p.write("k.hip", format!("#include \"own.h\"\n#include \"shared.h\"\nint round{round};\n"));
        p.agrees(&format!("{ONE} k.hip")).forked_after("./shared.h").says(&[reached, "./own.h:2:"]);
    }
    p.write("own.h", "#ifndef _Own\n#define _Own\n#include \"shared.h\"\n#endif\n");
    p.write("k.hip", "#include \"own.h\"\n");
    p.agrees(&format!("{ONE} -Wreserved-identifier k.hip")).counts("is a reserved", 2);
}

#[test]
fn comments_that_document_and_sources_that_include_themselves() {
    let p = Project::new();
    for comment in ["//< the GPU", "/// \\param none nothing"] {
        p.write("k.hip", format!("#include \"gpu.h\" {comment}\nvoid next(int some);\n"));
        p.agrees(&format!("{ONE} -Wdocumentation k.hip")).says(&["-Wdocumentation"]);
    }
    p.write(
        "back.h",
        "#ifndef T\n#define T int\n#include \"k.hip\"\n#undef T\n#define T float\n#endif\n",
    );
    for lead in ["", "int early();\n"] {
        p.write(
            "k.hip",
            format!("{lead}#include \"back.h\"\nconst char *name(T) {{ return __FILE__; }}\n"),
        );
        p.agrees(&format!("{ONE} -g k.hip")).says(&["the source includes itself"]);
    }
}

#[test]
fn what_a_fork_would_change_is_compiled_from_a_shorter_prefix_or_the_text() {
    after("", "const char *unit = __BASE_FILE__;", &store("1"))
        .forked_after(TOOLCHAINS)
        .says(&["use the main file's name"]);
    after("-fgpu-rdc", "static __global__ void own() {}\nint next;", "void *used = (void *)own;")
        .says(&["holds the unit ID"]);
    after("-fgpu-rdc", "", "__global__ void k() { asm(\"s_nop 0\"); }")
        .says(&["from the text: its IR has inline assembly"]);
    after("", "#pragma pack(1)", "struct S { char a; int b; } s;").says(&["-Wpragma-pack"]);
    for option in [
        "-g -fdebug-macro",
        "-Xarch_host -funique-internal-linkage-names",
        "-Xarch_host -fsanitize=undefined",
    ] {
        after(option, "", "static int f(int x) { return x + 1; }\nauto g = f;")
            .says(&["is not known to be safe"]);
    }
    after("-g -ffile-prefix-map=k.=j.", "", &store("1")).says(&["is not known to be safe"]);
}

#[test]
fn directives_before_the_includes_are_read_once_and_keep_their_lines() {
    let p = Project::new();
    p.write("shared.h", "#include \"gpu.h\"\n__device__ int scale(int x) { return x + WIDTH; }\n#define scale(x) (2 * (x))\n");
    for (options, lead, reached) in [
        ("", "#undef scale\n#define WIDTH 2\n", "./shared.h"),
        ("", "\u{feff}/* x\r\n */\r\n#define WIDTH \\\r\n  (1, 3)\r\n", "./shared.h"),
        (
            "-g",
            "#if __LINE__ == 1\n#include \"gpu.h\"\n#define WIDTH __LINE__\n#endif\n",
            "./shared.h",
        ),
        ("", "#define WIDTH 1\n#define WIDTH 2\n#warning early\n/* /* */\n", "./shared.h"),
        (
            "",
            "#pragma clang diagnostic ignored \"-Wunused-value\"\n#define WIDTH (1, 3)\n",
            "./shared.h",
        ),
        ("-Wunused-macros", "#define WIDTH 1\n#define IDLE\n", TOOLCHAINS),
        (
            "",
            "#pragma clang diagnostic warning \"-Wunused-macros\"\n#define WIDTH 1\n#define IDLE\n",
            TOOLCHAINS,
        ),
    ] {
        for round in 0..2 {
            p.write(
                "k.hip",
                format!(
                    "{lead}#include \"shared.h\"\n{}",
                    store(&format!("scale(WIDTH) + {round}"))
                ),
            );
            let run = p.agrees(&format!("{ONE} {options} k.hip"));
            (round == 1).then(|| run.forked_after(reached));
        }
    }
}

#[test]
fn a_macro_that_no_header_mentions_keeps_the_snapshot() {
    let p = Project::new();
    p.write("shared.h", "#include \"gpu.h\"\n#define JOIN(a, b) a##b\n#if JOIN(PAS, TED) > 1\nint pasted;\n#endif\n#if PLAIN > 1\nint plain;\n#endif\n");
    p.write(
        "k.hip",
        format!("#include \"shared.h\"\nconst char *name = __FILENAME__;\n{}", store("tile_size")),
    );
    let compile = |macros: &str| p.agrees(&format!("{ONE} {macros} k.hip"));
    let own = |number: u32| format!("-D__FILENAME__=\"f{number}\" -Dtile_size={number}");
    (0..2).for_each(|number| drop(compile(&own(number))));
    compile(&own(2)).forked_after("./shared.h").counts("snapshot: miss", 0);
    for macros in ["-DPLAIN=2", "-DPLAIN=1", "-DPASTED=2", "-DPASTED=1", "-DPASTED=3 -UPASTED"] {
        compile(&format!("{} {macros}", own(3))).forked_after("./shared.h");
    }
    compile(&format!("{} -Dtile_size=none", own(4))).says(&["macro redefined"]);
}

#[test]
fn programs_with_options_of_their_own_get_a_snapshot_once_those_come_back() {
    let p = Project::new();
    let compile = |name: &str, options: &str| {
        let source = format!("{name}.hip");
        p.write(&source, kernel("", "1")).agrees(&format!("{ONE} -I{options} {source}"))
    };
    for name in ["a", "b"] {
        compile(name, name).forked_after("./gpu.h");
    }
    compile("c", "c").counts("from the text: its options are new", 2);
    compile("d", "c").forked_after("./gpu.h");
    compile("e", "e").forked_after("./gpu.h");
}

#[test]
fn a_snapshot_is_checked_like_any_result() {
    let p = Project::new();
    p.write("second/value.h", "#define VALUE 1\n")
        .write("shared.h", "#pragma once\n#include \"gpu.h\"\n#include <value.h>\nint once;\n");
    let mut round = 0;
    let mut compile = || {
        round += 1;
        p.write(
            "k.hip",
            format!(
                "#include \"shared.h\"\nint round{round};\n#include \"././shared.h\"\n{}",
                store("VALUE")
            ),
        );
        let run = p.agrees(&format!("{ONE} -Ifirst -Isecond k.hip"));
        run.forked_after("./shared.h");
        run
    };
    compile();
    p.write("first/value.h", "#define VALUE 2\n");
    compile().says(&["now exists"]);
    p.write("copy.h", p.read("shared.h")).run("mv copy.h shared.h");
    compile().says(&["has been replaced"]);
    compile().counts("snapshot: miss", 0);
}

#[test]
fn a_missing_header_and_one_that_cannot_be_stored() {
    after("", "#include \"absent.h\"", "")
        .says(&["'absent.h' file not found"])
        .counts("from the text", 0);
    let p = Project::new();
    p.write("shared.h", "static_assert(sizeof __TIME__ == 9, \"\");\n")
        .write("k.hip", "#include \"shared.h\"\nint x;\n");
    p.agrees(&format!("{ONE} -MD k.hip")).forked_after("./shared.h").says(&["pass: not stored"]);
    assert!(p.text("k.d").contains("shared.h"));
}

#[test]
fn the_main_files_time_and_first_directive_are_its_own() {
    let p = Project::new();
    p.write("k.hip", kernel("const char *saved = __TIMESTAMP__;", "1"))
        .run("touch -d 2021-03-04 k.hip");
    p.agrees(&format!("{ONE} k.hip")).forked_after("./gpu.h");
    p.write("k.hip", "#ifndef GUARD_H\n#define GAURD_H\nint x;\n#endif\n");
    p.agrees(&format!("{ONE} k.hip")).says(&["-Wheader-guard"]);
}

#[test]
fn a_back_end_that_warns_runs_once_and_its_pass_is_stored() {
    let p = Project::new();
    p.write("k.hip", kernel(LOOP_THAT_WARNS, "1"));
    let traced = |command: Cmd| command.env("FATCC_TRACE", "trace.json");
    // Without a host, the new offload driver too has clang generate the code.
    let args = format!("{ONE} --cuda-device-only -ffast-math k.hip");
    p.agrees_with(&args, traced).forked_after("./gpu.h").counts("loop not unrolled", 1);
    let trace = p.text("trace.json");
    let count = |job: &str| trace.matches(&format!("[gfx906]: {job}\"")).count();
    assert_eq!(["front end", "compile", "pass"].map(count), [1, 0, 0]);
    assert_eq!(count("back end") + count("optimiser"), 1);
    p.agrees(&args).counts("pass: hit", 1).counts("loop not unrolled", 1);
}

#[test]
fn a_back_end_that_places_messages_by_debug_information_needs_the_text_at_every_level() {
    let remarks = "--cuda-device-only -g -Xclang -Rpass-analysis=kernel-resource-usage";
    for level in ["-O0", "-O2"] {
        let p = Project::new();
        p.write("k.hip", kernel("", "1"))
            .agrees(&format!("{ONE} {remarks} {level} k.hip"))
            .says(&["from the text"]);
        let quiet = format!("{ONE} -g {level} quiet.hip");
        p.write("quiet.hip", kernel("", "2")).agrees(&quiet).forked_after("./gpu.h");
    }
}
