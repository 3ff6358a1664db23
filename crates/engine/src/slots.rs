//! Decides when one more process may run.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use std::time::Duration;

use jobserver::{Acquired, Client, FromEnvErrorKind, HelperThread};

use crate::digest::{Digest, Key};
use crate::lock::Lock;
use crate::memory::{Memory, Reserved};
use crate::system::locked;

/// How often a job that waits for memory looks whether another process has freed some.
const MEMORY_TICK: Duration = Duration::from_millis(100);

/// Whom this process shares the cores with.
pub enum SlotPool {
    /// Whatever else runs under this jobserver.
    Make(Client),
    /// All of the user's fatcc processes.
    Machine,
    /// Unknown others, who count on this process running one job at a time.
    Serial,
}

impl SlotPool {
    /// Looks for make's jobserver.
    ///
    /// # Safety
    /// Call it before the process opens any file: `MAKEFLAGS` may name descriptors that make has
    /// closed, and whose numbers would by then mean something else.
    #[allow(unsafe_code)]
    pub unsafe fn from_environment() -> Self {
        // SAFETY: the caller vouches that the descriptors, if they are open, were inherited.
        match unsafe { Client::from_env_ext(true) }.client {
            Ok(client) => Self::Make(client),
            Err(error) => match error.kind() {
                FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver => Self::Machine,
                _ => Self::Serial,
            },
        }
    }
}

pub(crate) struct Slots {
    pub memory: Memory,
    pool: SlotPool,
    limit: usize,
    cores: OnceLock<usize>,
    token_reader: OnceLock<Option<HelperThread>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: usize,
    reserved: Reserved,
    /// Once the system has killed a job that ran beside others.
    is_serial: bool,
    /// Waiters are served in order.
    queue: VecDeque<u64>,
    next_ticket: u64,
    /// From the jobserver. The first job runs on the token that make holds for this process.
    tokens: Vec<Acquired>,
    token_requested: bool,
    /// The jobs on other machines.
    away: usize,
    /// While they are all that runs, the jobserver has this process's own token.
    own_token_is_lent: bool,
    jobserver_is_broken: bool,
}

/// Stands for a job on another machine.
pub(crate) struct Away<'a>(&'a Arc<Slots>);

/// Permission to run one process.
pub(crate) struct Permit {
    slots: Arc<Slots>,
    core: Option<Lock>,
    /// The job's expected peak, and the shares of the memory for that.
    memory: (u64, Vec<Lock>),
}

impl Slots {
    pub fn new(pool: SlotPool, limit: Option<NonZero<usize>>, memory: Memory) -> Self {
        let limit = match pool {
            SlotPool::Serial => 1,
            _ => limit.map_or(usize::MAX, NonZero::get),
        };
        let (cores, token_reader, shared) = Default::default();
        Self { memory, pool, limit, cores, token_reader, shared }
    }

    pub fn cores(&self) -> usize {
        *self.cores.get_or_init(|| std::thread::available_parallelism().map_or(1, NonZero::get))
    }

    /// From now on one job runs at a time. Says whether more could run before.
    pub fn make_serial(&self) -> bool {
        locked(&self.shared.state).is_serial = true;
        self.limit > 1
    }

    /// `peak` is the memory that the job is expected to take.
    pub fn acquire(self: &Arc<Self>, peak: u64) -> Permit {
        let mut state = locked(&self.shared.state);
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.queue.push_back(ticket);
        let shares = loop {
            let (is_next, is_only_job) = (state.queue.front() == Some(&ticket), state.running == 0);
            let shares = is_next.then(|| self.memory.claim(peak, &mut state.reserved, is_only_job));
            let patience = if matches!(shares, Some(None)) { MEMORY_TICK } else { Duration::MAX };
            if let Some(shares) = shares.flatten().filter(|_| self.may_start(&mut state)) {
                break shares;
            }
            state = self
                .shared
                .changed
                .wait_timeout(state, patience)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        };
        state.reserved.bytes += peak;
        state.running += 1;
        let mut core = None;
        if let SlotPool::Machine = self.pool {
            drop(state);
            core = Some(self.take_core());
            state = locked(&self.shared.state);
        }
        state.queue.pop_front();
        self.shared.changed.notify_all();
        Permit { slots: Arc::clone(self), core, memory: (peak, shares) }
    }

    pub fn away(self: &Arc<Self>) -> Away<'_> {
        let mut state = locked(&self.shared.state);
        state.away += 1;
        self.lend_if_idle(&mut state);
        Away(self)
    }

    fn lend_if_idle(&self, state: &mut State) {
        if let SlotPool::Make(client) = &self.pool
            && state.away > 0
            && state.running + state.queue.len() == 0
            && !state.own_token_is_lent
            && !state.jobserver_is_broken
            && self.token_reader(client).is_some()
        {
            state.own_token_is_lent = client.release_raw().is_ok();
        }
    }

    fn may_start(&self, state: &mut State) -> bool {
        if state.running >= if state.is_serial { 1 } else { self.limit } {
            return false;
        }
        let SlotPool::Make(client) = &self.pool else { return true };
        if state.running <= state.tokens.len() && !state.own_token_is_lent {
            return true;
        }
        if !std::mem::replace(&mut state.token_requested, true) {
            self.token_reader(client).inspect(|reader| reader.request_token());
        }
        false
    }

    fn token_reader(&self, client: &Client) -> Option<&HelperThread> {
        let shared = Arc::clone(&self.shared);
        let receive = move |token: std::io::Result<Acquired>| {
            let mut state = locked(&shared.state);
            // After an error no more are requested, and the jobs share the tokens at hand.
            state.token_requested = token.is_err();
            state.jobserver_is_broken = token.is_err();
            // It may answer a request from before the loan, and is then not needed.
            let is_repaid = state.own_token_is_lent && (token.is_err() || !state.queue.is_empty());
            state.own_token_is_lent &= !is_repaid;
            match token {
                Ok(token) if is_repaid => token.drop_without_releasing(),
                token => state.tokens.extend(token),
            }
            shared.return_spare_tokens(state);
        };
        self.token_reader.get_or_init(|| client.clone().into_helper_thread(receive).ok()).as_ref()
    }

    fn core_locks(&self) -> impl Iterator<Item = Digest> {
        (0..self.cores()).map(|core| Key::new("core").text(core.to_string()).finish())
    }

    fn take_core(&self) -> Lock {
        let cores: Vec<_> = self.core_locks().collect();
        cores.iter().find_map(|&core| Lock::try_take(core)).unwrap_or_else(|| {
            // One waiter watches all the cores and the rest watch that one, which keeps a
            // large machine with many waiters quiet.
            let _turn = Lock::take_any(&[Key::new("turn").text(cores.len().to_string()).finish()]);
            Lock::take_any(&cores)
        })
    }
}

impl Shared {
    fn return_spare_tokens(&self, mut state: MutexGuard<State>) {
        let needed = (state.running + state.queue.len().min(1)).saturating_sub(1);
        state.tokens.truncate(needed);
        self.changed.notify_all();
    }
}

impl Permit {
    /// Lets other commands have the core. The job still counts for this one, and for make.
    pub fn share_core(&mut self) {
        self.core = None;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.core = None;
        let mut state = locked(&self.slots.shared.state);
        state.running -= 1;
        state.reserved.bytes -= self.memory.0;
        self.memory.1.clear();
        self.slots.lend_if_idle(&mut state);
        self.slots.shared.return_spare_tokens(state);
    }
}

impl Drop for Away<'_> {
    fn drop(&mut self) {
        let mut state = locked(&self.0.shared.state);
        state.away -= 1;
        // make counts on getting the token back when this process ends.
        if state.away == 0 && state.own_token_is_lent {
            drop(state);
            self.0.acquire(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_token_is_lent_only_while_no_job_runs_here() {
        let client = Client::new(0).unwrap();
        let slots = Arc::new(Slots::new(SlotPool::Make(client.clone()), None, Memory::new(None)));
        let (permit, away) = (slots.acquire(0), slots.away());
        assert_eq!(client.available().unwrap(), 0);
        drop(permit);
        assert_eq!(client.available().unwrap(), 1);
        drop(away);
        assert_eq!(client.available().unwrap(), 0);
    }
}
