//! `fatcc inspect`, `extract` and `diff`, and the `roc-obj` names.

use serde_json::json;

use crate::support::*;

const FLAGS: &str = "-nogpuinc -nogpulib -O2 -fPIC";

fn targets(p: &Project, file: &str) -> Vec<(String, u64)> {
    let report = p.fatcc(&format!("inspect --json {file}")).ok().json();
    let rows = report[0]["targets"].as_array().unwrap().iter();
    rows.map(|row| (row["target"].as_str().unwrap().into(), row["kernel_count"].as_u64().unwrap()))
        .collect()
}

#[test]
fn every_kind_of_file_from_every_clang() {
    for toolchain in Toolchain::all() {
        let p = Project::new().with_runtime();
        let clang = |args: &str| toolchain.clang(&p).args(&format!("{BARE} -fPIC {args}")).ok();
        p.write("main.hip", named_kernel("other", "int main() {}", "2"));
        let mut forms = vec!["-c", "--cuda-device-only -c", "-fgpu-rdc -c"];
        if toolchain.version >= 19 {
            forms.extend([
                "--offload-compress -c",
                "--offload-compress --cuda-device-only -c",
                "--offload-new-driver -fgpu-rdc -c",
            ]);
        }
        let both = |count| [("gfx1030".to_owned(), count), ("gfx906".to_owned(), count)];
        for form in forms {
            clang(&format!("{form} k.hip -o file"));
            assert_eq!(targets(&p, "file"), both(1), "clang {} {form}", toolchain.version);
        }
        clang("-c k.hip main.hip");
        p.run("g++ -shared k.o main.o -o lib.so");
        p.run("g++ k.o main.o runtime.o -o app");
        p.run("ar rcs lib.a k.o runtime.o main.o");
        p.run("ar rcsT thin.a k.o main.o");
        for file in ["lib.so", "app", "lib.a", "thin.a"] {
            assert_eq!(targets(&p, file), both(2), "{file}");
        }
        p.write("bare", &code_objects(&p.read("k.o"))["gfx906"]);
        assert_eq!(targets(&p, "bare"), both(1)[1..]);
        p.fatcc("inspect app runtime.o").ok().says(&[
            "app: 2 bundles",
            "gfx906",
            "█",
            "runtime.o: no device code",
        ]);
    }
}

#[test]
#[ignore = "needs clang 19 or later"]
fn resources_are_those_of_clangs_remarks() {
    let p = Project::new();
    let mut source = kernel("", "1");
    for (index, (registers, lds, group)) in [
        (8, 4, 1024),
        (40, 9000, 256),
        (70, 4, 64),
        (100, 30000, 128),
        (130, 2000, 32),
        (250, 65000, 256),
        (20, 20000, 1024),
    ]
    .into_iter()
    .enumerate()
    {
        source += &format!(
            r#"__global__ __attribute__((amdgpu_flat_work_group_size(1, {group}))) void k{index}(char *p) {{
              __attribute__((shared)) volatile char shared[{lds}]; shared[*p] = 1; asm volatile("" ::: "v{registers}", "s{}"); }}
            "#,
            index * 16
        );
    }
    p.write("k.hip", source);
    // From 23 on, clang sets registers aside for the trap handler of older GPUs.
    let newest = Toolchain::all().into_iter().rfind(|clang| clang.version < 23).unwrap();
    for options in [
        "gfx803",
        "gfx906",
        "gfx90a",
        "gfx950",
        "gfx1010",
        "gfx1030",
        "gfx1030 -mwavefrontsize64",
        "gfx1100 -mcumode",
        "gfx1102",
        "gfx1201",
    ] {
        let args = format!(
            "{FLAGS} --cuda-device-only -Rpass-analysis=kernel-resource-usage -c k.hip -o k.co --offload-arch={options}"
        );
        let remarks = newest.clang(&p).args(&args).ok().stderr;
        let report = p.fatcc("inspect --json --kernels k.co").ok().json();
        let kernels = report[0]["targets"][0]["kernels"].as_array().unwrap();
        assert_eq!(kernels.len(), 8);
        for kernel in kernels {
            let own = remarks
                .split(&format!("Function Name: {} ", kernel["name"].as_str().unwrap()))
                .nth(1)
                .unwrap();
            for (key, label) in [
                ("occupancy", "[waves/SIMD]: "),
                ("lds", "[bytes/block]: "),
                ("scratch", "[bytes/lane]: "),
                ("sgprs", "SGPRs: "),
            ] {
                let expected: u64 =
                    own.split(label).nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
                assert_eq!(kernel[key], expected, "{options} {key} {kernel}");
            }
        }
    }
    let sorted = p.fatcc("inspect k.co --sort vgprs --filter (char*)").ok().stdout;
    let names: Vec<_> = sorted
        .lines()
        .filter_map(|line| line.strip_suffix("(char*)")?.rsplit(' ').next())
        .collect();
    assert_eq!(names, ["k5", "k4", "k3", "k2", "k1", "k6", "k0"]);
    assert!(!p.fatcc("inspect k.co --spilling").ok().stdout.contains("k0"));
}

#[test]
#[ignore = "needs clang 19 or later"]
fn a_gpu_gets_the_runtimes_answer() {
    let p = Project::new();
    p.fatcc(&format!("{FLAGS} --offload-arch=gfx90a:xnack-,gfx908:xnack+,gfx908:xnack-,gfx1030 --genco k.hip -o fat")).ok();
    for gpu in [
        "gfx90a:sramecc+:xnack-",
        "gfx90a:sramecc+:xnack+",
        "gfx908:sramecc-:xnack+",
        "gfx1030",
        "gfx1031",
    ] {
        let run = p.fatcc(&format!("inspect fat --json --gpu {gpu}")).run();
        let chosen = run.json()[0]["gpu"]["answers"][0]["chosen"]
            .as_str()
            .map(|target| code_objects(&p.read("fat"))[target].clone());
        assert!(chosen == runtimes_choice(&p.read("fat"), gpu), "{gpu}");
        assert_eq!(run.code, Some(chosen.is_none().into()));
    }
    p.fatcc("inspect fat --gpu gfx908").ok().says(&["gfx908:xnack+ or gfx908:xnack-"]);
    p.fatcc("inspect fat --gpu gfx90a").fails(&["cannot run it", "xnack+", "other settings"]);
    p.fatcc("inspect fat --gpu gfx1100").fails(&["only for gfx1030, "]);
    p.fatcc("inspect fat --gpu gfx9oa").fails(&["did you mean 'gfx90a'"]);
    Toolchain::all()
        .pop()
        .unwrap()
        .clang(&p)
        .args(&format!(
            "{FLAGS} -mcode-object-version=6 --offload-arch=gfx10-3-generic,gfx1030 -c k.hip"
        ))
        .ok();
    p.fatcc("inspect k.o --gpu gfx1031").ok().says(&["takes gfx10-3-generic"]);
    p.fatcc("inspect k.o --gpu gfx1030").ok().says(&["takes gfx1030"]);
}

#[test]
fn extracted_files_stay_in_their_folder() {
    let p = Project::new();
    p.fatcc(&format!("{BARE} -c k.hip")).ok();
    assert_eq!(p.fatcc("extract k.o --target gfx906 -o out").ok().stdout, "out/k.o-1-gfx906.co\n");
    assert!(p.read("out/k.o-1-gfx906.co") == code_objects(&p.read("k.o"))["gfx906"]);
    p.fatcc("extract k.o --filter absent -o out").fails(&["no such device code"]);

    let entries = ["hip-a-b-c--../../up", "/tmp/absolute", "hip-a-b-c--.._.._up"]
        .map(|id| fatbin::bundle::Entry { id: id.into(), data: vec![1].into() });
    p.write("odd", fatbin::bundle::write(&entries, 1).to_vec().unwrap())
        .fatcc("extract odd -o in")
        .ok();
    assert_eq!(files_under(&p.path("in")).len(), 3);
}

#[test]
fn a_difference_names_kernels_and_their_changes() {
    let p = Project::new();
    let build = |output: &str, more: &str, helper: u32, value: &str| {
        let before = format!(
            "__device__ __attribute__((noinline)) int helper(int *p) {{ return *p * {helper}; }} __global__ void same(int *p) {{ *p = helper(p); }} {more}"
        );
        p.write("k.hip", kernel(&before, value))
            .fatcc(&format!("{BARE} -cuid=x -c k.hip -o {output}"))
            .ok();
    };
    build("old", "__global__ void gone(float) {}", 33, "1");
    build("helped", "__global__ void gone(float) {}", 35, "1");
    build("new", "__global__ void fresh(char) {}", 33, "out[1] / out[2]");
    assert_eq!(p.fatcc("diff old old").ok().stdout, "");
    let run = p.fatcc("diff old new").fails(&[
        "gfx906\n",
        "removed  gone(float)",
        "added    fresh(char)",
        "changed  store: size ",
        "GPRs ",
    ]);
    assert!(run.code == Some(1) && !run.stdout.contains("same"));
    p.fatcc("diff old helped").fails(&["device functions"]);
    assert_eq!(p.fatcc("diff old absent").fails(&["absent"]).code, Some(2));
}

#[test]
fn a_difference_need_not_be_in_the_instructions() {
    let p = Project::new();
    let before = "__device__ int a = A, b = 3 - A;
        __global__ __attribute__((amdgpu_flat_work_group_size(1, GROUP))) void bounded() {}
        __global__ void named(const char **text) { *text = TEXT; }";
    p.write("k.hip", kernel(before, "a - b"));
    let build = |options: &str, output: &str| {
        p.fatcc(&format!(
            "{BARE} -w -DA=1 -DGROUP=256 -DTEXT=\"one\" {options} -c k.hip -o {output}"
        ))
        .ok();
    };
    build("", "old");
    build("", "new");
    p.fatcc("diff old new").ok();
    for options in ["-DA=2", "-DGROUP=512", "-DTEXT=\"two\"", "-fgpu-flush-denormals-to-zero"] {
        build(options, "new");
        assert_eq!(p.fatcc("diff old new").fails(&["changed"]).code, Some(1));
    }
}

#[test]
fn addresses_count_by_what_they_lead_to() {
    let p = Project::new();
    let before = "__device__ int one() { return 1; } __device__ int two() { return 2; }
        __device__ int (*table[])() = {ORDER};
        static __device__ int a, b;
        static __global__ void own(int *p) { a = *p; b = p[1]; }
        void *use() { return (void *)own; }
        MORE";
    p.write("k.hip", kernel(before, "table[*out]() + READ"));
    let build = |options: &str, output: &str| {
        let macros = "-DORDER=one,two -DREAD=a -DMORE= -w -fPIC -shared -fgpu-rdc";
        p.fatcc(&format!("{BARE} {macros} {options} k.hip -o {output}")).ok();
    };
    build("", "old");
    let diff = |options: &str| (build(options, "new"), p.fatcc("diff old new")).1;
    diff("").ok();
    diff("-DORDER=two,one").fails(&["variables are changed"]).counts("changed  ", 0);
    diff("-DREAD=b").fails(&["changed  store"]);
    diff("-DMORE=__global__/**/void/**/more(){}").fails(&["added    more"]).counts("changed", 0);
}

#[test]
fn roc_obj_lists_and_extracts_compressed_bundles_too() {
    let p = Project::new();
    p.write("other.hip", named_kernel("other", "", "2"));
    p.fatcc(&format!("{FLAGS} --offload-arch=gfx900 -c k.hip")).ok();
    p.fatcc(&format!("{FLAGS} --offload-arch=gfx1030 --offload-compress -c other.hip")).ok();
    p.command("g++").args("-shared other.o k.o -o").arg("a b.so").ok();
    let listing = p.called("roc-obj-ls", "").arg("a b.so").ok().stdout;
    let rows: Vec<Vec<&str>> =
        listing.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        json!([rows[1][..2], rows[3][..2]]),
        json!([
            ["1", "hipv4-amdgcn-amd-amdhsa--gfx1030"],
            ["2", "hipv4-amdgcn-amd-amdhsa--gfx900"]
        ])
    );
    assert!(
        listing
            .lines()
            .all(|line| line.find("file:///") == Some(76) && line.contains("a%20b.so#offset="))
    );
    p.write("out/.keep", "")
        .called("roc-obj-extract", "-o out")
        .stdin(format!("{}\r\n\n{}\n", rows[1][2], rows[3][2]))
        .ok();
    let kernels: Vec<_> = files_under(&p.path("out"))[1..]
        .iter()
        .flat_map(|file| kernels_of(&p.read(file)))
        .collect();
    assert!(kernels == ["other", "store"] || kernels == ["store", "other"]);
    p.called("roc-obj-extract", "http://x").fails(&["file:///"]);
}
