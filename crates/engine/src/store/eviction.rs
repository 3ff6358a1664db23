use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::counters::Ledger;
use super::{BLOBS, BLOCK, INCOMING, RECORDS, Store};
use crate::digest::Key;
use crate::lock::Lock;

/// An incoming file of this age was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

struct StoredFile {
    used: SystemTime,
    size: u64,
    path: PathBuf,
}

impl Store {
    /// The number of files and their size on disk.
    pub fn measure(&self) -> (usize, u64) {
        let files = self.files();
        (files.len(), files.iter().map(|file| file.size).sum())
    }

    /// Removes the statistics and every entry that is not in use.
    pub fn clear(&self) -> io::Result<()> {
        for file in self.files() {
            remove_unless_in_use(&file.path)?;
        }
        self.with_ledger(|ledger| *ledger = Ledger::default())
    }

    /// Removes the least recently used files. It makes some room, so that the next compile need
    /// not go through the store again.
    pub(super) fn evict(&self) -> io::Result<()> {
        let Some(_only_evictor) = Lock::try_take(Key::new("evict").text(&self.root).finish())
        else {
            return Ok(());
        };
        // Others go on adding from here. What they add is counted twice at worst.
        let _ = self.with_ledger(|ledger| ledger.size = Some(0));
        for file in files_in(&self.root.join(INCOMING)) {
            if file.used.elapsed().is_ok_and(|age| age > ABANDONED) {
                let _ = fs::remove_file(file.path);
            }
        }
        let mut files = self.files();
        files.sort_unstable_by_key(|file| file.used);
        let mut size: u64 = files.iter().map(|file| file.size).sum();
        let goal = if size > self.limit { self.limit / 10 * 8 } else { size };
        for file in files {
            if size > goal && remove_unless_in_use(&file.path).unwrap_or(false) {
                size -= file.size;
            }
        }
        self.with_ledger(|ledger| ledger.size = Some(ledger.size.unwrap_or(0).saturating_add(size)))
    }

    fn files(&self) -> Vec<StoredFile> {
        let shards = [BLOBS, RECORDS].into_iter().flat_map(|kind| files_in(&self.root.join(kind)));
        shards.flat_map(|shard| files_in(&shard.path)).collect()
    }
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
