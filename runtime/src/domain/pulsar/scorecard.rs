//! One run as a line of a benchmark scorecard. It holds observed values only.

use serde::Serialize;

use super::card::Card;
use crate::domain::digest::Digest;
use crate::domain::run::Run;
use crate::domain::state::{State, Status};
use crate::domain::task::Mode;
use crate::domain::usage::Usage;
use crate::domain::worker::{Role, Worker};

#[derive(Serialize)]
pub struct Scorecard {
    schema_version: u32,
    trial_id: String,
    case_id: String,
    case_fingerprint: Digest,
    trial: usize,
    strategy: Mode,
    acceptance_checks: Vec<String>,
    accepted: bool,
    first_pass_accepted: bool,
    rework_required: bool,
    wall_time_seconds: f64,
    model_calls: usize,
    route_evidence: Vec<RouteEvidence>,
    #[serde(flatten)]
    tokens: Option<Usage>,
}

#[derive(Serialize)]
struct RouteEvidence {
    role: Role,
    model: String,
    effort: String,
    expected_effort: String,
    task_id: String,
}

impl Scorecard {
    /// `trial` counts the runs of this card in this workspace, from 1.
    pub fn of(run: &Run, trial: usize) -> Self {
        let card = Card::of(&run.task);
        let accepted = run.status() == Status::Pass;
        let evidence = |worker: &Worker| {
            let [model, effort, task_id] = worker.observed();
            RouteEvidence {
                role: worker.job.role,
                model,
                effort,
                expected_effort: worker.job.route.effort.clone(),
                task_id,
            }
        };
        Self {
            schema_version: 1,
            trial_id: run.id.clone(),
            case_id: card.key(&run.workspace),
            case_fingerprint: card.digest(),
            trial,
            strategy: run.task.mode,
            acceptance_checks: run.final_checks().iter().map(ToString::to_string).collect(),
            accepted,
            first_pass_accepted: accepted && run.cycles() == 1,
            rework_required: run.cycles() > 1 || run.left == State::Repairing,
            wall_time_seconds: run.elapsed.as_millis() as f64 / 1000.0,
            model_calls: run.workers.len(),
            route_evidence: run.workers.iter().map(evidence).collect(),
            tokens: run.workers.iter().map(Worker::usage).sum(),
        }
    }
}
