//! The remote's part in an action: fetching its result, storing that, or running it on a worker.

use std::fs::File;
use std::sync::Arc;

use super::lane::Lane;
use super::work::{Recipe, Work};
use crate::action::{Action, Command, FileId, Reach};
use crate::cache::Entry;
use crate::journal::statistics;
use crate::outcome::{Outcome, Printed};
use crate::remote::{Blob, NoResult, Order, Remote, RemoteMode, Roots};
use crate::signals::HeldSlot;

/// With fewer bytes of input, the way to a worker and back takes about as long as the job.
const SMALLEST_JOB: u64 = 32 << 10;

/// An action whose result does not depend on where some folders are.
pub trait Portable {
    fn roots(&self) -> &Roots;

    /// The action's commands, with numbers for the roots.
    fn commands(&self) -> &[Command];

    /// `None` if the result names a root after all.
    fn for_any_folder(&self, entry: &Entry<Printed>) -> Option<Entry<Printed>>;

    fn for_this_folder(&self, entry: Entry<Printed>) -> Result<Entry<Printed>, NoResult>;
}

pub(super) fn fetch(lane: &Lane, action: &Action, recipe: &dyn Recipe) -> Option<Entry<Printed>> {
    ask(lane, action, RemoteMode::Read, ["hit", "miss"], |remote| {
        lane.release_slot();
        let exactly = || remote.get(action.key(), &Roots::default());
        let Some(portable) = recipe.portable() else { return exactly() };
        let found = remote.get(action.key_with(portable.commands()), portable.roots());
        match found.and_then(|entry| portable.for_this_folder(entry)) {
            Err(miss @ NoResult::Miss(_)) => exactly().map_err(|_| miss),
            result => result,
        }
    })
}

pub(super) fn share(lane: &Lane, action: &Action, recipe: &dyn Recipe, outcome: &Outcome) {
    ask(lane, action, RemoteMode::Write, ["stored", "not stored"], |remote| {
        lane.release_slot();
        let entry = outcome.entry();
        if let Some(portable) = recipe.portable() {
            if let Some(entry) = portable.for_any_folder(&entry) {
                return remote.put(action.key_with(portable.commands()), portable.roots(), &entry);
            }
            lane.executor
                .journal
                .explain(&action.label, "remote: for this folder only, which it names");
        }
        remote.put(action.key(), &Roots::default(), &entry)
    });
}

/// Says whether a worker has written the output. A job that fails or prints anything is left to be
/// run here, for its messages.
pub(super) fn execute(work: &Work) -> bool {
    let Work { lane, action, .. } = work;
    let ran = ask(lane, action, RemoteMode::Execute, ["job run", "job kept here"], |remote| {
        let kept = |error: std::io::Error| NoResult::Miss(error.to_string());
        let (mut inputs, mut weight) = (Vec::new(), 0);
        for input in (0..action.inputs.len()).map(FileId::Input) {
            let file = File::open(work.path(input)).map_err(kept)?;
            weight += file.metadata().map_err(kept)?.len();
            inputs.push((input.file_name(), Blob::File(Arc::new(file))));
        }
        if weight < SMALLEST_JOB {
            return Err(NoResult::Miss("it is too small to gain".into()));
        }
        let job = Order::job(action, inputs, weight).map_err(kept)?;
        lane.turn.pass();
        lane.release_slot();
        // Meanwhile others may use this process's slot, and a signal gives time to cancel the job.
        let _away = (lane.executor.slots.away(), HeldSlot::new());
        remote.execute(&job, &work.path(FileId::Output(0)))
    });
    ran.is_some()
}

/// Makes a request if the user allows that, and counts and explains the outcome under these names.
fn ask<T>(
    lane: &Lane,
    action: &Action,
    mode: RemoteMode,
    [success, miss]: [&str; 2],
    request: impl FnOnce(&Remote) -> Result<T, NoResult>,
) -> Option<T> {
    let remote = lane.executor.remote();
    let remote = remote.filter(|remote| action.reach >= Reach::Shared && remote.mode() >= mode)?;
    let (journal, label) = (&lane.executor.journal, &action.label);
    let name = format!("{label}: remote {}", format!("{mode:?}").to_lowercase());
    let outcome = journal.span("remote", name, || request(remote));
    let (name, why) = match &outcome {
        Ok(_) => (success, None),
        Err(NoResult::Miss(why)) => (miss, Some(why)),
        Err(NoResult::Fault(why)) => ("fault", Some(why)),
        Err(NoResult::Resting(why)) => ("not asked after a fault", Some(why)),
    };
    journal.count(statistics::REMOTE, name);
    let why = why.map(|why| format!(": {why}")).unwrap_or_default();
    journal.explain(label, format_args!("remote: {name}{why}"));
    outcome.ok()
}
