//! The new offload driver: clang 23's own, and that of 21 and 22 on request.

use crate::support::*;

/// Each clang, with the options for two GPUs under that driver.
fn drivers() -> impl Iterator<Item = (Toolchain, String)> {
    let options = |version| {
        format!(
            "{BARE} --offload-arch=gfx90a:xnack+ -cuid=test {}",
            if version < 23 { "--offload-new-driver" } else { "" }
        )
    };
    [21, 22, 23].into_iter().map(move |version| (Toolchain::release(version), options(version)))
}

#[track_caller]
fn same(p: &Project, clang: &Toolchain, args: &str, output: &str) -> Run {
    clang.clang(p).env("CPATH", OLD_HIP).args(&format!("{args} -o {output}")).ok();
    let expected = p.read(output);
    std::fs::remove_file(p.path(output)).unwrap();
    let run = clang.chosen(p.fatcc(&format!("{args} -o {output}"))).explained().ok();
    assert!(p.read(output) == expected, "clang {}: {args}\n{}", clang.version, run.stderr);
    run.counts("left to clang", 0).counts("from the text", 0);
    run
}

#[test]
#[ignore = "needs clang 21 to 23"]
fn objects_are_clangs_and_each_link_is_cached() {
    for (clang, options) in drivers() {
        let (p, link) = (Project::new(), if clang.version == 21 { "device link" } else { "lld" });
        let args = format!("{options} -c k.hip");
        same(&p, &clang, &args, "k.o")
            .counts("snapshot: used up to", 4)
            .counts(&format!("{link}: miss"), 3);
        same(&p, &clang, &args, "k.o").counts("pass: hit", 4).counts(&format!("{link}: hit"), 3);
        p.write("k.hip", kernel("int host_only;", "1"));
        same(&p, &clang, &args, "k.o").counts(&format!("{link}: hit"), 3);
        for more in ["-g -O0", "-g -ffast-math", "--cuda-device-only", "-fgpu-rdc", "-fgpu-rdc -g"]
        {
            same(&p, &clang, &format!("{args} {more}"), "k.o");
        }
        clang.chosen(p.fatcc(&format!("{args} --offload-compress"))).ok();
        p.fatcc("inspect k.o").ok().says(&["zstd, format 2", "gfx90a:xnack+"]);
    }
}

#[test]
#[ignore = "needs clang 21 to 23"]
fn hips_headers_and_folders_with_spaces() {
    let (p, clang) = (Project::new(), Toolchain::release(23));
    p.write("k.hip", SAXPY).write("my tmp/.keep", "");
    let args = "-O3 --offload-arch=gfx942,gfx1100 -cuid=test -c k.hip";
    same(&p, &clang, args, "k.o").counts("snapshot: used up to", 3);
    let spaced = clang.chosen(p.fatcc(args)).arg("-Lmy tmp").env("TMPDIR", p.path("my tmp"));
    spaced.env("FATCC_VERIFY", "1").explained().ok().says(&["verified"]).counts("left to clang", 0);
}

#[test]
#[ignore = "needs clang 21 to 23"]
fn a_failing_link_says_what_clangs_says() {
    let (p, clang) = (Project::new(), Toolchain::release(23));
    for body in [
        "missing()",
        "({ int x; asm(\"\" : \"=q\"(x)); x; })",
        "({ float x; asm volatile(\"\" : \"=a\"(x)); x; })",
    ] {
        p.write("k.hip", kernel("__device__ int missing();", body));
        let args = format!("{ONE} -c k.hip");
        let clangs = clang.clang(&p).args(&args).fails(&[]).stderr;
        let first = clangs.lines().find(|line| line.contains("error")).unwrap();
        clang.chosen(p.fatcc(&args)).fails(&[first]);
    }
}

#[test]
#[ignore = "needs clang 21 to 23"]
fn relocatable_code_links_through_archives_side_by_side_and_once() {
    for (clang, options) in drivers() {
        let p = Project::new().with_runtime();
        p.write(
            "k.hip",
            kernel(
                "__device__ int helper(); int other(); int main() { return other(); }",
                "helper()",
            ),
        );
        p.write(
            "lib.hip",
            "#include \"gpu.h\"\n__device__ int helper() { return 7; } int other() { return 0; }",
        );
        for name in ["k", "lib"] {
            same(
                &p,
                &clang,
                &format!("{options} -fgpu-rdc -c {name}.hip -cuid={name}"),
                &format!("{name}.o"),
            );
        }
        p.run("ar rcs libhelp.a lib.o");
        let args = format!("{options} -fgpu-rdc --hip-link k.o -L. -lhelp runtime.o");
        clang.clang(&p).args(&format!("{args} -no-hip-rt -o clangs")).ok();
        let link = |jobs: &str| {
            clang
                .chosen(p.fatcc(&format!("{args} -o app")))
                .env("FATCC_JOBS", jobs)
                .explained()
                .ok()
        };
        link("1").counts("device link: miss", 3);
        link("").counts("device link: hit", 3);
        assert!(p.registered("app") == p.registered("clangs"));
        assert_eq!(p.kernels_for("app", "gfx1030"), ["store"]);
        clang
            .chosen(p.fatcc(&format!("{options} -fgpu-rdc k.o runtime.o -o broken")))
            .fails(&["undefined", "helper"]);
        p.assert_tmp_is_empty();

        p.fatcc("inspect --kernels k.o").ok().says(&[
            "new offload driver",
            "gfx90a:xnack+",
            "store",
        ]);
        p.fatcc("extract k.o --target gfx906 -o out").ok();
        assert!(p.read(&files_under(&p.path("out"))[0]).starts_with(b"BC"));
        p.fatcc("thin k.o --keep gfx906,gfx90a -o thin.o").ok();
        p.fatcc("diff k.o thin.o").fails(&["gfx1030"]);
        let thinned = options.replace("--offload-arch=gfx1030", "");
        clang
            .clang(&p)
            .args(&format!(
                "{thinned} -fgpu-rdc --hip-link thin.o lib.o runtime.o -no-hip-rt -o thinned"
            ))
            .ok();
        assert!(
            code_objects(&p.read("thinned"))["gfx906"] == code_objects(&p.read("app"))["gfx906"]
        );
    }
}

#[test]
#[ignore = "needs clang 21 to 23"]
fn programs_and_assemblies_on_clang_23() {
    let (p, clang) = (Project::new().with_runtime(), Toolchain::release(23));
    p.write("k.hip", kernel("int main() {}", "1"));
    clang.chosen(p.fatcc(&format!("{BARE} k.hip runtime.o -o app"))).ok();
    assert_eq!(p.kernels_for("app", "gfx906"), ["store"]);
    clang.chosen(p.fatcc(&format!("{ONE} -fgpu-rdc --genco -emit-llvm k.hip -o k.bc"))).ok();
    clang.chosen(p.fatcc("assemble k.bc --offload-arch=gfx906 -o kernels.o")).ok();
    p.fatcc("inspect --kernels kernels.o").ok().says(&["gfx906", "store"]);
}

#[test]
#[ignore = "needs buildbox-casd"]
fn workers_generate_the_code() {
    let (farm, p, clang) = (Farm::start(), Project::new(), Toolchain::release(23));
    let args = format!("{BARE} -ffast-math -cuid=test -c k.hip -o");
    clang.clang(p.write("k.hip", heavy_kernel(1))).args(&args).arg("clangs.o").ok();
    farm.using("execute", clang.chosen(p.fatcc(&args)))
        .arg("k.o")
        .ok()
        .counts("lld: remote: job run", 2);
    assert!(p.read("k.o") == p.read("clangs.o"));
}
