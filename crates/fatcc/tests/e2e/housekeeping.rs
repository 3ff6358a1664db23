//! `fatcc config`, the commands around the cache, and help with typing.

use std::time::{Duration, SystemTime};

use crate::support::*;

#[test]
fn config_shows_where_each_value_comes_from_and_no_secret() {
    let p = Project::new();
    p.write("../home/.config/fatcc/config.toml", "jobs = 3\nmemory = \"1G\"\nremote = \"file:~/team\"\n[remote_headers]\nkey = \"hunter2\"\n");
    let show = |options: &str| p.fatcc(&format!("config {options}")).env("FATCC_MEMORY", "2G").ok();
    let (json, team) =
        (show("--json").json(), format!("file:{}", p.outside("home/team").display()));
    for (name, value, source) in [
        ("FATCC_JOBS", "3", "config file"),
        ("FATCC_REMOTE", &team, "config file"),
        ("FATCC_MEMORY", "2G", "environment"),
        ("FATCC_CACHE_SIZE", "10G", "default"),
        ("FATCC_REMOTE_HEADERS", "(hidden)", "config file"),
    ] {
        assert_eq!(
            json["settings"][name],
            serde_json::json!({"value": value, "source": source}),
            "{name}"
        );
    }
    assert!(!show("").says(&["config.toml", "environment  2G"]).stdout.contains("hunter2"));
    p.fatcc("config").env("FATCC_CACHE_SIZE", "lots").fails(&["environment  lots", "such as 500M"]);
}

#[test]
fn the_settings_page_and_the_man_page_have_the_table() {
    let (p, page) = (Project::new(), include_str!("../../../../docs/settings.md"));
    assert!(
        page.contains(&p.fatcc("config --markdown").ok().stdout),
        "paste the output of `fatcc config --markdown`"
    );
    p.fatcc("install prefix").ok();
    let man = p.text("prefix/share/man/man1/fatcc.1");
    assert!(
        p.fatcc("config --json").ok().json()["settings"]
            .as_object()
            .unwrap()
            .keys()
            .all(|name| man.contains(name))
    );
}

#[test]
fn the_cache_is_found_pruned_and_its_counters_reset() {
    let p = Project::new();
    assert_eq!(p.fatcc("cache dir").ok().stdout, format!("{}\n", p.outside("cache").display()));
    let compile = |name: &str| p.fatcc(&format!("{ONE} -c {name}")).explained().ok();
    p.write("other.hip", kernel("", "2"));
    compile("k.hip");
    compile("other.hip");
    let long_ago = SystemTime::now() - Duration::from_secs(40 * 86_400);
    for file in
        ["blobs", "records"].iter().flat_map(|kind| files_under(&p.outside("cache/v1").join(kind)))
    {
        std::fs::File::open(file).unwrap().set_modified(long_ago).unwrap();
    }
    compile("k.hip");
    p.fatcc("cache prune").ok().says(&["Removed"]);
    compile("k.hip").counts("pass: hit", 2);
    compile("other.hip").counts("pass: hit", 0);

    p.fatcc("cache reset-stats").ok();
    assert_eq!(p.fatcc("cache stats --json").ok().json()["hits"], serde_json::json!({}));
    compile("k.hip").counts("pass: hit", 2);
    p.fatcc("cache prune --size 1K").ok().says(&["0 B stay"]);
    p.fatcc("cache prune --size much").fails(&["such as 500M"]);
}

#[test]
fn a_mistyped_command_gets_a_suggestion() {
    let p = Project::new();
    p.fatcc("insepct k.o").fails(&["'insepct' is no command", "did you mean `fatcc inspect`?"]);
    p.fatcc("stats").fails(&["did you mean `fatcc cache stats`?"]);
    p.fatcc("clear").fails(&["did you mean `fatcc cache clear`?"]);
    p.fatcc("frobnicate").fails(&["--help"]);
    p.write("reprot", "").fatcc("reprot -###").ok();
}

#[test]
fn completion_offers_gpus() {
    let p = Project::new();
    p.fatcc("install prefix").ok();
    for (words, offered) in [
        ("--offload-arch = gfx906,gfx120", "gfx906,gfx1200 gfx906,gfx1201"),
        ("thin k.o --keep gfx120", "gfx1200 gfx1201"),
        ("unins", "uninstall"),
    ] {
        let script = format!(
            "source prefix/share/bash-completion/completions/fatcc; COMP_WORDS=(fatcc {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _fatcc_with_values fatcc ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        );
        assert_eq!(p.command("bash").arg("-c").arg(script).ok().stdout.trim(), offered);
    }
    for file in ["zsh/site-functions/_fatcc", "fish/vendor_completions.d/fatcc.fish"] {
        assert!(p.text(&format!("prefix/share/{file}")).contains("gfx1201"));
    }
}
