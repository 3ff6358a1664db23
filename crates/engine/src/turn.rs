//! Work that runs side by side, but counts in an order: once one fails, the later ones are not needed.

use std::sync::{Arc, Mutex, OnceLock};

use rustix::process::{Pid, Signal, kill_process};

use crate::system::locked;

/// One place in such an order. The default has nothing before it.
#[derive(Default)]
pub struct Turn {
    previous_has_started: Option<Arc<OnceLock<()>>>,
    has_started: Arc<OnceLock<()>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_cancelled: bool,
    running: Vec<Pid>,
}

/// While this lasts, cancelling the turn kills a process.
pub struct Running<'a>(&'a Turn, Option<Pid>);

impl Turn {
    pub fn series(count: usize) -> Vec<Self> {
        let mut previous = None;
        let next = |_| {
            let has_started = Arc::default();
            let previous_has_started = previous.replace(Arc::clone(&has_started));
            Self { previous_has_started, has_started, state: Mutex::default() }
        };
        (0..count).map(next).collect()
    }

    /// Calls `take_slot` once the turn before has had a slot, or has passed.
    pub fn start<T>(&self, take_slot: impl FnOnce() -> T) -> T {
        self.previous_has_started.as_deref().map(OnceLock::wait);
        let slot = take_slot();
        self.pass();
        slot
    }

    /// Lets the next one start without waiting for this one.
    pub fn pass(&self) {
        let _ = self.has_started.set(());
    }

    pub fn cancel(&self) {
        let mut state = locked(&self.state);
        state.is_cancelled = true;
        state.running.iter().for_each(|&pid| _ = kill_process(pid, Signal::KILL));
    }

    pub fn is_cancelled(&self) -> bool {
        locked(&self.state).is_cancelled
    }

    pub fn running(&self, pid: i32) -> Running<'_> {
        let pid = Pid::from_raw(pid);
        locked(&self.state).running.extend(pid);
        if self.is_cancelled() {
            self.cancel();
        }
        Running(self, pid)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        locked(&self.0.state).running.retain(|&pid| Some(pid) != self.1);
    }
}
