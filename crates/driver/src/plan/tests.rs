//! Plans for listings of each shape, as `-###` shows them. No compiler is needed.

use super::*;

/// `commands` has a command on each line, with words between spaces.
fn shown(commands: &str, clang_version: u32) -> Result<String, Declined> {
    let quoted = |line: &str| {
        line.split_whitespace().map(|word| format!(" \"{word}\"")).collect::<String>() + "\n"
    };
    let listing = Listing::parse(commands.lines().map(quoted).collect::<String>().as_bytes());
    let graph = plan(&listing, clang_version)?;
    let text = String::from_utf8(graph.show(graph.output.as_ref())).unwrap();
    Ok(text.replace('"', "").replace(" -fcolor-diagnostics", ""))
}

const DEVICES: &str = "\
    clang -cc1 -emit-obj -fcuda-is-device -target-cpu gfx90a -target-feature +xnack -o /t/a.o -x hip k.hip
    lld -flavor gnu -m elf64_amdgpu -shared -o /t/a.out /t/a.o
    clang -cc1 -emit-obj -fcuda-is-device -target-cpu gfx1100 -o /t/b.o -x hip k.hip
    lld -flavor gnu -m elf64_amdgpu -shared -o /t/b.out /t/b.o
    clang-offload-bundler -type=o -bundle-align=4096 \
      -targets=host-x86_64-unknown-linux,hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+,hipv4-amdgcn-amd-amdhsa--gfx1100 \
      -input=/dev/null -input=/t/a.out -input=/t/b.out -output=/t/k.hipfb
";

const SHOWN_DEVICES: &str = "\
# pass for gfx90a:xnack+
 clang -cc1 -emit-obj -fcuda-is-device -target-cpu gfx90a -target-feature +xnack -o gfx90a:xnack+.o -x hip k.hip
 lld -flavor gnu -m elf64_amdgpu -shared -o gfx90a:xnack+.co gfx90a:xnack+.o --threads=1
# pass for gfx1100
 clang -cc1 -emit-obj -fcuda-is-device -target-cpu gfx1100 -o gfx1100.o -x hip k.hip
 lld -flavor gnu -m elf64_amdgpu -shared -o gfx1100.co gfx1100.o --threads=1
# fatcc bundles host-x86_64-unknown-linux,hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+,hipv4-amdgcn-amd-amdhsa--gfx1100
";

fn with_host(options: &str) -> Result<String, Declined> {
    shown(
        &format!(
            "{DEVICES}clang -cc1 {options} -fcuda-include-gpubinary /t/k.hipfb -o k.o -x hip k.hip"
        ),
        15,
    )
}

#[test]
fn links_join_their_passes_and_the_host_gets_a_placeholder() {
    let host = "\
# pass for host
 clang -cc1 -emit-obj -fcuda-include-gpubinary placeholder -o host.o -x hip k.hip
# fatcc puts the fat binary in place of the placeholder
# fatcc writes k.o
";
    assert_eq!(with_host("-emit-obj").unwrap(), [SHOWN_DEVICES, host].concat());
    assert_eq!(
        shown(DEVICES, 15).unwrap(),
        [SHOWN_DEVICES, "# fatcc writes /t/k.hipfb\n"].concat()
    );
}

#[test]
fn a_host_that_shows_more_of_the_fat_binary_waits_for_it() {
    let host = "\
# pass for host
 clang -cc1 -S -fcuda-include-gpubinary fatbin -o host.o -x hip k.hip
# fatcc writes k.o
";
    assert_eq!(with_host("-S").unwrap(), [SHOWN_DEVICES, host].concat());
}

#[test]
fn relocatable_code_goes_into_sections() {
    let listing = "\
        clang -cc1 -emit-llvm-bc -fcuda-is-device -target-cpu gfx942 -fgpu-rdc -cuid=1 -o /t/a.bc -x hip k.hip
        clang -cc1 -emit-obj -fgpu-rdc -cuid=1 -o /t/h.o -x hip k.hip
        clang-offload-bundler -type=o -targets=hip-amdgcn-amd-amdhsa-gfx942,host-x86_64-pc-linux-gnu \
          -output=k.o -input=/t/a.bc -input=/t/h.o";
    let expected = "\
# pass for gfx942
 clang -cc1 -emit-llvm-bc -fcuda-is-device -target-cpu gfx942 -fgpu-rdc -cuid=1 -o gfx942.o -x hip k.hip
# pass for host
 clang -cc1 -emit-obj -fgpu-rdc -cuid=1 -o host.o -x hip k.hip
# fatcc bundles hip-amdgcn-amd-amdhsa--gfx942,host-x86_64-pc-linux-gnu-
# fatcc writes k.o
";
    assert_eq!(shown(listing, 21).unwrap(), expected);
}

#[test]
fn ptx_goes_to_ptxas_and_to_fatbinary() {
    let listing = "\
        clang -cc1 -S -fcuda-is-device -target-cpu sm_90 -o /t/a.s -x cuda k.cu
        ptxas --gpu-name sm_90 --output-file /t/a.o /t/a.s
        fatbinary --create /t/k.fatbin --image3=kind=elf,sm=90,file=/t/a.o --image3=kind=ptx,sm=90,file=/t/a.s
        clang -cc1 -emit-obj -fcuda-include-gpubinary /t/k.fatbin -o k.o -x cuda k.cu";
    let expected = "\
# pass for sm_90
 clang -cc1 -S -fcuda-is-device -target-cpu sm_90 -o sm_90.o -x cuda k.cu
 ptxas --gpu-name sm_90 --output-file sm_90.cubin sm_90.o
 fatbinary --create fatbin --image3=kind=elf,sm=90,file=sm_90.cubin --image3=kind=ptx,sm=90,file=sm_90.o
# pass for host
 clang -cc1 -emit-obj -fcuda-include-gpubinary placeholder -o host.o -x cuda k.cu
# fatcc puts the fat binary in place of the placeholder
# fatcc writes k.o
";
    assert_eq!(shown(listing, 22).unwrap(), expected);
}

#[test]
fn what_cannot_be_followed_is_declined_with_its_reason() {
    let pass = "clang -cc1 -emit-obj -o /t/a.o -x hip k.hip";
    for (listing, reason) in [
        (String::new(), "a shape"),
        (format!("{pass}\nclang -cc1 -emit-obj -o /t/b.o -x hip k.hip"), "a shape"),
        (format!("{pass}\nclang -cc1 -emit-obj -o k.o -x ir /t/a.o"), "a shape"),
        (format!("{pass}\nobjcopy /t/a.o k.o"), "a shape"),
        (format!("{pass}\nlld -o k.o /t/a.o extra.o"), "an extra input"),
        (format!("{pass}\nptxas --output-file k.o -optf options /t/a.o"), "names a file"),
        (pass.replace(" -o ", " -ftime-trace=t.json -o "), "the option -ftime-trace"),
    ] {
        assert!(
            shown(&listing, 21).is_err_and(|why| why.to_string().contains(reason)),
            "{listing}"
        );
    }
}

#[test]
fn the_new_drivers_links_are_jobs_and_the_triple_may_name_the_gpu() {
    let listing = "\
clang -cc1 -triple amdgpu9.0a-amd-amdhsa -emit-llvm-bc -flto=full -fcuda-is-device -o /t/a.o -x hip k.hip
clang -cc1 -triple amdgpu10.3-amd-amdhsa -emit-llvm-bc -flto=full -fcuda-is-device -o /t/b.o -x hip k.hip
ld.lld -shared -plugin-opt=O3 /t/a.o -o /t/a.img
ld.lld -shared -plugin-opt=O3 /t/b.o -o /t/b.img
clang-offload-bundler -type=o -bundle-align=4096 \
 -targets=host-x86_64-pc-linux-gnu,hip-amdgpu9.0a-amd-amdhsa--gfx90a,hip-amdgpu10.3-amd-amdhsa--gfx10-3-generic \
 -input=/dev/null -input=/t/a.img -input=/t/b.img -output=/t/k.hipfb
clang -cc1 -emit-obj --offload-new-driver -fcuda-include-gpubinary /t/k.hipfb -o k.o -x hip k.hip";
    let expected = "\
# pass for gfx90a
 clang -cc1 -triple amdgpu9.0a-amd-amdhsa -emit-llvm-bc -flto=full -fcuda-is-device -o gfx90a.o -x hip k.hip
# pass for gfx10-3-generic
 clang -cc1 -triple amdgpu10.3-amd-amdhsa -emit-llvm-bc -flto=full -fcuda-is-device -o gfx10-3-generic.o -x hip k.hip
 ld.lld -shared -plugin-opt=O3 gfx90a.o -o gfx90a.co
 ld.lld -shared -plugin-opt=O3 gfx10-3-generic.o -o gfx10-3-generic.co
# fatcc bundles host-x86_64-pc-linux-gnu-,hip-amdgpu9.0a-amd-amdhsa--gfx90a,hip-amdgpu10.3-amd-amdhsa--gfx10-3-generic
# pass for host
 clang -cc1 -emit-obj --offload-new-driver -fcuda-include-gpubinary placeholder -o host.o -x hip k.hip
# fatcc puts the fat binary in place of the placeholder
# fatcc writes k.o
";
    assert_eq!(shown(listing, 24).unwrap(), expected);
}

#[test]
fn the_new_drivers_relocatable_code_is_packaged_and_embedded_late() {
    let listing = "\
clang -cc1 -emit-llvm-bc -fcuda-is-device -target-cpu gfx942 -o /t/a.o -x hip k.hip
llvm-offload-binary -o /t/k.out --image=file=/t/a.o,arch=gfx942,kind=hip
clang -cc1 -emit-obj -fembed-offload-object=/t/k.out -o k.o -x hip k.hip";
    let expected = "\
# pass for gfx942
 clang -cc1 -emit-llvm-bc -fcuda-is-device -target-cpu gfx942 -o gfx942.o -x hip k.hip
 llvm-offload-binary -o fatbin --image=file=gfx942.o,arch=gfx942,kind=hip
# pass for host
 clang -cc1 -emit-obj -fembed-offload-object=placeholder -o host.o -x hip k.hip
# fatcc puts the fat binary in place of the placeholder
# fatcc writes k.o
";
    assert_eq!(shown(listing, 23).unwrap(), expected);
}
