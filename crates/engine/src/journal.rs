//! What one command tells of its work: explanations, counts for the statistics, and its timeline.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::process::{Process, Usage};
use crate::store::Counters;
use crate::system::locked;
use crate::trace::Trace;

/// The groups of counters.
pub mod statistics {
    pub const HITS: &str = "hits";
    pub const MISSES: &str = "misses";
    pub const REMOTE: &str = "remote";
    pub const WITHOUT_SHORTCUT: &str = "without a shortcut";
}

/// Hears of things as they happen.
pub trait Listener: Send + Sync {
    fn explain(&self, _subject: &dyn Display, _what: &dyn Display) {}

    fn starting(&self, _process: &Process) {}
}

/// One run of one process.
pub struct JobRecord {
    pub name: String,
    pub start: SystemTime,
    pub usage: Usage,
    /// How long it has waited for a slot, or for an equal job.
    pub wait: Duration,
}

pub struct Journal {
    pub listener: Arc<dyn Listener>,
    counters: Mutex<Counters>,
    trace: Option<Trace>,
}

impl Journal {
    pub(crate) fn new(listener: Arc<dyn Listener>, trace: Option<PathBuf>) -> Self {
        Self { listener, counters: Mutex::default(), trace: trace.map(Trace::new) }
    }

    pub fn explain(&self, subject: impl Display, what: impl Display) {
        self.listener.explain(&subject, &what);
    }

    pub fn count(&self, group: &str, name: &str) {
        let mut counters = locked(&self.counters);
        *counters.entry(group.into()).or_default().entry(name.into()).or_default() += 1;
    }

    /// Shows `work` in the timeline.
    pub fn span<R>(
        &self,
        category: &'static str,
        name: impl Display,
        work: impl FnOnce() -> R,
    ) -> R {
        let Some(trace) = &self.trace else { return work() };
        let start = SystemTime::now();
        let result = work();
        trace.add(category, name.to_string(), start, Value::Null);
        result
    }

    /// Adds a job that ends now.
    pub(crate) fn record(&self, JobRecord { name, start, usage, wait }: JobRecord) {
        if let Some(trace) = &self.trace {
            let (cpu, wait) = (usage.cpu.as_secs_f64(), wait.as_secs_f64());
            let figures = json!({"cpu_seconds": cpu, "peak_bytes": usage.memory, "wait_seconds": wait, "fork": usage.is_fork});
            trace.add("job", name, start, figures);
        }
    }

    pub(crate) fn take_counters(&self) -> Counters {
        std::mem::take(&mut locked(&self.counters))
    }

    pub(crate) fn save_trace(&self, command_name: &str) -> io::Result<()> {
        self.trace.as_ref().map_or(Ok(()), |trace| trace.save(command_name))
    }
}
