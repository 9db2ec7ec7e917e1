//! The one function that says what a run needs next, in every mode.

use jiff::Timestamp;

use super::answer::{self, Proposal};
use super::check::{Check, NETWORK_SETTING};
use super::classify::{Level, classify};
use super::event::{Event, Purpose};
use super::graph;
use super::problem::{Problem, Problems};
use super::review::{Review, Verdict};
use super::run::{ReviewRun, Run};
use super::state::{Ending, Reply, State, Status};
use super::task::{Mode, Packet, Task};
use super::worker::{FailureKind, Job, Role, Runner, Worker, WorkerId};
use crate::text;

/// How often the tree may change with no writer at work before the run gives up on proving it.
const MOST_CHURN: usize = 5;
/// How many findings Pulsar's high-risk reviewer may repair itself.
const MOST_SMALL_REPAIRS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Nothing to do but write it down.
    Record(Event),
    /// Take the first snapshot, and profile the repository.
    Survey,
    Observe,
    Restore,
    Inspect,
    Check(Check, Purpose),
    Work(Job),
}

pub(super) fn go(state: State) -> Step {
    Step::Record(Event::Moved(state))
}

pub(super) fn end(status: Status, why: impl Into<String>) -> Step {
    Step::Record(Event::Stopping(Ending::because(status, why)))
}

fn finish(ending: Ending) -> Step {
    Step::Record(Event::Ended(ending))
}

impl Run {
    /// The next step, or `None` if the run has ended or waits for something that is running.
    pub fn due(&self, now: Timestamp) -> Option<Step> {
        if !self.state.is_active() {
            return None;
        }
        if !self.files.to_restore.is_empty() {
            return Some(Step::Restore);
        }
        if self.unobserved && self.survey.is_some() {
            return Some(Step::Observe);
        }
        if let Some(ending) = &self.stopping {
            return self.is_idle().then(|| finish(ending.clone()));
        }
        let rerouted = |worker: &Worker| worker.failure().is_some_and(|failure| failure.kind == FailureKind::Rerouted);
        if self.workers.iter().any(|worker| worker.edited && rerouted(worker)) {
            let why = "A rerouted model has changed files, so this run cannot pass. Undo it and start a new one.";
            return Some(end(Status::TransportError, why));
        }
        if let Some((worker, _)) = self.unjudged {
            return Some(Step::Record(self.judge(worker)));
        }
        let step = match self.state {
            State::Recon => self.recon(),
            State::Implementing => self.schedule(),
            _ if !self.is_idle() => None,
            State::Received if self.classification.is_some() => Some(go(State::Classified)),
            State::Received => Some(Step::Record(Event::Classified(classify(&self.task, &self.settings.routing)))),
            State::Classified => Some(self.confirm()),
            State::Planned if self.settings.plan_only => Some(finish(Ending::of(Status::Planned))),
            State::Planned | State::Escalating => Some(go(State::Ready)),
            State::Ready => Some(go(State::Implementing)),
            State::Verifying => Some(self.verify()),
            State::Reviewing => Some(self.review()),
            State::Repairing => Some(self.repair()),
            State::Done | State::Cancelled | State::Failed => None,
        };
        let spent = match step {
            Some(Step::Work(_)) => self.spent_budget().or(self.spent_time(now)),
            Some(Step::Check(..)) => self.spent_time(now),
            _ => None,
        };
        spent.map(|ending| Step::Record(Event::Stopping(ending))).or(step)
    }

    fn confirm(&self) -> Step {
        match self.task.confirm.get(self.confirmed).filter(|_| !self.settings.plan_only) {
            Some(action) => finish(Ending::asking(format!("Allow this action? {action}"), &[Reply::Yes, Reply::No])),
            None => go(State::Recon),
        }
    }

    fn recon(&self) -> Option<Step> {
        if self.survey.is_none() {
            return Some(Step::Survey);
        }
        if !self.checking.is_empty() {
            return None;
        }
        for check in self.baseline_checks().into_iter().filter(|_| !self.settings.plan_only) {
            let Some(run) = self.at_baseline(&check) else { return Some(Step::Check(check, Purpose::Baseline)) };
            if let Some(obstacle) = self.baseline_obstacle(&check, run) {
                return Some(end(Status::Blocked, obstacle));
            }
        }
        if self.task.mode == Mode::Pulsar && self.lane.is_none() {
            return self.route();
        }
        self.is_idle().then(|| match self.rejected_plans.as_slice() {
            _ if self.plan.is_some() => go(State::Planned),
            _ if !needs_planner(&self.task, self.level()) => Step::Record(Event::Planned(self.task.packets.clone())),
            [_, .., last] => end(Status::Exhausted, format!("The planner's second plan is invalid too:\n{last}")),
            _ => Step::Work(self.job(Role::Planner, None)),
        })
    }

    fn judge(&self, id: WorkerId) -> Event {
        let worker = &self.workers[id];
        let answer = worker.answer().unwrap_or_default();
        if worker.job.role == Role::Planner {
            return self.judge_plan(answer).map_or_else(Event::PlanRejected, Event::Planned);
        }
        let review = Review::gate(answer, &self.slots(), self.task.mode);
        let review = match (worker.edited, worker.job.repairs) {
            (false, _) => review,
            (true, false) => review.downgrade("files changed while the reviewer could write"),
            (true, true) if review.findings.len() > MOST_SMALL_REPAIRS => {
                review.downgrade("the reviewer edited files with more than three findings")
            }
            (true, true) if review.verdict == Verdict::Blocked => review,
            (true, true) => Review { verdict: Verdict::Fail, ..review },
        };
        Event::Reviewed { worker: id, review }
    }

    fn judge_plan(&self, answer: &str) -> Result<Vec<Packet>, Problems> {
        let Proposal { packets } = answer::parse(answer)?;
        if packets.is_empty() {
            return Err(Problem::new("packets", "is empty").into());
        }
        graph::problems(&packets, &self.task.owned(), &self.settings.programs).or(packets)
    }

    fn verify(&self) -> Step {
        if let Some(step) = self.unprovable().or_else(|| self.missing_evidence()) {
            return step;
        }
        let failed = self.failed_checks();
        let uninstalled = &self.inspection.uninstalled;
        if !uninstalled.is_empty() && !self.inspection.network {
            let which = text::list(uninstalled, 5);
            let how = format!("Install it yourself, or {NETWORK_SETTING}; then resume.");
            end(
                Status::Blocked,
                format!("A changed dependency is not installed, so the checks cannot prove it: {which}. {how}"),
            )
        } else if let Some(obstacle) = failed.iter().find_map(|run| self.obstacle(run)) {
            end(Status::Blocked, obstacle)
        } else if self.blocked_claims().next().is_none() && self.has_fault() {
            go(State::Repairing)
        } else {
            go(State::Reviewing)
        }
    }

    /// What rules out a proof, whatever the checks say.
    fn unprovable(&self) -> Option<Step> {
        let editing_reviewers = self
            .reviews
            .iter()
            .rev()
            .take_while(|run| self.workers[run.worker].edited && run.review.downgraded.is_some());
        if self.churn.len() > MOST_CHURN || (editing_reviewers.count() >= 2 && !self.churn.is_empty()) {
            let paths = text::list(self.churn.last().into_iter().flatten(), 5);
            let how = "Resume when it is still. If a check rewrites a file that Git does not track, list it under \
                       `volatile` in .soluna.toml, and start a new run.";
            Some(end(
                Status::Blocked,
                format!("The workspace keeps changing under the checks or the review: {paths}. {how}"),
            ))
        } else {
            None
        }
    }

    fn missing_evidence(&self) -> Option<Step> {
        if self.has_packet_to_retry() {
            return Some(go(State::Ready));
        }
        let unrun = self.final_checks().into_iter().find(|check| self.on_this_tree(check).is_none());
        unrun.map(|check| Step::Check(check, Purpose::Final)).or((!self.inspected).then_some(Step::Inspect))
    }

    /// Whether the controller itself has found something for a fixer.
    fn has_fault(&self) -> bool {
        !self.failed_checks().is_empty() || !self.whole.trespassed.is_empty() || !self.inspection.uninstalled.is_empty()
    }

    fn review(&self) -> Step {
        // A frozen card cannot be mended, so this verdict stands whatever happens to the tree.
        let rethink = |run: &&ReviewRun| self.task.mode == Mode::Pulsar && run.review.verdict == Verdict::Blocked;
        if let Some(run) = self.reviews.last().filter(rethink) {
            let question = "The verdict is rethink. Archive this run and start a new frozen card?";
            return finish(Ending {
                error: Some(run.review.objection()),
                ..Ending::asking(question, &[Reply::Archive])
            });
        }
        if self.reviewer_repaired {
            return go(State::Repairing);
        }
        if self.missing_evidence().is_some() {
            return go(State::Verifying);
        }
        let reviews: Vec<_> = self.current_reviews().collect();
        let Some(latest) = reviews.first().filter(|latest| latest.review.downgraded.is_none() || reviews.len() > 1)
        else {
            return Step::Work(self.job(Role::Reviewer, None));
        };
        match latest.review.verdict {
            Verdict::Blocked => end(Status::Blocked, latest.review.objection()),
            Verdict::Pass if !self.has_fault() && self.all_packets_done() => self.conclude(latest.worker),
            _ => go(State::Repairing),
        }
    }

    fn conclude(&self, reviewer: WorkerId) -> Step {
        finish(if !self.files.strays.is_empty() {
            let paths = text::list(self.files.strays.keys(), 10);
            let question = format!(
                "These files changed outside the scope of the work in hand, and no worker admits to it: {paths}. \
                 Keep the changes as yours, or restore the files?"
            );
            Ending::asking(question, &[Reply::Keep, Reply::Restore])
        } else if self.workers[reviewer].job.runner == Runner::Commander {
            Ending::of(Status::SelfReviewed)
        } else {
            Ending::of(Status::Pass)
        })
    }

    fn repair(&self) -> Step {
        if !self.reviewer_repaired && self.missing_evidence().is_some() {
            go(State::Verifying)
        } else if self.whole.idle_repair && !self.reviewer_repaired {
            end(Status::Exhausted, format!("A repair changed nothing. {}", self.last_fault()))
        } else if self.cycles() >= self.allowed_cycles() {
            end(
                Status::Exhausted,
                format!("The limit of {} cycles is reached. {}", self.allowed_cycles(), self.last_fault()),
            )
        } else if self.escalates(self.repairs) {
            go(State::Escalating)
        } else {
            go(State::Ready)
        }
    }

    fn last_fault(&self) -> String {
        if let Some(failed) = self.failed_checks().first() {
            format!("The check `{}` fails.", failed.check)
        } else if !self.whole.trespassed.is_empty() {
            format!(
                "The worker changed files outside the scope, which are restored: {}.",
                text::list(&self.whole.trespassed, 5)
            )
        } else if !self.inspection.uninstalled.is_empty() {
            format!("Not installed: {}.", text::list(&self.inspection.uninstalled, 5))
        } else {
            self.reviews.last().map(|run| format!("The review: {}", run.review.objection())).unwrap_or_default()
        }
    }
}

/// Whether a task at `level` goes to the planner.
pub fn needs_planner(task: &Task, level: Level) -> bool {
    task.mode == Mode::Auto && level >= Level::L3 && task.packets.is_empty()
}
