//! Which files a compile read, and which it would have read had they existed.

mod lead;
mod lexer;
mod reading;
mod scan;
mod scans;
mod search;

pub(crate) use self::lead::{BYTE_ORDER_MARK, Step, StepKind, lead};
pub(crate) use self::lexer::has_word;
pub(crate) use self::reading::{Dependency, OPENED_BY_LLVM, Reading, record_named_files};
pub(crate) use self::scan::{Guard, Include, Scan};
pub(crate) use self::scans::Scans;
pub(crate) use self::search::{Found, SearchPath, folder_of};
