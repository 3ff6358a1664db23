//! Runs compilers side by side and remembers their results. Knows nothing of GPUs.
//!
//! A planner gives each independent chain of work a thread. The thread asks the [`Cache`] first,
//! and on a miss takes a [`Slot`] for every process that it starts.

mod cache;
mod digest;
mod engine;
mod guest;
mod inputs;
mod job;
mod lock;
mod output;
mod recorder;
mod remote;
mod scratch;
mod signals;
mod slots;
mod stamp;
mod store;
mod threads;
mod trace;

pub use cache::{Cache, Entry, Miss};
pub use digest::{Digest, Key};
pub use engine::{Engine, Options, Slot, allow_many_open_files, locked, user_id};
pub use guest::{as_parent, survive_forks};
pub use inputs::{InputFile, Inputs, Role};
pub use job::{Environment, Finished, Job};
pub use lock::Lock;
pub use output::{PartialOutput, write_output};
pub use recorder::{Recorder, Unrecordable};
pub use remote::{
    Blob, BlobId, Fault, Listing, NoResult, Remote, RemoteJob, RemoteMode, Roots, Server,
};
pub use signals::{Temporary, clean_up_on_signals};
pub use slots::Sharing;
pub use stamp::{Epoch, Stamp};
pub use store::{Artifact, Counters, Store};
pub use threads::{in_order, side_by_side};
