//! What is kept of each command, for the report of a build.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandRecord {
    pub name: String,
    pub folder: String,
    pub start: SystemTime,
    pub wall: Duration,
    pub cores: usize,
    pub events: Events,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Events {
    pub jobs: Vec<JobRecord>,
    /// Work that was not done again, with the CPU time that it once took.
    pub savings: Vec<Share>,
    /// Costly parts of jobs, each under its own name.
    pub parts: Vec<Share>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobName {
    /// As in a [`Label`](crate::Label).
    pub subject: String,
    /// Jobs are added up by this.
    pub stage: String,
    pub detail: Option<String>,
}

/// One run of one process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub name: JobName,
    pub start: SystemTime,
    pub wall: Duration,
    pub cpu: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    pub subject: String,
    pub name: String,
    pub cpu: Duration,
}

/// Why something took longer than it might have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub subject: String,
    pub topic: String,
    pub text: String,
}

/// The engine's own topics of notes.
pub mod topics {
    pub const MISS: &str = "miss";
    pub const NOT_STORED: &str = "not stored";
    pub const REMOTE: &str = "remote";
}

impl JobName {
    pub fn new(subject: impl Into<String>, stage: impl Into<String>) -> Self {
        Self { subject: subject.into(), stage: stage.into(), detail: None }
    }

    pub fn with(self, detail: impl fmt::Display) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.stage)?;
        self.detail.iter().try_for_each(|detail| write!(f, " {detail}"))
    }
}
