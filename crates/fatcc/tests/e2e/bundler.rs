//! `fatcc bundle`, beside the newest clang-offload-bundler.

use crate::support::*;

const IDS: &str = "host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx906,hip-amdgcn-amd-amdhsa-unknown-gfx90a:xnack+";

#[test]
#[ignore = "needs clang 19 or later"]
fn every_type_is_written_with_the_same_bytes_and_read_back() {
    let p = Project::new();
    let newest = Toolchain::all().pop().unwrap();
    p.write("a", "").write("b", "one\n").write("c", "two");
    for kind in ["i", "ii", "cui", "hipi", "d", "ll", "bc", "s", "o", "gch", "ast"] {
        let args =
            format!("-type={kind} --targets={IDS} -bundle-align=64 -input=a -input b --input=c");
        newest.tool(&p, "clang-offload-bundler").args(&format!("{args} -output=expected")).ok();
        for compress in ["-compress", ""] {
            p.called("clang-offload-bundler", &format!("{args} {compress} -output=found")).ok();
            p.fatcc(&format!(
                "bundle -unbundle -type={kind} -targets={IDS} -inputs=found -outputs=x,y,z"
            ))
            .ok();
            assert_eq!(["x", "y", "z"].map(|name| p.text(name)), ["", "one\n", "two"], "{kind}");
        }
        assert!(p.read("found") == p.read("expected"), "{kind}");
    }
    assert_eq!(
        p.fatcc("bundle -list -type=bc -input=-")
            .stdin(p.read("found"))
            .ok()
            .stdout
            .lines()
            .count(),
        3
    );
    p.fatcc("bundle -### -unbundle -type=bc -input=found -output=x -targets=hcc-amdgcn-amd-amdhsa-gfx906:xnack-").ok();
    assert_eq!(p.text("x"), "one\n");
    let absent = "bundle -unbundle -type=bc -input=found -output=none -targets=hip-amdgcn-amd-amdhsa--gfx90a";
    p.fatcc(absent).fails(&["no entry for", "gfx90a"]);
    p.fatcc(&format!("{absent} -allow-missing-bundles")).ok();
    p.fatcc("bundle -type=bc -targets=hip-amdgcn-amd-amdhsa--gfx906,hip-amdgcn-amd-amdhsa--gfx906:xnack+ -inputs=a,b -output=x").fails(&["conflict"]);
}

#[test]
#[ignore = "needs clang 19 or later"]
fn rarer_spellings_and_other_systems() {
    let p = Project::new();
    p.write("a", "one").write("b", "two");
    let args = "-type=bc -targets=hip-spirv64----generic,hip-x86_64-pc-linux-gnu -input=a -input=b -compress=false -bundle-align=0x100";
    let newest = Toolchain::all().pop().unwrap();
    newest.tool(&p, "clang-offload-bundler").args(&format!("{args} -output=expected")).ok();
    p.fatcc(&format!("bundle {args} -output=found")).ok();
    assert!(p.read("found") == p.read("expected"));
    let unbundle = |rest: &str| {
        p.fatcc(&format!("bundle -unbundle=true -type=bc -input=found -output=x -targets={rest}"))
    };
    unbundle("hip-x86_64-unknown-linux").ok();
    unbundle("hip-x86_64-pc-linux-musl").fails(&["no entry"]);
    unbundle("hip-x86_64-apple-darwin").fails(&["no entry"]);
    unbundle("host-x86_64-unknown-linux-gnu -allow-missing-bundles").ok();
    assert_eq!(p.text("x"), "");
}

#[test]
fn every_clang_can_work_with_it_in_place_of_its_own() {
    // Later releases have no use for a bundler in relocatable code.
    for toolchain in Toolchain::all().into_iter().filter(|toolchain| toolchain.version < 23) {
        let p = Project::new().with_runtime();
        p.link("tools/clang-offload-bundler", FATCC);
        p.write(
            "main.hip",
            named_kernel("apply", "int answer(); int main() { return answer(); }", "1"),
        );
        p.write("k.hip", kernel("int answer() { return 0; }", "2"));
        let clang =
            |args: &str| toolchain.clang(&p).args(&format!("-Btools {BARE} -fgpu-rdc {args}")).ok();
        clang("-c main.hip k.hip -v").says(&["tools/clang-offload-bundler"]);
        p.run("ar rcs libk.a k.o");
        clang("--hip-link main.o runtime.o libk.a -o app");
        assert!(p.kernels_for("app", "gfx906").contains(&"apply".into()));
        p.fatcc("bundle -unbundle -type=a -input=libk.a -targets=hip-amdgcn-amd-amdhsa--gfx906 -output=device.a -check-input-archive").ok();
        toolchain
            .tool(&p, "llvm-nm")
            .args("--print-armap device.a")
            .ok()
            .says(&["store in k-hip-amdgcn"]);
    }
}
