//! `fatcc thin`

use crate::support::*;

const THREE: &str =
    "-nogpuinc -nogpulib -O2 -fPIC --offload-arch=gfx906,gfx90a:xnack+,gfx90a:xnack-,gfx1030";

/// With `a.o` and `b.o`, each with 100 kB for each GPU, and `main.o`.
fn project(options: &str) -> Project {
    let p = Project::new().with_runtime();
    for name in ["a", "b"] {
        let table = format!(
            "__device__ int table_{name}[25000] = {{1}}; int host_{name}() {{ try {{ throw 1; }} catch (int one) {{ return one; }} }}"
        );
        p.write(format!("{name}.hip"), named_kernel(name, &table, &format!("table_{name}[*out]")));
    }
    p.write("main.cpp", "int host_a(), host_b(); int main() { return host_a() + host_b() - 2; }")
        .run("g++ -fPIC -c main.cpp");
    p.fatcc(&format!("{THREE} {options} -c a.hip b.hip")).ok();
    p
}

fn codes(p: &Project, program: &str, gpu: &str) -> Vec<Option<Vec<u8>>> {
    let unpacked = |bundle: Vec<u8>| match bundle.starts_with(b"CCOB") {
        true => fatbin::compressed::read(&bundle.into()).unwrap().contents.to_vec().unwrap(),
        false => bundle,
    };
    p.registered(program)
        .into_iter()
        .map(|bundle| runtimes_choice(&unpacked(bundle), gpu))
        .collect()
}

#[test]
fn linked_files_shrink_load_and_survive_strip() {
    let p = project("");
    let lld = format!("-fuse-ld=lld -B{}", toolchain().bin.display());
    let links = [
        "g++".to_owned(),
        "g++ -no-pie".into(),
        "g++ -Wl,-z,pack-relative-relocs".into(),
        "g++ -Wl,--build-id=none,-z,noseparate-code".into(),
        format!("g++ {lld}"),
        format!("g++ {lld} -Wl,--build-id=none"),
        FATCC.into(),
    ];
    for link in links {
        for (file, is_library) in [("app", false), ("libab.so", true)] {
            if is_library {
                p.run(&format!("{link} -shared a.o b.o -o libab.so"));
                p.run("g++ main.o runtime.o -L. -lab -Wl,-rpath,. -o app");
            } else {
                p.run(&format!("{link} main.o a.o b.o runtime.o -o app"));
            }
            let (before, len) = (codes(&p, "app", "gfx906"), p.read(file).len());
            p.fatcc(&format!("thin {file} --keep gfx906 -o {file}")).ok();
            assert!(p.read(file).len() < len - 580_000, "{link} {file}");
            assert!(
                codes(&p, "app", "gfx906") == before && codes(&p, "app", "gfx1030") == [None, None],
                "{link} {file}"
            );
            p.fatcc(&format!("thin {file} --keep gfx906 --compress -o {file}")).ok();
            p.run(&format!("readelf -aW {file}")).counts("Warning", 0).counts("Error", 0);
            p.run(&format!("{}/llvm-strip {file} -o other", toolchain().bin.display()));
            p.run(&format!("strip {file}")).counts("strip", 0);
            assert!(
                codes(&p, "app", "gfx906") == before && p.read(file).len() < len - 750_000,
                "{link} {file}"
            );
            p.run(&format!("mv other {file}"));
            assert!(codes(&p, "app", "gfx906") == before, "{link} {file}");
        }
    }
}

#[test]
fn objects_and_archives_still_link() {
    for options in ["", "--offload-compress", "-fgpu-rdc"] {
        let p = project(options);
        let link = |input: &str| {
            p.fatcc(&format!(
                "--offload-arch=gfx90a:xnack- {options} main.o {input} runtime.o -o app"
            ))
            .ok();
            codes(&p, "app", "gfx90a:xnack-")
        };
        p.run("ar rcs libab.a a.o b.o");
        p.run("ld -r a.o b.o -o both.o");
        for input in
            ["libab.a", "both.o"].into_iter().take(if options == "-fgpu-rdc" { 1 } else { 2 })
        {
            let before = link(input);
            p.fatcc(&format!("thin {input} --keep gfx90a -o small-{input}")).ok();
            assert!(
                link(&format!("small-{input}")) == before && before[0].is_some(),
                "{options} {input}"
            );
            let listing = p.fatcc(&format!("inspect small-{input}")).ok().stdout;
            assert!(listing.contains("gfx90a:xnack+") && !listing.contains("gfx1030"), "{listing}");
        }
    }
}

#[test]
#[ignore = "needs clang 19 or later"]
fn generic_code_stays_if_it_is_needed_and_no_bundle_is_emptied() {
    let p = Project::new();
    let args = "-nogpuinc -nogpulib -mcode-object-version=6 --offload-arch=gfx10-3-generic,gfx1030,gfx906 --cuda-device-only -c k.hip -o fat";
    Toolchain::all().pop().unwrap().clang(&p).args(args).ok();
    for (keep, expected) in [
        ("gfx1030", &["gfx1030"][..]),
        ("gfx1031", &["gfx10-3-generic"]),
        ("gfx1032,gfx906:xnack+", &["gfx10-3-generic", "gfx906"]),
    ] {
        p.fatcc(&format!("thin fat --keep {keep} -o small")).ok();
        assert_eq!(targets_of(&p.read("small")), expected);
    }
    p.fatcc("thin fat --keep gfx1100 -o none").fails(&["left with nothing", "gfx906"]);
    p.fatcc("thin k.hip --keep gfx1100 -o none").fails(&["not a fat binary"]);
    assert!(!p.has("none"));
}

#[test]
fn objects_for_link_time_optimisation_and_links_to_the_file() {
    let p = project("");
    p.run("g++ -flto -c main.cpp");
    p.run("ar rcs liball.a.1 main.o a.o b.o");
    let before = p.read("liball.a.1").len();
    p.link("liball.a", "liball.a.1");
    p.fatcc("thin liball.a --keep gfx1030 -o liball.a").ok();
    assert!(p.path("liball.a").is_symlink() && p.read("liball.a.1").len() < before / 2);
    p.run("g++ runtime.o liball.a -o app");
    p.fatcc(&format!("{THREE} -flto -c a.hip")).ok();
    p.run("ar rcs libmixed.a a.o b.o");
    p.fatcc("inspect libmixed.a --gpu gfx906").fails(&["a.o", "-flto"]);
    p.fatcc("thin libmixed.a --keep gfx906 -o out.a").fails(&["a.o", "-flto"]);
}

#[test]
fn every_reference_to_a_bundle_is_set_right_or_the_file_is_refused() {
    let p = project("");
    p.run("objcopy -O binary -j .hip_fatbin b.o b.fatbin");
    let embed = r#"asm(".section .hip_fatbin,\"a\"\n.p2align 12\nown: .incbin \"b.fatbin\"\n.text");
        extern const char own[] __attribute__((visibility("hidden")));"#;
    p.write(
        "data.c",
        format!(
            "{embed} const char *volatile found = own; int main() {{ return found[2] != 'C'; }}"
        ),
    );
    p.write("code.c", format!("{embed} const char *volatile found = own; int main() {{ return ((volatile char *)own)[0] != '_'; }}"));
    p.write("lost.c", format!("{embed} int main() {{}}"));
    let lld = format!("-fuse-ld=lld -B{}", toolchain().bin.display());
    for (link, refusal) in [
        ("data.c".into(), None),
        ("data.c -Wl,-z,pack-relative-relocs".into(), None),
        ("data.c -no-pie".into(), Some("neither")),
        ("code.c".into(), Some(".text holds the address")),
        ("lost.c".into(), Some("neither")),
        (format!("data.c {lld} -Wl,--pack-dyn-relocs=android"), Some("are packed")),
    ] {
        p.run(&format!("gcc -O2 a.o {link} runtime.o -lstdc++ -o app"));
        let thin = p.fatcc("thin app --keep gfx906 -o app");

        match refusal {
            Some(why) => thin.fails(&["cannot be moved", why]),
            None => (thin.ok(), p.run("app")).1,
        };
    }
}

#[test]
fn what_the_table_cannot_judge_stays_and_each_gpu_must_be_served() {
    let p = Project::new();
    let kept = |targets: &[&str], keep: &str| {
        let entry = |target| fatbin::bundle::Entry {
            id: format!("hipv4-amdgcn-amd-amdhsa--{target}"),
            data: b"code".to_vec().into(),
        };
        p.write(
            "all",
            fatbin::bundle::write(&Vec::from_iter(targets.iter().map(entry)), 4096)
                .to_vec()
                .unwrap(),
        );
        let run = p.fatcc(&format!("thin all --keep {keep} -o some")).run();
        if run.code == Some(0) { targets_of(&p.read("some")).join(" ") } else { run.stderr }
    };
    assert_eq!(kept(&["gfx906", "gfx12-generic", "gfx12-5-generic"], "gfx1250"), "gfx12-5-generic");
    assert_eq!(kept(&["gfx906", "gfx908", "gfx19-generic"], "gfx906"), "gfx19-generic gfx906");
    assert_eq!(kept(&["gfx906", "gfx13-generic"], "gfx1399"), "gfx13-generic");
    for keep in ["gfx906,gfx1100", "gfx906,gfx1399"] {
        assert!(
            kept(&["gfx906", "gfx908"], keep)
                .contains(&format!("no code in it runs on {}", &keep[7..]))
        );
    }
}
