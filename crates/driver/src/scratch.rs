//! Contents that a tool needs in a file.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fatbin::Data;
use fatcc_engine::{ActionInput, Artifact, Digest, Executor};

/// Writes `data` to a new temporary file of this name.
pub(crate) fn scratch_file(
    executor: &Executor,
    name: impl AsRef<Path>,
    data: &Data,
) -> io::Result<PathBuf> {
    let path = executor.scratch_folder()?.join(name);
    data.write_to(&mut fs_err::File::create(&path)?)?;
    Ok(path)
}

/// The rest of `stream`, in a file that every pass can read.
pub(crate) fn copy_of(executor: &Executor, stream: &mut impl Read) -> io::Result<Artifact> {
    let copy = executor.scratch_folder()?.join("stdin");
    io::copy(stream, &mut fs_err::File::create(&copy)?)?;
    Artifact::open(copy)
}

/// `data`, which messages call `name`.
pub(crate) fn action_input(name: impl Into<String>, data: &Data) -> io::Result<ActionInput> {
    let (digest, data) = (Digest::of_reader(data.reader())?, data.clone());
    Ok(ActionInput::of_writer(name, digest, move |file| data.write_to(file)))
}
