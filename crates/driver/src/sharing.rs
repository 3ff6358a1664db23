//! Results that come from, or go to, the shared cache.

use fatcc_engine::{Digest, Entry, NoResult, Remote, RemoteMode, Roots};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::context::statistics::REMOTE;
use crate::context::{Context, Step};

impl Context {
    /// The remote, if the user lets it do this much.
    pub fn remote(&self, needed: RemoteMode) -> Option<Remote<'_>> {
        self.engine.remote().filter(|remote| remote.mode() >= needed)
    }

    /// Makes a request of the remote, and counts and explains the outcome under these names.
    pub fn ask_remote<T>(
        &self,
        step: Step,
        mode: RemoteMode,
        [success, miss]: [&str; 2],
        request: impl FnOnce(Remote) -> Result<T, NoResult>,
    ) -> Option<T> {
        let remote = self.remote(mode)?;
        let outcome = self.engine.span(
            "remote",
            || format!("{step}: remote {mode:?}").to_lowercase(),
            || request(remote),
        );
        let (name, why) = match &outcome {
            Ok(_) => (success, None),
            Err(NoResult::Miss(why)) => (miss, Some(why)),
            Err(NoResult::Fault(why)) => ("fault", Some(why)),
            Err(NoResult::Resting(why)) => ("not asked after a fault", Some(why)),
        };
        self.engine.count(REMOTE, name);
        self.explain(
            step,
            format_args!("remote: {name}{}", why.map(|why| format!(": {why}")).unwrap_or_default()),
        );
        outcome.ok()
    }

    pub fn share<T: Serialize>(&self, step: Step, key: Digest, roots: &Roots, entry: &Entry<T>) {
        self.ask_remote(step, RemoteMode::Write, ["stored", "not stored"], |remote| {
            remote.put(key, roots, entry)
        });
    }

    /// Like [`recall`](Self::recall), for a result that names no path.
    pub fn recall_anywhere<T: Serialize + DeserializeOwned>(
        &self,
        step: Step,
        key: Digest,
    ) -> Option<Entry<T>> {
        self.recall(step, key).or_else(|| {
            let mut entry = self.ask_remote(step, RemoteMode::Read, ["hit", "miss"], |remote| {
                remote.get(key, &Roots::default())
            })?;
            self.remember(step, key, &mut entry);
            Some(entry)
        })
    }

    pub fn remember_everywhere<T: Serialize>(&self, step: Step, key: Digest, entry: &mut Entry<T>) {
        self.remember(step, key, entry);
        self.share(step, key, &Roots::default(), entry);
    }
}
