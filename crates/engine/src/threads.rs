//! Threads for chains of jobs. They spend their time waiting for slots and processes.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{Builder, available_parallelism};

use crate::limits;

/// A thread has about this many files open while its job runs.
const FILES_PER_THREAD: u64 = 24;

/// How many more this process may start. A command on each core must leave most of the user's
/// processes to the compilers.
static SPARE: LazyLock<AtomicU64> = LazyLock::new(|| {
    let cores = available_parallelism().map_or(1, NonZero::get) as u64;
    (limits::tasks() / (4 * cores)).min(limits::open_files() / FILES_PER_THREAD).into()
});

/// Stands for one thread, until it is dropped.
struct Claim;

impl Claim {
    fn new() -> Option<Self> {
        SPARE.fetch_update(SeqCst, SeqCst, |spare| spare.checked_sub(1)).ok().map(|_| Self)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        SPARE.fetch_add(1, SeqCst);
    }
}

/// Calls `work` for all items at once. The results are in the items' order.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let mut results = Vec::with_capacity(items.len());
    in_order(items, items.len(), work, |_, result| results.push(result));
    results
}

/// Calls `work` for up to `at_once` items at a time, and `finish` for each in order, on this thread.
pub fn in_order<'i, T: Sync, R: Send>(
    items: &'i [T],
    at_once: usize,
    work: impl Fn(&T) -> R + Sync,
    mut finish: impl FnMut(&'i T, R),
) {
    let work = &work;
    std::thread::scope(|scope| {
        let spawn = |item| {
            let claim = (at_once > 1).then(Claim::new)??;
            Builder::new().spawn_scoped(scope, move || (work(item), drop(claim)).0).ok()
        };
        let mut started = VecDeque::new();
        for (index, item) in items.iter().enumerate() {
            let next = items.iter().take(index + at_once).skip(index + started.len());
            started.extend(next.map_while(spawn));
            // Without a thread, by choice or because there is none to spare, the work is done here.
            let result = match started.pop_front() {
                Some(thread) => {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                }
                None => work(item),
            };
            finish(item, result);
        }
    });
}
