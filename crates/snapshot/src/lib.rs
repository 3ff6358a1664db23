//! Snapshots: tools that are paused part of the way through, so that each job can be a fork of one.
//!
//! This is fatcc's end. The other is the library in `preload/`, which the tool is started with.
//! A snapshot decides nothing, and losing one costs only time.

mod fork;
mod launcher;
mod protocol;
mod registry;
mod stand_in;
mod world;

pub use fork::{Event, Findings, Fork, Forker, NoFork, Task};
pub use launcher::{LIBRARY_PATH, Launcher, Lifetime};
pub use protocol::{
    Access, Checkpoint, Complaint, Generator, Identity, Order, Selection, Source, StandIn,
};
pub use protocol::{stand_in_name, stand_in_unit_id};
pub use registry::{Registry, Resident, Snapshot};
pub use stand_in::{has_trace_of_stand_in, stand_in_text};
