use crate::support::*;

fn build(p: &Project, options: &str) -> Cmd {
    p.fatcc(&format!("-nogpuinc -nogpulib {options} -c k.hip"))
}

#[test]
fn each_variant_gets_its_own_code() {
    let p = Project::new();
    p.same_as_clang("-nogpuinc -nogpulib -O2 --offload-arch=gfx90a:xnack- --offload-arch=gfx90a:xnack+ --offload-arch=gfx906:xnack-:sramecc+ k.hip");
    let code = code_objects(&p.read("k.o"));
    assert_eq!(
        code.keys().collect::<Vec<_>>(),
        ["gfx906:sramecc+:xnack-", "gfx90a:xnack+", "gfx90a:xnack-"]
    );
    assert!(code.iter().all(|(target, code)| holds(code, format!("amdhsa--{target}"))));
}

#[test]
fn lists_repeats_and_removals() {
    let p = Project::new();
    build(
        &p,
        "--offload-arch=gfx908,gfx906;gfx900 --amdgpu-target=gfx906 --no-offload-arch=gfx900",
    )
    .ok();
    assert_eq!(targets_of(&p.read("k.o")), ["gfx906", "gfx908"]);
}

#[test]
fn a_bad_id_is_named_with_a_remedy() {
    let p = Project::new();
    for (ids, words) in [
        ("gfx09a", &["'gfx09a'", "did you mean 'gfx90a'"][..]),
        ("GFX1030", &["did you mean 'gfx1030'"]),
        ("gfx90a:xnak+", &["did you mean 'xnack'"]),
        ("gfx90a:xnack", &["has no sign"]),
        ("gfx1030:xnack+", &["gfx1030 has no xnack"]),
        ("gfx90a:xnack+:xnack-", &["twice"]),
        ("gfx90a,gfx90a:xnack+", &["'gfx90a:xnack+'", "conflict"]),
        ("gfx906:xnack+,gfx906:sramecc+", &["conflict"]),
        ("native", &["no such GPU"]),
    ] {
        build(&p, &format!("--offload-arch={ids}")).fails(words).says(&["hint: "]);
        assert!(!p.has("k.o"));
    }
}

#[test]
fn generic_targets_need_a_clang_and_a_code_object_version_that_have_them() {
    let p = Project::new();
    let args = "-nogpuinc -nogpulib -O2 --offload-arch=gfx10-3-generic k.hip";
    if toolchain().version >= 20 {
        p.same_as_clang(args);
        p.fatcc(&format!("{args} -c -mcode-object-version=5"))
            .fails(&["gfx10-3-generic", "version 6"]);
    } else {
        p.fatcc(&format!("{args} -c"))
            .fails(&["gfx10-3-generic", &format!("clang {}", toolchain().version)]);
    }
}

#[test]
fn without_a_target_the_variable_counts_and_then_clangs_default() {
    let p = Project::new();
    assert_eq!(build(&p, "").env("HCC_AMDGPU_TARGET", "gfx900, gfx908").ok().stderr, "");
    assert_eq!(targets_of(&p.read("k.o")), ["gfx900", "gfx908"]);
    let run = p.same_as_clang_with("-nogpuinc -nogpulib -O2 k.hip", |command| {
        command.env("FATCC_CACHE", "0")
    });
    run.counts("no --offload-arch was given", 1)
        .says(&[&format!("default, {}\n", targets_of(&p.read("k.o"))[0])]);
}
