//! What the tools are made of. clang's own file is a small launcher in most distributions, and
//! stays the same when the libraries that do the work change.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatcc_engine::{Digest, Entry, Inputs, Key, Recorder, Role, Unrecordable};

use super::{add_environment, job};
use crate::bytes::{os, words};
use crate::context::Context;

/// A digest of the contents of `programs` and of their shared libraries, and the inputs under
/// which it holds. The files are large, so they are hashed once and then known by their stamps.
pub(super) fn of(cx: &Context, programs: &[&Path]) -> Result<(Digest, Arc<Inputs>), Unrecordable> {
    let key = add_environment(Key::new("tools").texts(programs)).finish();
    if let Ok(Entry { value, mut inputs, .. }) = cx.engine.cache().get(key)
        && let Some(inputs) = inputs.pop()
    {
        return Ok((value, inputs));
    }

    let mut recorder = Recorder::new(cx.engine.epoch());
    let mut files: Vec<PathBuf> = programs.iter().map(PathBuf::from).collect();
    for program in programs {
        for library in libraries(cx, program).map_err(|error| Unrecordable(error.to_string()))? {
            if !files.contains(&library) {
                files.push(library);
            }
        }
    }
    // A library could come to shadow one of those.
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    for folder in std::env::split_paths(&search_path) {
        for name in files.iter().filter_map(|file| file.file_name()) {
            recorder.looked_for(&folder.join(name))?;
        }
    }
    let hash =
        || files.iter().map(|file| recorder.read(file, Role::Tool)).collect::<Result<Vec<_>, _>>();
    let digests = cx.engine.span("cache", || "hash the toolchain".into(), hash)?;
    let identity = Key::new("identity").digests(digests).finish();
    let inputs = Arc::new(recorder.finish());
    let _ = cx.engine.cache().put(
        key,
        &mut Entry { value: identity, artifacts: Vec::new(), inputs: vec![Arc::clone(&inputs)] },
    );
    Ok((identity, inputs))
}

/// The digest that stands for `programs` in keys, if there is a cache and they can be pinned down.
pub(crate) fn tools(cx: &Context, programs: &[&Path]) -> Option<Digest> {
    cx.has_cache().then(|| identity(cx, programs)).flatten()
}

/// The same, even where there is no cache to remember it.
pub(crate) fn identity(cx: &Context, programs: &[&Path]) -> Option<Digest> {
    of(cx, programs).ok().map(|(digest, _)| digest)
}

/// For tools that cannot be pinned down: a name that no other compile will use.
pub(crate) fn unique_tools() -> Digest {
    Digest::of(format!("{} {:?}", std::process::id(), std::time::SystemTime::now()).as_bytes())
}

/// Asks the dynamic loader, as `ldd` does. A static program just prints its version.
fn libraries(cx: &Context, program: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut job = job(cx, "list libraries".into(), program, words!["--version"])?;
    job.environment = job.environment.with("LD_TRACE_LOADED_OBJECTS", "1");
    let listing = cx.engine.run(&job)?.stdout;
    let paths = listing.split(|&byte| byte == b'\n').filter_map(|line| {
        let line = &line[..memchr::memmem::rfind(line, b" (0x")?];
        let path = memchr::memmem::find(line, b" => ")
            .map_or(line.trim_ascii_start(), |arrow| &line[arrow + 4..]);
        path.contains(&b'/').then(|| PathBuf::from(os(path)))
    });
    Ok(paths.collect())
}
