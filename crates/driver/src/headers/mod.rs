//! Which files a compile read, and which it would have read had they existed.

mod lexer;
mod reading;
mod scan;
mod search;
mod sources;

pub(crate) use self::reading::{Dependency, Reading};
pub(crate) use self::search::{SearchPath, folder_of};
pub(crate) use self::sources::Sources;
