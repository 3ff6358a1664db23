use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::counters::Ledger;
use super::{BLOBS, BLOCK, INCOMING, RECORDS, Store};
use crate::digest::Key;
use crate::lock::Lock;
use crate::signals::Temporary;

/// An incoming file of this age was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

pub(crate) struct StoredFile {
    pub used: SystemTime,
    pub size: u64,
    pub path: PathBuf,
}

impl Store {
    /// The number of files and their size on disk.
    pub fn measure(&self) -> (usize, u64) {
        let files = self.files();
        (files.len(), files.iter().map(|file| file.size).sum())
    }

    /// Removes the statistics, the records of commands, and every entry that is not in use.
    pub fn clear(&self) -> io::Result<()> {
        for path in self.files().into_iter().map(|file| file.path).chain(self.log_files()) {
            remove_unless_in_use(&path)?;
        }
        self.with_ledger(|ledger| *ledger = Ledger::default())
    }

    /// Removes the least recently used files. It makes some room, so that the next compile need
    /// not go through the store again.
    pub(super) fn evict(&self) -> io::Result<()> {
        self.shrink(|size| if size > self.limit { self.limit / 10 * 8 } else { size }, None)
    }

    /// Removes what has not been used since `cutoff`, and then the least recently used down to `size`.
    pub fn prune(&self, size: u64, cutoff: Option<SystemTime>) -> io::Result<()> {
        self.shrink(|_| size, cutoff)
    }

    fn shrink(&self, goal: impl FnOnce(u64) -> u64, cutoff: Option<SystemTime>) -> io::Result<()> {
        let Some(_only_evictor) = Lock::try_take(Key::new("evict").text(&self.root).finish())
        else {
            return Ok(());
        };
        // Others go on adding from here. What they add is counted twice at worst.
        let _ = self.with_ledger(|ledger| ledger.size = Some(0));
        remove_abandoned(&self.root.join(INCOMING));
        let size = remove_oldest(self.files(), goal, cutoff, || ());
        self.with_ledger(|ledger| ledger.size = Some(ledger.size.unwrap_or(0).saturating_add(size)))
    }

    fn files(&self) -> Vec<StoredFile> {
        [BLOBS, RECORDS].into_iter().flat_map(|kind| sharded_files(&self.root.join(kind))).collect()
    }
}

pub(crate) fn remove_abandoned(incoming: &Path) {
    for file in files_in(incoming).into_iter().filter(|file| Temporary::is_one(&file.path)) {
        if file.used.elapsed().is_ok_and(|age| age > ABANDONED) {
            let _ = fs::remove_file(file.path);
        }
    }
}

/// `goal` gets the size of all, and gives what may stay. Returns what has stayed.
pub(crate) fn remove_oldest(
    mut files: Vec<StoredFile>,
    goal: impl FnOnce(u64) -> u64,
    cutoff: Option<SystemTime>,
    on_progress: impl Fn(),
) -> u64 {
    files.sort_unstable_by_key(|file| file.used);
    let mut size: u64 = files.iter().map(|file| file.size).sum();
    let goal = goal(size);
    for file in files {
        if (size > goal || Some(file.used) < cutoff)
            && remove_unless_in_use(&file.path).unwrap_or(false)
        {
            size -= file.size;
            on_progress();
        }
    }
    size
}

/// The files two levels down that are named by a digest. Nothing else there is fatcc's to remove.
pub(crate) fn sharded_files(folder: &Path) -> impl Iterator<Item = StoredFile> + use<> {
    let is_ours = |file: &StoredFile| {
        file.path
            .file_name()
            .is_some_and(|name| blake3::Hash::from_hex(name.as_encoded_bytes()).is_ok())
    };
    files_in(folder)
        .into_iter()
        .filter(|shard| !shard.path.is_symlink())
        .flat_map(|shard| files_in(&shard.path))
        .filter(is_ours)
}

fn files_in(folder: &Path) -> Vec<StoredFile> {
    let describe = |entry: fs::DirEntry| {
        let status = entry.metadata().ok()?;
        let size = status.len().next_multiple_of(BLOCK);
        Some(StoredFile { used: status.modified().ok()?, size, path: entry.path() })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect()
}

fn remove_unless_in_use(path: &Path) -> io::Result<bool> {
    let file = File::open(path);
    if file.as_ref().is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock))) {
        return Ok(false);
    }
    match fs_err::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(true),
    }
}
