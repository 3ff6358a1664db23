//! What the tools are made of. A compiler's own file is a small launcher in most distributions, and
//! stays the same when the libraries that do the work change.

use std::ffi::{OsStr, OsString};

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::action::{Action, Command, Label, Reach, Tools};
use crate::bytes::{decode, encode};
use crate::digest::{Digest, Key};
use crate::executor::{Lane, Plainly, Work};
use crate::inputs::{Inputs, Role};
use crate::process::{Environment, Finished};
use crate::recorder::{Recorder, Unrecordable, hash_file};
use crate::threads::side_by_side;

impl Tools {
    /// For tools that cannot be pinned down: a name that no other command will use.
    pub fn unique() -> Self {
        let moment = format!(
            "{:?}",
            (std::process::id(), std::thread::current().id(), std::time::SystemTime::now())
        );
        Self { programs: Vec::new(), digest: Digest::of(moment.as_bytes()) }
    }

    /// What stands for `programs` in keys.
    pub fn of(lane: &Lane, programs: &[OsString]) -> Self {
        let identified = lane.executor.has_cache().then(|| identify(lane, programs));
        identified.and_then(Result::ok).map_or_else(Self::unique, |(tools, _)| tools)
    }

    /// Whether the programs are still those that the digest stands for. An upgrade may come between
    /// a command's start and its last job.
    pub(crate) fn are_unchanged(&self, lane: &Lane) -> bool {
        let known = lane
            .peek(&fingerprint(&self.programs), &Plainly)
            .and_then(|outcome| Some((decode(&outcome.printed.answer).ok()?, outcome.discovered)));
        let anew =
            || identify(lane, &self.programs).ok().map(|(tools, inputs)| (tools.digest, inputs));
        known.or_else(anew).is_some_and(|(digest, inputs)| {
            digest == self.digest
                && inputs.iter().all(|inputs| inputs.check(lane.executor.epoch()).is_ok())
        })
    }
}

/// `programs` with their digest, and the inputs under which that holds. The files are large, so
/// they are hashed once and then known by their stamps.
pub fn identify(
    lane: &Lane,
    programs: &[OsString],
) -> Result<(Tools, Vec<Arc<Inputs>>), Unrecordable> {
    let recipe = |work: &Work| {
        // A static lld fails, since it is not told which linker to be.
        let list = |_, process| {
            work.run(process)
                .map(|finished| Finished { stdout: finished.stdout, ..Finished::default() })
        };
        let mut outcome = work.run_commands(list)?;
        let hashed = hash(work, programs, &outcome.printed.answer);
        outcome.printed.answer =
            encode(&hashed.as_ref().map(|(digest, _)| *digest).unwrap_or_default())?;
        Ok(outcome.depending_on(hashed.map(|(_, inputs)| vec![Arc::new(inputs)])))
    };
    let failed = |error: std::io::Error| Unrecordable(error.to_string());
    let outcome = lane.run(&fingerprint(programs), &recipe).map_err(failed)?;
    let digest = decode(&outcome.printed.answer).map_err(failed)?;
    match outcome.unrecordable {
        None => Ok((Tools { programs: programs.into(), digest }, outcome.discovered)),
        Some(why) => Err(why),
    }
}

/// It asks the dynamic loader, as `ldd` does. A static program just prints its version.
fn fingerprint(programs: &[OsString]) -> Action {
    let list_libraries = |program| Command::new(program, [OsString::from("--version")]);
    Action {
        label: Label { subject: "the toolchain".into(), kind: "fingerprint" },
        commands: programs.iter().map(list_libraries).collect(),
        environment: Environment::minimal().with("LD_TRACE_LOADED_OBJECTS", "1"),
        reach: Reach::Local,
        ..Action::default()
    }
}

fn hash(
    work: &Work,
    programs: &[OsString],
    listing: &[u8],
) -> Result<(Digest, Inputs), Unrecordable> {
    let mut recorder = Recorder::new(work.lane.executor.epoch());
    let mut files: Vec<PathBuf> = programs.iter().map(PathBuf::from).collect();
    for library in listing.split(|&byte| byte == b'\n').filter_map(library_in) {
        if !files.iter().any(|file| file == library) {
            files.push(library.into());
        }
    }
    // A library could come to shadow one of those.
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    for folder in std::env::split_paths(&search_path) {
        for name in files.iter().filter_map(|file| file.file_name()) {
            recorder.looked_for(&folder.join(name))?;
        }
    }
    let hash_all = || side_by_side(&files, |file| hash_file(file));
    let mut identity = Key::new("identity");
    for (file, hashed) in
        files.iter().zip(work.lane.executor.journal.span("cache", "hash the toolchain", hash_all))
    {
        let (digest, stamp) = hashed?;
        recorder.file(file, Role::Tool, digest, stamp)?;
        identity = identity.digest(digest);
    }
    Ok((identity.finish(), recorder.finish()))
}

fn library_in(line: &[u8]) -> Option<&Path> {
    let line = &line[..memchr::memmem::rfind(line, b" (0x")?];
    let path = memchr::memmem::find(line, b" => ")
        .map_or(line.trim_ascii_start(), |arrow| &line[arrow + 4..]);
    path.contains(&b'/').then(|| Path::new(OsStr::from_bytes(path)))
}
