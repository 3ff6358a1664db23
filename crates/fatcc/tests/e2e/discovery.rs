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
        "15 to 22",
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
