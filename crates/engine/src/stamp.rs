//! When the status of a file can stand for its contents.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Once;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000_000_000;
/// The coarsest timestamps in use, FAT's. It also allows for a file server whose clock is behind.
const COARSEST_TICK: i64 = 2 * SECOND;

/// The parts of a file's status that any change to it alters. No program can set the change time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: i64,
    changed: i64,
}

impl Stamp {
    pub fn of(status: &Metadata) -> Self {
        Self {
            device: status.dev(),
            inode: status.ino(),
            size: status.size(),
            modified: nanoseconds(status.mtime(), status.mtime_nsec()),
            changed: nanoseconds(status.ctime(), status.ctime_nsec()),
        }
    }

    /// `None` if there is nothing at `path`.
    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|status| Self::of(&status))
    }

    /// What `read` makes of a regular file, and the stamp that the file had afterwards.
    pub fn reading<T>(
        path: &Path,
        read: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<(T, Self)> {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::open(path)?;
        Ok((read(&file)?, Self::of(&file.metadata()?)))
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn is_same_file(&self, other: &Stamp) -> bool {
        self.identity() == other.identity()
    }

    /// Its device and inode.
    pub fn identity(&self) -> (u64, u64) {
        (self.device, self.inode)
    }
}

/// The moment at which a build step began. Files that changed later cannot be vouched for.
pub struct Epoch {
    began: i64,
    settled: Once,
}

impl Epoch {
    pub fn now() -> Self {
        Self { began: time(ClockId::Realtime), settled: Once::new() }
    }

    /// Waits, a few milliseconds at most, until the clock that stamps files has passed the epoch.
    /// From then on every change shows, even to a file that was saved just before the step began.
    pub fn settle(&self) {
        self.settled.call_once(|| {
            while (self.began - COARSEST_TICK..=self.began).contains(&time(ClockId::RealtimeCoarse))
            {
                std::thread::sleep(Duration::from_micros(500));
            }
        });
    }

    /// Whether the file has stayed as it is since the step began.
    pub fn follows(&self, stamp: &Stamp) -> bool {
        let whole_seconds_only = stamp.changed % SECOND == 0;
        stamp.changed <= self.began - if whole_seconds_only { COARSEST_TICK } else { 0 }
    }

    /// `stamp`, if the file is old enough that a further change is sure to get a new one.
    pub fn lasting(&self, stamp: Stamp) -> Option<Stamp> {
        (stamp.changed < self.began - COARSEST_TICK).then_some(stamp)
    }
}

fn time(clock: ClockId) -> i64 {
    let now = clock_gettime(clock);
    nanoseconds(now.tv_sec, now.tv_nsec)
}

fn nanoseconds(seconds: i64, nanoseconds: i64) -> i64 {
    seconds.saturating_mul(SECOND).saturating_add(nanoseconds)
}
