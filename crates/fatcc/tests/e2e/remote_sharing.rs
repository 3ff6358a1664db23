//! The shared cache. Each project stands for a machine: it has its own folder and its own cache.

use crate::support::*;

/// As CMake writes commands, with the folder's whole name everywhere.
fn mapped(p: &Project, options: &str) -> String {
    let here = p.path("k.hip").parent().unwrap().display().to_string();
    format!("{options} -ffile-prefix-map={here}=. -I{here}/first -I{here}/second {here}/k.hip")
}

fn checkout(source: &str) -> Project {
    let p = Project::new();
    p.write("k.hip", source).write("second/value.h", "#define VALUE 1\n");
    p
}

#[test]
#[ignore = "needs buildbox-casd"]
fn a_second_checkout_gets_whole_passes_and_its_own_names_in_messages() {
    let farm = Farm::start();
    let source =
        format!("{SAXPY}#include <value.h>\nconst char *file = __FILE__;\n#warning mind\n");
    for (options, setting) in [("-O2 -g", "=."), ("-O2", "/=src/")] {
        let [(_first, written), (second, read)] = ["write", "read"].map(|mode| {
            let p = checkout(&source);
            let args = mapped(&p, &format!("{options} --offload-arch=gfx906 -MD -c"))
                .replace("=. ", &format!("{setting} "));
            let run = farm.using(mode, p.fatcc(&args)).ok();
            (p, run)
        });
        written.counts("pass: remote: stored", 2).counts("this folder only", 0);
        read.counts("pass: remote: hit", 2)
            .counts("snapshot", 0)
            .says(&[&format!("{}:9:2: warning: mind", second.path("k.hip").display())]);
        assert!(second.text("k.d").contains(second.path("second/value.h").to_str().unwrap()));

        let (fetched, args) = (
            second.read("k.o"),
            mapped(&second, &format!("{options} --offload-arch=gfx906 -c"))
                .replace("=. ", &format!("{setting} ")),
        );
        farm.using("read", second.fatcc(&args)).ok().counts("pass: hit", 2).counts("remote", 0);
        second.fatcc(&args).env("FATCC_CACHE", "0").ok();
        assert!(second.read("k.o") == fetched, "{options}");
        assert_eq!(second.fatcc("cache stats --json").ok().json()["remote"]["hit"], 2);
    }
}

#[test]
#[ignore = "needs buildbox-casd"]
fn a_result_is_checked_against_the_readers_own_files() {
    let farm = Farm::start();
    let source = kernel("#include <value.h>", "VALUE");
    let build = |mode: &str, change: Option<(&str, &str)>| {
        let p = checkout(&source);
        change.map(|(name, text)| p.write(name, text));
        p.same_as_clang_with(&mapped(&p, BARE), |command| farm.using(mode, command))
    };
    build("read", None).counts("remote: stored", 0);
    assert!(farm.blobs().len() <= 1, "only the empty blob may be there");
    build("write", None);
    let (changed, shadowed) = (
        Some(("second/value.h", "#define VALUE 2\n")),
        Some(("first/value.h", "#define VALUE 3\n")),
    );
    build("read", shadowed).counts("pass: remote: hit", 0).says(&["first now exists"]);
    build("write", changed).counts("pass: remote: hit", 0).says(&["value.h changed"]);
    for state in [None, changed] {
        build("read", state).counts("pass: remote: hit", 3);
    }
}

#[test]
#[ignore = "needs buildbox-casd"]
fn what_names_its_folder_is_shared_with_that_folder_alone() {
    let farm = Farm::start();
    let [first, second] = [(); 2].map(|()| checkout(""));
    let build = |p: &Project, options: &str| {
        let _ = std::fs::remove_dir_all(p.outside("cache"));
        p.same_as_clang_with(&mapped(p, &format!("{BARE} {options}")), |command| {
            farm.using("write", command)
        })
    };
    second.write("second/value.h", "#define VALUE 1\n");
    for named in [&first, &second] {
        let source = kernel(
            &format!(
                "#line 1 \"{}\"\nconst char *file = __FILE__;",
                named.path("made.h").display()
            ),
            "1",
        );
        for p in [&first, &second] {
            p.write("k.hip", &source);
            build(p, "").counts("[host]: pass: remote: hit", 0);
        }
    }
    build(&second, "").counts("pass: remote: hit", 3);

    for p in [&first, &second] {
        p.write("k.hip", kernel("const char *folder = FOLDER;", "1"));
        build(p, &format!("-DFOLDER={:?}", p.path(""))).counts("pass: remote: hit", 0);
    }
    for p in [&first, &second] {
        p.write("k.hip", kernel("", "1"));
        let args = mapped(p, &format!("{BARE} -g")) + " -fdebug-prefix-map=/tmp=/elsewhere";
        p.same_as_clang_with(&args, |command| farm.using("write", command))
            .counts("pass: remote: hit", 0);
    }
}

#[test]
#[ignore = "needs buildbox-casd"]
fn results_larger_than_a_message_go_both_ways() {
    let farm = Farm::start();
    for (mode, expected) in [("write", "pass: remote: stored"), ("read", "pass: remote: hit")] {
        let p = checkout(&kernel("__device__ char table[6 << 20] = {1};", "table[*out]"));
        p.same_as_clang_with(&mapped(&p, BARE), |command| farm.using(mode, command))
            .counts(expected, 3);
        assert!(p.read("k.o").len() > 12 << 20);
    }
}

#[test]
#[ignore = "needs buildbox-casd and nginx"]
fn tls_certificates_and_headers_come_from_the_config_file() {
    let mut farm = Farm::start();
    let p = Project::new();
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    p.run(&format!("{request} -subj /CN=ca -keyout ca.key -out ca.pem"));
    for name in ["server", "client"] {
        p.run(&format!(
            "{request} -subj /CN={name} -CA ca.pem -CAkey ca.key -keyout {name}.key -out {name}.pem \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
        ));
    }
    let here = p.path("").display().to_string();
    let port = farm.proxy("ssl", &format!(
        r#"ssl_certificate {here}server.pem; ssl_certificate_key {here}server.key;
           ssl_client_certificate {here}ca.pem; ssl_verify_client on;
           location / {{
             if ($http_authorization != "Bearer hunter2") {{
               add_header grpc-status 16; add_header grpc-message "who is $http_authorization"; return 204;
             }}
             PASS
           }}"#
    ));
    p.write("fatcc/config.toml", format!(
        "\u{feff}remote = \"grpcs://127.0.0.1:{port}\"\r\nremote_mode = \"write\"\r\nremote_timeout = 60\r\n\r\n\
         remote_ca = \"../ca.pem\"\r\nremote_cert = \"../client.pem\"\r\nremote_key = \"../client.key\"\r\n\
         [remote_headers]\r\nAuthorization = \"Bearer hunter2\"\r\n"
    ));
    let configured = |args: &str| {
        p.fatcc(args).env("XDG_CONFIG_HOME", &here).env("FATCC_TRACE", "trace.json").explained()
    };
    let compile = format!("{BARE} -c k.hip");
    configured(&compile)
        .ok()
        .counts("pass: remote: stored", 3)
        .counts("hunter2", 0)
        .counts("warning", 0);
    let kept =
        [files_under(&p.outside("cache")), farm.blobs(), vec![p.path("trace.json")]].concat();
    assert!(!kept.iter().any(|file| holds(&p.read(file), "hunter2")));
    configured("doctor").ok().says(&["can be read from and written to"]);

    let refused = configured("doctor")
        .env("FATCC_REMOTE_HEADERS", "authorization=Bearer guess3")
        .fails(&["Unauthenticated", "headers"]);
    assert!(!refused.stdout.contains("guess3"), "{refused:?}");
    configured("doctor").env("FATCC_REMOTE_CA", "").fails(&["cannot"]);
    configured("doctor")
        .env("FATCC_REMOTE_CERT", "")
        .env("FATCC_REMOTE_KEY", "")
        .fails(&["certificates"]);
    configured(&compile)
        .env("FATCC_REMOTE", "")
        .env("FATCC_CACHE_DIR", "other")
        .ok()
        .counts("remote", 0);
}

#[test]
fn bad_settings_are_named_without_their_secrets() {
    let p = Project::new();
    for (name, value, remedy) in [
        ("FATCC_REMOTE", "grpc://me:hunter2@127.0.0.1:1", "FATCC_REMOTE_HEADERS"),
        ("FATCC_REMOTE", "127.0.0.1:1", "grpc://HOST:PORT"),
        ("FATCC_REMOTE_MODE", "all", "read, write or execute"),
        ("FATCC_REMOTE_HEADERS", "hunter2", "NAME=VALUE"),
        ("FATCC_REMOTE_CA", "ca.pem", "grpcs://"),
        ("FATCC_REMOTE_KEY", "key.pem", "go together"),
        ("FATCC_REMOTE_TIMEOUT", "-1", "seconds"),
    ] {
        p.fatcc("-c k.hip")
            .env("FATCC_REMOTE", "unix:none")
            .env(name, value)
            .fails(&[remedy])
            .counts("hunter2", 0);
    }
    p.write("../home/.config/fatcc/config.toml", "job = 2");
    p.fatcc("-c k.hip").fails(&["config.toml: `job` is not a setting", "jobs"]);
}
