//! Times fatcc beside the tools that it replaces. Run it through `scripts/bench`.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run stops")]

mod binaries;
mod builds;
mod chart;
mod compile;
mod cuda;
mod kernels;
mod link;
mod measure;
mod newest;
mod opencl;
mod remote;
mod report;
mod rtc;
mod scaling;
mod today;

use std::process::ExitCode;

use self::measure::Place;
use self::report::Report;

type Group = fn(&Place, &mut Report);

const GROUPS: &[(&str, Group)] = &[
    ("compile", compile::all),
    ("builds", builds::builds),
    ("clang23", newest::light_files),
    ("targets", today::targets),
    ("heavy", today::heavy),
    ("kernels", kernels::kernels),
    ("whole", kernels::whole),
    ("scaling", scaling::scaling),
    ("link", link::link),
    ("remote", remote::remote),
    ("cuda", cuda::cuda),
    ("rtc", rtc::rtc),
    ("opencl", opencl::opencl),
    ("binaries", binaries::binaries),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let names: Vec<&str> = GROUPS.iter().map(|&(name, _)| name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("There is no group '{unknown}'. The groups are: {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    let mut report = Report::default();
    for (name, group) in GROUPS {
        if wanted.iter().any(|wanted| wanted == name) {
            group(&Place::new(), &mut report);
        }
    }
    report.print();
    ExitCode::SUCCESS
}
