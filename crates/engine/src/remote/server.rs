//! What the engine needs of a remote store and executor.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// Each mode includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RemoteMode {
    Read,
    Write,
    Execute,
}

/// A server's name for some contents.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BlobId {
    pub hash: String,
    pub size: u64,
}

#[derive(Clone)]
pub enum Blob {
    Bytes(Arc<[u8]>),
    /// Others share its position, so it is read by offset.
    File(Arc<File>),
}

/// The blobs under one key. The names are only labels, and never become paths.
pub type BlobList = Vec<(String, BlobId)>;

/// A process for a worker to run, in a folder that holds `inputs`.
pub struct RemoteJob {
    /// The first is the name of an input.
    pub args: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub inputs: Vec<(String, Blob)>,
    pub output: String,
    /// How many bytes it has to work through, by which its time is limited.
    pub weight: u64,
}

#[derive(Debug)]
pub enum Fault {
    /// It concerns one blob or job.
    Single(String),
    /// The next request of the kind would meet it too.
    Lasting(String),
    /// No worker has taken a job in time.
    Queued(String),
    /// The server does not answer at all.
    Unreachable(String),
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Single(why) | Self::Lasting(why) | Self::Queued(why) | Self::Unreachable(why)) =
            self;
        f.write_str(why)
    }
}

/// Every call returns within a bounded time, and no fault's text holds a secret.
pub trait Server: Send + Sync {
    /// Its address and instance, for messages.
    fn name(&self) -> &str;

    fn mode(&self) -> RemoteMode;

    /// Empty if there is nothing under `key`.
    fn look_up(&self, key: Digest) -> Result<BlobList, Fault>;

    /// Fails unless what it has written is the contents of that name.
    fn download(&self, blob: &BlobId, to: &mut dyn Write) -> Result<(), Fault>;

    fn upload(&self, blobs: &[Blob]) -> Result<Vec<BlobId>, Fault>;

    fn publish(&self, key: Digest, listing: BlobList) -> Result<(), Fault>;

    /// Gives the job's exit code. If that is 0, `output` has what the job wrote. The job is
    /// cancelled as soon as `is_unwanted`.
    fn execute(
        &self,
        job: &RemoteJob,
        output: &mut File,
        is_unwanted: fn() -> bool,
    ) -> Result<i32, Fault>;
}
