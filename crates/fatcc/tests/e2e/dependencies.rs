use crate::support::*;

const HEADERS: [&str; 4] = ["host.h", "narrow.h", "wide.h", "gpu.h"];

fn project() -> Project {
    let p = Project::new();
    let includes = "#include <system.h>\n#ifndef __HIP_DEVICE_COMPILE__\n#include \"host.h\"\n\
        #elif defined(__gfx1030__)\n#include \"narrow.h\"\n#else\n#include \"wide.h\"\n#endif";
    p.write("k.hip", kernel(includes, "1"));
    for header in ["host.h", "narrow.h", "wide.h", "system/system.h"] {
        p.write(header, "");
    }
    p
}

#[test]
fn every_pass_contributes_on_a_miss_a_hit_and_when_clang_compiles() {
    let p = project();
    let rule = |options: &str| {
        p.fatcc(&format!("{BARE} -isystem system {options} -c k.hip -o out.o")).ok();
        let rule = p.text("out.d");
        std::fs::remove_file(p.path("out.d")).unwrap();
        rule
    };
    let expected = "out.o: k.hip \\\n  gpu.h \\\n  host.h \\\n  narrow.h \\\n  wide.h\n";
    for options in ["-MMD", "-MMD", "-MMD -save-temps", "-Wp,-MMD,out.d"] {
        assert_eq!(rule(options), expected, "{options}");
    }
    assert!(rule("-MD").contains("system/system.h"));
    let named = rule("-MMD -MP -MT one -MQ $(two) -MF out.d");
    assert!(named.starts_with("one $$(two): k.hip") && named.contains("\nnarrow.h:\n"), "{named}");
}

#[test]
fn m_and_mm_print_the_rule_and_compile_nothing() {
    let p = project();
    let run = |option: &str| p.fatcc(&format!("{BARE} -isystem system {option} k.hip")).ok();
    run("-M").says(&HEADERS).says(&["k.o: k.hip", "system.h"]);
    assert!(!run("-MM").says(&HEADERS).stdout.contains("system.h"));
    assert!(!p.has("k.o") && !p.has("a.out"));
}

#[test]
fn make_rebuilds_after_an_edit_of_a_device_header_with_an_odd_name() {
    let p = Project::new();
    let header = "a $(dir)/#1 b.h";
    p.write("k.hip", kernel(&format!("#ifdef __gfx906__\n#include \"{header}\"\n#endif"), "1"))
        .write(header, "");
    p.write("Makefile", format!("k.o: k.hip\n\t{FATCC} {BARE} -MMD -c k.hip\n-include k.d\n"));
    p.run("make");
    p.run("make -q");
    p.command("touch").args("-d tomorrow").arg(header).ok();
    assert_eq!(p.command("make").arg("-q").run().code, Some(1));
}

#[test]
fn other_languages_folders_under_a_system_folder_and_options_for_the_preprocessor() {
    let p = project();
    p.write("a.c", "#include \"c.h\"\n#include <third/x.h>")
        .write("c.h", "")
        .write("inc/third/x.h", "");
    let folders = "-isystem system -Iinc -isystem inc/third";
    p.fatcc(&format!("{BARE} {folders} -MM a.c k.hip")).ok().says(&["a.o: a.c", "c.h", "wide.h"]);
    p.write("wide.h", "#include <third/x.h>");
    for options in [
        "-MMD -Wp,-MP",
        "-Wp,-MMD,k.d,-DX,-MT,k.o,-MP",
        "-Wp,-MMD,k.d -Wp,-MT,k.o -MP",
        "-MMD -MP -Xclang -MP",
    ] {
        p.fatcc(&format!("{BARE} {folders} {options} -c k.hip")).ok();
        let rule = p.text("k.d");
        assert!(rule.starts_with("k.o: k.hip") && rule.contains("\ninc/third/x.h:\n"), "{rule}");
    }
}

#[test]
fn preprocessed_output_is_the_target_of_its_rule() {
    let p = project();
    p.fatcc("-nogpuinc -nogpulib --offload-arch=gfx906 -isystem system -E -MMD k.hip -o k.ii").ok();
    assert!(p.text("k.d").starts_with("k.ii: k.hip"));
}
