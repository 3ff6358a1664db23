//! Nothing that happens to the cache folder changes a result.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn build(p: &Project) -> Cmd {
    p.fatcc(&format!("{BARE} -c k.hip")).explained()
}

#[test]
fn damage_to_any_one_file_is_a_miss() {
    let p = Project::new();
    build(&p).ok();
    let expected = p.read("k.o");
    for (index, file) in files_under(&p.outside("cache")).iter().enumerate() {
        // The file of a snapshot goes when that is replaced.
        let Ok(mut bytes) = fs::read(file) else { continue };
        let middle = bytes.len() / 2;
        match index % 3 {
            0 => bytes[middle] ^= 1,
            1 => bytes.truncate(middle),
            _ => bytes.clear(),
        }
        fs::write(file, bytes).unwrap();
        build(&p).ok();
        assert!(p.read("k.o") == expected, "{}", file.display());
    }
    build(&p).ok().counts("pass: hit", 3);
}

#[test]
fn it_is_private_and_by_default_in_the_users_cache_folder() {
    let p = Project::new();
    build(&p).env("FATCC_CACHE_DIR", "").ok();
    let folder = p.outside("home/.cache/fatcc/v1");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    build(&p).env("FATCC_CACHE_DIR", "").ok().counts("pass: hit", 0).says(&["others can write"]);
}

#[test]
fn without_a_usable_home_or_with_the_cache_off_it_compiles_silently() {
    let p = Project::new();
    build(&p).env("FATCC_CACHE", "0").ok().says(&["the cache is off"]);
    assert!(!p.outside("cache").exists());
    let expected = p.read("k.o");
    for home in ["/proc/nowhere", "/dev/null", ""] {
        let run =
            p.fatcc(&format!("{BARE} -c k.hip")).env("FATCC_CACHE_DIR", "").env("HOME", home).ok();
        assert!(run.stderr.is_empty() && p.read("k.o") == expected);
    }
}

#[test]
fn concurrent_builds_in_a_tiny_cache_stay_right_and_within_its_limit() {
    let p = Project::new();
    let command = |index: usize| p.fatcc(&format!("{BARE} -DVALUE={index} -c k.hip -cuid=test"));
    p.write("k.hip", kernel("", "VALUE"));
    let expected: Vec<_> = (0..3)
        .map(|index| (command(index).env("FATCC_CACHE", "0").ok(), p.read("k.o")).1)
        .collect();
    let start = |index: usize| {
        command(index % 3).arg(format!("-o{index}.o")).env("FATCC_CACHE_SIZE", "100K").spawn()
    };
    let children: Vec<_> = (0..9).map(start).collect();
    p.fatcc("cache clear").ok();
    for (index, child) in children.into_iter().enumerate() {
        let run = Run::of(child);
        assert!(run.code == Some(0) && run.stderr.is_empty(), "{run:?}");
        assert!(p.read(format!("{index}.o")) == expected[index % 3]);
    }
    command(0).env("FATCC_CACHE_SIZE", "100K").ok();
    assert!(p.fatcc("cache stats --json").ok().json()["bytes"].as_u64().unwrap() <= 100 << 10);
}

#[test]
fn statistics_count_and_clear_empties() {
    let p = Project::new();
    build(&p).ok();
    build(&p).ok();
    let stats = p.fatcc("cache stats --json").ok().json();
    assert_eq!((&stats["hits"]["pass"], &stats["misses"]["pass"]), (&3.into(), &3.into()));
    p.fatcc("cache stats").ok().says(&["Hits", "back end"]);
    p.fatcc("cache clear").ok();
    assert_eq!(p.fatcc("cache stats --json").ok().json()["files"], 0);
    build(&p).ok().counts("pass: miss", 3);
}

#[test]
fn a_failure_is_not_stored() {
    let p = Project::new();
    p.write("k.hip", kernel("", "missing"));
    for _ in 0..2 {
        build(&p).fails(&["undeclared identifier"]).counts("pass: hit", 0);
    }
}
