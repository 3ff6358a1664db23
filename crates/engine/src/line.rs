//! The order in which jobs get slots, across processes: the longest first, so that a build does not
//! end with one core at work. A process announces the rank of the job that it has waiting by a lock.

use std::time::Duration;

use crate::digest::{Digest, Key};
use crate::lock::Lock;

/// Shorter jobs keep their order.
const SHORTEST: Duration = Duration::from_secs(2);
/// Each rank is this many times as long as the one before.
const STEP: f64 = 1.25;
const HIGHEST: u8 = 24;

/// How long a job took when it last ran. 0 if that is short, or not known.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub(crate) struct Rank(u8);

impl Rank {
    pub fn lowered(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn of(time: Duration) -> Self {
        Self(((time.div_duration_f64(SHORTEST).log(STEP) + 1.0) as u8).min(HIGHEST))
    }
}

/// Those who wait for the same slots.
pub(crate) struct Line(pub Digest);

impl Line {
    /// `None` if another process has a job of this rank waiting.
    pub fn announce(&self, rank: Rank) -> Option<Lock> {
        Lock::try_take(self.name(rank))
    }

    /// The lock of a longer job that waits, if there is one.
    pub fn longer_than(&self, Rank(rank): Rank) -> Option<Digest> {
        (rank + 1..=HIGHEST).map(|higher| self.name(Rank(higher))).find(|&name| Lock::is_held(name))
    }

    pub fn is_empty(&self) -> bool {
        !Lock::is_held(self.name(Rank(0))) && self.longer_than(Rank(0)).is_none()
    }

    pub fn name(&self, Rank(rank): Rank) -> Digest {
        Key::new("rank").digest(self.0).bytes(&[rank]).finish()
    }
}
