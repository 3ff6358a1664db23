//! Threads for chains of jobs. They spend their time waiting for slots and processes.

use std::collections::VecDeque;
use std::thread::{Builder, ScopedJoinHandle};

/// Calls `work` for all items at once. The results are in the items' order.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let mut results = Vec::with_capacity(items.len());
    in_order(items, items.len(), work, |_, result| results.push(result));
    results
}

/// Calls `work` for up to `at_once` items at a time, and `finish` for each in order, on this thread.
pub fn in_order<T: Sync, R: Send>(
    items: &[T],
    at_once: usize,
    work: impl Fn(&T) -> R + Sync,
    mut finish: impl FnMut(&T, R),
) {
    let work = &work;
    std::thread::scope(|scope| {
        let mut started: VecDeque<Option<ScopedJoinHandle<R>>> = VecDeque::new();
        for (index, item) in items.iter().enumerate() {
            for next in
                items.iter().skip(index + started.len()).take(at_once.max(1) - started.len())
            {
                // Without a thread, by choice or because the system has none, the work is done here.
                started.push_back(
                    (at_once > 1)
                        .then(|| Builder::new().spawn_scoped(scope, move || work(next)).ok())
                        .flatten(),
                );
            }
            let result = match started.pop_front().flatten() {
                Some(thread) => {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                }
                None => work(item),
            };
            finish(item, result);
        }
    });
}
