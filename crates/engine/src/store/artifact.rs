use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::digest::Digest;

/// A file that a job made, in the scratch folder or in the store.
///
/// It stays open with a shared lock, which keeps eviction away for as long as it is in use.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub(super) path: PathBuf,
    file: Arc<File>,
    digest: Digest,
}

impl Artifact {
    pub fn open(path: impl Into<PathBuf>) -> io::Result<Self> {
        Self::open_with(path.into(), |file| Digest::of_reader(file))
    }

    pub(super) fn open_with(
        path: PathBuf,
        digest_of: impl FnOnce(&File) -> io::Result<Digest>,
    ) -> io::Result<Self> {
        let file = fs_err::File::open(&path)?.into_file();
        // Without the lock the open file is still safe to read; only its path may vanish.
        let _ = file.try_lock_shared();
        let digest = digest_of(&file)?;
        Ok(Self { path, file: Arc::new(file), digest })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The open file. Others share its position, so read it by offset.
    pub fn file(&self) -> Arc<File> {
        Arc::clone(&self.file)
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }
}
