//! Which files a compile read, and which it would have read had they existed.

mod lexer;
mod reading;
mod scan;
mod scans;
mod search;

pub(crate) use self::reading::{Dependency, Reading, record_named_files};
pub(crate) use self::scans::Scans;
pub(crate) use self::search::{SearchPath, folder_of};
