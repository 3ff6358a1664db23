//! Compares what fatcc gives with what clang gives: the verdict, the messages and the files.

use std::collections::BTreeSet;

use super::world::World;
use crate::support::*;

/// clang orders some variables by their addresses in its memory, which an idle macro moves.
const REPEATS: usize = 30;

struct Built {
    run: Run,
    object: Option<Vec<u8>>,
    headers: BTreeSet<String>,
}

impl Built {
    /// Takes the files away.
    fn of(world: &World, output: &str, run: Run) -> Self {
        let take = |extension: &str| {
            let path = world.build_folder().join(output).with_extension(extension);
            let bytes = std::fs::read(&path).ok();
            let _ = std::fs::remove_file(path);
            bytes.filter(|_| run.code == Some(0))
        };
        let (object, rule) = (take("o"), String::from_utf8(take("d").unwrap_or_default()).unwrap());
        let headers =
            rule.split_whitespace().skip(1).filter(|&word| word != "\\").map(Into::into).collect();
        Self { run, object, headers }
    }

    /// fatcc shows once what several passes say, and counts them in its own way.
    fn messages(&self) -> BTreeSet<&str> {
        let is_of_driver = |line: &&str| {
            ["fatcc: ", "clang"].iter().any(|start| line.starts_with(start))
                || line.ends_with("'clang' failed")
                || line.starts_with(|first: char| first.is_ascii_digit())
                    && line.contains(" generated")
        };
        // These differ from pass to pass, or from run to run.
        let names_temporary = |line: &&str| {
            line.contains("<built-in>:") || line.starts_with(">>>") && line.contains(".o:(")
        };
        // lld prints remarks on standard output, and fatcc with all other messages.
        self.run
            .stderr
            .lines()
            .chain(self.run.stdout.lines())
            .filter(|line| !is_of_driver(line) && !names_temporary(line))
            .collect()
    }
}

/// Builds these sources at once. Gives what fatcc has explained, or how it differs from clang.
pub fn check(world: &World, sources: &[&str]) -> Result<String, String> {
    let start = |(index, source): (usize, &&str)| {
        let args = world.args(source, &index.to_string());
        // The bundler has objcopy lay out a relocatable object, so fatcc compares that part by part.
        let verifies = if args.contains("-fgpu-rdc") { "1" } else { "0" };
        (world.fatcc(&args).env("FATCC_VERIFY", verifies).spawn(), args)
    };
    let builds = Vec::from_iter(sources.iter().enumerate().map(start));
    let runs = Vec::from_iter(builds.into_iter().map(|(child, args)| (Run::of(child), args)));
    let mut explained = String::new();
    for (index, (run, args)) in runs.into_iter().enumerate() {
        let ours = Built::of(world, &index.to_string(), run);
        if let Some(difference) = difference(world, &index.to_string(), &args, &ours) {
            return Err(format!("{difference}\nfatcc {args}\n{}", ours.run.stderr));
        }
        explained += &ours.run.stderr;
    }
    Ok(explained)
}

fn difference(world: &World, output: &str, args: &str, ours: &Built) -> Option<String> {
    let plan = world.fatcc(args).arg("-###").ok().stderr;
    let unit_id = plan.split('"').find(|word| word.starts_with("-cuid=")).unwrap();
    let clang = |idle: Option<String>| {
        let command = idle.iter().fold(world.p.clang(args), Cmd::arg);
        Built::of(world, output, command.arg(unit_id).in_folder(world.build_folder()).run())
    };
    let clangs = clang(None);
    // The new driver links the other targets after one has failed, where fatcc stops.
    let may_say_less =
        ours.run.stderr.contains("lld: error: ") && ours.messages().is_subset(&clangs.messages());
    if clangs.run.stderr.contains("frontend command failed") {
        // Its driver's account of the crash is its own.
        (ours.run.code == Some(0)).then(|| "clang crashes".into())
    } else if ours.run.code != clangs.run.code {
        Some(format!("clang's verdict is {:?}:\n{}", clangs.run.code, clangs.run.stderr))
    } else if ours.messages() != clangs.messages() && !may_say_less {
        Some(format!(
            "messages differ: {:#?}",
            Vec::from_iter(ours.messages().symmetric_difference(&clangs.messages()))
        ))
    } else if ours.headers != clangs.headers && !clangs.headers.is_empty() {
        // clang itself may write none for `--cuda-device-only`.

        Some(format!(
            "dependencies differ: {:#?}",
            Vec::from_iter(ours.headers.symmetric_difference(&clangs.headers))
        ))
    } else {
        let is_other = ours.object != clangs.object && !args.contains("-fgpu-rdc");
        let is_steady = |repeat| {
            clang(Some(format!("-DIDLE={}", "x".repeat(repeat * 50)))).object == clangs.object
        };
        (is_other && (0..REPEATS).all(is_steady)).then(|| {
            world.p.write("fatcc.o", ours.object.as_ref().unwrap());
            world.p.write("clang.o", clangs.object.as_ref().unwrap());
            "fatcc.o differs from clang.o".into()
        })
    }
}
