//! The states of a run, the moves between them, and the ways in which it ends.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Received,
    Classified,
    Recon,
    Planned,
    Ready,
    Implementing,
    Verifying,
    Reviewing,
    Repairing,
    Escalating,
    Done,
    Cancelled,
    Failed,
}

impl State {
    pub fn is_active(self) -> bool {
        !matches!(self, Self::Done | Self::Cancelled | Self::Failed)
    }

    /// The moves of an active run. Ending and resuming are events of their own.
    pub fn leads_to(self, next: Self) -> bool {
        use State::*;
        matches!(
            (self, next),
            (Received, Classified)
                | (Classified, Recon)
                | (Recon, Planned)
                | (Planned, Ready)
                | (Ready, Implementing)
                | (Implementing, Verifying)
                | (Verifying, Reviewing | Repairing)
                | (Reviewing, Repairing)
                | (Repairing, Escalating | Ready)
                | (Escalating, Ready)
                // The tree changed, or a resumed run has a packet to try again.
                | (Reviewing | Repairing, Verifying)
                | (Verifying, Ready)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Pass,
    Blocked,
    Exhausted,
    TransportError,
    InvalidInput,
    Cancelled,
    Local,
    Dispatch,
    SelfReviewed,
    /// A run that was only asked for its plan has one.
    Planned,
    Running,
}

impl Status {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass | Self::Local | Self::Planned | Self::Running => 0,
            Self::Blocked => 20,
            Self::Exhausted => 21,
            Self::TransportError => 22,
            Self::InvalidInput => 23,
            Self::Dispatch => 24,
            Self::SelfReviewed => 25,
            Self::Cancelled => 130,
        }
    }

    /// Whether there is nothing left to resume.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Pass | Self::SelfReviewed | Self::Planned)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub error: Option<String>,
    pub question: Option<Question>,
}

impl Ending {
    pub fn of(status: Status) -> Self {
        Self { status, error: None, question: None }
    }

    pub fn because(status: Status, error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..Self::of(status) }
    }

    pub fn asking(text: impl Into<String>, options: &[Reply]) -> Self {
        Self { question: Some(Question { text: text.into(), options: options.to_vec() }), ..Self::of(Status::Blocked) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub options: Vec<Reply>,
}

/// The user's answer to a [`Question`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Reply {
    Yes,
    No,
    Keep,
    Restore,
    Resume,
    Archive,
    /// Answers no question: has a fixer take on a check that the sandbox seemed to stop.
    Repair,
}
