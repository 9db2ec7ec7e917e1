//! What can stop an operation. Every message names the cause and the next step.

use std::io;

use crate::domain::outcome::Outcome;
use crate::domain::problem::{Problem, Problems};
use crate::domain::state::{Ending, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is wrong; nothing was spent.
    #[error("{0}")]
    Invalid(Problems),
    /// A prerequisite is missing.
    #[error("{0}")]
    Blocked(String),
    /// Codex cannot run.
    #[error("{0}")]
    Transport(String),
    #[error("{0}")]
    Io(#[from] io::Error),
}

impl Error {
    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Invalid(Problem::new(field, message).into())
    }

    /// How a run ends that meets this error.
    pub fn ending(&self) -> Ending {
        match self {
            Self::Transport(message) => Ending::because(Status::TransportError, message),
            Self::Io(error) => Ending::because(Status::Blocked, format!("{error}. Mend that, then try again.")),
            Self::Blocked(_) | Self::Invalid(_) => Ending::because(Status::Blocked, self.to_string()),
        }
    }

    pub fn blocked(message: impl Into<String>) -> Self {
        Self::Blocked(message.into())
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(problems) => Self::invalid(problems),
            other => Self::bare(other.ending()),
        }
    }
}

impl From<Problems> for Error {
    fn from(problems: Problems) -> Self {
        Self::Invalid(problems)
    }
}
