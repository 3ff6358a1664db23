//! Layouts of a toolchain, imitated with links to the installed one.

use crate::support::*;

fn install(p: &Project, root: &str, bin: &str, libraries: &str) {
    p.link(&format!("{root}/include/hip"), "/usr/include/hip");
    p.link(&format!("{root}/share/hip"), "/usr/share/hip");
    p.link(&format!("{root}/{libraries}"), &toolchain().device_libraries);
    for tool in ["clang++", "lld"] {
        p.link(&format!("{root}/{bin}/{tool}"), toolchain().bin.join(tool));
    }
}

fn plan(p: &Project) -> Cmd {
    p.fatcc("-### --offload-arch=gfx906 -c k.hip")
}

#[test]
fn amds_layouts_and_a_conda_prefix() {
    for (variable, value, bin, libraries) in [
        ("ROCM_PATH", "root", "lib/llvm/bin", "amdgcn/bitcode"),
        ("ROCM_PATH", "root", "llvm/bin", "amdgcn/bitcode"),
        ("ROCM_PATH", "root", "lib/llvm/bin", "lib/llvm/amdgcn/bitcode"),
        ("CONDA_PREFIX", "root", "bin", "lib/amdgcn/bitcode"),
        ("HIP_CLANG_PATH", "root/lib/llvm/bin", "lib/llvm/bin", "amdgcn/bitcode"),
        ("PATH", "root/bin", "bin", "lib/amdgcn/bitcode"),
    ] {
        let p = Project::new();
        install(&p, "root", bin, libraries);
        let run = plan(&p).env(variable, p.path(value)).ok();
        run.says(&[&format!("root/{libraries}/ocml.bc"), "root/include"]);
        p.fatcc("-nogpuinc --offload-arch=gfx906 -c k.hip").env(variable, p.path(value)).ok();
    }
}

#[test]
fn of_several_clangs_the_one_that_wrote_the_device_libraries_is_taken() {
    let library = std::fs::read(toolchain().device_libraries.join("ocml.bc")).unwrap();
    assert_eq!(fatbin::bitcode::llvm_version(&library).unwrap(), toolchain().version);
    let newest = Toolchain::all().pop().unwrap().version;
    let by_name =
        Toolchain::chosen_by(|command| command.env("FATCC_CLANG", format!("clang++-{newest}")));
    assert_eq!(by_name.version, newest);
}

#[test]
fn a_failure_lists_what_was_tried_and_what_to_install() {
    let p = Project::new();
    plan(&p).env("ROCM_PATH", p.path("root")).fails(&[
        "ROCM_PATH",
        "root: has no include/hip/hip_runtime.h",
        "apt-get install",
    ]);
    plan(&p).env("FATCC_CLANG", "no-such-clang").fails(&[
        "FATCC_CLANG",
        "no-such-clang",
        "15 or later",
    ]);
    plan(&p).env("FATCC_CLANG", "/bin/true").fails(&["not clang"]);
    plan(&p).env("FATCC_CLANG", FATCC).fails(&["fatcc itself"]);
    plan(&p).env("HIP_CLANG_PATH", p.path("")).fails(&["HIP_CLANG_PATH"]);
}

#[test]
fn a_script_around_clang_is_asked_anew_every_time() {
    let p = Project::new();
    p.write("k.hip", kernel("", "VALUE"));
    let build = |value: u32| {
        let script = p.script(
            "wrapper",
            &format!("exec {}/clang++ -DVALUE={value} \"$@\"", toolchain().bin.display()),
        );
        p.fatcc(&format!("{BARE} -c k.hip")).env("FATCC_CLANG", script).ok();
        p.read("k.o")
    };
    assert!(build(1) != build(2));
}

#[test]
fn a_named_installation_is_never_used_with_another_clang() {
    let p = Project::new();
    install(&p, "root", "lib/llvm/bin", "lib/llvm/amdgcn/bitcode");
    p.link("root/lib/llvm/bin/clang++", "/bin/true");
    let hipcc = p.script("root/bin/hipcc", "exit 3");
    plan(&p).env("ROCM_PATH", p.path("root")).fails(&["root/lib/llvm/bin/clang++", "not clang"]);
    plan(&p).arg("--rocm-path=root").fails(&["--rocm-path", "not clang"]);
    p.command(FATCC)
        .arg(hipcc)
        .args("--offload-arch=gfx906 -c k.hip")
        .fails(&["the hipcc", "not clang"]);
    // Nobody knows what this one stands for.
    assert_eq!(
        p.command(FATCC).arg(p.script("own/bin/hipcc", "exit 3")).args("-c k.hip").run().code,
        Some(3)
    );
}

#[test]
fn rocm_from_pip_is_found_behind_its_scripts() {
    let packages = "venv/lib/python3.12/site-packages";
    for (present, used) in [
        (&["_rocm_sdk_core"][..], "_rocm_sdk_core"),
        (&["_rocm_sdk_core", "rocm_sdk_devel", "_rocm_sdk_devel"], "_rocm_sdk_devel"),
        (&["_rocm_sdk_core", "rocm_sdk_devel"], "unpacked"),
    ] {
        let (p, root) = (Project::new(), format!("{packages}/{used}"));
        for name in present {
            p.write(format!("{packages}/{name}/__init__.py"), "");
        }
        install(&p, &root, "lib/llvm/bin", "lib/llvm/amdgcn/bitcode");
        p.link(&format!("{root}/lib/llvm/bin/amdclang++"), "clang++");
        let [hipcc, clang] = ["hipcc", "amdclang++"].map(|name| {
            p.script(&format!("venv/bin/{name}"), "from rocm_sdk_core._cli import main")
        });
        p.script(
            "venv/bin/rocm-sdk",
            &format!("test {used} = unpacked && echo {}", p.path(&root).display()),
        );

        let libraries = format!("{used}/lib/llvm/amdgcn/bitcode/ocml.bc");
        plan(&p)
            .env("PATH", format!("{}:/usr/bin", p.path("venv/bin").display()))
            .ok()
            .says(&[&libraries]);
        p.command(FATCC)
            .arg(hipcc)
            .args("-### --offload-arch=gfx906 -c k.hip")
            .ok()
            .says(&[&libraries]);
        p.command(FATCC)
            .arg(clang)
            .args(&format!("{ONE} -c k.hip"))
            .explained()
            .ok()
            .counts("pass: miss", 2);
    }
}

#[test]
fn a_clang_newer_than_any_tested_is_used_with_checks() {
    let (p, real) = (Project::new(), toolchain().bin.join("clang++"));
    p.link("future/99", p.command(&real).arg("-print-resource-dir").ok().stdout.trim());
    let clang = p.script(
        "future/clang++",
        &format!("exec {} -resource-dir {} \"$@\"", real.display(), p.path("future/99").display()),
    );
    p.link("future/lld", toolchain().bin.join("lld"));
    let build = || p.fatcc(&format!("{ONE} -c k.hip")).env("FATCC_CLANG", &clang).explained().ok();
    build().says(&["clang 99 is newer than any tested"]).counts("snapshot: used up to", 2);
    build().counts("pass: hit", 2);
    p.fatcc("doctor")
        .env("FATCC_CLANG", &clang)
        .run()
        .says(&["version 99, newer than", "shortcuts"]);
    p.fatcc("doctor").ok().says(&["all apply"]);

    let p = Project::new();
    p.fatcc(&format!("{ONE} --cuda-host-only -fdebug-macro -g -c k.hip")).ok();
    assert_eq!(
        p.fatcc("cache stats --json").ok().json()["without_shortcut"]["compiled from the text"],
        1
    );
}
