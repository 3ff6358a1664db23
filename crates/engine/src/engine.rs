use std::io;
use std::num::NonZero;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use crate::cache::Cache;
use crate::digest::Digest;
use crate::job::{Finished, Job};
use crate::lock::Lock;
use crate::remote::{Connection, Remote, Server};
use crate::scratch::Scratch;
use crate::signals::{HeldSlot, halt_if_interrupted};
use crate::slots::{Permit, Sharing, Slots};
use crate::stamp::Epoch;
use crate::store::{Counters, Store};
use crate::trace::Trace;

pub struct Options {
    /// Without a store, the reason why there is none.
    pub store: Result<Store, String>,
    /// It is used only beside a store.
    pub server: Option<Arc<dyn Server>>,
    pub sharing: Sharing,
    pub job_limit: Option<NonZero<usize>>,
    pub trace: Option<PathBuf>,
}

/// The resources of one command. Make a new one for each: it takes the files that it has checked
/// to stay as they are.
pub struct Engine {
    cache: Cache,
    connection: Option<Connection>,
    epoch: Arc<Epoch>,
    slots: Slots,
    scratch: Scratch,
    counters: Mutex<Counters>,
    trace: Option<Trace>,
}

/// The right to run one process at a time.
pub struct Slot<'a> {
    engine: &'a Engine,
    // Fields drop in order: the token goes back before a signal may end the process.
    _permit: Permit<'a>,
    _held: HeldSlot,
}

impl Engine {
    pub fn new(options: Options) -> Self {
        let epoch = Arc::new(Epoch::now());
        Self {
            connection: options.server.filter(|_| options.store.is_ok()).map(Connection::new),
            cache: Cache::new(options.store, Arc::clone(&epoch)),
            epoch,
            slots: Slots::new(options.sharing, options.job_limit),
            scratch: Scratch::default(),
            counters: Mutex::default(),
            trace: options.trace.map(Trace::new),
        }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn remote(&self) -> Option<Remote<'_>> {
        self.connection.as_ref().map(|connection| Remote { engine: self, connection })
    }

    /// Stands for a job that runs on another machine, which a signal gives time to be cancelled.
    pub(crate) fn away(&self) -> impl Sized + '_ {
        (self.slots.away(), HeldSlot::new())
    }

    pub fn epoch(&self) -> &Epoch {
        &self.epoch
    }

    pub fn cores(&self) -> usize {
        self.slots.cores()
    }

    /// Whether a jobserver shows that this is one command of many.
    pub fn is_in_parallel_build(&self) -> bool {
        self.slots.has_jobserver()
    }

    /// A new, empty, private folder that lasts as long as the engine.
    pub fn scratch_folder(&self) -> io::Result<PathBuf> {
        self.scratch.new_folder()
    }

    /// Waits for a slot.
    pub fn slot(&self) -> Slot<'_> {
        self.epoch.settle();
        Slot { engine: self, _permit: self.slots.acquire(), _held: HeldSlot::new() }
    }

    /// Waits for a slot, runs the job in it and collects what it prints.
    pub fn run(&self, job: &Job) -> io::Result<Finished> {
        self.slot().run(job)
    }

    /// Calls `first`, and if a core is idle, meanwhile starts `next`, which must do nothing until
    /// its standard input ends. That takes a short job's start-up off a chain's time.
    pub fn with_head_start<T>(
        &self,
        next: Job,
        first: impl FnOnce() -> T,
    ) -> (T, Option<Finished>) {
        let Some(Ok((gate, pipe))) = self.slots.has_two_idle_cores().then(Lock::gate) else {
            return (first(), None);
        };
        let next = Job { stdin: Some(format!("/dev/fd/{}", pipe.as_raw_fd()).into()), ..next };
        std::thread::scope(|scope| {
            let run = || self.span("job", || next.name.clone(), || next.capture());
            let waiting = std::thread::Builder::new().spawn_scoped(scope, run);
            let result = first();
            drop(gate);
            (result, waiting.ok().and_then(|thread| thread.join().ok()?.ok()))
        })
    }

    /// Like [`run`](Self::run), but the job has this process's streams.
    pub fn run_attached(&self, job: &Job) -> io::Result<ExitStatus> {
        let _slot = self.slot();
        self.span("job", || job.name.clone(), || job.attach())
    }

    /// Counts one event for the statistics.
    pub fn count(&self, group: &str, name: &str) {
        *locked(&self.counters).entry(group.into()).or_default().entry(name.into()).or_default() +=
            1;
    }

    /// Shows `work` in the timeline.
    pub fn span<R>(
        &self,
        category: &'static str,
        name: impl FnOnce() -> String,
        work: impl FnOnce() -> R,
    ) -> R {
        let Some(trace) = &self.trace else { return work() };
        let start = SystemTime::now();
        let result = work();
        trace.add(category, name(), start);
        result
    }

    /// Saves the statistics and the timeline, and keeps the cache within its limit. Only a
    /// timeline that cannot be written is an error.
    pub fn finish(self, command_name: &str) -> io::Result<()> {
        halt_if_interrupted();
        if let Some(store) = self.cache.store() {
            let _ = store.settle_accounts(std::mem::take(&mut locked(&self.counters)));
        }
        self.trace.map_or(Ok(()), |trace| trace.save(command_name))
    }
}

impl<'a> Slot<'a> {
    /// Takes a lock under which further slots may be needed. Those who wait for the lock may hold all
    /// of make's other tokens, so this process keeps its own meanwhile.
    pub fn try_lock(&self, name: Digest) -> Option<impl Sized + use<'a>> {
        Lock::try_take(name).map(|lock| (lock, self.engine.slots.awaited()))
    }

    pub fn run(&self, job: &Job) -> io::Result<Finished> {
        self.engine.span("job", || job.name.clone(), || job.capture())
    }
}

/// A panic in one thread ends the process; until then the others may go on with the data.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Raises the limit on open files as far as it goes, for work that keeps many inputs open.
pub fn allow_many_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}
