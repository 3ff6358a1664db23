//! `inspect --disassemble`, and the options of `diff`.

use crate::support::*;

fn build(p: &Project, object: &str, value: &str) {
    let long = format!(
        "template <class> __global__ void other() {{}} struct {0} {{}}; template __global__ void other<{0}>();",
        "Long".repeat(500)
    );
    p.write("k.hip", kernel(&long, value)).fatcc(&format!("{BARE} -c k.hip -o {object}")).ok();
}

#[test]
fn the_chosen_kernels_instructions_are_shown_without_padding() {
    let p = Project::new();
    build(&p, "k.o", "0x1234");
    let text = p.fatcc("inspect k.o --disassemble --filter store --target gfx1030").ok().stdout;
    assert!(
        text.contains("\ngfx1030: store\n")
            && text.contains("0x1234")
            && text.ends_with("  s_endpgm\n"),
        "{text}"
    );
    assert_eq!(text.matches("s_endpgm").count(), 1);
    let json = p.fatcc("inspect k.o --disassemble --json").ok().json();
    assert_eq!(
        json[0]["targets"][1]["kernels"][1]["instructions"],
        serde_json::json!(["s_endpgm"])
    );

    let narrow = p.fatcc("inspect k.o --disassemble").env("COLUMNS", "120").ok();
    assert!(
        narrow
            .says(&["void other<Long", "…", "Long>()"])
            .stdout
            .lines()
            .all(|line| line.chars().count() <= 120)
    );
    p.fatcc("inspect k.o --kernels").ok().says(&[&"Long".repeat(500)]);
    p.fatcc(&format!("{BARE} -fgpu-rdc -c k.hip")).ok();
    p.fatcc("inspect k.o --disassemble").ok().says(&["bitcode is not machine code"]);
}

#[test]
fn diff_shows_the_instructions_of_the_chosen_kernels_and_targets() {
    let p = Project::new();
    build(&p, "old.o", "0x1234");
    build(&p, "new.o", "0x4321");
    let text = p
        .fatcc("diff old.o new.o --disassemble --target gfx906")
        .fails(&["changed  store", "@@"])
        .stdout;
    let changed = Vec::from_iter(
        text.lines().filter(|line| line.starts_with("    -") || line.starts_with("    +")),
    );
    assert!(
        matches!(changed[..], [old, new] if old.contains("0x1234") && new.contains("0x4321"))
            && !text.contains("gfx1030"),
        "{text}"
    );
    assert_eq!(p.fatcc("diff old.o new.o --filter other --json").ok().stdout, "[]\n");
    let json = p.fatcc("diff old.o new.o --json").fails(&[]).json();
    assert_eq!(
        [&json[1]["target"], &json[1]["kernels"][0]["name"], &json[1]["kernels"][0]["change"]],
        ["gfx906", "store", "changed"]
    );
    assert_eq!(p.fatcc("diff old.o new.o --target gfx1200").fails(&["neither file"]).code, Some(2));
}
