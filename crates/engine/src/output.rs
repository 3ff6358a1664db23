use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::signals::Temporary;

/// Writes the file at `path` so that it appears whole or not at all. `-` is standard output.
/// Devices and pipes are written in place, never replaced.
pub fn write_output(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let write = || {
        if path == Path::new("-") {
            use std::os::fd::AsFd;
            return fill(&mut io::stdout().as_fd().try_clone_to_owned()?.into());
        }
        let is_stream_name = path.starts_with("/dev/fd")
            || ["/dev/stdout", "/dev/stderr"].map(Path::new).contains(&path);
        if is_stream_name || fs::metadata(path).is_ok_and(|status| !status.is_file()) {
            return fill(&mut File::options().append(true).open(path)?);
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let (temporary, mut file) = Temporary::file_in(folder.unwrap_or(Path::new(".")), 0o666)?;
        fill(&mut file)?;
        fs::rename(temporary.path(), path)
    };
    write().map_err(|error| {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
    })
}

/// An output that a tool writes in place. A signal removes it for as long as this lasts.
pub struct PartialOutput(Option<Temporary>);

impl PartialOutput {
    pub fn at(path: &Path) -> Self {
        let is_file = fs::symlink_metadata(path).map_or(true, |status| status.is_file());
        Self(is_file.then(|| Temporary::adopt(path)))
    }
}

impl Drop for PartialOutput {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Temporary::keep);
    }
}
