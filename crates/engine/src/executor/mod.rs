//! The one door for all work: key, look up, ask the remote, take a slot, lock, run, store, record.

mod lane;
mod nearest;
mod portable;
mod shared;
mod work;

use std::collections::HashSet;
use std::io;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

pub use self::lane::Lane;
pub use self::portable::Portable;
pub use self::work::{Plainly, Recipe, Work};
use crate::action::Action;
use crate::cache::Cache;
use crate::digest::Digest;
use crate::journal::{Journal, Listener};
use crate::memory::Memory;
use crate::outcome::Outcome;
use crate::records::CommandRecord;
use crate::remote::{Remote, RemoteMode, Server};
use crate::scratch::Scratch;
use crate::signals::halt_if_interrupted;
use crate::slots::{SlotPool, Slots};
use crate::stamp::Epoch;
use crate::store::Store;

pub struct Options {
    /// Without a store, the reason why there is none.
    pub store: Result<Store, String>,
    /// It is used only beside a store.
    pub server: Option<Arc<dyn Server>>,
    pub pool: SlotPool,
    pub job_limit: Option<NonZero<usize>>,
    /// What jobs may take together. `None` leaves it to the size of the memory.
    pub memory_limit: Option<u64>,
    pub listener: Arc<dyn Listener>,
    pub trace: Option<PathBuf>,
}

/// Runs the actions of one command. Make a new one for each: it takes the files that it has checked
/// to stay as they are.
pub struct Executor {
    pub journal: Journal,
    cache: Arc<Cache>,
    remote: Option<Remote>,
    slots: Arc<Slots>,
    scratch: Arc<Scratch>,
    /// The keys of the actions that this command has begun to make.
    begun: Mutex<HashSet<Digest>>,
    start: SystemTime,
}

impl Executor {
    pub fn new(options: Options) -> Self {
        let server = options.server.filter(|_| options.store.is_ok());
        let (cache, scratch) = (Arc::new(Cache::new(options.store)), Arc::<Scratch>::default());
        Self {
            journal: Journal::new(options.listener, options.trace),
            remote: server.map(|server| Remote::new(server, cache.clone(), scratch.clone())),
            slots: Arc::new(Slots::new(
                options.pool,
                options.job_limit,
                Memory::new(options.memory_limit),
            )),
            cache,
            scratch,
            begun: Mutex::default(),
            start: SystemTime::now(),
        }
    }

    /// The outcome of an action whose commands run as they stand.
    pub fn run(&self, action: &Action) -> io::Result<Outcome> {
        self.run_by(action, &Plainly)
    }

    pub fn run_by(&self, action: &Action, recipe: &dyn Recipe) -> io::Result<Outcome> {
        Lane::new(self).run(action, recipe)
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn has_cache(&self) -> bool {
        self.cache.store().is_some()
    }

    pub fn remote(&self) -> Option<&Remote> {
        self.remote.as_ref()
    }

    pub fn has_workers(&self) -> bool {
        self.remote().is_some_and(|remote| remote.mode() == RemoteMode::Execute)
    }

    pub fn epoch(&self) -> &Epoch {
        self.cache.epoch()
    }

    pub fn cores(&self) -> usize {
        self.slots.cores()
    }

    /// A new, empty, private folder that lasts as long as the executor.
    pub fn scratch_folder(&self) -> io::Result<PathBuf> {
        self.scratch.new_folder()
    }

    /// Adds the command, which has ended, to those that a report can show.
    pub fn log(&self, command_name: &str) {
        let Some(store) = self.cache.store() else { return };
        let _ = store.log(&CommandRecord {
            name: command_name.into(),
            folder: std::env::current_dir().unwrap_or_default().display().to_string(),
            start: self.start,
            wall: self.start.elapsed().unwrap_or_default(),
            cores: self.cores(),
            events: self.journal.take_events(),
        });
    }

    /// Saves the statistics and the timeline, and keeps the cache within its limit. Only a
    /// timeline that cannot be written is an error.
    pub fn finish(self, command_name: &str) -> io::Result<()> {
        halt_if_interrupted();
        if let Some(store) = self.cache.store() {
            let _ = store.settle_accounts(self.journal.take_counters());
        }
        self.journal.save_trace(command_name)
    }
}
