//! Decides when one more process may run.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::num::NonZero;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use std::time::{Duration, Instant};

use jobserver::{Acquired, Client, FromEnvErrorKind, HelperThread};

use crate::digest::{Digest, Key};
use crate::line::{Line, Rank};
use crate::lock::Lock;
use crate::memory::{Memory, Reserved};
use crate::system::locked;

/// How often a job looks whether another process has freed memory, or has started its longer job.
const TICK: Duration = Duration::from_millis(50);

/// Each look at an announcement takes a place in its socket's queue, so it is made anew this often.
const RENEWAL: Duration = Duration::from_secs(1);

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
    /// The waiters: the longest first, and then in the order in which they came.
    queue: BTreeSet<(Reverse<Rank>, u64)>,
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

/// What a job has to wait for.
enum Obstacle {
    OwnJobs,
    Memory,
    Token,
    /// Of another command under the same make.
    LongerJob,
    /// Any one of these.
    Locks(Vec<Digest>),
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
    pub fn acquire(self: &Arc<Self>, peak: u64, rank: Rank) -> Permit {
        let mut state = locked(&self.shared.state);
        let ticket = (Reverse(rank), state.next_ticket);
        state.next_ticket += 1;
        state.queue.insert(ticket);
        let (mut announced, mut since) = (None, Instant::now());
        let permit = loop {
            if since.elapsed() >= RENEWAL {
                (announced, since) = (None, Instant::now());
            }
            let is_next = state.queue.first() == Some(&ticket);
            let obstacle =
                match is_next.then(|| self.try_start(&mut state, peak, rank, &mut announced)) {
                    Some(Ok(permit)) => break permit,
                    Some(Err(obstacle)) => obstacle,
                    None => Obstacle::OwnJobs,
                };
            if matches!(obstacle, Obstacle::OwnJobs | Obstacle::Memory) {
                announced = None;
            }
            let patience = match obstacle {
                Obstacle::Memory | Obstacle::LongerJob => TICK,
                Obstacle::Token => RENEWAL,
                _ => Duration::MAX,
            };
            state = match obstacle {
                Obstacle::Locks(names) => {
                    drop(state);
                    Lock::wait_for_release(&names);
                    locked(&self.shared.state)
                }
                _ => {
                    self.shared
                        .changed
                        .wait_timeout(state, patience)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
            };
        };
        state.queue.remove(&ticket);
        self.shared.changed.notify_all();
        permit
    }

    /// A slot that nobody is waiting for, if there is one.
    pub fn spare(self: &Arc<Self>, peak: u64) -> Option<Permit> {
        let mut state = locked(&self.shared.state);
        (state.queue.is_empty() && self.has_room(&state) && self.line().is_empty()).then_some(())?;
        let shares = self.memory.claim(peak, &mut state.reserved, false)?;
        let core = match &self.pool {
            SlotPool::Machine => Some(self.core_locks().find_map(Lock::try_take)?),
            SlotPool::Make(client) if state.needs_token() => {
                state.tokens.push(client.try_acquire().ok()??);
                None
            }
            _ => None,
        };
        Some(self.permit(&mut state, core, (peak, shares)))
    }

    /// `announced` tells the other processes of this job, once it has to wait for what they use too.
    fn try_start(
        self: &Arc<Self>,
        state: &mut State,
        peak: u64,
        rank: Rank,
        announced: &mut Option<Lock>,
    ) -> Result<Permit, Obstacle> {
        self.has_room(state).then_some(()).ok_or(Obstacle::OwnJobs)?;
        let shares = self
            .memory
            .claim(peak, &mut state.reserved, state.running == 0)
            .ok_or(Obstacle::Memory)?;
        if !matches!(self.pool, SlotPool::Machine) && state.running == 0 && !state.own_token_is_lent
        {
            return Ok(self.permit(state, None, (peak, shares)));
        }
        let line = self.line();
        *announced = announced.take().or_else(|| line.announce(rank));
        let longer = line.longer_than(rank);
        if let SlotPool::Make(client) = &self.pool {
            if longer.is_some() {
                state.tokens.truncate(state.running.saturating_sub(1));
                return Err(Obstacle::LongerJob);
            }
            if !state.needs_token() {
                return Ok(self.permit(state, None, (peak, shares)));
            }
            if !std::mem::replace(&mut state.token_requested, true) {
                self.token_reader(client).inspect(|reader| reader.request_token());
            }
            return Err(Obstacle::Token);
        }
        longer.map_or(Ok(()), |longer| Err(Obstacle::Locks(vec![longer])))?;
        // One waiter of each rank watches the cores and the rest watch that one, which keeps a large
        // machine with many waiters quiet.
        announced.as_ref().ok_or_else(|| Obstacle::Locks(vec![line.name(rank)]))?;
        let core = self
            .core_locks()
            .find_map(Lock::try_take)
            .ok_or_else(|| Obstacle::Locks(self.core_locks().collect()))?;
        Ok(self.permit(state, Some(core), (peak, shares)))
    }

    fn permit(
        self: &Arc<Self>,
        state: &mut State,
        core: Option<Lock>,
        memory: (u64, Vec<Lock>),
    ) -> Permit {
        state.reserved.bytes += memory.0;
        state.running += 1;
        Permit { slots: Arc::clone(self), core, memory }
    }

    fn has_room(&self, state: &State) -> bool {
        state.running < if state.is_serial { 1 } else { self.limit }
    }

    /// The commands of one run of make are in its process group.
    fn line(&self) -> Line {
        let group = || {
            std::fs::read("/proc/self/stat")
                .ok()?
                .rsplit(|&byte| byte == b')')
                .next()?
                .split(|&byte| byte == b' ')
                .nth(3)
                .map(<[u8]>::to_vec)
        };
        let build = matches!(self.pool, SlotPool::Make(_)).then(group).flatten();
        Line(
            Key::new("line")
                .text(self.cores().to_string())
                .bytes(&build.unwrap_or_default())
                .finish(),
        )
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
}

impl State {
    fn needs_token(&self) -> bool {
        self.running > self.tokens.len() || self.own_token_is_lent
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
            self.0.acquire(0, Rank::default());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_waiter_of_any_command_goes_first() {
        let client = Client::new(0).unwrap();
        let command =
            || Arc::new(Slots::new(SlotPool::Make(client.clone()), None, Memory::new(None)));
        let (commands, started) = ([command(), command()], Mutex::new(Vec::new()));
        // Each command's own token is in use.
        let _own = commands.each_ref().map(|slots| slots.acquire(0, Rank::default()));
        std::thread::scope(|scope| {
            for (number, seconds) in [(0, 60), (1, 5), (0, 20), (1, 0)] {
                let (slots, started) = (&commands[number], &started);
                let waiting = locked(&slots.shared.state).queue.len();
                scope.spawn(move || {
                    let _permit = slots.acquire(0, Rank::of(Duration::from_secs(seconds)));
                    locked(started).push(seconds);
                });
                while locked(&slots.shared.state).queue.len() == waiting {
                    std::thread::yield_now();
                }
            }
            client.release_raw().unwrap();
        });
        assert_eq!(*locked(&started), [60, 20, 5, 0]);
    }

    #[test]
    fn the_own_token_is_lent_only_while_no_job_runs_here() {
        let client = Client::new(0).unwrap();
        let slots = Arc::new(Slots::new(SlotPool::Make(client.clone()), None, Memory::new(None)));
        let (permit, away) = (slots.acquire(0, Rank::default()), slots.away());
        assert_eq!(client.available().unwrap(), 0);
        drop(permit);
        assert_eq!(client.available().unwrap(), 1);
        drop(away);
        assert_eq!(client.available().unwrap(), 0);
    }
}
