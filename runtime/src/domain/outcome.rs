//! The result of a run.

use serde::Serialize;
use serde_json::Value;

use super::answer::Claim;
use super::check::{Check, CheckResult, CheckStatus};
use super::classify::Level;
use super::digest::Digest;
use super::event::RunId;
use super::path::RelPath;
use super::problem::{Problem, Problems};
use super::receipt::{self, Total};
use super::review::Review;
use super::run::Run;
use super::schedule::PacketStatus;
use super::state::{Ending, Question, Status};
use super::task::{Backend, Mode};
use super::usage::Usage;
use super::worker::{Role, Runner};
use crate::text;

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub status: Status,
    /// How strong the proof is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<String>,
    pub schema_version: u32,
    pub run_id: Option<RunId>,
    pub cycles: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatch: Option<Dispatch>,
    pub review: Option<Review>,
    pub last_execution: Option<Claim>,
    pub checks: Vec<CheckOutcome>,
    pub changed_files: Vec<RelPath>,
    pub usage: Spend,
    #[serde(flatten)]
    pub details: Option<Details>,
}

/// What only a result with a run behind it has.
#[derive(Clone, Debug, Serialize)]
pub struct Details {
    pub mode: Mode,
    pub level: Level,
    pub owns: Vec<String>,
    /// The tree that the result is about.
    pub tree_digest: Digest,
    pub head: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub packets: Vec<PacketOutcome>,
    /// The model that a fixer was moved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escalated_to: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weakened_tests: Vec<RelPath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub out_of_scope: Vec<RelPath>,
    pub undone: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct PacketOutcome {
    pub id: String,
    pub status: PacketStatus,
}

#[derive(Clone, Debug, Serialize)]
pub struct CheckOutcome {
    pub command: String,
    pub required: bool,
    pub status: CheckStatus,
    pub exit_code: Option<i32>,
    pub baseline: Option<CheckStatus>,
    /// Of a check that did not pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spend {
    #[serde(flatten)]
    pub tokens: Usage,
    pub usd: f64,
    /// A worker reported no usage, or its model has no price.
    pub lower_bound: bool,
}

/// The next worker of the cooperative backend.
#[derive(Clone, Debug, Serialize)]
pub struct Dispatch {
    pub role: Role,
    pub model: String,
    pub effort: String,
    pub token: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub self_review: bool,
    pub prompt: String,
    pub schema: Value,
}

impl Outcome {
    /// A result with no run behind it.
    pub fn bare(Ending { status, error, question }: Ending) -> Self {
        Self {
            status,
            proof: None,
            schema_version: SCHEMA_VERSION,
            run_id: None,
            cycles: 0,
            question,
            error,
            problems: Vec::new(),
            next: None,
            dispatch: None,
            review: None,
            last_execution: None,
            checks: Vec::new(),
            changed_files: Vec::new(),
            usage: Spend::default(),
            details: None,
        }
    }

    pub fn invalid(problems: Problems) -> Self {
        let ending = Ending::because(Status::InvalidInput, problems.to_string());
        Self {
            problems: problems.0,
            next: Some("Correct these and try again. Nothing was spent.".into()),
            ..Self::bare(ending)
        }
    }

    pub fn of(run: &Run) -> Self {
        let status = run.status();
        let checks = check_outcomes(run);
        let packets =
            run.packet_statuses().into_iter().map(|(id, status)| PacketOutcome { id: id.to_string(), status });
        let details = Details {
            mode: run.task.mode,
            level: run.level(),
            owns: run.task.owned().iter().map(ToString::to_string).collect(),
            tree_digest: run.tree,
            head: run.head.clone(),
            packets: packets.collect(),
            escalated_to: run
                .workers
                .iter()
                .rfind(|worker| worker.job.escalated)
                .map(|worker| worker.job.route.model.clone()),
            weakened_tests: run.inspection.weakened.clone(),
            out_of_scope: run.files.strays.keys().cloned().collect(),
            undone: run.undone,
        };
        Self {
            proof: matches!(status, Status::Pass | Status::SelfReviewed).then(|| proof(run, &checks)),
            run_id: Some(run.id.clone()),
            cycles: run.cycles(),
            next: next(run),
            review: run.reviews.last().map(|run| run.review.clone()),
            last_execution: run.last_writer().and_then(|writer| writer.claim.clone()),
            checks,
            changed_files: run.files.changed.keys().cloned().collect(),
            usage: Spend::of(run),
            details: Some(details),
            ..Self::bare(run.ending.clone().unwrap_or(Ending::of(status)))
        }
    }
}

impl CheckOutcome {
    pub fn of(run: &Run, check: &Check, result: &CheckResult) -> Self {
        Self {
            command: check.to_string(),
            required: check.required,
            status: result.status,
            exit_code: result.exit_code,
            baseline: run.at_baseline(check).and_then(|run| Some(run.result.as_ref()?.status)),
            output: (!result.passed()).then(|| text::abridge(&result.output, 2000)),
        }
    }
}

impl Spend {
    pub fn of(run: &Run) -> Self {
        let Total { tokens, usd, lower_bound, .. } = Total::of(&receipt::lines(run));
        Self { tokens, usd, lower_bound }
    }
}

fn check_outcomes(run: &Run) -> Vec<CheckOutcome> {
    let latest = run.latest_checks();
    let outcome = |check: &Check| Some(CheckOutcome::of(run, check, latest.get(&check.key())?.result.as_ref()?));
    run.final_checks().iter().filter_map(outcome).collect()
}

fn proof(run: &Run, checks: &[CheckOutcome]) -> String {
    let passed: Vec<_> = checks.iter().filter(|check| check.status == CheckStatus::Passed).collect();
    let strength = if passed.iter().any(|check| check.baseline.is_some_and(|before| before != CheckStatus::Passed)) {
        "a check went from red to green"
    } else if passed.iter().any(|check| check.baseline.is_some()) {
        "checks stayed green"
    } else if !passed.is_empty() {
        "checks are green, but did not run before the change"
    } else if checks.is_empty() {
        "no checks; review only"
    } else {
        "no check is green; review only"
    };
    match run.task.backend {
        _ if run.status() == Status::SelfReviewed => format!("{strength}; the commander reviewed its own run"),
        Backend::Native => format!("{strength}; the host, not Soluna, vouches for the reviewer and the models"),
        Backend::Exec => strength.into(),
    }
}

fn next(run: &Run) -> Option<String> {
    let id = &run.id;
    let question = run.ending.as_ref().and_then(|ending| ending.question.as_ref());
    Some(match (run.status(), question) {
        (Status::Pass | Status::Planned | Status::Running, _) => return None,
        _ if run.undone => return None,
        (Status::SelfReviewed, _) => "This is no PASS: say that no independent reviewer saw the change.".into(),
        (Status::Dispatch, _) => {
            let how = match run.workers[run.dispatched()?].job.runner {
                Runner::Commander => "No reviewer is available. Review by this prompt yourself",
                _ => "Give the prompt to a fresh agent with this model and effort",
            };
            format!("{how}, then submit the JSON answer with the token.")
        }
        (_, Some(question)) => {
            let options: Vec<_> = question.options.iter().map(ToString::to_string).collect();
            format!("soluna resume {id} --answer <{}>", options.join("|"))
        }
        (Status::Exhausted, _) if !run.can_extend() => format!("soluna evidence {id}"),
        _ => format!("soluna resume {id}"),
    })
}
