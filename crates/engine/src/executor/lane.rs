//! One thread's way through the executor. The actions that an action expands into share its slot.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use super::work::{Recipe, Work};
use super::{Executor, nearest, shared};
use crate::action::{Action, Label, Reach};
use crate::cache::Entry;
use crate::digest::{Digest, Key};
use crate::journal::statistics;
use crate::line::Rank;
use crate::lock::Lock;
use crate::miss::Miss;
use crate::outcome::{Outcome, Printed};
use crate::process::Usage;
use crate::recorder::Unrecordable;
use crate::records::{JobName, Share, topics};
use crate::signals::HeldSlot;
use crate::slots::Permit;
use crate::system::locked;
use crate::turn::Turn;

/// How long to wait for an equal job of another command, which may be blocked, before running it as well.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Lane<'a> {
    pub executor: &'a Executor,
    pub turn: &'a Turn,
    /// A tuple drops in order: the token goes back before a signal may end the process.
    slot: RefCell<Option<(Permit, HeldSlot)>>,
    /// Since the last job that was recorded.
    waited: Cell<Duration>,
    worth: Cell<Duration>,
    /// While an action is being made.
    costs: Cell<Option<Costs>>,
}

/// What an action has taken: when it last ran, and so far this time.
#[derive(Clone, Copy, Default)]
struct Costs {
    expected_peak: u64,
    rank: Rank,
    peak: u64,
    time: Duration,
}

impl<'a> Lane<'a> {
    pub fn new(executor: &'a Executor) -> Self {
        static NEVER_CANCELLED: LazyLock<Turn> = LazyLock::new(Turn::default);
        Self::in_turn(executor, &NEVER_CANCELLED)
    }

    pub fn in_turn(executor: &'a Executor, turn: &'a Turn) -> Self {
        Self {
            executor,
            turn,
            slot: RefCell::default(),
            waited: Cell::default(),
            worth: Cell::default(),
            costs: Cell::default(),
        }
    }

    /// Of equal actions in flight, in any of the user's processes, only one runs.
    pub fn run(&self, action: &Action, recipe: &dyn Recipe) -> io::Result<Outcome> {
        let worth = self.worth();
        let mut outcome = match action.reach {
            Reach::Uncached => Work::new(self, action)?.make(recipe)?,
            _ => self.find_or_make(action, recipe)?,
        };
        // Such actions are fatcc's own preparations, which no result has to pay for again.
        if action.reach == Reach::Local {
            self.worth.set(worth);
        }
        Work::name_files(action, &mut outcome.printed.messages);
        Ok(outcome)
    }

    /// The stored outcome, if there is one. Nothing is counted.
    pub fn peek(&self, action: &Action, recipe: &dyn Recipe) -> Option<Outcome> {
        self.look_up(&action.label, action.key(), recipe).ok()
    }

    fn find_or_make(&self, action: &Action, recipe: &dyn Recipe) -> io::Result<Outcome> {
        let (label, key) = (&action.label, action.key());
        let miss = match self.look_up(label, key, recipe) {
            Ok(outcome) => return Ok(self.hit(action, outcome)),
            Err(miss) => miss,
        };
        let is_outermost = action.reach >= Reach::Shared && self.costs.get().is_none();
        let outcome = self.fetch_or_make(action, recipe, miss, is_outermost)?;
        if is_outermost && outcome.status.success() {
            nearest::remember(&self.executor.cache, action);
        }
        Ok(outcome)
    }

    fn fetch_or_make(
        &self,
        action: &Action,
        recipe: &dyn Recipe,
        miss: Miss,
        is_outermost: bool,
    ) -> io::Result<Outcome> {
        let (label, key, portable) = (&action.label, action.key(), recipe.portable());
        if let Some(entry) = portable.as_ref().and_then(|portable| portable.look_up(self.executor))
        {
            return Ok(self.hit(action, self.store(label, key, entry.into())));
        }
        if let Some(entry) = shared::fetch(self, action, portable.as_deref()) {
            self.count_miss(label, &miss);
            self.save(label, entry.value.cost);
            return Ok(self.store(label, key, entry.into()));
        }
        let miss = match miss {
            Miss::Unknown if is_outermost => {
                Miss::Because(nearest::difference(&self.executor.cache, action))
            }
            miss => miss,
        };
        self.minding_costs(label, || self.make_once(action, recipe, &miss, is_outermost))
    }

    /// Has `make` wait for its slot by the memory and the time that it took last time.
    fn minding_costs(
        &self,
        label: &Label,
        make: impl Fn() -> io::Result<Outcome>,
    ) -> io::Result<Outcome> {
        if self.costs.get().is_some() {
            return make();
        }
        let (Executor { cache, slots, journal, .. }, folder) =
            (self.executor, std::env::current_dir());
        let name =
            Key::new("peak").text(folder.unwrap_or_default()).text(label.to_string()).finish();
        let (expected_peak, rank) = cache.get(name).map(|entry| entry.value).unwrap_or_default();
        self.costs.set(Some(Costs { expected_peak, rank, ..Costs::default() }));
        let mut outcome = make();
        let was_killed =
            outcome.as_ref().is_ok_and(|outcome| outcome.status.signal() == Some(libc::SIGKILL));
        if was_killed && !self.turn.is_cancelled() && slots.make_serial() {
            journal.explain(
                label,
                "killed, as when memory runs out: from now on one job runs at a time",
            );
            self.release_slot();
            outcome = make();
        }
        let Costs { peak, time, .. } = self.costs.take().unwrap_or_default();
        // A job that had less to do this time may have more again.
        let costs = (
            slots.memory.worth_noting(peak.max(expected_peak / 8 * 7)),
            Rank::of(time).max(rank.lowered()),
        );
        if costs != (expected_peak, rank) {
            let _ = cache.put(name, &mut Entry::of(costs, Vec::new()));
        }
        outcome
    }

    fn make_once(
        &self,
        action: &Action,
        recipe: &dyn Recipe,
        miss: &Miss,
        is_outermost: bool,
    ) -> io::Result<Outcome> {
        let (label, key) = (&action.label, action.key());
        let _lock = self.lock(key)?;
        if let Ok(outcome) = self.look_up(label, key, recipe) {
            return Ok(self.hit(action, outcome));
        }
        locked(&self.executor.begun).insert(key);
        self.count_miss(label, miss);
        if is_outermost {
            self.executor.journal.note_quietly(&label.subject, topics::MISS, miss);
        }
        let (worth, mut outcome) = (self.worth(), Work::new(self, action)?.make(recipe)?);
        outcome.printed.cost = self.worth().saturating_sub(worth);
        if !outcome.status.success() || !self.executor.has_cache() {
            return Ok(outcome);
        }
        if !action.tools.programs.is_empty() && !action.tools.are_unchanged(self) {
            outcome.unrecordable = Some(Unrecordable::changed("the toolchain".as_ref()));
        }
        if let Some(Unrecordable(why)) = &outcome.unrecordable {
            match action.reach {
                Reach::Local => {
                    self.executor.journal.explain(label, format_args!("not stored: {why}"))
                }
                _ => self.executor.journal.note(label, topics::NOT_STORED, why),
            }
            return Ok(outcome);
        }
        let outcome = self.store(label, key, outcome);
        shared::share(self, action, recipe.portable().as_deref(), &outcome.entry());
        Ok(outcome)
    }

    fn look_up(&self, label: &Label, key: Digest, recipe: &dyn Recipe) -> Result<Outcome, Miss> {
        let get = || self.executor.cache.get::<Printed>(key);
        let entry = self.executor.journal.span("cache", format_args!("{label}: look up"), get)?;
        let outcome = Outcome::from(entry);
        recipe.check(&outcome).map(|()| outcome)
    }

    fn store(&self, label: &Label, key: Digest, outcome: Outcome) -> Outcome {
        let (journal, mut entry) = (&self.executor.journal, outcome.entry());
        let put = || self.executor.cache.put(key, &mut entry);
        if let Err(error) = journal.span("cache", format_args!("{label}: store"), put) {
            journal.note(label, topics::NOT_STORED, error);
        }
        entry.into()
    }

    fn hit(&self, Action { label, reach, .. }: &Action, outcome: Outcome) -> Outcome {
        self.executor.journal.count(statistics::HITS, label.kind);
        self.executor.journal.explain(label, "hit");
        if *reach >= Reach::Shared {
            self.save(label, outcome.printed.cost);
        }
        outcome
    }

    fn count_miss(&self, label: &Label, miss: &Miss) {
        self.executor.journal.count(statistics::MISSES, label.kind);
        self.executor.journal.explain(label, format_args!("miss: {miss}"));
    }

    /// Records that work of the label's kind, which once took `cpu`, is not done again.
    pub fn save(&self, label: &Label, cpu: Duration) {
        self.executor.journal.add_saving(Share {
            subject: label.subject.clone(),
            name: label.kind.into(),
            cpu,
        });
        self.add_worth(cpu);
    }

    /// The CPU time of its jobs so far, and of those that it has been spared.
    pub fn worth(&self) -> Duration {
        self.worth.get()
    }

    /// For what a helper or a worker has done for it.
    pub fn add_worth(&self, cpu: Duration) {
        self.worth.update(|worth| worth.saturating_add(cpu));
    }

    /// The slot comes first: a process that held the lock while it queued for a slot would keep
    /// others, which have one to spare, from doing the work.
    fn lock(&self, key: Digest) -> io::Result<Option<Lock>> {
        let Some(store) = self.executor.cache.store() else { return Ok(None) };
        let name = Key::new("equal jobs").text(store.root()).digest(store.own_key(key)).finish();
        self.take_slot()?;
        Ok(Lock::try_take(name).or_else(|| {
            self.release_slot();
            let deadline = Instant::now() + PATIENCE;
            let is_anothers = || !locked(&self.executor.begun).contains(&key);
            let gives_up =
                || self.turn.is_cancelled() || Instant::now() > deadline && is_anothers();
            self.waiting(|| Lock::take_any_unless(&[name], gives_up))
        }))
    }

    /// Waits for the right to run one process at a time, unless the lane has it.
    pub fn take_slot(&self) -> io::Result<()> {
        if self.slot.borrow().is_none() && !self.turn.is_cancelled() {
            self.executor.epoch().settle();
            let Costs { expected_peak, rank, .. } = self.costs.get().unwrap_or_default();
            let acquire = || self.executor.slots.acquire(expected_peak, rank);
            // A long job need not wait for the turns before it, and those after it wait in the line.
            let permit = self.waiting(|| {
                if rank > Rank::default() {
                    (self.turn.pass(), acquire()).1
                } else {
                    self.turn.start(acquire)
                }
            });
            self.slot.replace(Some((permit, HeldSlot::new())));
        }
        match self.turn.is_cancelled() {
            true => Err(io::Error::other("an earlier job has failed")),
            false => Ok(()),
        }
    }

    /// A lane with a slot that nobody is waiting for, if there is one, to take on part of this one's work.
    pub fn helper(&self) -> Option<Lane<'a>> {
        let (helper, Costs { peak, .. }) =
            (Lane::new(self.executor), self.costs.get().unwrap_or_default());
        helper.slot.replace(Some((self.executor.slots.spare(peak)?, HeldSlot::new())));
        Some(helper)
    }

    /// For a process on the user's own streams. It may wait at a pipe for another command, which
    /// must then be able to run.
    pub fn share_core(&self) {
        self.slot.borrow_mut().iter_mut().for_each(|(permit, _)| permit.share_core());
    }

    /// For while the lane waits for something else.
    pub fn release_slot(&self) {
        self.slot.take();
    }

    fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = wait();
        self.waited.update(|waited| waited + start.elapsed());
        result
    }

    /// Records a job that ends now.
    pub fn record(&self, name: JobName, start: SystemTime, usage: Usage) {
        self.costs.update(|costs| {
            costs.map(|costs| Costs {
                peak: costs.peak.max(usage.memory),
                time: costs.time + usage.cpu,
                ..costs
            })
        });
        self.add_worth(usage.cpu);
        self.executor.journal.record(name, start, usage, self.waited.take());
    }
}
