//! Runs compilers side by side and remembers their results. Knows nothing of GPUs.
//!
//! A planner describes each piece of work as an [`Action`], gives each independent chain of them a
//! thread, and has the [`Executor`] find or make their outcomes.

mod action;
mod bytes;
mod cache;
mod digest;
mod executor;
mod guest;
mod inputs;
mod journal;
pub mod limits;
mod line;
mod lock;
mod memory;
mod miss;
mod outcome;
mod output;
mod process;
mod recorder;
mod records;
mod remote;
mod roots;
mod scratch;
mod signals;
mod slots;
mod stamp;
mod store;
mod system;
mod threads;
mod tools;
mod trace;
mod turn;
mod worker;

pub use action::{Action, ActionInput, Arg, Command, FileId, Label, Reach, Tools};
pub use bytes::{decode, encode, replace};
pub use cache::{Cache, Entry};
pub use digest::{Digest, Key};
pub use executor::{Executor, Lane, Options, Plainly, Portable, Recipe, Work};
pub use guest::{as_parent, survive_forks};
pub use inputs::{InputFile, Inputs, Role};
pub use journal::{Journal, Listener, statistics};
pub use lock::Lock;
pub use miss::Miss;
pub use outcome::{Outcome, Printed};
pub use output::{PartialOutput, write_output};
pub use process::{Capture, Environment, Finished, Process, Usage};
pub use recorder::{Recorder, Unrecordable, hash_file};
pub use records::{CommandRecord, Events, JobName, JobRecord, Note, Share, topics};
pub use remote::{
    Blob, BlobId, BlobList, Fault, NoResult, Order, Remote, RemoteJob, RemoteMode, Server,
    SharedFolder, WORKER_COMMAND,
};
pub use roots::Roots;
pub use signals::{Supervised, Temporary, clean_up_on_signals, is_suspended};
pub use slots::SlotPool;
pub use stamp::{Epoch, Stamp};
pub use store::{Artifact, Counters, Store};
pub use system::{locked, user_id};
pub use threads::{in_order, side_by_side};
pub use tools::identify;
pub use turn::{Running, Turn};
pub use worker::carry_out_order;
