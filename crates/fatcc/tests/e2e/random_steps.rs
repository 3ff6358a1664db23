//! Does seeded random things to a small project and its cache, and compares with clang after each.
//! `RANDOM_STEPS` and `RANDOM_SEED` make a longer run, or another one.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use fastrand::Rng;

use crate::support::*;

const SOURCES: [&str; 3] = ["a", "b", "c"];
/// Earlier folders shadow later ones. The last always has `value.h`.
const FOLDERS: [&str; 3] = [".", "first", "second"];
const TARGETS: [&str; 4] = ["gfx906", "gfx90a", "gfx90a:xnack+", "gfx1030"];
const FLAGS: [&str; 11] = [
    "-O0",
    "-g",
    "-O1",
    "-O3",
    "-Os",
    "-DEXTRA=1",
    "-DEXTRA=2",
    "-ffast-math",
    "-Wall",
    "-fPIC",
    "-iquote second",
];

struct World {
    p: Project,
    random: Rng,
    /// For each source, a number in its device code and one in its host code.
    numbers: [[u8; 2]; 3],
    targets: BTreeSet<&'static str>,
    flags: BTreeSet<&'static str>,
    cache_size: &'static str,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self {
            p: Project::new(),
            random: Rng::with_seed(seed),
            numbers: Default::default(),
            targets: [TARGETS[0]].into(),
            flags: BTreeSet::new(),
            cache_size: "1G",
        };
        (0..SOURCES.len()).for_each(|index| world.write_source(index));
        world.write_shared();
        world.p.write("second/value.h", "#define VALUE 0\n");
        world
    }

    fn write_source(&self, index: usize) {
        let [device, host] = self.numbers[index];
        self.p.write(format!("{}.hip", SOURCES[index]), format!(
            "#include \"shared.h\"\n#if __has_include(\"late.h\")\n#include \"late.h\"\n#else\n#define LATE 0\n#endif\n\
             __global__ void k{index}(float *out) {{ *out = scaled(*out) / {device}.5f + LATE + setting; }}\n\
             int host{index}() {{ {} return scaled({host}); }}\n",
            if host == 3 { "int unused;" } else { "" }
        ));
    }

    fn write_shared(&mut self) {
        let oddity = [
            "",
            "",
            "",
            "inline void *address() { return &setting; } void *kept = address();",
            "#warning shared",
        ];
        let (oddity, factor) = (self.pick(&oddity), self.random.u8(..2));
        self.p.write("shared.h", format!(
            "#pragma once\n#include \"gpu.h\"\n#include \"value.h\"\n#ifndef EXTRA\n#define EXTRA 0\n#endif\n\
             #if __has_include(<optional.h>)\n#include <optional.h>\n#else\n#define OPTIONAL 0\n#endif\n\
             static __constant__ int setting;\n{oddity}\n\
             template <class T> __host__ __device__ T scaled(T x) {{ return x * {factor} + VALUE + EXTRA + OPTIONAL; }}\n"
        ));
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn args(&self, source: &str) -> String {
        let targets = self.targets.iter().map(|target| format!("--offload-arch={target}"));
        let words: Vec<_> = targets.chain(self.flags.iter().map(|&flag| flag.into())).collect();
        format!(
            "-nogpuinc -nogpulib -O2 -Ifirst -Isecond {} -cuid={source} -c {source}.hip",
            words.join(" ")
        )
    }

    fn fatcc(&self, source: &str, output: &str) -> Cmd {
        self.p
            .fatcc(&format!("{} -MD -o {output}.o", self.args(source)))
            .env("FATCC_CACHE_SIZE", self.cache_size)
    }

    fn change_header(&mut self) -> String {
        let (folder, name) =
            (self.pick(&FOLDERS), self.pick(&["value", "value", "optional", "late"]));
        let (path, number) = (format!("{folder}/{name}.h"), self.random.u8(..3));
        if self.p.has(&path) && path != "second/value.h" && self.random.bool() {
            std::fs::remove_file(self.p.path(&path)).unwrap();
            return format!("delete {path}");
        }
        // The size and the time stay, as they may after an edit.
        let time = self.p.path(&path).metadata().and_then(|status| status.modified());
        self.p.write(&path, format!("#pragma once\n#define {} {number}\n", name.to_uppercase()));
        let _ = time.and_then(|time| std::fs::File::open(self.p.path(&path))?.set_modified(time));
        format!("write {number} to {path}")
    }

    fn harm_cache(&mut self) -> String {
        let kind = self.pick(&["flip", "cut", "remove"]);
        // The files' names and number vary between runs, and must not use up the seeded numbers.
        let mut random = self.random.fork();
        for path in files_under(&self.p.outside("cache")) {
            let (file, is_hit) =
                (std::fs::File::options().write(true).open(&path).unwrap(), random.u8(..4) == 0);
            let place = random.u64(..=file.metadata().unwrap().len());
            match kind {
                _ if !is_hit => Ok(()),
                "flip" => file.write_all_at(&[random.u8(..)], place),
                "cut" => file.set_len(place),
                _ => std::fs::remove_file(path),
            }
            .unwrap();
        }
        format!("{kind} in the cache")
    }

    /// Starts a build, does something after a moment, and waits for the build's end.
    fn during_build(
        &mut self,
        source: usize,
        act: impl FnOnce(&mut Self, u32) -> String,
    ) -> String {
        self.numbers[source][0] = self.random.u8(..100);
        self.write_source(source);
        let child = self.fatcc(SOURCES[source], "unfinished").spawn();
        std::thread::sleep(std::time::Duration::from_millis(self.random.u64(..150)));
        let done = act(self, child.id());
        Run::of(child);
        format!("{done} during a build")
    }

    fn step(&mut self, source: usize) -> String {
        let toggle = |set: &mut BTreeSet<&'static str>, item| {
            (set.remove(item) || set.insert(item), format!("toggle {item}")).1
        };
        match self.random.u8(..15) {
            side @ (0 | 1) => {
                self.numbers[source][usize::from(side)] = self.random.u8(..4);
                self.write_source(source);
                format!("edit side {side}")
            }
            2..=4 => self.change_header(),
            5 => (self.write_shared(), "edit shared.h".into()).1,
            6 => {
                let flag = self.pick(&FLAGS);
                toggle(&mut self.flags, flag)
            }
            7 => {
                let target = self.pick(&TARGETS[1..]);
                self.targets.retain(|&other| other == target || other[..6] != target[..6]);
                toggle(&mut self.targets, target)
            }
            8 => self.harm_cache(),
            9 => {
                self.cache_size = self.pick(&["1G", "1G", "1M", "20K"]);
                format!("limit the cache to {}", self.cache_size)
            }
            10 => self.during_build(source, |world, pid| {
                let signal = world.pick(&["INT", "KILL"]);
                world.p.command("sh").arg("-c").arg(format!("kill -{signal} {pid}")).run();
                format!("send {signal}")
            }),
            11 => self.during_build(source, |world, _| world.change_header()),
            12 => self.during_build(source, |world, _| {
                world.p.fatcc("cache clear").ok();
                "clear the cache".into()
            }),
            13 => self.during_build(source, |world, _| {
                let snapshots = world.p.snapshots();
                let mut random = world.random.fork();
                for pid in snapshots.into_iter().filter(|_| random.bool()) {
                    let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
                }
                "kill snapshots".into()
            }),
            _ => "do nothing".into(),
        }
    }

    /// Builds these sources at once.
    fn check(&self, sources: &[&str], history: &[String]) {
        let builds: Vec<_> = sources
            .iter()
            .enumerate()
            .map(|(index, source)| self.fatcc(source, &index.to_string()).explained().spawn())
            .collect();
        for (index, (source, build)) in sources.iter().zip(builds).enumerate() {
            let (ours, clangs) =
                (Run::of(build), self.p.clang(&self.args(source)).args("-MD -o clang.o").ok());
            let story = format!(
                "{source} after {:#?}\n{}",
                &history[history.len().saturating_sub(12)..],
                ours.stderr
            );
            assert_eq!(ours.code, Some(0), "{story}");
            assert!(
                self.p.read(format!("{index}.o")) == self.p.read("clang.o"),
                "another object for {story}"
            );
            let warnings = |run: &Run| -> BTreeSet<String> {
                run.stderr
                    .lines()
                    .filter(|line| !line.starts_with("fatcc") && line.contains(": warning: "))
                    .map(Into::into)
                    .collect()
            };
            assert_eq!(warnings(&ours), warnings(&clangs), "{story}");
            let headers = |file: &str| -> BTreeSet<String> {
                self.p
                    .text(file)
                    .split_whitespace()
                    .skip(1)
                    .filter(|&word| word != "\\")
                    .map(Into::into)
                    .collect()
            };
            assert_eq!(headers(&format!("{index}.d")), headers("clang.d"), "{story}");
        }
    }
}

#[test]
fn every_build_is_clangs() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().unwrap())
    };
    let mut world = World::new(setting("RANDOM_SEED", 1));
    let mut history = Vec::new();
    for number in 0..setting("RANDOM_STEPS", 40) {
        let source = world.random.usize(..SOURCES.len());
        history.push(format!("{number}: {}", world.step(source)));
        let others = if world.random.u8(..4) == 0 { &SOURCES[..] } else { &[] };
        world.check(&[&[SOURCES[source]], others].concat(), &history);
    }
}
