//! Headers that a careless precompiled header would compile differently.

use crate::support::*;

const ONE: &str = "-nogpuinc -nogpulib -O2 --offload-arch=gfx906";

/// A header that is large enough to be precompiled as soon as a second file includes it.
fn large(text: &str) -> String {
    format!("{text}\n/*{}*/\n", "padding ".repeat(40_000))
}

/// Compiles `main` with `shared.h` until that has had its chance to be precompiled, and checks
/// each time that the code and the messages are clang's. Returns all that fatcc explained.
#[track_caller]
fn settle(p: &Project, options: &str, main: &str) -> String {
    let mut explained = String::new();
    for round in 0..3 {
        p.write("k.hip", format!("{main}\nint round{round};\n"));
        let args = format!("{options} k.hip");
        let run = p.same_as_clang(&args);
        let positions = |run: &Run| -> std::collections::BTreeSet<String> {
            let kept = ["warning: ", "note: ", "In file included"];
            let lines = run.stderr.lines().filter(|line| {
                !line.starts_with("fatcc:")
                    && !line.contains("from <built-in>")
                    && !line.starts_with("<scratch space>")
                    && kept.iter().any(|mark| line.contains(mark))
            });
            lines.map(str::to_owned).collect()
        };
        assert_eq!(positions(&run), positions(&p.clang(&args).arg("-fsyntax-only").ok()));
        explained += &run.stderr;
    }
    explained
}

#[track_caller]
fn with_header(header: &str, main: &str) -> (Project, String) {
    let p = Project::new();
    p.write("later.h", "const char *name = HERE;");
    p.write("shared.h", large(&format!("#pragma once\n#include \"gpu.h\"\n{header}")));
    let explained = settle(&p, ONE, &format!("#include \"shared.h\"\n{main}"));
    (p, explained)
}

const USED: &str = "[gfx906]: precompiled header: hit, up to ./";

#[test]
fn files_share_a_prefix_behind_their_own_headers() {
    let p = Project::new();
    p.write(
        "shared.h",
        large("#pragma once\n#include \"gpu.h\"\n__device__ inline int common() { return 1; }"),
    );
    let compile = |name: &str| {
        p.write(
            format!("{name}.h"),
            format!(
                "#ifndef {name}_H\n#define {name}_H\n#include \"shared.h\"\nint {name}();\n#endif\n"
            ),
        );
        p.write(
            format!("{name}.hip"),
            format!("#include \"{name}.h\"\n{}", kernel("", "common()")),
        );
        p.same_as_clang(&format!("{ONE} {name}.hip"))
    };
    compile("first");
    compile("second");
    compile("third").says(&[USED]);
    p.write(
        "shared.h",
        large("#pragma once\n#include \"gpu.h\"\n__device__ inline int common() { return 2; }"),
    );
    compile("third").counts(USED, 0);
}

#[test]
fn a_header_that_comes_to_shadow_a_precompiled_one() {
    let p = Project::new();
    p.write("second/value.h", "#pragma once\n#define VALUE 1\n")
        .write("shared.h", large("#pragma once\n#include <value.h>"));
    let (options, main) = (
        format!("{ONE} -Ifirst -Isecond"),
        format!("#include \"shared.h\"\n{}", kernel("", "VALUE")),
    );
    assert!(settle(&p, &options, &main).contains(USED));
    p.write("first/value.h", "#pragma once\n#define VALUE 2\n");
    settle(&p, &options, &main);
}

#[test]
fn overloads_and_specialisations_that_follow_the_header() {
    let header = "struct Tag {};
        __device__ inline int rank(Tag, long) { return 10; }
        template <class T> __device__ int ask(T tag) { return rank(tag, 0); }
        template <class T> __device__ int width() { return 3; }
        template <class T = char> __device__ int measure() { return width<T>(); }
        __device__ inline int total() { return ask(Tag{}) + measure(); }";
    let late = "__device__ int rank(Tag, int) { return 20; }\ntemplate <> __device__ int width<char>() { return 4; }";
    assert!(with_header(header, &kernel(late, "total()")).1.contains(USED));
}

#[test]
fn a_static_device_variable_that_the_headers_host_code_sets() {
    for storage in ["__constant__", "__device__"] {
        let header = format!(
            "static {storage} int gain;\nvoid copy_to(const void *);\ninline void set_gain() {{ copy_to(&gain); }}"
        );
        let (_, explained) =
            with_header(&header, &kernel("void prepare() { set_gain(); }", "gain"));
        assert!(
            explained.contains("compiles differently") && !explained.contains(USED),
            "{explained}"
        );
    }
}

#[test]
fn an_inline_device_variable_that_the_headers_host_code_sets() {
    for (declaration, name) in [
        ("inline __constant__ int gain;", "gain"),
        ("struct Settings { static inline __device__ int gain; };", "Settings::gain"),
        ("template <class T> inline __device__ T gain;", "gain<int>"),
    ] {
        let p = Project::new();
        let setter =
            format!("void copy_to(const void *);\ninline void set_gain() {{ copy_to(&{name}); }}");
        p.write(
            "shared.h",
            large(&format!("#pragma once\n#include \"gpu.h\"\n{declaration}\n{setter}")),
        );
        let main =
            format!("#include \"shared.h\"\n{}", kernel("void prepare() { set_gain(); }", "1"));
        assert!(settle(&p, &format!("{ONE} -std=c++17"), &main).contains("an inline variable"));
    }
}

#[test]
fn a_header_with_no_guard_or_with_a_warning() {
    let p = Project::new();
    p.write("shared.h", large("#include \"gpu.h\"\n__device__ int defined_once() { return 1; }"));
    let explained =
        settle(&p, ONE, &format!("#include \"shared.h\"\n{}", kernel("", "defined_once()")));
    assert!(explained.contains("has no include guard"), "{explained}");

    let (_, explained) = with_header("#warning use the other header", &kernel("", "1"));
    assert_eq!(
        explained
            .lines()
            .filter(|line| line.contains("warning: use the other") && !line.starts_with("fatcc"))
            .count(),
        3
    );
}

#[test]
fn state_that_the_header_leaves_behind_or_takes_from_the_main_file() {
    for (header, main) in [
        (
            "#pragma pack(push, 1)\n#pragma pack(pop)\nenum { FIRST = __COUNTER__ };",
            kernel("", "FIRST + __COUNTER__"),
        ),
        (
            "inline const char *unit() { return __BASE_FILE__; }",
            kernel("const char *name = unit();", "1"),
        ),
        (
            "inline const char *here() { return __FILE__; }",
            kernel("const char *name = here();", "1"),
        ),
        (
            "template <class T> const char *at() { return __builtin_FILE(); }",
            kernel("const char *name = at<int>();", "1"),
        ),
        ("#define HERE __FILE__", kernel("#include \"later.h\"", "1")),
        (
            "#define N 1\n#pragma push_macro(\"N\")\n#undef N\n#define N 2",
            kernel("#pragma pop_macro(\"N\")", "N"),
        ),
        ("#pragma clang fp contract(off)", kernel("__device__ float a, b, c;", "a * b + c")),
        ("#pragma GCC visibility push(hidden)", kernel("int exported() { return 1; }", "1")),
        (
            "#pragma clang diagnostic push\n#pragma clang diagnostic ignored \"-Wunused-value\"",
            kernel("#pragma clang diagnostic pop\nvoid f() { 1 + 1; }", "1"),
        ),
        (
            "#pragma redefine_extname old new",
            kernel("extern \"C\" int old(); int value = old();", "1"),
        ),
        ("#define OLD 1\n_Pragma(\"clang deprecated(OLD)\")", kernel("", "OLD")),
        ("[[deprecated]] inline int old() { return 1; }", kernel("int value = old();", "1")),
    ] {
        with_header(header, &main);
    }
}

#[test]
fn macros_set_before_the_first_include() {
    let p = Project::new();
    p.write(
        "shared.h",
        large("#pragma once\n#ifndef WIDTH\n#define WIDTH 1\n#endif\nenum { width = WIDTH };"),
    );
    for (options, lead) in [("", ""), ("", "#define WIDTH 2\n"), ("-DWIDTH=3", "")] {
        let main = format!("{lead}#include \"shared.h\"\n{}", kernel("", "width"));
        assert!(settle(&p, &format!("{ONE} {options}"), &main).contains(USED));
    }
}

#[test]
fn a_call_to_the_wrong_side_stays_an_error() {
    let header = "inline int host_only() { return 1; }\n__host__ __device__ inline int either() { return host_only(); }";
    let (p, _) = with_header(header, &kernel("int fine = either();", "1"));
    p.write("k.hip", format!("#include \"shared.h\"\n{}", kernel("", "either()")));
    p.fatcc(&format!("{ONE} -c k.hip")).fails(&["reference to __host__ function 'host_only'"]);
}

#[test]
fn the_hosts_call_to_the_device_stays_an_error() {
    for caller in [
        "__host__ inline __device__ int either() { return there(); }",
        "#define BOTH H D\n#define H __host__\n#define D __device__\nstatic inline BOTH int either() { return there(); }",
        "inline int either() { return [] { return there(); }(); }",
    ] {
        let header = format!("__device__ inline int there() {{ return 1; }}\n{caller}");
        let (p, _) = with_header(&header, &kernel("", "there()"));
        p.write(
            "k.hip",
            "#include \"shared.h\"\nint value = either();\nint call() { return either(); }",
        );
        p.fatcc(&format!("{ONE} -c k.hip")).fails(&["reference to __device__ function 'there'"]);
    }
}

#[test]
fn warnings_about_what_is_unused() {
    let p = Project::new();
    p.write(
        "shared.h",
        large("#pragma once\nclass Box { int idle; public: Box(); };\nenum { size = SIZE };"),
    );
    let lead = "#define SIZE 1\n#include \"shared.h\"";
    assert!(settle(&p, &format!("{ONE} -Wall"), lead).contains(USED));
    let explained = settle(&p, &format!("{ONE} -Wall"), &format!("{lead}\nBox::Box() {{}}"));
    assert!(explained.contains("'idle' is not used"));
    settle(&p, &format!("{ONE} -Wunused-macros"), lead);
}

#[test]
fn hips_headers_are_precompiled_once_for_many_files_and_projects_macros() {
    let p = Project::new();
    let start = |index: usize| {
        p.write(format!("{index}.hip"), format!("{SAXPY}int number = MY_NUMBER;"));
        p.fatcc(&format!("--offload-arch=gfx906 -DMY_NUMBER={index} -c {index}.hip"))
            .explained()
            .spawn()
    };
    let children: Vec<_> = (0..4).map(start).collect();
    let explained: String = children.into_iter().map(|child| Run::of(child).stderr).collect();
    assert_eq!(explained.matches("precompiled header: miss").count(), 3, "{explained}");
    p.same_as_clang("-O3 --offload-arch=gfx906 -DMY_NUMBER=9 0.hip")
        .counts("precompiled header: hit", 2);
}

#[test]
fn a_prefix_with_hips_and_the_librarys_headers_serves_both_sides() {
    let p = Project::new();
    p.write("shared.h", large("#pragma once\n#include <hip/hip_runtime.h>\n#include <vector>"));
    settle(&p, "-O2 -std=c++17 --offload-arch=gfx906", "#include \"shared.h\"");
    p.write("k.hip", "#include \"shared.h\"\nint last;");
    p.same_as_clang("-O2 -std=c++17 --offload-arch=gfx906 k.hip")
        .counts("hit, up to ./shared.h", 2);
}

#[test]
fn warnings_about_annotated_macros_survive() {
    let p = Project::new();
    let header = "#pragma once\n#define OLD 1\n#pragma clang deprecated(OLD)\n";
    p.write("old.h", format!("{header}/*{}*/", " ".repeat(300_000)));
    let uses = "#include <hip/hip_runtime.h>\n#include \"old.h\"\n__device__ int value = ";
    for (round, value) in ["1", "2", "OLD", "__AMDGCN_WAVEFRONT_SIZE"].iter().enumerate() {
        p.write("k.hip", format!("{uses}{value};\n"));
        let args = "-O2 --offload-arch=gfx90a --cuda-device-only -MD -c k.hip -o k.o";
        let warnings = |run: &Run| run.stderr.matches("marked as deprecated").count();
        let run = p.fatcc(args).explained().ok();
        run.counts("not stored", 0);
        assert!(!p.text("k.d").contains(p.outside("cache").to_str().unwrap()));
        assert_eq!(warnings(&run), warnings(&p.clang(args).ok()), "{value}");
        if round >= 2 {
            run.says(&["hit, up to ./old.h"]);
        }
    }
}

#[test]
fn a_parallel_build_precompiles_at_once_what_the_neighbours_share() {
    let p = Project::new();
    p.write("shared.h", large("#pragma once\n#include \"gpu.h\""));
    for number in 0..5 {
        p.write(format!("{number}.hip"), format!("#include \"shared.h\"\n{}", kernel("", "1")));
    }
    p.write("Makefile", format!("%.o: %.hip\n\t+{FATCC} {ONE} -c $<\n"));
    p.run("make -j2 0.o");
    p.same_as_clang(&format!("{ONE} 1.hip")).says(&[USED]);
}

#[test]
fn warnings_about_the_command_lines_macros_survive() {
    let p = Project::new();
    for macros in [
        "-DTWICE=1 -DTWICE=2",
        "-DTWICE=1 -UTWICE -DTWICE=2",
        "-DODD_NAME+1",
        "-DLIST(...)=__VA_ARGS__ -Wc++98-compat-pedantic",
    ] {
        settle(&p, &format!("{ONE} {macros}"), &kernel("", "1"));
    }
}
