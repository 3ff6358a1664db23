//! Which files a compile read, and what can be told of those without compiling them.

mod lead;
mod lexer;
mod mentions;
mod reading;
mod scan;
mod scans;
mod search;

pub(crate) use self::lead::{Step, StepKind, lead};
pub(crate) use self::lexer::has_word;
pub(crate) use self::mentions::{Mentions, NAME_OF_KERNEL, NAMES_OF_GPU};
pub(crate) use self::reading::{Dependency, Reading, opened_files};
pub(crate) use self::scan::{Guard, Include, Scan};
pub(crate) use self::scans::{Scans, read_stamped};
pub(crate) use self::search::{Found, SearchPath, folder_of};
