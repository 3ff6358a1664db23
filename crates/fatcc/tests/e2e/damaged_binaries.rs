//! Every command names the fault in a damaged file, and writes nothing.

use crate::support::*;

#[test]
fn each_fault_is_named() {
    let p = Project::new();
    p.fatcc(&format!("{BARE} --genco k.hip -o plain")).ok();
    p.fatcc(&format!("{BARE} --genco --offload-compress k.hip -o packed")).ok();
    p.fatcc(&format!("{BARE} -fgpu-rdc -c k.hip")).ok();
    let changed = |name: &str, offset: usize, bytes: &[u8]| {
        let mut file = p.read(name);
        file[offset..][..bytes.len()].copy_from_slice(bytes);
        file
    };
    let cut = |name: &str, missing: usize| p.read(name)[..p.read(name).len() - missing].to_vec();
    for (bytes, fault) in [
        (Vec::new(), "empty"),
        (p.read("plain")[..10].to_vec(), "truncated"),
        (p.read("plain")[..60].to_vec(), "truncated"),
        (cut("plain", 1), "truncated"),
        (cut("packed", 1), "truncated"),
        (cut("k.o", 1), "truncated"),
        (changed("plain", 24, &[0xff; 8]), "entries; the limit"),
        (changed("plain", 32, &[0xff; 8]), "past the end"),
        (changed("plain", 40, &[0x7f; 8]), "past the end"),
        (changed("plain", 48, &[0x7f; 8]), "an ID of"),
        (changed("packed", 4, &[9]), "unknown version 9"),
        (changed("packed", 6, &[9]), "unknown method"),
        (changed("packed", 12, &[0xff; 4]), "that it claims"),
        (changed("packed", 16, &[0; 8]), "hash"),
    ] {
        p.write("bad", bytes);
        let before = files_under(&p.path(""));
        for command in [
            "inspect bad",
            "extract bad -o out",
            "diff plain bad",
            "thin bad --keep gfx906 -o out",
            "bundle -list -type=o -input=bad",
            "bundle -unbundle -type=o -input=bad -output=out -targets=hip-amdgcn-amd-amdhsa--gfx906",
        ] {
            assert_eq!(p.fatcc(command).fails(&["bad", fault]).stdout, "");
        }
        assert_eq!(files_under(&p.path("")), before);
        p.called("roc-obj-ls", "bad").fails(&[fault]);
    }
}
