//! How a project is built: for which GPUs, with which options, and from where.

use fastrand::Rng;

use super::sources::pick;
use crate::support::toolchain;

const LEVELS: [&str; 8] = ["-O3", "-O3", "-O2", "-O2", "-O2 -g", "-O1", "-Os", "-O0 -g"];
const FLAGS: &[&str] = &[
    "-DEXTRA=1",
    "-DEXTRA=2",
    "-DTILE=4",
    "-DUNREAD=1",
    "-DUNREAD=2",
    "-Wall",
    "-Wall -Wextra -Wunused-macros",
    "-Werror=pass-failed",
    "-DGUESS=__gfx1031__",
    "-Xarch_device -DEXTRA=2",
    "-Weverything -Wno-poison-system-directories",
    "-Wframe-larger-than=64",
    "-Wfatal-errors",
    "-Rpass-analysis=kernel-resource-usage",
    "-gdwarf-4",
    "-fdata-sections",
    "-w",
    "-fPIC",
    "-ffast-math",
    "-fgpu-rdc",
    "-ffunction-sections",
    "-fvisibility=hidden",
    "-gline-tables-only",
    "-munsafe-fp-atomics",
    "-std=c++20",
    "-iquote ROOT/second",
    "-include prelude.h",
    "--cuda-device-only",
];
/// With the first clang that knows them. Most are related to another.
const GPUS: &[(u32, &[&str])] = &[
    (15, &["gfx906"]),
    (15, &["gfx90a:xnack+", "gfx90a:xnack-"]),
    (15, &["gfx900", "gfx902"]),
    (15, &["gfx902"]),
    (15, &["gfx1030"]),
    (15, &["gfx1031"]),
    (15, &["gfx1030", "gfx1031"]),
    (15, &["gfx1031", "gfx1030"]),
    (15, &["gfx1030", "gfx1032"]),
    (21, &["gfx942"]),
    (21, &["gfx1100"]),
    (21, &["gfx1100", "gfx1101"]),
    (21, &["gfx1201"]),
    (21, &["gfx1200", "gfx1201"]),
];

#[derive(Default)]
pub struct Options {
    level: &'static str,
    flags: [&'static str; 2],
    gpus: &'static [&'static str],
    has_whole_paths: bool,
    maps_root: bool,
    has_own_unit_id: bool,
}

impl Options {
    const KINDS: u8 = 8;

    pub fn draw(random: &mut Rng) -> Self {
        let mut options = Self::default();
        (0..Self::KINDS).for_each(|kind| options.set(random, kind));
        options
    }

    /// Optimised, without debug information, and for related GPUs.
    pub fn plain(random: &mut Rng) -> Self {
        Self {
            level: "-O3",
            flags: Default::default(),
            gpus: &["gfx1030", "gfx1031"],
            ..Self::draw(random)
        }
    }

    pub fn change(&mut self, random: &mut Rng) -> String {
        let kind = random.u8(..Self::KINDS);
        self.set(random, kind);
        "change an option".into()
    }

    fn set(&mut self, random: &mut Rng, kind: u8) {
        match kind {
            0 => self.level = pick(random, &LEVELS),
            1 | 2 => {
                self.flags[usize::from(kind - 1)] =
                    if random.u8(..3) == 0 { "" } else { pick(random, FLAGS) }
            }
            3 | 4 => {
                let known = GPUS.iter().filter(|(first, _)| *first <= toolchain().version);
                self.gpus = pick(random, &Vec::from_iter(known)).1;
            }
            5 => self.has_whole_paths = random.u8(..3) > 0,
            6 => self.maps_root = random.bool(),
            _ => self.has_own_unit_id = random.u8(..4) == 0,
        }
    }

    /// For a compile in the folder `build` of the checkout at `root`.
    pub fn args(&self, root: &str, build: &str, source: &str) -> String {
        let mut words =
            vec!["-nogpuinc -std=c++17".into(), self.level.into(), self.flags.join(" ")];
        words.extend(self.gpus.iter().map(|gpu| format!("--offload-arch={gpu}")));
        words.extend(self.maps_root.then(|| format!("-ffile-prefix-map={root}=.")));
        words.extend(self.has_own_unit_id.then(|| format!("-cuid={source}")));
        words.push(format!("-IROOT/{build}/made -IROOT/first -IROOT/second -IROOT/include -MD -c ROOT/src/{source}.hip"));
        words.join(" ").replace("ROOT", if self.has_whole_paths { root } else { ".." })
    }
}
