use std::collections::BTreeMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Store;

/// The ledger is locked for microseconds, so a holder that takes this long has been suspended.
const PATIENCE: Duration = Duration::from_secs(1);

/// How often each thing happened: by group, such as "hits", then by name.
pub type Counters = BTreeMap<String, BTreeMap<String, u64>>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// An upper bound, as a replaced file counts twice. `None` until the store has been measured.
    pub size: Option<u64>,
    pub counters: Counters,
}

impl Store {
    pub fn counters(&self) -> io::Result<Counters> {
        self.with_ledger(|ledger| ledger.counters.clone())
    }

    pub fn reset_counters(&self) -> io::Result<()> {
        self.with_ledger(|ledger| ledger.counters.clear())
    }

    /// Adds one process's counts to the totals, and evicts if the store has outgrown its limit.
    pub(crate) fn settle_accounts(&self, counted: Counters) -> io::Result<()> {
        let added = self.added.swap(0, Ordering::Relaxed);
        let size = self.with_ledger(|ledger| {
            for (group, counts) in counted {
                let totals = ledger.counters.entry(group).or_default();
                for (name, count) in counts {
                    let total = totals.entry(name).or_default();
                    *total = total.saturating_add(count);
                }
            }
            ledger.size = ledger.size.map(|size| size.saturating_add(added));
            ledger.size
        });
        // On a full disk the ledger cannot be written, and that is when eviction matters most.
        match size {
            Ok(Some(size)) if size <= self.limit => Ok(()),
            Err(error) if error.kind() == io::ErrorKind::TimedOut && added == 0 => Err(error),
            _ => self.evict(),
        }
    }

    pub(super) fn with_ledger<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> io::Result<T> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600);
        let mut file = options.open(self.root.join("counters"))?;
        lock_soon(&file)?;
        let mut old = Vec::new();
        file.read_to_end(&mut old)?;
        let mut ledger = serde_json::from_slice(&old).unwrap_or_default();
        let result = change(&mut ledger);
        let new = serde_json::to_vec(&ledger)?;
        file.write_all_at(&new, 0)?;
        if new.len() < old.len() {
            file.set_len(new.len() as u64)?;
        }
        // Closing would not do, if a forked child has the file too.
        file.unlock().map(|()| result)
    }
}

fn lock_soon(file: &File) -> io::Result<()> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(start.elapsed() / 4),
            result => return Ok(result?),
        }
    }
    let why = "a suspended fatcc holds the cache's statistics; resume it, or end it";
    Err(io::Error::new(io::ErrorKind::TimedOut, why))
}
