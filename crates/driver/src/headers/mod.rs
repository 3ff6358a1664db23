//! Which files a compile read, and which it would have read had they existed.

mod lexer;
mod members;
mod reading;
mod scan;
mod search;
mod sources;

pub(crate) use self::members::classes_with_definitions;
pub(crate) use self::reading::{Dependency, Reading};
pub(crate) use self::scan::{Include, Lead, Scan};
pub(crate) use self::search::{SearchPath, folder_of};
pub(crate) use self::sources::{Sources, has_word};
