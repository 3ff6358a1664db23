//! The remote's part in an action: fetching its result, storing that, or running it on a worker.

use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use super::lane::Lane;
use super::portable::Portable;
use super::work::Work;
use crate::action::{Action, FileId, Reach};
use crate::cache::Entry;
use crate::journal::statistics;
use crate::outcome::Printed;
use crate::records::topics;
use crate::remote::{Blob, NoResult, Order, Remote, RemoteMode};
use crate::roots::Roots;
use crate::signals::HeldSlot;

/// With fewer bytes of input, the way to a worker and back takes about as long as the job.
const SMALLEST_JOB: u64 = 32 << 10;

pub(super) fn fetch(
    lane: &Lane,
    action: &Action,
    portable: Option<&(dyn Portable + 'static)>,
) -> Option<Entry<Printed>> {
    ask(lane, action, RemoteMode::Read, ["hit", "miss"], |remote| {
        lane.release_slot();
        let exactly = || remote.get(action.key(), &Roots::default());
        let Some(portable) = portable else { return exactly() };
        let names_folder = || NoResult::Miss("it names this folder".into());
        let found = remote.get(portable.key(), portable.roots());
        match found.and_then(|entry| portable.for_this_folder(entry).ok_or_else(names_folder)) {
            Err(miss @ NoResult::Miss(_)) => exactly().map_err(|_| miss),
            result => result,
        }
    })
}

/// Stores `entry` for other folders, and for other machines.
pub(super) fn share(
    lane: &Lane,
    action: &Action,
    portable: Option<&(dyn Portable + 'static)>,
    entry: &Entry<Printed>,
) {
    let for_any_folder =
        portable.and_then(|portable| Some((portable, portable.store(lane.executor, entry)?)));
    ask(lane, action, RemoteMode::Write, ["stored", "not stored"], |remote| {
        lane.release_slot();
        if let Some((portable, entry)) = for_any_folder {
            return remote.put(portable.key(), portable.roots(), &entry);
        }
        if portable.is_some() {
            lane.executor
                .journal
                .explain(&action.label, "remote: for this folder only, which it names");
        }
        remote.put(action.key(), &Roots::default(), entry)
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
        let start = Instant::now();
        remote
            .execute(&job, &work.path(FileId::Output(0)))
            .inspect(|()| lane.add_worth(start.elapsed()))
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
    if mode != RemoteMode::Write && outcome.is_ok()
        || matches!(outcome, Err(NoResult::Fault(_) | NoResult::Resting(_)))
    {
        journal.note_quietly(&label.subject, topics::REMOTE, name);
    }
    outcome.ok()
}
