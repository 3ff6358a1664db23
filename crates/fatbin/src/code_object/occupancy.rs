//! How many waves of a kernel fit on one SIMD, by LLVM's reckoning.

use super::metadata::Kernel;
use crate::processor::Processor;

struct Limits {
    generation: u64,
    waves: u64,
    /// The size of the register file, and the unit in which it is given out, for the widest wave.
    vgprs: (u64, u64),
    lds: u64,
}

fn limits(name: &str) -> Option<Limits> {
    Processor::named(name)?;
    let generation = match name[3..].split_once('-') {
        Some((number, _)) => number,
        None => &name[3..name.len() - 2],
    };
    let generation = generation.parse().ok()?;
    let (waves, vgprs) = match name {
        "gfx90a" | "gfx940" | "gfx941" | "gfx942" | "gfx950" | "gfx9-4-generic" => (8, (512, 8)),
        "gfx1100" | "gfx1101" | "gfx1151" | "gfx1200" | "gfx1201" => (16, (768, 12)),
        _ if name.starts_with("gfx101") || name == "gfx10-1-generic" => (20, (512, 4)),
        _ if generation >= 10 => (16, (512, 8)),
        _ => (10, (256, 4)),
    };
    let lds = match name {
        "gfx950" => 160,
        "gfx1250" | "gfx1251" => 320,
        _ if generation == 6 => 32,
        _ => 64,
    };
    Some(Limits { generation, waves, vgprs, lds: lds << 10 })
}

pub(super) fn waves_per_simd(processor: &str, kernel: &Kernel) -> Option<u64> {
    let limits = limits(processor)?;
    let wave_size = [32, 64].into_iter().find(|&size| size == u64::from(kernel.wave_size))?;
    let (file, unit) = (limits.vgprs.0 * 64 / wave_size, limits.vgprs.1 * 64 / wave_size);
    let by_vgprs = file / u64::from(kernel.vgprs.max(1)).next_multiple_of(unit);
    let steps: &[u32] = match limits.generation {
        10.. => &[],
        8.. => &[80, 88, 100],
        _ => &[48, 56, 64, 72, 80],
    };
    let by_sgprs = match steps.iter().filter(|&&step| kernel.sgprs > step).count() {
        0 => limits.waves,
        passed => 10 - passed as u64,
    };
    Some(by_vgprs.min(by_sgprs).min(by_groups(&limits, kernel, wave_size)).clamp(1, limits.waves))
}

/// The limit that shared memory and barriers set, for the best size of work-group.
fn by_groups(limits: &Limits, kernel: &Kernel, wave_size: u64) -> u64 {
    let (simds, lds, barriers) = match (limits.generation >= 10, kernel.pairs_units()) {
        (true, true) => (4, limits.lds * 2, 32),
        (true, false) => (2, limits.lds, 16),
        (false, _) => (4, limits.lds, 16),
    };
    let slots = limits.waves * simds;
    let by_lds = lds / u64::from(kernel.lds.max(1));
    let widest = u64::from(kernel.largest_group.max(1)).div_ceil(wave_size);
    let smallest_groups = slots.min(by_lds);
    let widest_groups =
        if widest == 1 { smallest_groups } else { (slots / widest).min(barriers).min(by_lds) };
    let waves = match widest_groups * widest {
        waves if waves >= smallest_groups => waves,
        _ => smallest_groups * (slots / smallest_groups).min(widest),
    };
    waves.div_ceil(simds)
}
