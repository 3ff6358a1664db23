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

#[test]
fn the_table_of_processors_is_that_of_every_clang() {
    let p = Project::new();
    for toolchain in Toolchain::all() {
        let help = toolchain.tool(&p, "llc").args("-mtriple=amdgcn -mcpu=help").ok().stderr;
        let lines = help
            .lines()
            .filter(|line| line.ends_with(" processor.") && line.contains("Select the"));
        let names: Vec<&str> = lines
            .filter_map(|line| line.split_whitespace().next())
            .filter(|name| name.starts_with("gfx"))
            .collect();
        assert!(names.len() > 30, "{help}");
        p.write("empty.ll", "");
        for name in names {
            let known =
                fatbin::Processor::named(name).unwrap_or_else(|| panic!("{name} is missing"));
            let version =
                if name.ends_with("generic") { "--amdhsa-code-object-version=6" } else { "" };
            toolchain
                .tool(&p, "llc")
                .args(&format!(
                    "-mtriple=amdgcn-amd-amdhsa -mcpu={name} {version} -filetype=obj empty.ll"
                ))
                .ok();
            // After the processor, the flags say for each setting whether it is there.
            let flags = &p.read("empty.o")[48..50];
            let (settings, ours) =
                ([flags[1] & 3 != 0, flags[1] & 12 != 0], [known.has_xnack, known.has_sramecc]);
            let is_unfinished = name.starts_with("gfx125") && toolchain.version < 23;
            assert!(
                flags[0] == known.machine && (settings == ours || is_unfinished),
                "{name}, clang {}",
                toolchain.version
            );
            assert!(
                known.generic.is_none_or(|generic| fatbin::Processor::named(generic).is_some())
            );
        }
    }
}
