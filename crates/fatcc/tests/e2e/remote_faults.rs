//! Whatever the remote does, the object is clang's, and the user gets one line about it.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn light_kernel(seed: u32) -> String {
    kernel("", &seed.to_string())
}

fn heavy_project() -> Project {
    let p = Project::new();
    p.write("k.hip", heavy_kernel(1));
    p
}

#[track_caller]
fn goes_on(p: &Project, cause: &str, prepare: impl Fn(Cmd) -> Cmd) {
    let run = p.same_as_clang_with(&format!("{BARE} k.hip"), prepare);
    let warnings: Vec<_> = run.stderr.lines().filter(|line| line.contains("warning")).collect();
    assert!(matches!(warnings[..], [line] if line.contains(cause)), "{cause}\n{}", run.stderr);
}

/// The same, and the next file does not meet the fault again.
#[track_caller]
fn goes_on_and_remembers(source: fn(u32) -> String, cause: &str, prepare: impl Fn(Cmd) -> Cmd) {
    let p = Project::new();
    p.write("k.hip", source(1));
    goes_on(&p, cause, &prepare);
    p.write("k.hip", source(2));
    p.same_as_clang_with(&format!("{BARE} k.hip"), prepare)
        .counts("warning", 0)
        .says(&["not asked after a fault"]);
}

#[test]
fn a_server_that_is_down_or_speaks_something_else() {
    goes_on_and_remembers(light_kernel, "cannot connect: No such file", |command| {
        command.env("FATCC_REMOTE", "unix:none")
    });
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("grpc://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = std::io::Write::write_all(&mut stream, b"HTTP/1.1 400 Bad Request\r\n\r\n");
        }
    });
    goes_on_and_remembers(light_kernel, &address, |command| command.env("FATCC_REMOTE", &address));
}

#[test]
#[ignore = "needs buildbox-casd"]
fn a_server_that_hangs() {
    let farm = Farm::start();
    farm.signal("STOP");
    goes_on_and_remembers(light_kernel, "no answer within 0.3 s", |command| {
        farm.using("write", command).env("FATCC_REMOTE_TIMEOUT", "0.3")
    });
}

#[test]
#[ignore = "needs buildbox-casd and nginx"]
fn a_server_that_is_full() {
    let mut farm = Farm::start();
    let full = r#"location ~ /FindMissingBlobs { add_header grpc-status 8; add_header grpc-message "no room"; return 204; }"#;
    let address =
        format!("grpc://127.0.0.1:{}", farm.proxy("", &format!("{full} location / {{ PASS }}")));
    goes_on_and_remembers(light_kernel, "no room", |command| {
        farm.using("write", command).env("FATCC_REMOTE", &address)
    });
}

#[test]
#[ignore = "needs buildbox-casd"]
fn a_blob_that_is_wrong_or_lost() {
    let farm = Farm::start();
    let p = heavy_project();
    p.same_as_clang_with(&format!("{BARE} k.hip"), |command| farm.using("write", command));
    let codes: Vec<_> =
        farm.blobs().into_iter().filter(|blob| p.read(blob).starts_with(b"\x7fELF")).collect();
    for blob in &codes {
        let mut bytes = p.read(blob);
        bytes[100] ^= 1;
        std::fs::set_permissions(blob, std::fs::Permissions::from_mode(0o600)).unwrap();
        p.write(blob, bytes);
    }
    p.fatcc("cache clear").ok();
    goes_on(&p, "does not match its digest", |command| farm.using("read", command));

    // The server would not offer an entry whose blobs it knows to be gone.
    let mut farm = farm;
    let lost = "location ~ /Read$ { add_header grpc-status 5; return 204; } location / { PASS }";
    let address = format!("grpc://127.0.0.1:{}", farm.proxy("", lost));
    p.fatcc("cache clear").ok();
    goes_on(&p, "lost a blob", |command| farm.using("read", command).env("FATCC_REMOTE", &address));

    codes.iter().for_each(|blob| std::fs::remove_file(blob).unwrap());
    for expected in ["pass: remote: stored", "pass: remote: hit"] {
        p.fatcc("cache clear").ok();
        p.same_as_clang_with(&format!("{BARE} k.hip"), |command| farm.using("write", command))
            .counts(expected, 3);
    }
}

#[test]
#[ignore = "needs buildbox-casd"]
fn a_worker_with_another_toolchain() {
    let farm = Farm::start();
    farm.before_each_job("export LD_PRELOAD=libanl.so.1");
    goes_on_and_remembers(heavy_kernel, "libraries differ", |command| {
        farm.using("execute", command)
    });
    farm.using("execute", Project::new().fatcc("doctor"))
        .fails(&["libraries differ", "this toolchain"]);
}

#[test]
#[ignore = "needs buildbox-casd"]
fn a_worker_that_is_killed() {
    let farm = Farm::start();
    farm.before_each_job("kill -9 $$");
    goes_on(&heavy_project(), "a job was lost", |command| farm.using("execute", command));
}

#[test]
#[ignore = "needs buildbox-casd"]
fn a_job_that_never_ends() {
    let farm = Farm::start();
    farm.before_each_job("while [ -e before ]; do sleep 0.05; done");
    goes_on_and_remembers(heavy_kernel, "a job within 1 s", |command| {
        farm.using("execute", command).env("FATCC_REMOTE_PATIENCE", "0.6")
    });
}

#[test]
#[ignore = "needs buildbox-casd and nginx"]
fn a_queue_that_never_moves() {
    let mut farm = Farm::start();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let queue = format!(
        "location ~ /Execute$ {{ grpc_pass {}; }} location / {{ PASS }}",
        silent.local_addr().unwrap()
    );
    let address = format!("grpc://127.0.0.1:{}", farm.proxy("", &queue));
    let impatiently = |command| {
        farm.using("execute", command)
            .env("FATCC_REMOTE", &address)
            .env("FATCC_REMOTE_PATIENCE", "0.6")
    };
    goes_on_and_remembers(heavy_kernel, "no worker took a job", impatiently);
}

#[test]
#[ignore = "needs buildbox-casd and nginx"]
fn a_long_queue_is_no_fault_while_jobs_get_done() {
    let mut farm = Farm::start();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let queue = format!(
        "location ~ /Execute$ {{ if ($http_queue) {{ grpc_pass {}; }} PASS }} location / {{ PASS }}",
        silent.local_addr().unwrap()
    );
    let address = format!("grpc://127.0.0.1:{}", farm.proxy("", &queue));
    let (p, args) = (Project::new(), format!("{BARE} k.hip"));
    let using = |command| farm.using("execute", command).env("FATCC_REMOTE", &address);
    p.write("k.hip", heavy_kernel(3)).same_as_clang_with(&args, using).counts("job run", 4);
    let queued = |command| {
        using(command).env("FATCC_REMOTE_HEADERS", "queue=long").env("FATCC_REMOTE_PATIENCE", "0.6")
    };
    p.write("k.hip", heavy_kernel(4))
        .same_as_clang_with(&args, queued)
        .counts("the workers are busy", 4)
        .counts("warning", 0);
}

#[test]
#[ignore = "needs buildbox-casd"]
fn an_evicted_blob_costs_only_its_own_variant() {
    let (farm, p) = (Farm::start(), Project::new());
    let build = |value: u32, mode: &str| {
        p.write("k.hip", light_kernel(value)).fatcc("cache clear").ok();
        p.same_as_clang_with(&format!("{ONE} --cuda-device-only k.hip"), |command| {
            farm.using(mode, command)
        })
    };
    build(1, "write");
    let older = farm.blobs();
    build(2, "write");
    let is_newer_code =
        |blob: &std::path::PathBuf| !older.contains(blob) && p.read(blob).starts_with(b"\x7fELF");
    farm.blobs()
        .into_iter()
        .filter(is_newer_code)
        .for_each(|blob| std::fs::remove_file(blob).unwrap());
    build(1, "read").counts("pass: remote: hit", 1);
    build(2, "read").counts("pass: remote: hit", 0);
}
