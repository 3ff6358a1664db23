use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something that the user can put right.
    #[error("{cause}")]
    User { cause: String, remedy: String },
    /// A tool failed and has said why. This is the exit code to pass on.
    #[error("a tool failed with exit code {0}")]
    Reported(u8),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Binary(#[from] fatbin::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn user(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::User { cause: cause.into(), remedy: remedy.into() }
    }

    /// For `map_err`: says which file could not be read as a binary.
    pub fn in_file(name: impl std::fmt::Display) -> impl Fn(fatbin::Error) -> Self {
        move |error| match error {
            fatbin::Error::Malformed(fault) => {
                Self::user(format!("{name}: {fault}"), "build or copy the file again")
            }
            fatbin::Error::Unsupported(why) => {
                fatbin::Error::Unsupported(format!("{name}: {why}")).into()
            }
            fatbin::Error::Io(error) => error.into(),
        }
    }

    pub fn remedy(&self) -> Option<&str> {
        match self {
            Self::User { remedy, .. } => Some(remedy),
            Self::Io(error) | Self::Binary(fatbin::Error::Io(error)) => match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    Some("free some space on that disk; `fatcc cache clear` empties fatcc's cache")
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether the system may have had no process, open file or memory to spare.
    pub(crate) fn is_shortage(&self) -> bool {
        matches!(self, Self::Io(error) | Self::Binary(fatbin::Error::Io(error)) if fatcc_engine::limits::is_shortage(error))
    }

    pub fn exit_code(&self) -> u8 {
        if let Self::Reported(code) = self { *code } else { 1 }
    }

    /// The outcome of a tool that printed its own messages.
    pub(crate) fn unless_success(tool: &str, status: ExitStatus) -> Result<()> {
        match (status.code(), status.signal()) {
            (Some(0), _) => Ok(()),
            (Some(code), _) => Err(Self::Reported(code as u8)),
            (None, signal) => Err(Self::user(
                format!("{tool} was ended by signal {}", signal.unwrap_or_default()),
                match signal {
                    Some(9) => {
                        "that usually means that memory ran out; run fewer commands at a time"
                    }
                    _ => "if it crashed, another release may not; FATCC_CLANG chooses one",
                },
            )),
        }
    }
}

impl From<fatbin::TargetError> for Error {
    fn from(error: fatbin::TargetError) -> Self {
        Self::user(error.fault, error.remedy)
    }
}
