use std::io;

/// Why a binary could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes do not follow their format. The text names the fault.
    #[error("{0}")]
    Malformed(String),
    /// The input is sound, but what was asked cannot be done with it.
    #[error("{0}")]
    Unsupported(String),
    /// A file behind a [`Data`](crate::Data) could not be read, or an output not written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<fatcc_ir::Error> for Error {
    fn from(error: fatcc_ir::Error) -> Self {
        match error {
            fatcc_ir::Error::Malformed(fault) => Self::Malformed(fault),
            fatcc_ir::Error::Unsupported(why) => Self::Unsupported(why),
        }
    }
}

impl Error {
    /// Says in which part of a file the fault is.
    pub(crate) fn within(self, part: impl std::fmt::Display) -> Self {
        match self {
            Self::Malformed(fault) => Self::Malformed(format!("{part}: {fault}")),
            Self::Unsupported(why) => Self::Unsupported(format!("{part}: {why}")),
            other => other,
        }
    }
}

/// The result of reading or writing a binary.
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn unsupported<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Unsupported(why.into()))
}

pub(crate) fn malformed<T>(fault: impl Into<String>) -> Result<T> {
    Err(Error::Malformed(fault.into()))
}
