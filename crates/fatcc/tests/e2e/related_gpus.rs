//! GPUs that get the same code share their work, and those that can be told apart do not.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, c_char, c_void};

use crate::support::*;

const PLAIN: &str = "-nogpuinc -nogpulib -O2 -mcode-object-version=5 --offload-arch=";

fn build(p: &Project, args: &str) -> Run {
    toolchain().same_object(p, "", &format!("{args} k.hip"))
}

/// The GPUs from gfx900 on, grouped by what this LLVM's tables have for them.
#[allow(unsafe_code)]
fn classes_in_llvm(clang: &Toolchain, p: &Project) -> BTreeSet<Vec<String>> {
    type Object = *mut c_void;
    #[repr(C)]
    #[derive(Clone, Copy)]
    struct Text(*const u8, usize);
    let text = |text: &str| Text(text.as_ptr(), text.len());
    let help = clang
        .tool(p, "clang")
        .args("-cc1 -triple amdgcn -target-feature +help -emit-obj -x c /dev/null -o /dev/null")
        .ok()
        .stderr;
    let listed = help.lines().filter_map(|line| line.strip_prefix("  ")?.split_once(" - "));
    let (processors, features): (Vec<_>, Vec<_>) =
        listed.partition(|(_, meaning)| meaning.starts_with("Select the"));
    let is_recent = |name: &&str| {
        (name.starts_with("gfx9") || name.starts_with("gfx1")) && !name.contains("generic")
    };

    let linked = p.command("ldd").arg(clang.bin.join("clang")).ok().stdout;
    let library = linked.split_whitespace().find(|word| word.contains("/libLLVM")).unwrap();

    // SAFETY: the types are those of LLVM's headers, and the subtarget is known by its triple.
    unsafe {
        let llvm = libloading::Library::new(library).unwrap();
        let llvm = Box::leak(Box::new(llvm));
        for part in ["TargetInfo", "Target", "TargetMC"] {
            llvm.get::<extern "C" fn()>(format!("LLVMInitializeAMDGPU{part}")).unwrap()();
        }
        let (triple, mut target) =
            (CString::new("amdgcn-amd-amdhsa").unwrap(), std::ptr::null_mut());
        let find = llvm
            .get::<extern "C" fn(*const c_char, &mut Object, usize) -> i32>(
                "LLVMGetTargetFromTriple",
            )
            .unwrap();
        assert_eq!(find(triple.as_ptr(), &mut target, 0), 0);
        type New = extern "C" fn(
            Object,
            *const c_char,
            *const c_char,
            *const c_char,
            i32,
            i32,
            i32,
        ) -> *const usize;
        let new_machine = llvm.get::<New>("LLVMCreateTargetMachine").unwrap();
        let has = llvm
            .get::<extern "C" fn(usize, Text) -> bool>(
                "_ZNK4llvm15MCSubtargetInfo13checkFeaturesENS_9StringRefE",
            )
            .unwrap();
        let schedule = llvm
            .get::<extern "C" fn(usize, Text) -> usize>(
                "_ZNK4llvm15MCSubtargetInfo19getSchedModelForCPUENS_9StringRefE",
            )
            .unwrap();
        let memory = std::fs::File::open("/proc/self/mem").unwrap();
        let read = |address: usize, len: usize| {
            let mut bytes = vec![0; len];
            std::os::unix::fs::FileExt::read_exact_at(&memory, &mut bytes, address as u64)
                .ok()
                .map(|()| bytes)
        };
        let word = |address: usize| Some(usize::from_ne_bytes(read(address, 8)?.try_into().ok()?));

        let mut classes: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for name in processors
            .iter()
            .map(|(name, _)| name.trim())
            .filter(is_recent)
            .collect::<BTreeSet<_>>()
        {
            let machine = new_machine(
                target,
                triple.as_ptr(),
                CString::new(name).unwrap().as_ptr(),
                c"".as_ptr(),
                0,
                0,
                0,
            );
            let is_subtarget = |object: &usize| {
                word(object.wrapping_add(8)).and_then(|start| read(start, 18)).as_deref()
                    == Some(triple.as_bytes_with_nul())
            };
            let subtarget = (0..200).map(|index| *machine.add(index)).find(is_subtarget).unwrap();
            let own: Vec<bool> = features
                .iter()
                .map(|(feature, _)| has(subtarget, text(&format!("+{}", feature.trim()))))
                .collect();
            classes.entry((own, schedule(subtarget, text(name)))).or_default().push(name.into());
        }
        classes.into_values().filter(|class| class.len() > 1).collect()
    }
}

#[test]
fn every_clang_shares_between_the_gpus_that_its_tables_make_equal() {
    const RELEASE: &str = "TEST_LLVM_TO_LOAD";
    let p = Project::new();
    // LLVM's globals do not bear a second user, so each release is loaded in a process of its own.
    let Ok(release) = std::env::var(RELEASE) else {
        for clang in Toolchain::all() {
            let again = p
                .command(std::env::current_exe().unwrap())
                .args("related_gpus::every_clang_shares");
            again.env(RELEASE, clang.version.to_string()).ok().says(&["1 passed"]);
        }
        return;
    };
    let clang = Toolchain::release(release.parse().unwrap());
    let classes = classes_in_llvm(&clang, &p);
    assert!(classes.len() >= 4, "{classes:?}");
    let members = classes.iter().flatten().map(String::as_str);
    let gpus: BTreeSet<&str> = members.chain(["gfx906", "gfx1010", "gfx1101"]).collect();
    let run =
        clang.same_object(&p, "", &format!("{PLAIN}{} k.hip", Vec::from_iter(gpus).join(",")));
    for class in &classes {
        class[1..]
            .iter()
            .for_each(|gpu| _ = run.says(&[&format!("[{gpu}]: pass: the same as for gfx")]));
    }
    run.counts("the same as for", classes.iter().map(|class| class.len() - 1).sum())
        .counts("share nothing", 0);
}

#[test]
fn a_later_command_takes_a_siblings_pass_or_its_back_end() {
    let p = Project::new();
    p.write("k.hip", SAXPY);
    let options = "-O2 -g --cuda-device-only --offload-arch=";
    build(&p, &format!("{options}gfx1033"));
    build(&p, &format!("{options}gfx1034"))
        .counts("pass: the same as for gfx1033", 1)
        .counts("back end", 0);
    p.write("k.hip", format!("{SAXPY}#ifdef __gfx1032__\n#endif\n"));
    build(&p, &format!("{options}gfx1032")).counts("back end: hit", 1).counts("the same as", 0);
}

#[test]
fn a_source_can_tell_gpus_apart_in_many_ways() {
    let p = Project::new();
    p.write("late.h", "#ifdef __gfx1031__\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n");
    for (before, value, options) in [
        ("#include \"late.h\"", "VALUE", ""),
        ("#if __gfx1030__\n#define VALUE 2\n#else\n#define VALUE 1\n#endif", "VALUE", ""),
        (
            "#define GPU(n) __gfx ## n ## __\n#if GPU(1031)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif",
            "VALUE",
            "",
        ),
        (
            "#if IS_IT\n#define VALUE 2\n#else\n#define VALUE 1\n#endif",
            "VALUE",
            "-DIS_IT=__gfx1031__",
        ),
        ("#ifdef __gf\\\nx1031__\n#define VALUE 2\n#else\n#define VALUE 1\n#endif", "VALUE", ""),
        ("", "__amdgcn_processor__[6]", ""),
        ("#define JOIN(a, b) a ## b", "JOIN(__amdgcn_tar, get_id__)[6]", ""),
        ("", "0; asm(\"s_mov_b32 s0, .amdgcn.gfx_generation_stepping\")", ""),
    ] {
        p.write("k.hip", kernel(before, value));
        build(&p, &format!("{PLAIN}gfx1030,gfx1031 --cuda-device-only {options}"))
            .counts("the same as", 0);
        let code = Vec::from_iter(
            code_objects(&p.read("out.o")).into_values().map(|code| section(&code, ".text")),
        );
        assert!(code[0] != code[1], "{before} {value}");
    }
}

#[test]
fn what_asks_only_for_the_class_is_shared() {
    let p = Project::new();
    let before = "#if defined(__gfx1030__) || defined(__gfx1031__)
        #define VALUE 2 + __has_builtin(__builtin_amdgcn_sdot4)\n#else\n#define VALUE 1\n#endif // __gfx1030__";
    p.write("k.hip", kernel(before, "VALUE"));
    let run = build(&p, &format!("{PLAIN}gfx1030,gfx1031,gfx1032"));
    run.counts("[gfx1031]: pass: the same as for gfx1030", 1).counts("the same as", 1);
}

#[test]
#[ignore = "needs clang 23"]
fn the_builtin_that_asks_for_the_processor_tells_gpus_apart() {
    let p = Project::new();
    p.write("k.hip", kernel("", "1; if (__builtin_amdgcn_processor_is(\"gfx1031\")) *out = 2"));
    Toolchain::release(23)
        .same_object(&p, "", &format!("{PLAIN}gfx1030,gfx1031 k.hip"))
        .counts("the same as", 0);
}

#[test]
fn the_device_libraries_can_tell_gpus_apart() {
    let p = Project::new();
    let dot = "typedef char four __attribute__((ext_vector_type(4)));
        extern \"C\" __device__ int __ockl_sdot4(four, four, int, bool);";
    let options = "-nogpuinc -O2 --cuda-device-only --offload-arch=gfx900,gfx902,gfx909";
    p.write("k.hip", kernel(dot, "__ockl_sdot4(*(four *)out, 3, 1, false)"));
    build(&p, options).counts("[gfx902]: pass: the same as for gfx900", 1).counts("the same as", 1);
    p.write(
        "k.hip",
        kernel("extern \"C\" __constant__ const int __oclc_ISA_version;", "__oclc_ISA_version"),
    );
    build(&p, options).counts("the same as", 0).counts("back end: hit", 0);
}

#[test]
fn messages_name_the_right_targets() {
    let p = Project::new();
    p.write("k.hip", kernel(&format!("{LOOP_THAT_WARNS}#if defined(__gfx1011__) || defined(__gfx1012__)\n#warning old\n#endif"), "1"));
    let run = build(&p, &format!("{PLAIN}gfx1011,gfx1012,gfx1030,gfx1031"));
    run.counts("the same as", 2).says(&[
        "only when compiling for gfx1011, gfx1012\n",
        "for gfx1011, gfx1012, gfx1030, gfx1031\n",
    ]);
}

#[test]
#[ignore = "needs clang 21 to 23"]
fn gpus_that_differ_in_a_workaround_share_the_optimiser() {
    for (version, driver, shared) in
        [(21, "", "optimiser"), (22, "--offload-new-driver", "back end"), (23, "", "back end")]
    {
        let p = Project::new();
        p.write("k.hip", format!("{SAXPY}{LOOP_THAT_WARNS}"));
        let args = format!("-O3 {driver} --offload-arch=gfx1100,gfx1101,gfx1102 k.hip");
        let run = Toolchain::release(version).same_object(&p, "", &args);
        run.counts(&format!("{shared}: hit"), 1)
            .says(&["loop not unrolled", "for gfx1100, gfx1101, gfx1102\n"]);
    }
}

#[test]
fn relocatable_code_and_its_link_are_shared() {
    let p = Project::new();
    p.write("k.hip", kernel("static __device__ int count;", "count++"));
    let options = format!("{PLAIN}gfx1030,gfx1031 -fgpu-rdc");
    p.fatcc(&format!("{options} -c k.hip"))
        .env("FATCC_VERIFY", "1")
        .explained()
        .ok()
        .counts("back end: hit", 1);
    p.fatcc(&format!("{options} k.o -r -o shared.o"))
        .explained()
        .ok()
        .counts("device link: hit", 1);
    p.fatcc(&format!("{options} k.o -r -o plain.o")).env("FATCC_CACHE", "0").ok();
    assert!(p.read("shared.o") == p.read("plain.o"));
}
