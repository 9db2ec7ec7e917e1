//! A run: the state that its events add up to, and the questions that can be asked of it.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};

use super::answer::{Claim, Claimed};
use super::authorship::Window;
use super::budget::Spent;
use super::check::{Check, CheckKey, CheckResult, CheckStatus};
use super::classify::{Classification, Level};
use super::digest::Digest;
use super::event::{CheckId, Inspection, Intake, Purpose, RunId, Survey};
use super::files::Files;
use super::graph::Graph;
use super::path::RelPath;
use super::problem::Problems;
use super::pulsar::ledger::Ledger;
use super::review::{Review, Slot};
use super::scope::Scope;
use super::settings::{Lane, Settings};
use super::state::{Ending, State, Status};
use super::task::{Packet, PacketId, Task};
use super::worker::{Job, Role, Worker, WorkerId};
use crate::text;

pub struct Run {
    pub id: RunId,
    pub workspace: PathBuf,
    pub task: Task,
    pub settings: Settings,
    pub scope: Scope,
    pub caller_model: Option<String>,
    pub started: Timestamp,
    pub updated: Timestamp,
    /// The time spent, without the pauses before resuming.
    pub elapsed: SignedDuration,
    /// The number of events so far.
    pub revision: u64,

    pub state: State,
    pub ending: Option<Ending>,
    pub undone: bool,
    pub classification: Option<Classification>,
    pub survey: Option<Survey>,
    /// Pulsar's lane, with its reasons.
    pub lane: Option<(Lane, Vec<String>)>,
    pub plan: Option<Plan>,
    pub workers: Vec<Worker>,
    pub checks: Vec<CheckRun>,
    pub reviews: Vec<ReviewRun>,
    pub inspection: Inspection,
    pub files: Files,
    /// The digest of the tree as last seen, and Git's HEAD then.
    pub tree: Digest,
    pub head: Option<String>,
    pub ledger: Ledger,

    pub(super) repository_checks: Vec<Check>,
    /// The progress of the work on the task as a whole.
    pub(super) whole: Progress,
    /// How many times the whole task has gone back for repair.
    pub(super) repairs: u32,
    /// How many times an exhausted run has been resumed.
    pub extensions: u32,
    /// What was spent before the last extension. Budgets count from there.
    pub(super) forgiven: Spent,
    /// The user has said that what looks like the sandbox's refusal is for a worker to mend.
    pub(super) repairs_denials: bool,
    pub(super) confirmed: usize,
    pub(super) rejected_plans: Vec<Problems>,
    /// The state that the run ended in, to which resuming returns.
    pub(super) left: State,
    pub(super) stopping: Option<Ending>,
    pub(super) running: BTreeSet<WorkerId>,
    pub(super) checking: BTreeSet<CheckId>,
    pub(super) window: Window,
    pub(super) has_written: bool,
    /// Something has ended since the last snapshot.
    pub(super) unobserved: bool,
    pub(super) baseline: HashMap<CheckKey, CheckId>,
    /// The final checks and the inspection that still describe the tree.
    pub(super) verified: HashMap<CheckKey, CheckId>,
    pub(super) inspected: bool,
    /// Whether each check that has been tried has ever run, or is a worker's to mend.
    pub(super) runnable: HashMap<CheckKey, bool>,
    /// Advances whenever a review would be about something else.
    pub(super) review_epoch: u32,
    /// A planner or reviewer whose answer has not been judged yet.
    pub(super) unjudged: Option<(WorkerId, u32)>,
    /// The paths of each change to the tree since a writer last ended.
    pub(super) churn: Vec<Vec<RelPath>>,
    /// Passing faults in a row, by packet.
    pub(super) faults: HashMap<Option<PacketId>, u32>,
    pub(super) reviewer_unavailable: bool,
    /// A reviewer has made the repair that this cycle needs.
    pub(super) reviewer_repaired: bool,
}

pub struct Plan {
    pub packets: Vec<Packet>,
    pub(super) graph: Graph,
    pub(super) order: Vec<usize>,
    pub(super) positions: HashMap<PacketId, usize>,
    pub(super) scopes: Vec<Scope>,
    pub(super) progress: Vec<Progress>,
}

/// How far the work on one packet, or on the whole task, has come.
#[derive(Clone, Debug, Default)]
pub(super) struct Progress {
    /// A writer is wanted, and has not yet run to its end.
    pub wanted: bool,
    pub attempts: u32,
    /// The last writer that ran to its end.
    pub writer: Option<WorkerId>,
    /// Its claim to be blocked still stands.
    pub blocked: bool,
    /// What it changed outside its scope.
    pub trespassed: BTreeSet<RelPath>,
    /// The current attempt is a repair that has changed nothing.
    pub idle_repair: bool,
    /// A packet's own checks since that writer.
    pub checks: HashMap<CheckKey, CheckId>,
}

#[derive(Clone, Debug)]
pub struct CheckRun {
    pub check: Check,
    pub purpose: Purpose,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    /// The tree that it started on.
    pub tree: Digest,
    /// A worker or another check could write meanwhile.
    pub noisy: bool,
    pub result: Option<CheckResult>,
}

impl CheckRun {
    pub fn passed(&self) -> bool {
        self.is(CheckStatus::Passed)
    }

    pub fn is(&self, status: CheckStatus) -> bool {
        self.result.as_ref().is_some_and(|result| result.status == status)
    }
}

#[derive(Clone, Debug)]
pub struct ReviewRun {
    pub worker: WorkerId,
    pub cycle: u32,
    pub review: Review,
    /// The run's changes as the reviewer saw them.
    pub saw: Vec<(RelPath, Option<Digest>)>,
    pub(super) epoch: u32,
}

/// The name of the extra criterion for tests that were weakened.
const TESTS_INTACT: &str = "tests_intact";

impl Run {
    pub fn new(intake: Intake, at: Timestamp) -> Self {
        Self {
            id: intake.id,
            workspace: intake.workspace,
            scope: Scope::of_task(&intake.task),
            task: intake.task,
            settings: intake.settings,
            caller_model: intake.caller_model,
            started: at,
            updated: at,
            elapsed: SignedDuration::ZERO,
            revision: 1,
            state: State::Received,
            ending: None,
            undone: false,
            classification: None,
            survey: None,
            lane: None,
            plan: None,
            workers: Vec::new(),
            checks: Vec::new(),
            reviews: Vec::new(),
            inspection: Inspection::default(),
            files: Files::default(),
            tree: Digest::default(),
            head: None,
            ledger: Ledger::default(),
            repository_checks: intake.repository_checks,
            whole: Progress::default(),
            repairs: 0,
            extensions: 0,
            forgiven: Spent::default(),
            repairs_denials: false,
            confirmed: intake.confirmed,
            rejected_plans: Vec::new(),
            left: State::Received,
            stopping: None,
            running: BTreeSet::new(),
            checking: BTreeSet::new(),
            window: Window::default(),
            has_written: false,
            unobserved: false,
            baseline: HashMap::new(),
            verified: HashMap::new(),
            inspected: false,
            runnable: HashMap::new(),
            review_epoch: 0,
            unjudged: None,
            churn: Vec::new(),
            faults: HashMap::new(),
            reviewer_unavailable: false,
            reviewer_repaired: false,
        }
    }

    pub fn status(&self) -> Status {
        match &self.ending {
            Some(ending) => ending.status,
            None if self.dispatched().is_some() => Status::Dispatch,
            None => Status::Running,
        }
    }

    pub fn level(&self) -> Level {
        self.classification.as_ref().map_or(Level::L0, |classification| classification.level)
    }

    /// The longest chain of attempts so far.
    pub fn cycles(&self) -> u32 {
        let packets = self.plan.iter().flat_map(|plan| &plan.progress).map(|progress| progress.attempts);
        packets.max().unwrap_or(0).max(u32::from(self.has_written)) + self.repairs
    }

    pub fn packets(&self) -> &[Packet] {
        self.plan.as_ref().map_or(&[], |plan| &plan.packets)
    }

    pub fn packet(&self, id: &PacketId) -> Option<&Packet> {
        self.plan.as_ref().and_then(|plan| plan.packets.get(*plan.positions.get(id)?))
    }

    pub fn running_workers(&self) -> impl Iterator<Item = WorkerId> {
        self.running.iter().copied()
    }

    pub fn running_checks(&self) -> impl Iterator<Item = CheckId> {
        self.checking.iter().copied()
    }

    /// The worker whose answer the host owes.
    pub fn dispatched(&self) -> Option<WorkerId> {
        self.running_workers().find(|&id| self.workers[id].token.is_some())
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_some()
    }

    /// How many passing faults in a row `job` follows.
    pub fn retries(&self, job: &Job) -> u32 {
        self.faults.get(&job.packet).copied().unwrap_or(0)
    }

    /// The criteria that a reviewer must rule on.
    pub fn slots(&self) -> Vec<Slot> {
        let numbered = self.task.acceptance_criteria.iter().zip(1..);
        let mut slots: Vec<_> = numbered
            .map(|(criterion, number)| Slot { name: format!("c{number}"), criterion: criterion.clone() })
            .collect();
        if !self.inspection.weakened.is_empty() {
            let files = text::list(&self.inspection.weakened, 100);
            let criterion =
                format!("The tests and check configuration were not weakened, beyond what the task asks: {files}");
            slots.push(Slot { name: TESTS_INTACT.into(), criterion });
        }
        slots
    }

    pub fn may_change(&self, job: &Job, path: &RelPath) -> bool {
        let in_packet = |id| self.plan.as_ref().is_some_and(|plan| plan.scopes[plan.positions[id]].allows(path));
        (job.role.is_writer() || job.repairs) && job.packet.as_ref().is_none_or(in_packet) && self.scope.allows(path)
    }

    /// The last writer that ran to its end.
    pub fn last_writer(&self) -> Option<&Worker> {
        self.workers
            .iter()
            .filter(|worker| worker.job.role.is_writer() && worker.answer().is_some())
            .max_by_key(|worker| worker.ended)
    }

    /// The claims of writers to be blocked, which no reviewer has ruled on yet.
    pub(super) fn blocked_claims(&self) -> impl Iterator<Item = (&Job, &Claim)> {
        let blocked = self.all_progress().filter(|progress| progress.blocked);
        let writers = blocked.filter_map(|progress| self.workers.get(progress.writer?));
        writers.filter_map(|writer| {
            Some((&writer.job, writer.claim.as_ref().filter(|claim| claim.outcome == Claimed::Blocked)?))
        })
    }

    /// The reviews of the change as it is, the latest first.
    pub(super) fn current_reviews(&self) -> impl Iterator<Item = &ReviewRun> {
        self.reviews.iter().rev().take_while(|review| review.epoch == self.review_epoch)
    }

    pub(super) fn progress(&self, packet: Option<&PacketId>) -> &Progress {
        packet.zip(self.plan.as_ref()).map_or(&self.whole, |(id, plan)| &plan.progress[plan.positions[id]])
    }

    pub(super) fn all_progress(&self) -> impl Iterator<Item = &Progress> {
        self.plan.iter().flat_map(|plan| &plan.progress).chain([&self.whole])
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running.is_empty() && self.checking.is_empty()
    }

    pub(super) fn has_running_writer(&self) -> bool {
        self.running.iter().any(|&id| self.workers[id].job.can_write())
    }

    pub(super) fn is_being_written(&self) -> bool {
        self.has_running_writer() || !self.checking.is_empty()
    }

    pub(super) fn workers_in(&self, role: Role) -> impl Iterator<Item = &Worker> {
        self.workers.iter().filter(move |worker| worker.job.role == role)
    }
}
