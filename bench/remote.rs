//! A second machine, whose cache is empty, beside a real `buildbox-casd` that the first has filled.

use std::process::{Child, Command};
use std::time::Duration;

use crate::compile::{TARGETS, fat_binary, ggml_project, make, small_source};
use crate::measure::{FATCC, Place, medians, seconds};
use crate::report::Report;

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(place: &Place) -> Self {
        let address = format!("unix:{}", place.path("socket").display());
        let mut command =
            place.command("buildbox-casd", &format!("--bind={address} --log-level=error"));
        let process = command.arg(place.path("store")).spawn().unwrap();
        while !place.path("socket").exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        Self { process, address }
    }

    fn time(&self, mode: &str, mut command: Command) -> f64 {
        seconds(command.env("FATCC_REMOTE", &self.address).env("FATCC_REMOTE_MODE", mode))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn mapped(place: &Place) -> String {
    format!("-ffile-prefix-map={}=.", place.path("").components().as_path().display())
}

pub fn remote(first: &Place, report: &mut Report) {
    let (server, second) = (Server::start(first), &Place::new());
    let compile = |place: &Place| {
        place.write("small.hip", small_source(0));
        place.empty_cache();
        place.command(FATCC, &format!("-O3 {TARGETS} {} -c small.hip", mapped(place)))
    };
    server.time("write", compile(first));
    let times =
        medians(5, |_| [seconds(&mut compile(second)), server.time("read", compile(second))]);
    assert!(first.read("small.o") == second.read("small.o"));
    report.row("A small file from the shared cache", "fatcc alone, empty cache", times);

    let [objects, _] = [first, second].map(|place| ggml_project(place, "hipcc", &mapped(place)));
    let codes = || objects.iter().map(|object| fat_binary(second, object)).collect::<Vec<_>>();
    server.time("write", make(first, FATCC));
    let (hipccs, expected) = (seconds(&mut make(second, "hipcc")), codes());
    second.empty_cache();
    let ours = server.time("read", make(second, FATCC));
    assert!(codes() == expected, "not clang's code");
    report.row("ggml's 24 light files from the shared cache", "hipcc", [hipccs, ours]);
}
