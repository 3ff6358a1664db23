//! What one command tells of its work: explanations, counts for the statistics, its record, and its timeline.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::action::Label;
use crate::process::{Process, Usage};
use crate::records::{Events, JobName, JobRecord, Note, Share};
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

pub struct Journal {
    pub listener: Arc<dyn Listener>,
    counters: Mutex<Counters>,
    events: Mutex<Events>,
    trace: Option<Trace>,
}

impl Journal {
    pub(crate) fn new(listener: Arc<dyn Listener>, trace: Option<PathBuf>) -> Self {
        Self {
            listener,
            counters: Mutex::default(),
            events: Mutex::default(),
            trace: trace.map(Trace::new),
        }
    }

    pub fn explain(&self, subject: impl Display, what: impl Display) {
        self.listener.explain(&subject, &what);
    }

    /// Explains, and keeps that for the command's summary and for the report.
    pub fn note(&self, label: &Label, topic: &str, text: impl Display) {
        self.explain(label, format_args!("{topic}: {text}"));
        self.note_quietly(&label.subject, topic, text);
    }

    pub fn note_quietly(&self, subject: &str, topic: &str, text: impl Display) {
        let note = Note { subject: subject.into(), topic: topic.into(), text: text.to_string() };
        let notes = &mut locked(&self.events).notes;
        // Equal notes come from the passes of one source, so they stand close together.
        if !notes.iter().rev().take(256).any(|earlier| *earlier == note) {
            notes.push(note);
        }
    }

    pub fn add_part(&self, part: Share) {
        locked(&self.events).parts.push(part);
    }

    pub(crate) fn add_saving(&self, saving: Share) {
        locked(&self.events).savings.push(saving);
    }

    /// Shows `view` what has happened so far.
    pub fn with_events<T>(&self, view: impl FnOnce(&Events) -> T) -> T {
        view(&locked(&self.events))
    }

    pub(crate) fn take_events(&self) -> Events {
        std::mem::take(&mut locked(&self.events))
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

    /// Adds a job that ends now. It has waited for a slot, or for an equal job, for `wait`.
    pub(crate) fn record(&self, name: JobName, start: SystemTime, usage: Usage, wait: Duration) {
        if let Some(trace) = &self.trace {
            let (cpu, wait) = (usage.cpu.as_secs_f64(), wait.as_secs_f64());
            let figures = json!({"cpu_seconds": cpu, "peak_bytes": usage.memory, "wait_seconds": wait, "fork": usage.is_fork});
            trace.add("job", name.to_string(), start, figures);
        }
        let wall = start.elapsed().unwrap_or_default();
        locked(&self.events).jobs.push(JobRecord { name, start, wall, cpu: usage.cpu });
    }

    pub(crate) fn take_counters(&self) -> Counters {
        std::mem::take(&mut locked(&self.counters))
    }

    pub(crate) fn save_trace(&self, command_name: &str) -> io::Result<()> {
        self.trace.as_ref().map_or(Ok(()), |trace| trace.save(command_name))
    }
}
