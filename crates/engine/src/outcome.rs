//! What has become of an action.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cache::Entry;
use crate::inputs::Inputs;
use crate::recorder::Unrecordable;
use crate::store::Artifact;

#[derive(Clone, Default)]
pub struct Outcome {
    /// Of the last command that ran.
    pub status: ExitStatus,
    /// Empty after a failure.
    pub outputs: Vec<Artifact>,
    pub printed: Printed,
    /// The files that the commands found by themselves. The result holds as long as these do.
    pub discovered: Vec<Arc<Inputs>>,
    /// Why the result must not be used again.
    pub unrecordable: Option<Unrecordable>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Printed {
    /// The standard output, or what a recipe has made of it.
    #[serde(with = "serde_bytes")]
    pub answer: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub messages: Vec<u8>,
    /// The CPU time that the action would take with nothing reused.
    pub cost: Duration,
}

impl Outcome {
    pub fn answering(answer: Vec<u8>) -> Self {
        Self { printed: Printed { answer, ..Printed::default() }, ..Self::default() }
    }

    /// For a recipe that has nothing to store.
    pub fn failed() -> Self {
        Self { status: ExitStatus::from_raw(1 << 8), ..Self::default() }
    }

    /// For a recipe that has its own use for the answer.
    pub fn with_answer_as_message(mut self) -> Self {
        self.printed.messages.append(&mut self.printed.answer);
        self
    }

    pub fn depending_on(self, discovered: Result<Vec<Arc<Inputs>>, Unrecordable>) -> Self {
        match discovered {
            Ok(discovered) => Self { discovered, ..self },
            Err(why) => Self { unrecordable: Some(why), ..self },
        }
    }

    pub(crate) fn entry(&self) -> Entry<Printed> {
        let (artifacts, inputs) = (self.outputs.clone(), self.discovered.clone());
        Entry { value: self.printed.clone(), artifacts, inputs }
    }
}

impl From<Entry<Printed>> for Outcome {
    fn from(Entry { value, artifacts, inputs }: Entry<Printed>) -> Self {
        Self { outputs: artifacts, printed: value, discovered: inputs, ..Self::default() }
    }
}
