//! `fatcc report`, and the line for each file of `FATCC_EXPLAIN=1`.

use serde_json::Value;

use crate::support::*;

fn report(p: &Project, options: &str) -> Value {
    p.fatcc(&format!("report --json {options}")).ok().json()
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

fn seconds(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_miss_names_what_differed_in_one_line() {
    let p = Project::new();
    let explain = |options: &str| {
        let run = p.fatcc(&format!("{BARE} {options} -c k.hip")).env("FATCC_EXPLAIN", "1").ok();
        assert!(
            run.stderr.starts_with("fatcc: k.hip: ") && run.stderr.lines().count() == 1,
            "{}",
            run.stderr
        );
        run
    };
    explain("-DSIZE=1").says(&["k.hip: miss: not seen before; took "]);
    explain("-DSIZE=1").says(&["k.hip: hit; saved ", "3 × pass"]);
    explain("-DSIZE=1 -O1 -ffast-math -DMORE").says(&["is new, and "]);
    explain("-DSIZE=2").says(&["miss: -D SIZE has another value; "]);
    explain("-DSIZE=2 --offload-arch=gfx90a").says(&["miss: not seen before (gfx90a)"]);
    p.write("gpu.h", p.text("gpu.h") + "int more;\n");
    explain("-DSIZE=2").says(&["miss: gpu.h changed"]);
    explain("-gsplit-dwarf -g").says(&["k.hip: left to clang: the option -split-dwarf"]);
    p.write("k.hip", kernel("", "__TIME__[7]"));
    explain("").says(&["not stored: "]);

    p.write("a.hip", "wrong").fatcc(&format!("{BARE} -c a.hip")).fails(&["wrong"]);
    p.write("a.hip", kernel("", "1")).write("b.hip", kernel("", "2"));
    let both = p.fatcc(&format!("{BARE} -c a.hip b.hip")).env("FATCC_EXPLAIN", "1").ok();
    both.counts("\n", 2).says(&["fatcc: a.hip: miss: not seen before", "fatcc: b.hip: miss"]);
    p.fatcc("-c a.hip").env("FATCC_EXPLAIN", "3").fails(&["0, 1 or 2"]);
}

#[test]
#[ignore = "needs clang 21 and 22"]
fn a_miss_names_another_compiler() {
    let p = Project::new();
    let [_, second] = ["clang++-21", "clang++-22"].map(|clang| {
        p.fatcc(&format!("{ONE} -c k.hip")).env("FATCC_CLANG", clang).env("FATCC_EXPLAIN", "1").ok()
    });
    second.says(&["miss: the compiler or its libraries changed"]);
}

#[test]
fn the_last_build_has_its_time_its_savings_and_its_reasons() {
    let p = Project::new();
    p.fatcc("report").fails(&["no record of a build", "has not called fatcc"]);
    p.write("heavy.hip", heavy_kernel(1))
        .write("sub/k.hip", kernel("", "2").replace("gpu.h", "../gpu.h"));
    let build = || {
        p.fatcc(&format!("{BARE} -c heavy.hip")).ok();
        p.fatcc(&format!("{BARE} -c k.hip")).in_folder(p.path("sub")).ok();
        p.fatcc("--version").ok();
        p.fatcc(&format!("{BARE} -g -gsplit-dwarf -c k.hip")).ok();
        p.fatcc("--version").ok();
    };
    build();
    let cold = report(&p, "");
    assert_eq!(
        (cold["files"].as_array().unwrap().len(), &cold["files"][0]["name"]),
        (3, &"heavy.hip".into()),
        "{cold:#}"
    );
    assert_eq!(cold["critical_path"][0]["file"], "heavy.hip");
    assert!(
        seconds(&named(&cold["targets"], "gfx906")["spent_seconds"]) > 0.0
            && seconds(&named(&cold["stages"], "front end")["spent_seconds"]) > 0.0
    );
    p.fatcc("report").ok().says(&[
        "3 files in",
        "By stage",
        "█",
        "Critical path",
        "Left to clang",
        "the option -split-dwarf",
        "% of this build",
    ]);

    build();
    let warm = report(&p, "");
    let [before, after] = [&cold, &warm].map(|report| named(&report["files"], "heavy.hip"));
    assert_eq!(seconds(&after["spent_seconds"]), 0.0);
    let share = seconds(&after["saved_seconds"])
        / (seconds(&before["spent_seconds"]) + seconds(&before["saved_seconds"]));
    assert!((0.5..1.01).contains(&share), "{before}\n{after}");
    assert!(seconds(&named(&warm["files"], "sub/k.hip")["saved_seconds"]) > 0.0);
    assert_eq!(
        seconds(&named(&report(&p, "--since 1h")["files"], "heavy.hip")["spent_seconds"]),
        seconds(&before["spent_seconds"])
    );
    p.fatcc("--version").ok();
    assert_eq!(report(&p, "")["commands"], 3);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    p.fatcc(&format!("{BARE} -c heavy.hip")).ok();
    assert_eq!(report(&p, "")["commands"], 1);
    p.fatcc("report --since 2999-01-01").fails(&["no record of a build since 2999"]);
    p.fatcc("report --since soon").fails(&["such as 30m"]);
    p.fatcc("cache clear").ok();
    p.fatcc("report").fails(&["no record"]);
}

#[test]
fn files_that_include_a_header_too_late_are_told_to_start_with_it() {
    let slow = "#pragma once\nconstexpr int spin(int n) { int s = 0; while (n--) s ^= n; return s; }\nstatic_assert(spin(90000) >= 0);\n";
    for starts_with_it in [false, true] {
        let p = Project::new();
        p.write("slow.h", slow).run("rm k.hip");
        for name in ["a", "b", "c", "d"] {
            let mut includes = [format!("#include \"{name}.h\"\n"), "#include \"slow.h\"\n".into()];
            includes.rotate_left(starts_with_it.into());
            p.write(format!("{name}.h"), format!("int {name}();\n"))
                .write(format!("{name}.hip"), includes.concat());
        }
        p.fatcc(&format!("{ONE} -std=c++17 -c a.hip b.hip c.hip d.hip")).ok();
        let text = p.fatcc("report").ok().stdout;
        let remedy = "These 4 files would share a snapshot if they began with the same include, such as ./slow.h";
        assert_eq!(
            (text.contains(remedy), text.contains("would share")),
            (!starts_with_it, !starts_with_it),
            "{text}"
        );
    }
}

#[test]
fn names_stay_text_on_the_page_and_on_the_terminal() {
    let (p, name) = (Project::new(), "<img src=x onerror=alert(1)>&\"\u{1b}[2J.hip");
    p.write(name, kernel("", "1")).fatcc(&format!("{ONE} -c -o k.o")).arg(name).ok();
    assert!(!p.fatcc("report --html page.html").ok().says(&["onerror"]).stdout.contains('\u{1b}'));
    let page = p.text("page.html");
    assert!(page.contains("&lt;img src=x") && page.contains("<rect") && page.contains("front end"));
    assert!(
        ["<img", "<script", "<link", "href=", "url("].iter().all(|text| !page.contains(text)),
        "{page}"
    );
}

#[test]
fn a_launched_compiler_that_gains_nothing_is_counted_and_explained() {
    let p = Project::new();
    let nvcc = p.script("bin/nvcc", "echo \"$@\"; exit 3");
    let run = p
        .write("k.d", "")
        .fatcc("")
        .arg(nvcc)
        .args("-c k.hip -MF k.d -o k.o")
        .env("FATCC_EXPLAIN", "1")
        .run();
    assert_eq!((run.code, &*run.stdout), (Some(3), "-c k.hip -MF k.d -o k.o\n"));
    run.says(&["fatcc: k.hip: left to clang: nvcc runs unchanged"]);
    p.fatcc("cache stats").ok().says(&["1  nvcc runs unchanged"]);
    p.fatcc("report").ok().says(&["1 file went to nvcc", "leaves out 1 command"]);
}
