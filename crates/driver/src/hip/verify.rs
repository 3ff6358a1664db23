//! `FATCC_VERIFY`: plain clang compiles the file too, and its result must be fatcc's.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use fatbin::kernel::Kind;
use fatbin::{Data, compare, scan};
use fatcc_engine::{Action, Environment, Executor};

use super::invocation::Invocation;
use super::package::Package;
use crate::bytes::{contains, words};
use crate::clang;
use crate::error::{Error, Result};
use crate::explanation::topics;
use crate::messages::without_colour;
use crate::plan::Graph;

const MOST_SHOWN: usize = 12;
const REPEATS: usize = 12;

/// `args` make clang's driver write the file that they are given.
pub(super) fn check(
    invocation: &Invocation,
    plan: &Graph,
    package: &Package,
    args: impl FnOnce(&Path) -> Vec<OsString>,
) -> Result<()> {
    let Invocation { session, toolchain, .. } = invocation;
    let Some(first) = plan.passes().next() else { return Ok(()) };
    let subject = first.cc1.input().display();
    if first.cc1.recorded_command().is_some() {
        session
            .executor
            .journal
            .explain(subject, "not verified: clang would record another command line");
        return Ok(());
    }
    let output = session.executor.scratch_folder()?.join("clangs");
    // Colour changes where long lines are broken, and fatcc's passes always have it.
    let args = [args(&output), words!["-fcolor-diagnostics"]].concat();
    let mut action = clang::action(subject.to_string(), "verify", &toolchain.clang.path, args);
    action.environment = Environment::inherited();
    let finished = session.executor.run(&action)?;
    let said = without_colour(&finished.printed.messages);
    let with = |level: &'static str| {
        said.split(|&byte| byte == b'\n').filter(move |line| contains(line, level))
    };

    let mut found = match (&package.contents, finished.status.success()) {
        (Ok(ours), true) => {
            let found = differences(plan, [ours, &Data::open(&output)?])?;
            if !found.is_empty() && clang_varies(&session.executor, &action, &output)? {
                let warning = "is not verified: clang's own result differs from run to run";
                session.console.print(format!("fatcc: warning: {subject} {warning}\n").as_bytes());
                return Ok(());
            }
            found
        }
        (Ok(_), false) => vec![format!(
            "clang fails: {}",
            String::from_utf8_lossy(with("error: ").next().unwrap_or_default())
        )],
        (Err(_), true) => vec!["clang succeeds".into()],
        (Err(_), false) => return Ok(()),
    };
    let ours = without_colour(&package.messages);
    let lost: BTreeSet<_> = with(": warning: ").filter(|line| !contains(&ours, line)).collect();
    found.extend(
        lost.into_iter().map(|line| format!("only clang says {}", String::from_utf8_lossy(line))),
    );
    if found.is_empty() {
        session.executor.journal.explain(&subject, "verified");
        session.executor.journal.note_quietly(
            &subject.to_string(),
            topics::VERIFIED,
            "the same as clang's",
        );
        return Ok(());
    }
    if found.len() > MOST_SHOWN {
        found[MOST_SHOWN] = format!("and {} more", found.len() - MOST_SHOWN);
        found.truncate(MOST_SHOWN + 1);
    }
    Err(Error::user(
        format!(
            "FATCC_VERIFY: {subject} does not give clang's result. What differs:\n  {}",
            found.join("\n  ")
        ),
        "this is a fault of fatcc: please report it, and build this file with clang",
    ))
}

/// Before 23, clang orders the device variables that only the host uses by their addresses in its own
/// memory. Those can be the same in every run, so each repeat has malloc hand out others. A source that
/// uses the time varies too.
fn clang_varies(executor: &Executor, action: &Action, output: &Path) -> Result<bool> {
    let first = digest(&Data::open(output)?)?;
    for repeat in 0..REPEATS {
        let tuning = format!("glibc.malloc.tcache_count={repeat}");
        let environment = Environment::inherited().with("GLIBC_TUNABLES", tuning);
        let finished = executor.run(&Action { environment, ..action.clone() })?;
        if finished.status.success() && digest(&Data::open(output)?)? != first {
            return Ok(true);
        }
    }
    Ok(false)
}

fn differences(plan: &Graph, files: [&Data; 2]) -> Result<Vec<String>> {
    let bytes_differ = |pair: [&Data; 2]| Ok::<_, Error>(digest(pair[0])? != digest(pair[1])?);
    if !bytes_differ(files)? {
        return Ok(Vec::new());
    }
    let (Ok(ours), Ok(clangs)) = (device_code(files[0]), device_code(files[1])) else {
        return Ok(vec!["the bytes".into()]);
    };
    let mut found = Vec::new();
    for id in ours.keys().chain(clangs.keys()).collect::<BTreeSet<_>>() {
        let (name, kind) = id;
        let details = match ours.get(id).zip(clangs.get(id)) {
            None => vec!["whether there is code".into()],
            Some((a, b)) if !bytes_differ([a, b])? => continue,
            Some(_) if *kind == Kind::Bitcode => vec!["the bytes".into()],
            Some((a, b)) => [vec!["the bytes".into()], compare::differences(a, b)?].concat(),
        };
        found.extend(details.into_iter().map(|detail| format!("{name}: {detail}")));
    }
    if plan.passes().any(|pass| !pass.cc1.is_device()) {
        found.extend(
            compare::differences(files[0], files[1])?
                .into_iter()
                .map(|detail| format!("host: {detail}")),
        );
    }
    Ok(found)
}

fn digest(data: &Data) -> std::io::Result<fatcc_engine::Digest> {
    fatcc_engine::Digest::of_reader(data.reader())
}

fn device_code(file: &Data) -> fatbin::Result<BTreeMap<(String, Kind), Data>> {
    let mut codes = BTreeMap::new();
    scan::data(file, Path::new("."), &mut |container| {
        codes.extend(
            container
                .device_entries()
                .map(|entry| ((entry.target_name(), Kind::of(&entry.data)), entry.data.clone())),
        );
        Ok(())
    })?;
    Ok(codes)
}
