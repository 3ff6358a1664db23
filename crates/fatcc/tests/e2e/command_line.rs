use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::*;

#[test]
fn sources_of_each_language_and_objects_link_in_one_command() {
    let p = Project::new();
    p.write("main.hip", format!("{SAXPY}int cxx();\nextern \"C\" int c(), object();\nint main() {{ return cxx() + c() + object() != 6; }}"));
    p.write("b.cpp", "#ifndef __HIP__\n#error\n#endif\nint cxx() { return 1; }");
    p.write("c.c", "int c(void) { int class = 2; return class; }")
        .write("d.c", "int object(void) { return 3; }")
        .run("cc -c d.c");
    assert_eq!(p.fatcc("--offload-arch=gfx906 main.hip d.o b.cpp c.c -lm -o app").ok().stderr, "");
    p.run("./app");
    assert_eq!(kernels_of(&code_objects(&p.read("app"))["gfx906"]), ["saxpy"]);
    p.assert_tmp_is_empty();
}

#[test]
fn several_sources_give_an_object_each() {
    let p = Project::new();
    p.write("sub/a.cu", "int a;").write("b.c", "int b;").write("c.txt", "int c;");
    assert_eq!(p.fatcc(&format!("{BARE} -c k.hip sub/a.cu b.c -x hip c.txt")).ok().stderr, "");
    assert!(["k.o", "a.o", "b.o", "c.o"].iter().all(|object| p.has(object)));
    p.fatcc(&format!("{BARE} -c k.hip sub/a.cu -o both.o")).fails(&["multiple output files"]);
}

#[test]
fn o3_is_added_unless_the_user_optimises() {
    let p = Project::new();
    let plan =
        |options: &str| p.fatcc(&format!("-### --offload-arch=gfx906 {options} -c k.hip")).ok();
    plan("").counts("\"-O3\"", 2).says(&["# pass for gfx906", "# pass for host"]);
    plan("-O1").counts("\"-O3\"", 0);
    plan("-g").counts("\"-O3\"", 2);
    assert!(!p.has("k.o"));
}

#[test]
fn unknown_options_reach_clang_in_order() {
    let p = Project::new();
    p.write("k.hip", kernel("", "VALUE"))
        .same_as_clang(&format!("{BARE} -DVALUE=1 -UVALUE -D VALUE=2 -fwrapv k.hip"));
    p.fatcc(&format!("{BARE} -fno-such-option -c k.hip"))
        .fails(&["unknown argument", "-fno-such-option"]);
}

#[test]
fn genco_writes_a_bundle_and_does_not_link() {
    let p = Project::new();
    p.fatcc(&format!("{BARE} -cuid=test --genco k.hip -o k.co")).ok();
    p.clang(&format!("{BARE} -cuid=test --cuda-device-only -c k.hip -o clang.co")).ok();
    assert!(p.read("k.co") == p.read("clang.co"));
}

#[test]
fn preprocessing_and_assembly_are_clangs() {
    let p = Project::new();
    for options in [
        "-E",
        "-E --cuda-host-only",
        "-S --cuda-host-only",
        "-S --cuda-device-only --no-offload-arch=gfx906",
        "-S",
    ] {
        let args = format!("{BARE} -cuid=test {options} k.hip -o -");
        let (ours, clangs) = (p.fatcc(&args).ok(), p.clang(&args).ok());
        assert!(ours.stdout.contains("store") && ours.stdout == clangs.stdout, "{options}");
        assert_eq!(ours.stderr, "");
    }
}

#[test]
fn every_pass_reads_standard_input() {
    let p = Project::new();
    for (value, options) in [("1", ""), ("2", ""), ("2", "-v")] {
        p.write("k.hip", kernel("", value)).fatcc(&format!("{BARE} -cuid=test -c k.hip")).ok();
        p.fatcc(&format!("{BARE} {options} -cuid=test -x hip -c - -o piped.o"))
            .stdin(kernel("", value))
            .ok();
        let text = |file: &str| {
            code_objects(&p.read(file))
                .values()
                .map(|code| section(code, ".text"))
                .collect::<Vec<_>>()
        };
        assert_eq!(text("piped.o"), text("k.o"));
    }
}

#[test]
fn response_files_nest_and_read_as_people_save_them() {
    let p = Project::new();
    p.write("k.hip", kernel("const char *text = TEXT;", "1"));
    p.write("outer.rsp", format!("\u{feff}{BARE}\r\n\r\n  @inner.rsp\t-c\r\n"))
        .write("inner.rsp", "'-DTEXT=\"a b\"' \"k.hip\"");
    p.fatcc("@outer.rsp").ok();
    assert!(holds(&p.read("k.o"), "a b\0"));
    p.write("inner.rsp", "@outer.rsp").fatcc("@outer.rsp").fails(&["includes itself"]);
}

#[test]
fn odd_paths_and_macros_arrive_intact() {
    let p = Project::new();
    let odd = |suffix: &str| {
        OsStr::from_bytes(&[&b"it's a \"$(touch hit)\" `x`,\xff;#"[..], suffix.as_bytes()].concat())
            .to_owned()
    };
    p.write(odd("/value.h"), "#define VALUE 5\n")
        .write(odd(".hip"), kernel("#include <value.h>\nconst char *text = TEXT;", "VALUE"));
    let text = b"-DTEXT=\"$(touch hit) 'a' \\\"b\\\" \xff\"";
    for hits in [0, 3] {
        let command = p
            .fatcc(&format!("{BARE} -w -MD -c"))
            .arg(odd(".hip"))
            .arg("-I")
            .arg(odd(""))
            .arg(OsStr::from_bytes(text));
        command.arg("-o").arg(odd(".o")).explained().ok().counts("pass: hit", hits);
        assert!(holds(&p.read(odd(".o")), b"$(touch hit) 'a' \"b\" \xff"));
    }
    assert!(!p.has("hit"));
}

#[test]
fn a_command_longer_than_the_system_allows() {
    let p = Project::new();
    let macros: String =
        (0..3000).map(|index| format!("-DM{index}_{}=1\n", "x".repeat(800))).collect();
    p.write("long.rsp", macros).fatcc(&format!("{BARE} @long.rsp -c k.hip")).ok();
    assert_eq!(targets_of(&p.read("k.o")).len(), 2);
}

#[test]
fn the_unit_id_depends_on_the_source_the_output_and_the_variant() {
    let p = Project::new();
    p.write("sub/k.hip", p.read("k.hip")).write("sub/gpu.h", p.read("gpu.h"));
    let id = |folder: &str, options: &str| {
        let plan = p
            .fatcc(&format!("-### {BARE} {options} -c k.hip"))
            .in_folder(p.path(folder))
            .ok()
            .stderr;
        plan.split('"').find(|word| word.starts_with("-cuid=")).unwrap().to_owned()
    };
    assert_eq!(id("", ""), id("", "--offload-arch=gfx900 -Wall"));
    for variant in ["-DX", "-D X", "-Wp,-DX", "-Isub", "-include gpu.h", "-std=c++20"] {
        assert_ne!(id("", "-o k.o"), id("", &format!("-o k.o {variant}")));
    }
    let mapped = |folder: &str| {
        let root = p.path(folder);
        let root = root.to_str().unwrap().trim_end_matches('/');
        id(folder, &format!("-ffile-prefix-map={root}=. -I{root}/include"))
    };
    assert_eq!(mapped(""), mapped("sub"));
    assert_ne!(id("", ""), id("", "-DX"));
    assert_ne!(id("", ""), id("", "-o other.o"));
    assert_ne!(id("", ""), id("sub", ""));
    assert_eq!(id("", "-cuid=mine"), "-cuid=mine");
}

#[test]
fn help_version_and_bad_settings() {
    let p = Project::new();
    p.fatcc("--help").ok().says(&["--offload-arch", "cache"]);
    p.fatcc("--version").ok().says(&["HIP version: ", "clang version"]);
    p.fatcc("-c k.hip").env("FATCC_JOBS", "many").fails(&["FATCC_JOBS", "'many'"]);
    p.fatcc("-c k.hip -parallel-jobs=0").fails(&["-parallel-jobs=0"]);
    p.fatcc("-c k.hip -o").fails(&["-o has no value"]);
    p.fatcc(&format!("{BARE} -c absent.hip")).fails(&["absent.hip"]);
}

#[test]
fn an_empty_value_and_a_stream_by_name() {
    let p = Project::new();
    p.fatcc(BARE).arg("-I").arg("").args("-c k.hip").arg("").ok();
    p.script("build", &format!("exec {FATCC} {BARE} -I. -x hip -c /dev/stdin -o found.o < k.hip"));
    p.run("build");
    assert_eq!(kernels_of(&code_objects(&p.read("found.o"))["gfx906"]), ["store"]);
}

#[test]
fn options_that_fatcc_reads_reach_clang_when_clang_does_the_job() {
    let p = Project::new();
    p.write("loop.c", "").write("k.hipi", "").write("k.ii", "");
    let plan = |args: &str| p.fatcc(&format!("-### -nogpulib {args}")).run().stderr;
    assert!(plan("--offload-arch=gfx90a -fopenmp -c loop.c").contains("gfx90a"));
    assert!(!plan("--offload-arch=gfx90a -c loop.c").contains("gfx90a"));
    for input in ["k.hipi", "-x hip-cpp-output k.ii"] {
        let expected = p.clang(&format!("-### -nogpulib --offload-arch=gfx90a -c {input}")).run();
        let ours = plan(&format!("--offload-arch=gfx90a -c {input}"));
        assert_eq!(ours.matches("gfx90a").count(), expected.stderr.matches("gfx90a").count());
    }
    p.fatcc(&format!("{BARE} -g -object-file-name=named.o -c k.hip")).ok();
    assert!(p.has("k.o") && !p.has("bject-file-name=named.o"));
}

#[test]
fn side_outputs_of_a_command_that_links_are_clangs() {
    let made = |options: &str, compiler: fn(&Project, &str) -> Cmd| {
        let p = Project::new().with_runtime();
        p.write("k.hip", kernel("int main() {}", "1")).write("out/.keep", "");
        compiler(&p, &format!("{ONE} {options} -o out/app runtime.o k.hip")).ok();
        assert_eq!(p.kernels_for("out/app", "gfx906"), ["store"]);
        let name = |file: &std::path::PathBuf| file.strip_prefix(p.path("")).unwrap().to_owned();
        let lasting = files_under(&p.path("")).into_iter().filter(|file| {
            ["dwo", "s", "su", "d"].iter().any(|end| file.extension() == Some(end.as_ref()))
        });
        lasting.map(|file| name(&file)).collect::<Vec<_>>()
    };
    for options in ["-g -gsplit-dwarf", "-save-temps=obj -fgpu-rdc", "-fstack-usage -MD"] {
        let clangs = made(&format!("{options} --hip-link"), Project::clang);
        assert!(!clangs.is_empty());
        assert_eq!(
            made(&format!("{options} -fstack-protector-all"), Project::fatcc),
            clangs,
            "{options}"
        );
    }
}
