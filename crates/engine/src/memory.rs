//! Keeps jobs from running side by side if together they would not fit into memory.
//!
//! The memory is divided into shares, which are locks between all of the user's processes. A job
//! takes as many as it needed last time. A command's only job never waits: clang would run it too.

use crate::digest::Key;
use crate::limits;
use crate::lock::Lock;

const SHARES: u64 = 64;

pub(crate) struct Memory {
    /// The user's, if there is one.
    limit: Option<u64>,
}

/// What one command's running jobs are expected to take.
#[derive(Default)]
pub(crate) struct Reserved {
    pub bytes: u64,
    /// What was free before they started.
    available: u64,
}

impl Memory {
    pub fn new(limit: Option<u64>) -> Self {
        Self { limit }
    }

    /// An eighth is left to the snapshots.
    fn total(&self) -> u64 {
        self.limit.unwrap_or_else(|| limits::memory() / 8 * 7)
    }

    fn shares_for(&self, bytes: u64) -> usize {
        (bytes as f64 / self.total() as f64 * SHARES as f64).round().min(SHARES as f64) as usize
    }

    /// The locks to hold while a job with this peak runs. `None` if it has to wait.
    pub fn claim(
        &self,
        peak: u64,
        reserved: &mut Reserved,
        is_only_job: bool,
    ) -> Option<Vec<Lock>> {
        if peak == 0 {
            return Some(Vec::new());
        }
        if reserved.bytes == 0 {
            reserved.available = limits::available_memory().min(self.total());
        }
        let (wanted, total) = (self.shares_for(peak), self.total().to_string());
        let names = (0..SHARES)
            .map(|share| Key::new("memory").text(&total).text(share.to_string()).finish());
        let shares: Vec<Lock> = names.filter_map(Lock::try_take).take(wanted).collect();
        (is_only_job || shares.len() == wanted && reserved.bytes + peak <= reserved.available)
            .then_some(shares)
    }

    /// `peak`, or 0 if that is too small to matter.
    pub fn worth_noting(&self, peak: u64) -> u64 {
        if self.shares_for(peak) == 0 { 0 } else { peak }
    }
}
