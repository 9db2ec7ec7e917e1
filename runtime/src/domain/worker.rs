//! A worker: what it is asked to be, and how it ended.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::answer::Claim;
use super::digest::Digest;
use super::path::RelPath;
use super::settings::{Access, Route};
use super::task::{PacketId, WHOLE};
use super::usage::Usage;

/// A worker's position in its run.
pub type WorkerId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Probe,
    Planner,
    Executor,
    Fixer,
    Reviewer,
}

impl Role {
    pub fn is_writer(self) -> bool {
        matches!(self, Self::Executor | Self::Fixer)
    }
}

/// What one worker is asked to be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub role: Role,
    /// `None` for the whole task.
    pub packet: Option<PacketId>,
    /// As requested. What was observed is in the report.
    pub route: Route,
    pub access: Access,
    pub runner: Runner,
    /// Moved to Sol after failed repairs.
    pub escalated: bool,
    /// A reviewer that may repair small findings.
    pub repairs: bool,
}

/// Who runs a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    Exec,
    /// An agent of the host.
    Host,
    /// The commander itself, which makes a review a self-review.
    Commander,
}

impl Job {
    pub fn packet_name(&self) -> &str {
        self.packet.as_ref().map_or(WHOLE, |id| &id.0)
    }

    /// Soluna's sandbox does not hold the host's agents.
    pub fn can_write(&self) -> bool {
        self.access != Access::ReadOnly || self.runner != Runner::Exec
    }
}

/// A worker that has started.
#[derive(Clone, Debug)]
pub struct Worker {
    pub job: Job,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    /// The digest of the token that a host's answer must bring.
    pub token: Option<Digest>,
    pub activity: Option<Activity>,
    /// The files that its patches or its own list name.
    pub named: BTreeSet<RelPath>,
    pub report: Option<Report>,
    /// A writer's account of its work, if it gave a well-formed one.
    pub claim: Option<Claim>,
    /// Whether the tree changed under it, by other hands than the user's.
    pub edited: bool,
}

impl Worker {
    pub fn failure(&self) -> Option<&Failure> {
        self.report.as_ref()?.failure.as_ref()
    }

    /// Its last message, if it ran to its end.
    pub fn answer(&self) -> Option<&str> {
        self.report.as_ref().filter(|report| report.failure.is_none()).map(|report| report.answer.as_str())
    }

    /// The model, effort and session as they were observed, each `unknown` if it was not.
    pub fn observed(&self) -> [String; 3] {
        let report = self.report.as_ref();
        let Reported { model, effort } = report.and_then(|report| report.observed.clone()).unwrap_or_default();
        [model, effort, report.and_then(|report| report.session.clone())].map(|fact| fact.unwrap_or("unknown".into()))
    }

    pub fn usage(&self) -> Option<Usage> {
        self.report.as_ref()?.usage
    }
}

/// What a worker is doing now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Command(String),
    /// The files that a patch changed.
    Patch(Vec<String>),
}

/// How a worker ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Its last message, which may be anything.
    pub answer: String,
    pub failure: Option<Failure>,
    /// Only where Codex reported it.
    pub usage: Option<Usage>,
    /// Codex's thread, or the host's name for its agent.
    pub session: Option<String>,
    /// The route as the host reported it. Codex's events name none.
    pub observed: Option<Reported>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reported {
    pub model: Option<String>,
    pub effort: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// Codex's own words, where it had any.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The service refused the model or the request.
    Rejected,
    Login,
    UsageLimit,
    /// Worth a bounded retry.
    Passing,
    /// Silent or slow for too long.
    Stuck,
    Rerouted,
    /// Codex or its sandbox cannot run on this machine.
    Environment,
    /// Stopped by Soluna, or by the death of its controller.
    Interrupted,
}

/// Codex's errors have no codes, so their wording decides. The first match wins.
const WORDINGS: [(FailureKind, &[&str]); 5] = [
    (FailureKind::UsageLimit, &["usage limit", "quota exceeded", "out of credits", "spend cap"]),
    (
        FailureKind::Login,
        &["401 unauthorized", "missing environment variable", "not logged in", "sign in again", "log in again"],
    ),
    (FailureKind::Rejected, &["invalid_request_error", "model_not_found", "does not exist", "is not supported"]),
    (
        FailureKind::Passing,
        &[
            "high demand",
            "at capacity",
            "overloaded",
            "stream disconnected",
            "rate limit",
            "too many requests",
            "exceeded retry limit",
            "unexpected status 5",
            "connection failed",
            "error sending request",
            "timed out",
            "database is locked",
        ],
    ),
    (FailureKind::Environment, &["codex exited with"]),
];

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn interrupted() -> Self {
        Self::new(FailureKind::Interrupted, "The worker was stopped before it finished.")
    }

    /// The failure with what to do about it.
    pub fn advice(&self) -> String {
        let next = match self.kind {
            FailureKind::Rejected => {
                "If the model is at fault, choose another under [lanes] in the policy, then resume."
            }
            FailureKind::Login => "Run `codex login`, or set the provider's key, then resume.",
            FailureKind::UsageLimit => "Resume when the limit has reset.",
            FailureKind::Passing => "The retries are used up; resume later.",
            FailureKind::Stuck | FailureKind::Interrupted => "Resume to start a fresh worker.",
            FailureKind::Rerouted => {
                "The answer of another model is discarded. If it changed files, undo the run; otherwise resume."
            }
            FailureKind::Environment => "Run `soluna doctor`, then resume.",
        };
        format!("{}\n{next}", self.message)
    }

    /// Classifies an error that Codex gave.
    pub fn from_message(message: String) -> Self {
        let lower = message.to_lowercase();
        let known = WORDINGS.iter().find(|(_, phrases)| phrases.iter().any(|phrase| lower.contains(phrase)));
        // Codex passes on the bare body of a refused request only, whatever that body says.
        let known = known.filter(|(kind, _)| *kind != FailureKind::Passing || !message.starts_with('{'));
        Self::new(known.map_or(FailureKind::Rejected, |(kind, _)| *kind), message)
    }

    /// The failure that a command's `output` shows, if the sandbox around it never started.
    pub fn of_sandbox(output: &str) -> Option<Self> {
        let first = output.trim_start().lines().next()?;
        let cannot = ["namespace", "Operation not permitted", "uid map"].iter().any(|phrase| first.contains(phrase));
        (first.starts_with("bwrap: ") && cannot)
            .then(|| Self::new(FailureKind::Environment, format!("Codex's sandbox cannot start: {first}")))
    }
}

#[cfg(test)]
mod tests {
    use super::FailureKind::*;
    use super::*;

    #[test]
    fn errors_are_classified_by_their_wording() {
        for (message, kind) in [
            ("The model `x` does not exist or you do not have access to it.", Rejected),
            ("Codex ran out of room in the model's context window.", Rejected),
            ("unexpected status 401 Unauthorized: bad key", Login),
            ("Missing environment variable: `NAME`.", Login),
            ("You’ve hit your usage limit. Please try again at 5:28 PM.", UsageLimit),
            ("Quota exceeded. Check your plan and billing details.", UsageLimit),
            ("exceeded retry limit, last status: 429 Too Many Requests", Passing),
            ("Selected model is at capacity.", Passing),
            ("stream disconnected before completion: closed", Passing),
            ("Codex exited with 1. failed to open state: database is locked", Passing),
            ("Codex exited with 1. Error loading config.toml", Environment),
        ] {
            assert_eq!(Failure::from_message(message.into()).kind, kind, "{message}");
        }
    }
}
