//! Small calls on the system that several modules share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A panic in one thread ends the process; until then the others may go on with the data.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Raises the limit on open files as far as it goes, for work that keeps many inputs open.
pub fn allow_many_open_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}
