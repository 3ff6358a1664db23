//! The cache folder:
//!
//! ```text
//! v1/blobs/ab/abcd…     contents, named by their digest
//! v1/records/ab/abcd…   a checksum and the record for the key of that name
//! v1/tmp/               files on their way in
//! v1/counters           statistics, and the size that triggers eviction
//! v1/commands-1         the records of the latest commands
//! ```
//!
//! Files arrive by rename and are checked whenever they are read, so a crash, a full disk or a
//! concurrent writer can only cause a miss.

mod artifact;
mod counters;
pub(crate) mod eviction;
mod log;

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{Access, Timespec, Timestamps, UTIME_NOW, futimens};

pub use self::artifact::Artifact;
pub use self::counters::Counters;
use crate::digest::{Digest, Key};
use crate::miss::Miss;
use crate::signals::Temporary;
use crate::stamp::Stamp;
use crate::system::locked;

/// Changes with the layout of the folder.
const FORMAT: &str = "v1";
const BLOBS: &str = "blobs";
const RECORDS: &str = "records";
const INCOMING: &str = "tmp";
/// Files take whole blocks of the disk.
pub(crate) const BLOCK: u64 = 4096;

pub struct Store {
    root: PathBuf,
    limit: u64,
    edition: &'static str,
    added: AtomicU64,
    /// The blobs that this command has found whole. All GPUs' passes open one large header.
    checked: Mutex<HashMap<Digest, Arc<Mutex<Option<Stamp>>>>>,
}

impl Store {
    /// Opens the store in `folder`, creating it if need be. It holds at most `limit` bytes.
    /// `edition` names the program that makes the results; those of another are never found.
    pub fn open(folder: &Path, limit: u64, edition: &'static str) -> io::Result<Self> {
        let root = std::path::absolute(folder)?.join(FORMAT);
        let status = fs::metadata(&root).or_else(|_| {
            create_private(&root.join(INCOMING))?;
            fs::write(root.join("CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n")?;
            fs::metadata(&root)
        })?;
        if status.uid() != crate::system::user_id() || status.mode() & 0o022 != 0 {
            return Err(io::Error::other("it belongs to another user, or others can write to it"));
        }
        rustix::fs::access(&root, Access::WRITE_OK)?;
        Ok(Self { root, limit, edition, added: AtomicU64::new(0), checked: Mutex::default() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Opens a blob after checking its contents.
    pub(crate) fn artifact(&self, digest: Digest) -> Result<Artifact, Miss> {
        let checked = Arc::clone(locked(&self.checked).entry(digest).or_default());
        let digest_of = |file: &File| {
            let stamp = Stamp::of(&file.metadata()?);
            let mut checked = locked(&checked);
            if checked
                .is_some_and(|known| known.is_same_file(&stamp) && known.size() == stamp.size())
            {
                return Ok(digest);
            }
            let found = Digest::of_reader(file)?;
            *checked = (found == digest).then_some(stamp);
            Ok(found)
        };
        let artifact =
            Artifact::open_with(self.path(BLOBS, digest), digest_of).map_err(|_| Miss::Evicted)?;
        if artifact.digest() != digest {
            return Err(Miss::Damaged);
        }
        mark_used(&artifact.file());
        Ok(artifact)
    }

    pub(crate) fn blob(&self, digest: Digest) -> Result<Vec<u8>, Miss> {
        let bytes = read_and_mark(&self.path(BLOBS, digest)).map_err(|_| Miss::Evicted)?;
        if Digest::of(&bytes) == digest { Ok(bytes) } else { Err(Miss::Damaged) }
    }

    pub(crate) fn add_blob(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        if self.blob(digest).is_err() {
            self.write(&self.path(BLOBS, digest), |file| file.write_all(bytes))?;
        }
        Ok(digest)
    }

    /// Moves an artifact from the scratch folder into the store. On failure it stays usable.
    pub(crate) fn adopt(&self, artifact: &mut Artifact) -> io::Result<()> {
        if let Ok(stored) = self.artifact(artifact.digest()) {
            *artifact = stored;
            return Ok(());
        }
        let path = self.path(BLOBS, artifact.digest());
        if self.move_in(artifact.path(), &path).is_ok() {
            artifact.path = path;
            return Ok(());
        }
        self.write(&path, |file| io::copy(&mut File::open(artifact.path())?, file).map(drop))?;
        *artifact =
            self.artifact(artifact.digest()).map_err(|miss| io::Error::other(miss.to_string()))?;
        Ok(())
    }

    pub(crate) fn record(&self, key: Digest) -> Result<Vec<u8>, Miss> {
        let mut bytes = read_and_mark(&self.record_path(key)).map_err(|_| Miss::Unknown)?;
        let record = bytes.split_off(size_of::<Digest>().min(bytes.len()));
        if bytes == checksum(key, &record).0 { Ok(record) } else { Err(Miss::Damaged) }
    }

    pub(crate) fn set_record(&self, key: Digest, record: &[u8]) -> io::Result<()> {
        let bytes = [&checksum(key, record).0, record].concat();
        self.write(&self.record_path(key), |file| file.write_all(&bytes))
    }

    /// The name under which this edition keeps `key`, here and on a server.
    pub(crate) fn own_key(&self, key: Digest) -> Digest {
        Key::new(self.edition).digest(key).finish()
    }

    fn record_path(&self, key: Digest) -> PathBuf {
        self.path(RECORDS, self.own_key(key))
    }

    fn path(&self, kind: &str, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        self.root.join(kind).join(&name[..2]).join(name)
    }

    fn write(&self, path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let incoming = self.root.join(INCOMING);
        let (temporary, mut file) = Temporary::file_in(&incoming, 0o600).or_else(|_| {
            create_private(&incoming).and_then(|()| Temporary::file_in(&incoming, 0o600))
        })?;
        fill(&mut file)?;
        self.move_in(temporary.path(), path)
    }

    fn move_in(&self, from: &Path, to: &Path) -> io::Result<()> {
        let size = fs::metadata(from)?.len().next_multiple_of(BLOCK);
        to.parent().map_or(Ok(()), create_private)?;
        fs::rename(from, to)?;
        self.added.fetch_add(size, Ordering::Relaxed);
        Ok(())
    }
}

/// Covers the key too, so that a record under the wrong name is not believed.
fn checksum(key: Digest, record: &[u8]) -> Digest {
    Key::new("record").digest(key).bytes(record).finish()
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn read_and_mark(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    mark_used(&file);
    Ok(bytes)
}

/// Eviction takes the files with the oldest modification times.
pub(crate) fn mark_used(file: &File) {
    let age = file.metadata().and_then(|status| status.modified()).map(|time| time.elapsed());
    if !matches!(age, Ok(Ok(age)) if age < Duration::from_secs(1)) {
        // Only the owner may name a time, but whoever can write may ask for the present one.
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let _ = futimens(file, &Timestamps { last_access: now, last_modification: now });
    }
}
