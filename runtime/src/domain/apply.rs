//! How each event changes a run, and which events a run refuses.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::answer::{self, Claim, Claimed};
use super::authorship::Window;
use super::budget::Spent;
use super::check::{Check, CheckResult, CheckStatus};
use super::event::{Briefing, CheckId, Event, Purpose, Record};
use super::files::{Change, Treatment};
use super::graph::Graph;
use super::path::RelPath;
use super::review::{Review, Verdict};
use super::run::{CheckRun, Plan, Progress, ReviewRun, Run};
use super::scope::Scope;
use super::state::{Ending, Reply, State, Status};
use super::task::{Mode, Packet, PacketId};
use super::worker::{Activity, Failure, FailureKind, Job, Report, Role, Runner, Worker, WorkerId};

/// An event that cannot happen to the run as it is.
#[derive(Debug, thiserror::Error)]
#[error("event {seq} cannot happen to a run that is {state} at revision {revision}")]
pub struct Refused {
    seq: u64,
    revision: u64,
    state: State,
}

impl Run {
    pub fn apply(&mut self, record: &Record) -> Result<(), Refused> {
        self.admit(record)?;
        let at = record.at;
        if self.state.is_active() && !matches!(record.event, Event::Resumed { .. }) {
            self.elapsed += at.duration_since(self.updated).max(jiff::SignedDuration::ZERO);
        }
        if matches!(record.event, Event::Resumed { .. }) && !self.running.is_empty() && self.dispatched().is_none() {
            self.window.deserted.get_or_insert(self.updated);
        }
        (self.revision, self.updated) = (record.seq, at);
        match record.event.clone() {
            Event::Received(_) => {}
            Event::Moved(state) => self.move_to(state),
            Event::Classified(classification) => self.classification = Some(classification),
            Event::Surveyed(survey) => {
                (self.tree, self.head, self.survey) = (survey.tree, survey.head.clone(), Some(*survey))
            }
            Event::Routed { lane, reasons } => self.lane = Some((lane, reasons)),
            Event::Planned(packets) => self.adopt_plan(packets),
            Event::PlanRejected(problems) => {
                self.unjudged = None;
                self.rejected_plans.push(problems);
            }
            Event::WorkerStarted { job, briefing } => self.start_worker(job, &briefing, at),
            Event::WorkerActive { worker, activity } => self.note_activity(worker, activity),
            Event::WorkerEnded { worker, report } => self.end_worker(worker, report, at),
            Event::CheckStarted { check, purpose, fences } => self.start_check(check, purpose, &fences, at),
            Event::CheckEnded { check, result } => self.end_check(check, result, at),
            Event::Observed { changes, tree, head } => {
                (self.tree, self.head) = (tree, head);
                self.observe(&changes);
            }
            Event::Restored(paths) => {
                self.files.record_restored(&paths);
                self.unobserved = true;
                self.outdate_checks();
                self.review_epoch += 1;
            }
            Event::Inspected(inspection) => {
                self.review_epoch += u32::from(inspection.dependencies != self.inspection.dependencies);
                (self.inspection, self.inspected) = (inspection, true);
            }
            Event::Reviewed { worker, review } => self.add_review(worker, review),
            Event::Stopping(ending) => self.stopping = Some(ending),
            Event::Ended(ending) => self.end(ending),
            Event::Resumed { reply, settings, after_loss } => {
                if after_loss {
                    self.window.writers = true;
                    self.window.narrow_fences(&[]);
                }
                self.settings = *settings;
                self.resume(reply);
            }
            Event::Undone(paths) => self.undone |= !paths.is_empty(),
        }
        if self.task.mode == Mode::Pulsar {
            self.update_ledger(&record.event);
        }
        Ok(())
    }

    /// Whether `record` can be the next event.
    pub fn admit(&self, record: &Record) -> Result<(), Refused> {
        let knows = |packet: &PacketId| self.packet(packet).is_some();
        let possible = match &record.event {
            Event::Received(_) => false,
            Event::Resumed { .. } => self.state != State::Done && !self.undone,
            Event::Undone(_) => !self.state.is_active(),
            _ if !self.state.is_active() => false,
            Event::Moved(next) => self.state.leads_to(*next),
            Event::Planned(_) => self.state == State::Recon && self.plan.is_none(),
            Event::WorkerStarted { job, .. } => self.stopping.is_none() && job.packet.as_ref().is_none_or(knows),
            Event::WorkerActive { worker, .. } | Event::WorkerEnded { worker, .. } => self.running.contains(worker),
            Event::CheckStarted { purpose: Purpose::Packet(packet), .. } => knows(packet),
            Event::CheckEnded { check, .. } => self.checking.contains(check),
            Event::Observed { changes, .. } => changes.iter().all(|change| match change.treatment {
                Treatment::Trespass(worker) => worker < self.workers.len(),
                _ => true,
            }),
            Event::Reviewed { worker, .. } => self.unjudged.is_some_and(|(unjudged, _)| unjudged == *worker),
            Event::Ended(Ending { status: Status::Pass | Status::SelfReviewed, .. }) => {
                self.state == State::Reviewing && self.is_idle()
            }
            Event::Ended(_) => self.is_idle(),
            _ => true,
        };
        let refused = Refused { seq: record.seq, revision: self.revision, state: self.state };
        if possible && record.seq == self.revision + 1 { Ok(()) } else { Err(refused) }
    }

    fn move_to(&mut self, next: State) {
        if next == State::Ready && matches!(self.state, State::Repairing | State::Escalating) {
            self.repairs += 1;
            self.whole.wanted = !std::mem::take(&mut self.reviewer_repaired);
            // Putting a trespass right may need no edit, since the controller has restored the file.
            self.whole.idle_repair = self.whole.wanted && self.whole.trespassed.is_empty();
        }
        self.state = next;
    }

    fn adopt_plan(&mut self, packets: Vec<Packet>) {
        let graph = Graph::new(&packets);
        self.unjudged = None;
        self.whole.wanted = packets.is_empty();
        self.plan = Some(Plan {
            order: graph.order(&packets),
            positions: packets.iter().zip(0..).map(|(packet, index)| (packet.id.clone(), index)).collect(),
            scopes: packets.iter().map(|packet| Scope::of_packet(&packet.owns)).collect(),
            progress: vec![Progress { wanted: true, ..Progress::default() }; packets.len()],
            graph,
            packets,
        });
    }

    fn start_worker(&mut self, job: Job, briefing: &Briefing, at: Timestamp) {
        if job.can_write() {
            self.window.writers = true;
            self.window.narrow_fences(&briefing.fences);
            self.disturb_checks();
        }
        if job.role.is_writer() {
            self.has_written = true;
            let progress = self.progress_mut(job.packet.as_ref());
            if !progress.wanted {
                (progress.wanted, progress.idle_repair) = (true, progress.trespassed.is_empty());
            }
        }
        self.running.insert(self.workers.len());
        let (token, named) = (briefing.token, BTreeSet::new());
        self.workers.push(Worker {
            job,
            started: at,
            ended: None,
            token,
            activity: None,
            named,
            report: None,
            claim: None,
            edited: false,
        });
    }

    fn note_activity(&mut self, id: WorkerId, activity: Activity) {
        if let Activity::Patch(paths) = &activity {
            self.note_named(id, paths);
        }
        self.workers[id].activity = Some(activity);
    }

    fn note_named(&mut self, id: WorkerId, paths: &[String]) {
        self.workers[id].named.extend(paths.iter().filter_map(|path| RelPath::within(&self.workspace, path)));
    }

    fn end_worker(&mut self, id: WorkerId, report: Report, at: Timestamp) {
        let job = self.workers[id].job.clone();
        self.running.remove(&id);
        self.unobserved = true;
        if job.can_write() {
            self.window.ended.push(id);
        }
        if job.role.is_writer() {
            // Even a writer that changed no file may have changed what is installed.
            self.outdate_checks();
            self.churn.clear();
        }
        match &report.failure {
            Some(failure) => self.note_failure(&job, failure),
            None => {
                self.faults.remove(&job.packet);
                match job.role {
                    Role::Executor | Role::Fixer => self.finish_writer(id, &job, answer::parse(&report.answer).ok()),
                    Role::Planner | Role::Reviewer => self.unjudged = Some((id, self.review_epoch)),
                    Role::Probe => {}
                }
            }
        }
        (self.workers[id].ended, self.workers[id].report) = (Some(at), Some(report));
    }

    fn finish_writer(&mut self, id: WorkerId, job: &Job, claim: Option<Claim>) {
        if job.packet.is_none() {
            // The fixer of the whole task takes over from every blocked packet.
            self.plan.iter_mut().flat_map(|plan| &mut plan.progress).filter(|progress| progress.blocked).for_each(
                |progress| {
                    *progress = Progress { attempts: progress.attempts, writer: Some(id), ..Progress::default() };
                },
            );
        }
        let blocked = claim.as_ref().is_some_and(|claim| claim.outcome == Claimed::Blocked);
        self.review_epoch += u32::from(blocked);
        let progress = self.progress_mut(job.packet.as_ref());
        let (attempts, idle_repair) = (progress.attempts + 1, progress.idle_repair);
        *progress = Progress { attempts, writer: Some(id), blocked, idle_repair, ..Progress::default() };
        if let Some(claim) = &claim {
            self.note_named(id, &claim.changed_files);
        }
        self.workers[id].claim = claim;
    }

    fn note_failure(&mut self, job: &Job, failure: &Failure) {
        let faults = self.faults.entry(job.packet.clone()).or_default();
        let may_self_review = self.task.mode == Mode::Pulsar && self.settings.self_review && job.role == Role::Reviewer;
        match failure.kind {
            FailureKind::Interrupted => {}
            FailureKind::Passing if *faults < self.settings.limits.retries => *faults += 1,
            FailureKind::Rejected | FailureKind::UsageLimit | FailureKind::Passing
                if may_self_review && job.runner != Runner::Commander =>
            {
                self.reviewer_unavailable = true;
            }
            _ => drop(self.stopping.get_or_insert_with(|| Ending::because(Status::TransportError, failure.advice()))),
        }
    }

    fn start_check(&mut self, check: Check, purpose: Purpose, fences: &[RelPath], at: Timestamp) {
        self.window.checks = true;
        self.window.narrow_fences(fences);
        let noisy = self.is_being_written();
        self.disturb_checks();
        self.checking.insert(self.checks.len());
        self.checks.push(CheckRun { check, purpose, started: at, ended: None, tree: self.tree, noisy, result: None });
    }

    fn disturb_checks(&mut self) {
        self.checking.iter().for_each(|&check| self.checks[check].noisy = true);
    }

    fn end_check(&mut self, id: CheckId, result: CheckResult, at: Timestamp) {
        self.checking.remove(&id);
        // A check owns nothing, so what it wrote is settled when the tree is next quiet.
        self.unobserved |= !self.is_being_written();
        if result.status != CheckStatus::Interrupted {
            let key = self.checks[id].check.key();
            match self.checks[id].purpose.clone() {
                Purpose::Baseline => self.baseline.insert(key, id),
                Purpose::Packet(packet) => self.progress_mut(Some(&packet)).checks.insert(key, id),
                Purpose::Final => self.verified.insert(key, id),
            };
        }
        (self.checks[id].ended, self.checks[id].result) = (Some(at), Some(result));
        self.note_whether_it_ran(id);
    }

    fn observe(&mut self, changes: &[Change]) {
        let mut moved = Vec::new();
        for change @ Change { path, treatment, .. } in changes {
            self.files.record(change);
            if self.window.has_only_checks() && !self.window.fences(path) {
                self.files.written_under_checks.insert(path.clone());
            }
            let objects = || self.current_reviews().next().is_some_and(|run| run.review.verdict != Verdict::Pass);
            match *treatment {
                Treatment::ByProduct | Treatment::Doubtful => continue,
                // What the user does outside the scope is not under review, unless it may answer an objection.
                Treatment::User if !self.scope.allows(path) && !objects() => {}
                Treatment::User => self.review_epoch += 1,
                // The checks will disown it, or else the user is asked.
                Treatment::Stray if self.files.doubtful.contains(path) => {}
                _ => self.blame(path, *treatment),
            }
            moved.push(path.clone());
        }
        if !moved.is_empty() {
            self.outdate_checks();
            self.churn.push(moved);
        }
        self.unobserved = false;
        self.window.ended.clear();
        if !self.is_being_written() {
            self.window = Window::default();
        }
    }

    fn blame(&mut self, path: &RelPath, treatment: Treatment) {
        self.review_epoch += 1;
        for id in self.window.ended.clone() {
            self.workers[id].edited = true;
            let job = self.workers[id].job.clone();
            if job.role.is_writer() {
                let progress = self.progress_mut(job.packet.as_ref());
                progress.idle_repair = false;
                if treatment == Treatment::Trespass(id) {
                    progress.trespassed.insert(path.clone());
                }
            }
        }
    }

    fn outdate_checks(&mut self) {
        self.verified.clear();
        self.inspected = false;
    }

    fn add_review(&mut self, id: WorkerId, review: Review) {
        let epoch = self.unjudged.take().map_or(0, |(_, epoch)| epoch);
        let worker = &self.workers[id];
        self.reviewer_repaired = worker.job.repairs && worker.edited && review.verdict == Verdict::Fail;
        let saw =
            self.files.all().into_iter().map(|(path, edit)| (path.clone(), edit.delta.after.map(|entry| entry.digest)));
        self.reviews.push(ReviewRun { worker: id, cycle: self.cycles(), review, saw: saw.collect(), epoch });
    }

    fn end(&mut self, ending: Ending) {
        self.left = self.state;
        self.state = match ending.status {
            status if status.is_finished() => State::Done,
            Status::Cancelled => State::Cancelled,
            _ => State::Failed,
        };
        (self.stopping, self.ending) = (None, Some(ending));
    }

    fn resume(&mut self, reply: Option<Reply>) {
        self.unobserved = true;
        self.churn.clear();
        self.faults.clear();
        self.stopping = None;
        // What is installed may have changed during the pause. Keeping a file is a mere decision.
        if reply != Some(Reply::Keep) {
            self.outdate_checks();
        }
        let Some(ending) = self.ending.take() else { return };
        self.state = self.left;
        self.reviewer_unavailable = false;
        match reply {
            Some(Reply::Yes) => self.confirmed += 1,
            Some(Reply::Keep) => self.files.users.extend(std::mem::take(&mut self.files.strays).into_keys()),
            Some(Reply::Restore) => self.files.to_restore = self.files.strays.clone(),
            Some(Reply::No) => self.stopping = Some(Ending::because(Status::Cancelled, "The action was declined.")),
            Some(Reply::Archive) => {
                self.stopping = Some(Ending::because(Status::Cancelled, "Archived. Start a run with a new card."))
            }
            Some(Reply::Repair) => self.repairs_denials = true,
            Some(Reply::Resume) | None => {}
        }
        if ending.question.is_none() && matches!(ending.status, Status::Blocked | Status::Exhausted) {
            self.forget_dead_ends();
        }
        if ending.status == Status::Exhausted {
            self.extensions += 1;
            self.forgiven = Spent { tokens: self.usage().total(), usd: self.usd(), time: self.elapsed };
        }
    }

    /// The user may have removed what was in the way, so whatever failed gets another look.
    fn forget_dead_ends(&mut self) {
        let passed = |_: &_, id: &mut CheckId| self.checks[*id].passed();
        if self.state == State::Recon {
            self.baseline.retain(passed);
            self.rejected_plans.clear();
        }

        for progress in self.plan.iter_mut().flat_map(|plan| &mut plan.progress) {
            progress.checks.retain(passed);
            progress.idle_repair = false;
            if std::mem::take(&mut progress.blocked) {
                (progress.wanted, progress.attempts) = (true, progress.attempts - 1);
            }
        }
        (self.whole.blocked, self.whole.idle_repair) = (false, false);
        let settled = |run: &ReviewRun| matches!(run.review.verdict, Verdict::Pass | Verdict::Fail);
        self.review_epoch += u32::from(!self.reviews.last().is_none_or(settled));
    }

    fn progress_mut(&mut self, packet: Option<&PacketId>) -> &mut Progress {
        match packet.zip(self.plan.as_mut()) {
            Some((id, plan)) => &mut plan.progress[plan.positions[id]],
            None => &mut self.whole,
        }
    }
}
