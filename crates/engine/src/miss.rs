use std::fmt;
use std::path::PathBuf;

/// Why the cache had no result.
#[derive(Clone, Debug)]
pub enum Miss {
    Because(String),
    Unknown,
    Evicted,
    Damaged,
    Changed(PathBuf),
    Removed(PathBuf),
    Appeared(PathBuf),
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Because(reason) => f.write_str(reason),
            Self::Unknown => f.write_str("not seen before"),
            Self::Evicted => f.write_str("the entry was evicted"),
            Self::Damaged => f.write_str("the entry is damaged"),
            Self::Changed(path) => write!(f, "{} changed", path.display()),
            Self::Removed(path) => write!(f, "{} is gone", path.display()),
            Self::Appeared(path) => write!(f, "{} now exists", path.display()),
        }
    }
}
