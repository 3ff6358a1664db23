//! How fatcc's time grows with the cache, the files and the targets.

use crate::compile::{TARGETS, small_source};
use crate::measure::{FATCC, Place, medians};
use crate::report::Report;

const FILES: usize = 4;

pub fn scaling(place: &Place, report: &mut Report) {
    let mut number = 0;
    let mut compile = |place: &Place, files: usize, targets: &str| {
        let mut new_file = |_| {
            number += 1;
            place.write(&format!("{number}.hip"), small_source(number));
            format!("{number}.hip ")
        };
        place.time(
            FATCC,
            &format!("-O3 {targets} -c {}", (0..files).map(&mut new_file).collect::<String>()),
        )
    };
    let ten_targets = format!("{TARGETS},gfx900,gfx906,gfx1031,gfx1101,gfx1201");
    compile(place, 1, &ten_targets);
    let [five, ten] = medians(5, |_| [compile(place, 1, TARGETS), compile(place, 1, &ten_targets)]);
    report.remark(format!("Twice the targets take {:.2} times as long.", ten / five));

    let (small, large) = (&Place::new(), place);
    compile(small, 1, TARGETS);
    let [few, many] = [compile(small, FILES, TARGETS), compile(large, 10 * FILES, TARGETS)];
    report.remark(format!("Ten times the files take {:.1} times as long.", many / few));

    let hit = format!("-O3 {TARGETS} -c hit.hip");
    [small, large].iter().for_each(|place| place.write("hit.hip", small_source(0)));
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let [before, after] = medians(201, |_| [small, large].map(|place| place.time(FATCC, &hit)));
    report.remark(format!(
        "With ten times the results in the cache, a hit takes {:.2} times as long.",
        after / before
    ));

    let with_remote =
        || crate::measure::seconds(small.command(FATCC, &hit).env("FATCC_REMOTE", "unix:unused"));
    let [without, with] = medians(201, |_| [small.time(FATCC, &hit), with_remote()]);
    report.remark(format!(
        "With a remote set, a local hit takes {:.2} times as long.",
        with / without
    ));
}
