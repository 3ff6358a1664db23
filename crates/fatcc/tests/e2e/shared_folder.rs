//! A folder as the team's cache. Each project stands for a machine.

use std::fs;

use crate::support::*;

fn using(team: &Project, mode: &str, command: Cmd) -> Cmd {
    command
        .env("FATCC_REMOTE", format!("file:{}", team.path("shared").display()))
        .env("FATCC_REMOTE_MODE", mode)
        .env("FATCC_REMOTE_TIMEOUT", "60")
}

fn build(team: &Project, mode: &str, header: &str) -> Run {
    let p = Project::new();
    p.write("k.hip", kernel("#include \"value.h\"", "VALUE")).write("value.h", header);
    p.same_as_clang_with(&format!("{ONE} k.hip"), |command| using(team, mode, command))
}

#[test]
fn results_are_shared_and_checked_against_the_readers_files() {
    let team = Project::new();
    build(&team, "read", "#define VALUE 1").counts("going on without the remote", 1);
    build(&team, "write", "#define VALUE 1").counts("pass: remote: stored", 2).counts("warning", 0);
    let files = files_under(&team.path("shared"));
    build(&team, "read", "#define VALUE 1").counts("pass: remote: hit", 2).counts("snapshot", 0);
    build(&team, "read", "#define VALUE 2")
        .counts("pass: remote: hit", 0)
        .says(&["value.h changed"]);
    assert_eq!(files_under(&team.path("shared")), files);
    using(&team, "write", team.fatcc("doctor")).run().says(&["can be read from and written to"]);
    using(&team, "execute", team.fatcc("-c k.hip")).fails(&["a folder runs no jobs"]);
    team.fatcc("-c k.hip").env("FATCC_REMOTE", "file:shared").fails(&["a whole path"]);
}

#[test]
fn damage_and_silence_cost_only_time() {
    let (team, header) = (Project::new(), "#define VALUE 1");
    build(&team, "write", header);
    let files = |kind: &str| files_under(&team.path("shared/fatcc-1").join(kind));
    for kind in ["blobs", "listings"] {
        for file in files(kind) {
            fs::write(&file, Vec::from_iter(fs::read(&file).unwrap().iter().map(|byte| byte ^ 1)))
                .unwrap();
        }
        build(&team, "read", header).counts("remote: hit", 0);
        // Each round removes the damaged files that it meets, and writes them anew.
        assert!(
            (0..6).any(|_| build(&team, "write", header)
                .stderr
                .matches("pass: remote: hit")
                .count()
                == 2),
            "{kind}"
        );
    }
    // Opening a pipe blocks, as a mount does whose server is gone.
    for file in files("listings") {
        fs::remove_file(&file).unwrap();
        team.command("mkfifo").arg(file).ok();
    }
    let p = Project::new();
    p.same_as_clang_with(&format!("{ONE} k.hip"), |command| {
        using(&team, "read", command).env("FATCC_REMOTE_TIMEOUT", "0.5")
    })
    .says(&["going on without the remote", "has not answered"]);
}

#[test]
fn the_folder_stays_within_its_limit_and_other_files_stay() {
    let (team, p) = (Project::new(), Project::new());
    team.write("shared/fatcc-1/blobs/ab/notes.txt", "mine");
    let compile = |p: &Project, mode: &str, value: u32| {
        p.write("k.hip", kernel("", &value.to_string()));
        using(&team, mode, p.fatcc(&format!("{ONE} -c k.hip")))
            .env("FATCC_REMOTE_SIZE", "300K")
            .explained()
            .ok()
    };
    for value in 0..12 {
        compile(&p, "write", value).counts("warning", 0);
        let size: u64 = files_under(&team.path("shared"))
            .iter()
            .map(|file| fs::metadata(file).unwrap().len())
            .sum();
        assert!(size <= 300 << 10, "{size}");
    }
    compile(&Project::new(), "read", 11).counts("pass: remote: hit", 2);
    compile(&Project::new(), "read", 0).counts("pass: remote: hit", 0);
    assert_eq!(team.text("shared/fatcc-1/blobs/ab/notes.txt"), "mine");
}
