//! Draws small projects, does random things to them and their caches, and compares with clang after
//! each step. `RANDOM_STEPS` and `RANDOM_SEED` make a longer run, or another one.

mod features;
mod judge;
mod options;
mod sources;
mod world;

use std::collections::BTreeMap;

use self::sources::SOURCES;
use self::world::World;
use crate::support::*;

const STEPS_OF_A_PROJECT: u64 = 25;

/// How fatcc explains each shortcut, and the first clang with which it takes it.
const SHORTCUTS: [(&str, u32); 7] = [
    ("pass: hit", 15),
    ("common.h: other sources share no more", 15),
    ("that is all that the source starts with", 15),
    ("back end: hit", 15),
    ("the same as for", 15),
    (" error", 15),
    ("cut into", 21),
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Gives all that fatcc has explained, or the story of the first fault.
fn one_project(seed: u64, farm: Option<&Farm>) -> Result<String, String> {
    let (mut world, mut story, mut explained) =
        (World::new(seed, farm), String::new(), String::new());
    for number in 0..STEPS_OF_A_PROJECT {
        let source = world.random.usize(..SOURCES.len());
        story += &format!("{number}, {}: {}\n", SOURCES[source], world.step(source));
        let others = if world.random.u8(..8) == 0 { &SOURCES[..] } else { &[] };
        explained +=
            &judge::check(&world, &[&[SOURCES[source]], others].concat()).map_err(|fault| {
                let kept = format!("{}/seed-{seed}", env!("CARGO_TARGET_TMPDIR"));
                world.p.run(&format!("rm -rf {kept}"));
                world.p.run(&format!("cp -a . {kept}"));
                format!("RANDOM_SEED={seed}, whose files are in {kept}:\n{story}{fault}")
            })?;
    }
    Ok(explained)
}

/// Each project has a seed of its own. Those of the default seeds must take all of `shortcuts`.
fn search(steps: u64, farm: Option<&Farm>, shortcuts: &[&str]) {
    let (first, projects) =
        (setting("RANDOM_SEED", 1), setting("RANDOM_STEPS", steps).div_ceil(STEPS_OF_A_PROJECT));
    let (mut taken, mut faults) = (BTreeMap::<&str, usize>::new(), 0);
    for seed in first..first + projects {
        match one_project(seed, farm) {
            Ok(explained) => shortcuts.iter().for_each(|words| {
                *taken.entry(words).or_default() += explained.matches(words).count()
            }),
            Err(fault) => {
                println!("{fault}");
                faults += 1;
            }
        }
    }
    println!("{taken:#?}");
    assert_eq!(faults, 0, "of {projects} projects");
    assert!(first != 1 || taken.values().all(|&count| count > 0));
}

#[test]
fn every_build_is_clangs() {
    let known = SHORTCUTS.iter().filter(|(_, first)| *first <= toolchain().version);
    search(100, None, &Vec::from_iter(known.map(|&(words, _)| words)));
}

#[test]
#[ignore = "needs buildbox-casd"]
fn every_build_on_a_farm_is_clangs() {
    search(25, Some(&Farm::start()), &["remote: job run"]);
}
