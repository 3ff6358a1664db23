//! `-fgpu-rdc`, and the layout of linked programs.

use object::{Object, ObjectSection};

use crate::support::*;

const RDC: &str =
    "-nogpuinc -nogpulib -O2 --offload-arch=gfx906 --offload-arch=gfx1030 -fgpu-rdc -fPIC";

/// `main.o` has the kernel `apply`, and needs both sides of `lib.o`, which has the kernel `spare`.
fn project() -> Project {
    let p = Project::new().with_runtime();
    let main = "__device__ int triple(int); int answer(); int main() { return answer() - 42; }";
    p.write("main.hip", named_kernel("apply", main, "triple(*out)"));
    let lib = "__device__ int triple(int x) { return 3 * x; } int answer() { return 42; }";
    p.write("lib.hip", named_kernel("spare", lib, "2"));
    p.fatcc(&format!("{RDC} -c main.hip lib.hip")).ok();
    p
}

#[track_caller]
fn assert_whole(p: &Project, program: &str) {
    for gpu in ["gfx906", "gfx1030"] {
        assert_eq!(p.kernels_for(program, gpu), ["apply", "spare"]);
    }
}

#[test]
fn with_every_clang_either_links_the_others_objects() {
    for toolchain in Toolchain::all() {
        let p = project();
        let fatcc = |args: &str| {
            p.fatcc(&format!("{RDC} -mcode-object-version=4 {args}"))
                .env("FATCC_CLANG", toolchain.bin.join("clang++"))
        };
        let clang =
            |args: &str| toolchain.clang(&p).args(&format!("{RDC} -mcode-object-version=4 {args}"));
        let mut programs = Vec::new();
        for compile in [&fatcc as &dyn Fn(&str) -> Cmd, &clang] {
            compile("-c main.hip -cuid=main").ok();
            compile("-c lib.hip -cuid=lib").ok();
            for link in [&fatcc as &dyn Fn(&str) -> Cmd, &clang] {
                link("--hip-link main.o lib.o runtime.o -o app").ok();
                assert_whole(&p, "app");
                programs.push(code_objects(&p.read("app")));
            }
        }
        assert!(
            programs.iter().all(|program| *program == programs[0]),
            "clang {}",
            toolchain.version
        );
    }
}

#[test]
fn archives_are_found_however_they_are_named() {
    let p = project();
    p.write("sub dir/.keep", "")
        .write("link.rsp", "main.o liblib.a -lm\r\n")
        .write("ld.rsp", "liblib.a");
    p.run("ar rcs liblib.a lib.o");
    p.write("libscript.so", "/* a script */ GROUP ( -llib )");
    p.command("ar").args("rcsT").arg("sub dir/libthin.a").arg("lib.o").ok();
    for inputs in [
        "main.o liblib.a",
        "liblib.a main.hip",
        "liblib.a main.o liblib.a",
        "main.o -L. -llib",
        "main.o -l lib -L .",
        "main.o -L. -l:liblib.a",
        "@link.rsp",
        "main.o -Wl,@ld.rsp",
        "main.o -Wl,--whole-archive,liblib.a,--no-whole-archive",
        "main.o lib.o liblib.a ./liblib.a",
        "main.o -Wl,-L.,-Bstatic,-llib,-Bdynamic",
        "main.o -lthin",
        "main.o -L. -lscript",
        "main.o -Wl,--whole-archive liblib.a -Wl,--no-whole-archive",
    ] {
        p.fatcc(&format!("{RDC} {inputs} runtime.o -o app")).arg("-Lsub dir").ok();
        assert_whole(&p, "app");
    }
    p.fatcc(&format!("{RDC} main.o -llib runtime.o -o app")).env("LIBRARY_PATH", p.path("")).ok();
    assert_whole(&p, "app");
    p.assert_tmp_is_empty();
}

#[test]
fn a_shared_library_wins_over_an_archive_and_keeps_its_own_fat_binary() {
    let p = project();
    p.write("other.hip", named_kernel("other", "int other_host() { return 0; }", "3"));
    p.fatcc(&format!("{RDC} -c other.hip")).ok();
    p.run("ar rcs libother.a other.o");
    p.fatcc(&format!("{RDC} -shared other.o -o libother.so")).ok();
    p.fatcc(&format!(
        "{RDC} main.o lib.o runtime.o -L. -Wl,--no-as-needed,-rpath,. -lother -o app"
    ))
    .ok();
    assert_eq!(p.kernels_for("app", "gfx906"), ["apply", "other", "spare"]);
    assert_eq!(p.registered("app").len(), 2);
}

#[test]
fn a_missing_target_is_an_error_that_names_the_object() {
    let p = project();
    p.fatcc("-nogpuinc -nogpulib -fgpu-rdc --offload-arch=gfx906 -c lib.hip -o narrow.o").ok();
    p.run("ar rcs libnarrow.a narrow.o");
    for (input, name) in [("narrow.o", "narrow.o"), ("libnarrow.a", "libnarrow.a(narrow.o)")] {
        p.fatcc(&format!("{RDC} main.o {input} -o app"))
            .fails(&[name, "no device code for gfx1030"]);
        assert!(!p.has("app"));
    }
    p.fatcc("-fgpu-rdc --offload-arch=gfx906:xnack+ main.o narrow.o runtime.o -o app").ok();
    assert_eq!(targets_of(&p.read("app")), ["gfx906:xnack+"]);
    p.fatcc("-fgpu-rdc main.o lib.o runtime.o -o app").ok();
    assert_whole(&p, "app");
    p.fatcc("main.o lib.o -o app").fails(&["link with -fgpu-rdc"]);
    p.fatcc(&format!("{RDC} main.o -o app")).fails(&["triple", "failed for gfx1030, gfx906"]);
}

#[test]
fn only_a_change_of_device_code_or_options_links_again() {
    let p = project();
    let link = |options: &str| {
        p.fatcc(&format!("{RDC} {options} main.hip lib.hip runtime.o -o app")).explained().ok()
    };
    link("").counts("device link: miss", 2);
    p.write("lib.hip", p.text("lib.hip") + "int more() { return 1; }\n");
    link("").counts("device link: hit", 2);
    p.write("lib.hip", p.text("lib.hip").replace("3 * x", "4 * x"));
    link("").counts("device link: miss", 2);
    link("-mllvm -amdgpu-function-calls=false").counts("device link: miss", 2);

    p.write(
        "lib.hip",
        p.text("lib.hip").replace("return 4 * x", r#"asm(".include \"more.s\""); return x"#),
    );
    let codes = ["s_nop 1\n", "s_nop 2\n"].map(|text| {
        p.write("more.s", text);
        link("");
        code_objects(&p.read("app"))
    });
    assert!(codes[0] != codes[1]);
}

#[test]
fn options_reach_lld_and_temporary_files_can_be_kept() {
    let p = project();
    let link =
        |options: &str| p.fatcc(&format!("{RDC} {options} main.o lib.o runtime.o -o app")).ok();
    let before = files_under(&p.path(""));
    link("-### -mllvm -amdgpu-function-calls=false -mcumode -gz -save-temps -foffload-lto=thin -fhip-dump-offload-linker-script")
        .says(&["-plugin-opt=-amdgpu-function-calls=false", "+cumode", "--compress-debug-sections=zlib", "\"-save-temps\"", "thinlto", ".incbin"]);
    assert_eq!(files_under(&p.path("")), before);

    let assembly = link("-save-temps -fhip-dump-offload-linker-script").stderr;
    assert_eq!(p.registered("app"), [p.read("app.hipfb")]);
    assert!(
        files_under(&p.path("")).iter().any(|file| file.to_string_lossy().ends_with("preopt.bc"))
    );
    p.write("fatbin.s", assembly).run("g++ main.o lib.o fatbin.s runtime.o -o assembled");
    assert_whole(&p, "assembled");

    link("--offload-compress");
    assert!(p.registered("app")[0].starts_with(b"CCOB"));
    for lto in ["-foffload-lto=thin", "-flto -fuse-ld=lld"] {
        p.fatcc(&format!("{RDC} {lto} main.hip lib.hip runtime.o -o app"))
            .explained()
            .ok()
            .counts("]: device link: ", 2);
        assert_whole(&p, "app");
    }
}

#[test]
fn static_libraries_and_partial_links_need_only_gcc() {
    let p = project();
    p.write("other.hip", named_kernel("other", "int other_host() { return 0; }", "3"));
    p.run("ar rcs liblib.a lib.o");
    for (option, first, second) in
        [("--emit-static-lib", "libone.a", "libtwo.a"), ("-r", "one.o", "two.o")]
    {
        p.fatcc(&format!("{RDC} {option} main.o -L. -llib -o {first}")).ok();
        p.fatcc(&format!("{RDC} {option} other.hip -o {second}")).ok();
        p.run(&format!("g++ {first} -u _Z10other_hostv {second} runtime.o -o app"));
        assert_eq!(p.kernels_for("app", "gfx1030"), ["apply", "other", "spare"], "{option}");
        p.fatcc(&format!("{RDC} {first} other.hip runtime.o -o app")).ok();
        assert_eq!(p.kernels_for("app", "gfx906"), ["apply", "other", "spare"], "{option}");
    }
}

#[test]
fn the_program_keeps_its_protections() {
    let p = project();
    p.fatcc(&format!("{RDC} -fcf-protection=full -r main.hip lib.hip -o both.o")).ok();
    p.run("readelf -n both.o").says(&["IBT"]);
    p.fatcc(&format!("{RDC} main.o lib.o runtime.o -o app")).ok();
    let segments = p.run("readelf -lW app").stdout;
    assert!(
        segments.lines().any(|line| line.contains("GNU_STACK") && line.contains(" RW ")),
        "{segments}"
    );
}

#[test]
fn objects_are_the_same_in_any_checkout_and_variants_link_together() {
    let p = Project::new();
    let source = named_kernel(
        "NAME",
        "static __device__ int counter; void *NAME(float) { return &counter; }",
        "++counter",
    );
    let compile = |folder: &str, args: &str| {
        p.write(format!("{folder}/unit.hip"), &source)
            .write(format!("{folder}/gpu.h"), p.read("gpu.h"));
        let map = format!("-ffile-prefix-map={}=.", p.path(folder).display());
        p.fatcc(&format!("{RDC} {map} -c unit.hip {args}")).in_folder(p.path(folder)).ok();
    };
    compile("one", "-DNAME=left");
    compile("two", "-DNAME=left");
    compile("one", "-DNAME=right -o other.o");
    assert!(p.read("one/unit.o") == p.read("two/unit.o"));
    p.fatcc(&format!("{RDC} -shared one/unit.o one/other.o -o both.so")).ok();
    assert_eq!(kernels_of(&code_objects(&p.read("both.so"))["gfx906"]), ["left", "right"]);
}

#[test]
fn the_fat_binary_lies_beyond_code_and_data() {
    let p = Project::new().with_runtime();
    p.write("k.hip", kernel("char big[50 << 20]; int main() { return big[7]; }", "1"));
    for options in [
        "-fuse-ld=bfd",
        "-fuse-ld=lld",
        "-fgpu-rdc -no-pie -Wl,--gc-sections",
        "-fuse-ld=lld -Wl,--gc-sections",
    ] {
        p.fatcc(&format!("{BARE} {options} k.hip runtime.o -o app -Wl,--dependency-file=app.d"))
            .ok();
        let bytes = p.read("app");
        let file = object::File::parse(&*bytes).unwrap();
        let last = file.sections().max_by_key(ObjectSection::address).unwrap();
        assert_eq!(last.name().unwrap(), ".hip_fatbin", "{options}");
        assert!(bytes.len() < 1 << 20 && !p.text("app.d").contains("fatcc-"), "{options}");
        p.run("strip app");
        assert_eq!(p.kernels_for("app", "gfx906"), ["store"]);
    }
    p.write("plain.c", "int main(void) { return 0; }");
    for linker in ["bfd", "lld"] {
        p.fatcc(&format!("-fuse-ld={linker} plain.c -o plain")).ok();
        p.run("plain");
    }
}

#[test]
fn a_library_takes_all_members_of_an_archive() {
    let p = project();
    p.run("ar rcs libmixed.a lib.o runtime.o");
    for inputs in [
        "--emit-static-lib main.o libmixed.a",
        "--emit-static-lib main.o -L. -lmixed",
        "-r main.o -Wl,--whole-archive libmixed.a",
    ] {
        p.fatcc(&format!("{RDC} {inputs} -o all")).ok();
        p.run("g++ all -o app");
        assert_whole(&p, "app");
    }
}

#[test]
fn the_layout_is_left_to_another_linker_or_script_however_they_are_named() {
    let p = Project::new();
    p.write("main.c", "int main() { return 0; }").run("gcc -c main.c");
    let other = p.script(
        "tools/ld.mold",
        "case \"$*\" in *fatbin.ld*) exit 1 ;; esac\nexec /usr/bin/ld \"$@\"",
    );
    p.link("tools/ld", other);
    p.fatcc("-Btools -fuse-ld=ld main.o -o app").ok();
    let newest = Toolchain::all().pop().unwrap().bin.join("clang++");
    let wrapped = "-### --offload-new-driver -fgpu-rdc -nogpulib --offload-arch=gfx906 -Btools -fuse-ld=ld main.o";
    p.fatcc(wrapped).env("FATCC_CLANG", newest).ok().counts("fatbin.ld", 0);
    p.write("own.ld", "SECTIONS { .text : { *(.text) } }").write("options", "-T own.ld");
    p.fatcc("-### -Wl,@options main.o").ok().counts("fatbin.ld", 0);
    p.fatcc("-### main.o").ok().counts("fatbin.ld", 1);
}
