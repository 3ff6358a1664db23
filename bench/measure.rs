//! Runs commands in a folder of their own, and takes their time and memory.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub const FATCC: &str = env!("CARGO_BIN_EXE_fatcc");

/// In seconds.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    pub cpu: Option<f64>,
}

impl From<f64> for Cost {
    fn from(wall: f64) -> Self {
        Self { wall, cpu: None }
    }
}

/// A working folder, with empty caches for fatcc and ccache.
pub struct Place(tempfile::TempDir);

/// What `scripts/bench` has downloaded.
pub fn download(name: &str) -> PathBuf {
    Path::new(FATCC).ancestors().nth(2).unwrap().join("downloads").join(name)
}

impl Place {
    pub fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        fs::create_dir(place.path("")).unwrap();
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn append(&self, name: &str, text: &str) {
        self.write(name, [&self.read(name), text.as_bytes()].concat());
    }

    pub fn cache(&self) -> PathBuf {
        self.0.path().join("fatcc")
    }

    pub fn empty_cache(&self) {
        output(&mut self.command(FATCC, "cache clear"));
        fs::remove_dir_all(self.cache()).unwrap();
    }

    /// `args` are split at spaces.
    pub fn command(&self, program: impl AsRef<OsStr>, args: &str) -> Command {
        let mut command = Command::new(program);
        command.args(args.split_whitespace()).current_dir(self.path("")).stdin(Stdio::null());
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.0.path());
        command.env("FATCC_CACHE_DIR", self.cache());
        command
    }

    /// A snapshot's forks are not the command's children, so their time comes from fatcc's records.
    pub fn cost(&self, command: &mut Command, succeeds: bool) -> Cost {
        let trace = self.0.path().join("trace.json");
        let _ = fs::remove_file(&trace);
        let (start, before) = (Instant::now(), cpu_of_children());
        let finished =
            command.env("FATCC_TRACE", &trace).env("FATCC_EXPLAIN", "2").output().unwrap();
        let (wall, children) = (start.elapsed().as_secs_f64(), cpu_of_children() - before);
        assert_eq!(
            finished.status.success(),
            succeeds,
            "{command:?}\n{}",
            String::from_utf8_lossy(&finished.stderr)
        );
        fs::write(self.0.path().join("messages"), finished.stderr).unwrap();
        let forks = self.records().into_iter().filter(|job| job["args"]["fork"] == true);
        Cost {
            wall,
            cpu: Some(
                children + forks.filter_map(|job| job["args"]["cpu_seconds"].as_f64()).sum::<f64>(),
            ),
        }
    }

    /// The name and the CPU seconds of each job of the last command whose cost was taken.
    pub fn last_jobs(&self) -> Vec<(String, f64)> {
        let job = |job: serde_json::Value| {
            Some((job["name"].as_str()?.into(), job["args"]["cpu_seconds"].as_f64()?))
        };
        self.records().into_iter().filter_map(job).collect()
    }

    pub fn last_messages(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.0.path().join("messages")).unwrap()).into()
    }

    fn records(&self) -> Vec<serde_json::Value> {
        let trace = fs::read(self.0.path().join("trace.json")).unwrap_or_default();
        let all: serde_json::Value = serde_json::from_slice(&trace).unwrap_or_default();
        all["traceEvents"].as_array().cloned().unwrap_or_default()
    }

    pub fn time(&self, program: impl AsRef<OsStr>, args: &str) -> f64 {
        seconds(&mut self.command(program, args))
    }
}

impl Drop for Place {
    /// Its snapshots must not take memory from the next group.
    fn drop(&mut self) {
        self.empty_cache();
    }
}

fn cpu_of_children() -> f64 {
    let status = fs::read_to_string("/proc/self/stat").unwrap();
    let ticks = status.rsplit_once(") ").unwrap().1.split(' ').skip(13).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// What the command prints. It must succeed.
pub fn output(command: &mut Command) -> String {
    let finished = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = String::from_utf8_lossy(&[finished.stdout, finished.stderr].concat()).into_owned();
    assert!(finished.status.success(), "{command:?}\n{text}");
    text
}

pub fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    output(command);
    start.elapsed().as_secs_f64()
}

/// The most resident memory, in bytes, of the command's own process.
pub fn peak_memory(command: &mut Command) -> u64 {
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak = peak.max(field.map_or(0, |kilobytes| kilobytes.trim().parse().unwrap()));
        std::thread::sleep(Duration::from_micros(200));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    peak << 10
}

/// The median times of the peer and of fatcc, which take turns.
pub fn medians<T: Copy + Into<Cost>>(rounds: usize, round: impl FnMut(usize) -> [T; 2]) -> [T; 2] {
    let times: Vec<[T; 2]> = (0..rounds).map(round).collect();
    [0, 1].map(|side| {
        let mut times: Vec<T> = times.iter().map(|pair| pair[side]).collect();
        times.sort_by(|&a, &b| a.into().wall.total_cmp(&b.into().wall));
        times[rounds / 2]
    })
}
