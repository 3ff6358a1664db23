//! Small calls on the system that several modules share.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic in one thread ends the process; until then the others may go on with the data.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}
