//! A checkout with its cache, and the things that happen to them between builds and during one.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};

use super::options::Options;
use super::sources::{SOURCES, Sources, pick};
use crate::support::*;

/// Earlier folders hide the headers of later ones.
const FOLDERS: [&str; 3] = ["src", "first", "second"];
const ALWAYS_THERE: &str = "second/value.h";

pub struct World<'a> {
    pub p: Project,
    pub random: Rng,
    farm: Option<&'a Farm>,
    sources: Sources,
    options: Options,
    checkout: String,
    build: &'static str,
    cache_size: &'static str,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, farm: Option<&'a Farm>) -> Self {
        let mut random = Rng::with_seed(seed);
        let is_heavy = farm.is_some() || seed % 6 == 3 && toolchain().version >= 21;
        // Few drawn projects allow every shortcut, so some start as one that does.
        let starts_plainly = seed % 6 == 2;
        let features = match seed % 6 {
            2 => 0,
            0 | 5 => 16,
            _ => 3,
        };
        let mut world = Self {
            p: Project::new(),
            farm,
            sources: Sources::draw(&mut random, features, is_heavy),
            options: if starts_plainly || is_heavy {
                Options::plain(&mut random)
            } else {
                Options::draw(&mut random)
            },
            random,
            checkout: "checkout".into(),
            build: "build",
            cache_size: "1G",
        };
        world.p.write(world.path("include/gpu.h"), world.p.read("gpu.h"));
        world.p.write(world.path(ALWAYS_THERE), "#define VALUE 0\n");
        world.configure();
        world.save();
        world
    }

    fn path(&self, name: &str) -> PathBuf {
        self.p.path(&self.checkout).join(name)
    }

    pub fn build_folder(&self) -> PathBuf {
        self.path(self.build)
    }

    pub fn args(&self, source: &str, output: &str) -> String {
        let root = self.p.path(&self.checkout).display().to_string();
        format!("{} -o {output}.o", self.options.args(&root, self.build, source))
    }

    pub fn fatcc(&self, args: &str) -> Cmd {
        let command = self
            .p
            .fatcc(args)
            .in_folder(self.build_folder())
            .env("FATCC_CACHE_SIZE", self.cache_size);
        match self.farm {
            Some(farm) => farm.using("execute", command),
            None => command.explained(),
        }
    }

    /// Does one thing that bears on `source`, and says what.
    pub fn step(&mut self, source: usize) -> String {
        self.sources.mend_mistakes();
        let random = &mut self.random;
        let done = match random.u8(..32) {
            kind @ 0..4 => self.sources.edit_side(random, source, usize::from(kind % 2)),
            4..9 => self.sources.add_feature(random, source),
            9..12 => self.sources.edit_feature(random, source),
            12..14 => self.sources.add_mistake(random, source),
            14..16 => self.sources.reformat(random, source),
            16..21 => self.options.change(random),
            21..23 => self.change_header(),
            23..25 => self.move_checkout(),
            25..27 => {
                self.build = pick(random, &["build", "other", "release"]);
                self.configure()
            }
            27 => self.harm_cache(),
            28 => {
                self.cache_size = pick(random, &["1G", "1G", "1G", "1M", "20K"]);
                format!("limit the cache to {}", self.cache_size)
            }
            29 => self.kill_snapshots(),
            _ => self.disturb_build(source),
        };
        self.save();
        done
    }

    fn save(&self) {
        for (name, text) in self.sources.files() {
            if !fs::read(self.path(&name)).is_ok_and(|saved| saved == text.as_bytes()) {
                self.p.write(self.path(&name), text);
            }
        }
    }

    /// Writes the build folder's header, which may have code or only a macro.
    fn configure(&mut self) -> String {
        let text = pick(
            &mut self.random,
            &[
                "#define SETTING 1",
                "#define SETTING 1",
                "#define SETTING 2",
                "constexpr int SETTING = sizeof __FILE__;",
            ],
        );
        self.p
            .write(self.build_folder().join("made/settings.h"), format!("#pragma once\n{text}\n"));
        format!("configure {} with {text}", self.build)
    }

    fn move_checkout(&mut self) -> String {
        let (old, tool) =
            (self.checkout.clone(), pick(&mut self.random, &["mv", "cp -r", "cp -a"]));
        self.checkout =
            format!("{}{}", pick(&mut self.random, &["clone", "checkout"]), self.random.u32(..));
        let line = format!("{tool} {old} {}", self.checkout);
        self.p.run(&line);
        line
    }

    fn change_header(&mut self) -> String {
        let name = pick(&mut self.random, &["value", "value", "optional", "late"]);
        let (file, number) =
            (format!("{}/{name}.h", pick(&mut self.random, &FOLDERS)), self.random.u8(..3));
        let path = self.path(&file);
        if path.exists() && file != ALWAYS_THERE && self.random.bool() {
            fs::remove_file(path).unwrap();
            return format!("delete {file}");
        }
        // The size and the time stay, as they may after an edit.
        let time = path.metadata().and_then(|status| status.modified());
        self.p.write(&path, format!("#define {} {number}\n", name.to_uppercase()));
        let _ = time.and_then(|time| File::open(path)?.set_modified(time));
        format!("write {number} to {file}")
    }

    fn harm_cache(&mut self) -> String {
        let kind = pick(&mut self.random, &["flip", "cut", "remove"]);
        // The files' names and number vary between runs, and must not use up the seeded numbers.
        let mut random = self.random.fork();
        for path in files_under(&self.p.outside("cache")) {
            let Ok(file) = File::options().write(true).open(&path) else { continue };
            let place = random.u64(..=file.metadata().unwrap().len());
            match kind {
                _ if random.u8(..4) > 0 => Ok(()),
                "flip" => file.write_all_at(&[random.u8(..)], place),
                "cut" => file.set_len(place),
                _ => fs::remove_file(path),
            }
            .unwrap();
        }
        format!("{kind} in the cache")
    }

    fn kill_snapshots(&mut self) -> String {
        let mut random = self.random.fork();
        for pid in self.p.snapshots().into_iter().filter(|_| random.bool()) {
            let _ = kill_process(pid, Signal::KILL);
        }
        "kill snapshots".into()
    }

    /// Starts a build, does something after a moment, and waits for the build's end.
    fn disturb_build(&mut self, source: usize) -> String {
        self.sources.add_feature(&mut self.random, source);
        self.save();
        let child = self.fatcc(&self.args(SOURCES[source], "unfinished")).spawn();
        std::thread::sleep(Duration::from_millis(self.random.u64(..150)));
        let done = match self.random.u8(..4) {
            0 => {
                let signal = pick(&mut self.random, &[Signal::INT, Signal::KILL]);
                kill_process(Pid::from_child(&child), signal).unwrap();
                format!("send {signal:?}")
            }
            1 => self.change_header(),
            2 => self.kill_snapshots(),
            _ => {
                self.p.fatcc("cache clear").ok();
                "clear the cache".into()
            }
        };
        Run::of(child);
        format!("{done} during a build")
    }
}
