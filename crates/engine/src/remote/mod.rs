//! A server that shares results between machines and runs jobs. Its faults only cost time: each
//! call then has no result, and the caller does the work here.

mod entries;
mod folder;
mod order;
mod server;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

pub use self::folder::SharedFolder;
pub use self::order::{Order, WORKER_COMMAND};
pub use self::server::{Blob, BlobId, BlobList, Fault, RemoteJob, RemoteMode, Server};
use crate::cache::{Cache, Entry};
use crate::digest::{Digest, Key};
use crate::scratch::Scratch;
use crate::signals::is_interrupted;
use crate::system::locked;

/// How long all of a user's commands leave a server alone after a lasting fault.
const REST: Duration = Duration::from_secs(300);
const MODES: [RemoteMode; 3] = [RemoteMode::Read, RemoteMode::Write, RemoteMode::Execute];

/// One command's view of its server.
pub struct Remote {
    cache: Arc<Cache>,
    scratch: Arc<Scratch>,
    server: Arc<dyn Server>,
    first_fault: OnceLock<String>,
    verdicts: Mutex<HashMap<Digest, Arc<entries::Verdict>>>,
}

/// Why a call has no result.
#[derive(Clone, Debug)]
pub enum NoResult {
    /// The server works, and this is the reason.
    Miss(String),
    Fault(String),
    /// It is not asked, because of this earlier fault.
    Resting(String),
}

impl Remote {
    pub(crate) fn new(server: Arc<dyn Server>, cache: Arc<Cache>, scratch: Arc<Scratch>) -> Self {
        Self { cache, scratch, server, first_fault: OnceLock::new(), verdicts: Mutex::default() }
    }

    pub fn mode(&self) -> RemoteMode {
        self.server.mode()
    }

    /// The one line to tell the user, if anything has gone wrong.
    pub fn warning(&self) -> Option<String> {
        let fault = self.first_fault.get()?;
        Some(format!("{}: {fault}", self.server.name()))
    }

    /// Runs a job on a worker, which writes `output`.
    pub fn execute(&self, job: &RemoteJob, output: &Path) -> Result<(), NoResult> {
        let mut file =
            fs_err::File::create(output).map_err(|error| NoResult::Miss(error.to_string()))?;
        let last_job = Key::new("last job").text(self.server.name()).finish();
        let workers_are_alive =
            || self.cache.get(last_job).is_ok_and(|entry| is_recent(entry.value));
        self.call(RemoteMode::Execute, |server| {
            let code = match server.execute(job, file.file_mut(), is_interrupted) {
                Err(Fault::Queued(_)) if workers_are_alive() => {
                    return Ok(Err(NoResult::Miss("the workers are busy".into())));
                }
                result => result?,
            };
            Order::workers_fault(code).map_or(Ok(()), Err)?;
            let _ = self.cache.put(last_job, &mut Entry::of(SystemTime::now(), Vec::new()));
            Ok(if code == 0 {
                Ok(())
            } else {
                Err(NoResult::Miss("it failed, or has messages".into()))
            })
        })?
    }

    /// Lets commands use the server again at once.
    pub fn end_rest(&self) {
        MODES.into_iter().for_each(|mode| self.note_rest(mode, None));
    }

    fn call<T>(
        &self,
        mode: RemoteMode,
        request: impl FnOnce(&dyn Server) -> Result<T, Fault>,
    ) -> Result<T, NoResult> {
        if let Some(why) = self.rest(mode) {
            return Err(NoResult::Resting(why));
        }
        request(&*self.server).map_err(|fault| {
            let why = fault.to_string();
            let resting = match fault {
                Fault::Single(_) => &[][..],
                Fault::Lasting(_) | Fault::Queued(_) if mode != RemoteMode::Read => &[mode],
                _ => &MODES,
            };
            resting
                .iter()
                .for_each(|&mode| self.note_rest(mode, Some((SystemTime::now(), why.clone()))));
            let outlook = if resting.is_empty() {
                ""
            } else {
                " (not tried again for five minutes, or until `fatcc doctor`)"
            };
            let _ = self.first_fault.set(why.clone() + outlook);
            NoResult::Fault(why)
        })
    }

    fn rest_key(&self, mode: RemoteMode) -> Digest {
        Key::new("rest").text(self.server.name()).bytes(&[mode as u8]).finish()
    }

    fn rest(&self, mode: RemoteMode) -> Option<String> {
        let (since, why) =
            self.cache.get::<Option<(SystemTime, String)>>(self.rest_key(mode)).ok()?.value?;
        is_recent(since).then_some(why)
    }

    fn note_rest(&self, mode: RemoteMode, value: Option<(SystemTime, String)>) {
        let _ = self.cache.put(self.rest_key(mode), &mut Entry::of(value, Vec::new()));
    }

    fn verdict(&self, key: Digest) -> Arc<entries::Verdict> {
        Arc::clone(locked(&self.verdicts).entry(key).or_default())
    }
}

fn is_recent(time: SystemTime) -> bool {
    time.elapsed().is_ok_and(|age| age < REST)
}
