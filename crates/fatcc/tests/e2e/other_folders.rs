//! A second build folder or checkout gets hits, and what clang would give there.

use crate::support::*;

const WITH_NAMES: &str = "static __device__ int count; __device__ int f, a0;
    __device__ int *pointers[] = {&count, &f, &a0};
    void *on_host() { return &count; }";

fn at(p: &Project, name: &str) -> String {
    p.path(name).display().to_string()
}

fn build(p: &Project, folder: &str, args: &str) -> Run {
    std::fs::create_dir_all(p.path(folder)).unwrap();
    toolchain().same_object(p, folder, &format!("{ONE} {args}"))
}

#[test]
fn every_clang_hits_under_another_unit_id() {
    for clang in Toolchain::all() {
        let p = Project::new();
        let more: String = (0..20)
            .map(|number| {
                format!("__global__ void k{number}() {{ printf(\"%d\", count + {number}); }}\n")
            })
            .collect();
        p.write("k.hip", format!("{SAXPY}{WITH_NAMES}\n{more}"));
        for (folder, hits) in [("first", 0), ("second", 2)] {
            p.write(format!("{folder}/Makefile"), "");
            let run = clang.same_object(
                &p,
                folder,
                &format!("-O2 --offload-arch=gfx906 {}", at(&p, "k.hip")),
            );
            run.counts("pass: hit", hits).counts("its own unit ID", 0);
        }
    }
}

#[test]
fn relocatable_code_hits_too_unless_it_asks_for_a_name() {
    let asks = "const char *name() { return __builtin_get_device_side_mangled_name(count); }";
    for (more, hits) in [("", 2), (asks, 0)] {
        let p = Project::new();
        p.write("k.hip", kernel(&format!("{WITH_NAMES}\n{more}"), "count"));
        let build = |output: &str| {
            p.fatcc(&format!("{ONE} -fgpu-rdc -c k.hip -o {output}"))
                .env("FATCC_VERIFY", "1")
                .explained()
                .ok()
        };
        build("first.o");
        build("second.o").counts("pass: hit", hits);
        assert!(p.read("first.o") != p.read("second.o"));
    }
}

#[test]
fn an_include_folder_of_settings_may_move_but_one_with_code_is_read_again() {
    let p = Project::new();
    p.write("k.hip", kernel("#include <settings.h>", "VALUE"));
    let with = |folder: &str, settings: &str| {
        p.write(format!("{folder}/made/settings.h"), settings)
            .write(format!("{folder}/empty/other"), "");
        build(
            &p,
            folder,
            &format!("-I{0}/made/. -isystem {0}/empty {1}", at(&p, folder), at(&p, "k.hip")),
        )
    };
    with("first", "#define VALUE 1\n#warning set");
    with("second", "#define VALUE 1\n#warning set")
        .counts("pass: hit", 2)
        .says(&["second/made/./settings.h:2"])
        .counts("first/", 0);
    with("third", "#define VALUE 2").counts("pass: hit", 0);
    p.write("fourth/empty/gpu.h", "");
    with("fourth", "#define VALUE 2").counts("pass: hit", 2);

    with("a", "constexpr int VALUE = sizeof __FILE__;");
    with("longer", "constexpr int VALUE = sizeof __FILE__;")
        .counts("pass: hit", 0)
        .counts("[gfx906]: back end: miss", 1);
    with("b", "constexpr int VALUE = sizeof __FILE__;")
        .counts("pass: hit", 0)
        .counts("back end: hit", 2);
}

#[test]
fn a_moved_include_folder_is_searched_again() {
    let p = Project::new();
    p.write("k.hip", kernel("#include <settings.h>", "VALUE"))
        .write("default/settings.h", "#define VALUE 1");
    p.write("first/other.h", "").write("second/settings.h", "#define VALUE 2");
    let with = |folder: &str| build(&p, "", &format!("-I{} -Idefault k.hip", at(&p, folder)));
    with("first");
    with("second").counts("pass: hit", 0);

    p.write("k.hip", kernel(&format!("#include \"{}\"", at(&p, "second/settings.h")), "VALUE"));
    with("second");
    p.write("third/settings.h", "#define VALUE 2").write("second/settings.h", "#define VALUE 3");
    with("third").counts("pass: hit", 0);
}

#[test]
fn another_checkout_hits_whole_passes_with_a_map_and_back_ends_without() {
    let p = Project::new();
    let checkout = |name: &str, value: &str, options: &str| {
        p.write(format!("{name}/include/gpu.h"), p.read("gpu.h"))
            .write(format!("{name}/k.hip"), kernel("", value));
        let args = format!("{options} -IROOT/include ROOT/k.hip").replace("ROOT", &at(&p, name));
        build(&p, &format!("{name}/build"), &args)
    };
    let (names_file, mapped) = ("__FILE__[*out]", "-g -ffile-prefix-map=ROOT=.");
    checkout("first", names_file, mapped);
    // Before 17, the map does not reach every name.
    checkout("another", names_file, mapped)
        .counts(if toolchain().version < 17 { "back end: hit" } else { "pass: hit" }, 2);

    checkout("first", "1", "");
    checkout("another", "1", "").counts("pass: hit", 0).counts("back end: hit", 2);
    checkout("first", names_file, "");
    checkout("another", names_file, "").counts("[gfx906]: back end: miss", 1);
    checkout("first", "1", "-g");
    checkout("another", "1", "-g").counts(": back end: hit", 0);
}

#[test]
fn sources_of_one_name_in_many_folders_all_stay_stored() {
    let p = Project::new();
    let build = |folder: &str, number: usize| {
        p.write(format!("{folder}{number}/main.hip"), kernel("", &number.to_string()));
        let command = p.fatcc(&format!("{ONE} --cuda-device-only -I.. -c main.hip"));
        command.in_folder(p.path(format!("{folder}{number}"))).explained().ok()
    };
    (0..14).for_each(|number| _ = build("first", number).counts("pass: hit", 0));
    for folder in ["first", "copy"] {
        build(folder, 0).counts("pass: hit", 1);
    }
}
