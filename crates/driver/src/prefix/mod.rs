//! Compiles a source by a fork of a clang that has read its prefix: the headers that it starts with.
//! docs/snapshots.md says what could tell that from the text, and how each is closed.

mod choice;
mod cuts;
mod history;
mod level;
mod messages;

mod stand_in;

pub(crate) use self::choice::{Prefix, fork};
pub(crate) use self::stand_in::SourcePass;
