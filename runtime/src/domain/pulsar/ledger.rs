//! Pulsar's ledger, derived from the run's events so that it can never disagree with them.

use std::fmt::Write;

use jiff::Timestamp;
use strum::VariantArray;

use super::card::Card;
use crate::domain::event::{Event, Purpose};
use crate::domain::review::Verdict;
use crate::domain::run::Run;
use crate::domain::settings::Lane;
use crate::domain::state::{State, Status};
use crate::domain::task::Mode;
use crate::domain::worker::{Runner, Worker};
use crate::text;

const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Freeze,
    Preflight,
    Route,
    Implementation,
    Verification,
    Review,
    Complete,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub entries: Vec<Entry>,
    /// When the current phase started, and how many workers and checks came before it.
    since: (Timestamp, usize, usize),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub phase: Phase,
    pub attempt: u32,
    pub finished: bool,
    /// What `phase-state.txt` holds after this entry.
    pub tracker: String,
    /// What `ledger.txt` gains.
    pub text: String,
}

impl Run {
    pub(in crate::domain) fn update_ledger(&mut self, event: &Event) {
        let is_closed = self.ledger.entries.last().is_some_and(|entry| entry.phase == Phase::Review && entry.finished);
        match event {
            // Looking again at an attempt that has its verdict is no new one; a worker or a PASS makes it one.
            Event::Moved(State::Verifying | State::Reviewing | State::Repairing) if is_closed => {}
            Event::WorkerStarted { .. } if is_closed => self.enter(Phase::Review),
            Event::Classified(_) => self.enter(Phase::Freeze),
            Event::Moved(State::Classified) => self.finish_phase(),
            Event::Moved(State::Recon) => self.enter(Phase::Preflight),
            Event::WorkerStarted { .. } if self.state == State::Recon => self.enter(Phase::Route),
            Event::Routed { .. } => {
                self.enter(Phase::Route);
                self.finish_phase();
            }
            Event::Moved(State::Implementing) => self.enter(Phase::Implementation),
            Event::Moved(State::Verifying) => self.enter(Phase::Verification),
            Event::Moved(State::Reviewing) => self.enter(Phase::Review),
            Event::Moved(State::Repairing) => {
                self.enter(Phase::Review);
                self.finish_phase();
            }
            Event::Ended(ending) if matches!(ending.status, Status::Pass | Status::SelfReviewed) => {
                self.enter(Phase::Review);
                self.finish_phase();
                self.write_entry(Phase::Complete, self.attempt(), false);
                self.finish_phase();
            }
            Event::Ended(_) if self.left == State::Reviewing && self.phase_verdict() == Some(Verdict::Blocked) => {
                self.finish_phase()
            }
            _ => {}
        }
    }

    fn attempt(&self) -> u32 {
        self.ledger.entries.last().map_or(0, |entry| entry.attempt)
    }

    /// Goes forward to `target`, through every phase between. Going back stays in the current phase,
    /// unless a verdict has closed the attempt.
    fn enter(&mut self, target: Phase) {
        loop {
            let (next, attempt) = match self.ledger.entries.last() {
                None => (Phase::Freeze, 0),
                Some(Entry { phase: Phase::Review, finished: true, attempt, .. }) => {
                    (Phase::Implementation, attempt + 1)
                }
                Some(entry) if entry.phase >= target => return,
                Some(entry) => {
                    (Phase::VARIANTS[entry.phase as usize + 1], entry.attempt.max((entry.phase == Phase::Route).into()))
                }
            };
            self.finish_phase();
            self.write_entry(next, attempt, false);
        }
    }

    fn finish_phase(&mut self) {
        if let Some(&Entry { phase, attempt, finished: false, .. }) = self.ledger.entries.last() {
            self.write_entry(phase, attempt, true);
        }
    }

    fn write_entry(&mut self, phase: Phase, attempt: u32, finished: bool) {
        let number = self.ledger.entries.len() + 1;
        let mark = if finished { "finished" } else { "started" };
        let mut text = format!(
            "EVENT {number}: {phase} {mark}, at {:.3}, run {}\n\nPHASE\n{phase}\n\nATTEMPT\n{attempt}\n\n",
            self.updated, self.id
        );
        if finished {
            let section = |facts: &[(&str, String)]| {
                facts.iter().fold(String::new(), |mut lines, (name, fact)| {
                    let _ = writeln!(lines, "- {name}: {}", text::printable(&text::headline(fact, usize::MAX)));
                    lines
                })
            };
            let (routes, outcome) = (section(&self.route_evidence(phase)), section(&self.outcome_evidence(phase)));
            let _ = write!(text, "ROUTE EVIDENCE\n{routes}\nOUTCOME EVIDENCE\n{outcome}\n");
        } else {
            self.ledger.since = (self.updated, self.ended_workers(), self.checks.len());
        }
        let tracker = format!("event={number} attempt={attempt} phase={phase} state={mark}\n");
        self.ledger.entries.push(Entry { phase, attempt, finished, tracker, text });
    }

    /// At the turn of a phase, the only worker that runs is the one that opens the next.
    fn ended_workers(&self) -> usize {
        self.workers.len() - self.running.len()
    }

    fn phase_workers(&self, phase: Phase) -> &[Worker] {
        &self.workers[if phase == Phase::Complete { 0 } else { self.ledger.since.1 }..self.ended_workers()]
    }

    fn phase_verdict(&self) -> Option<Verdict> {
        self.reviews.last().filter(|run| run.worker >= self.ledger.since.1).map(|run| run.review.verdict)
    }

    fn route_evidence(&self, phase: Phase) -> Vec<(&'static str, String)> {
        let workers = self.phase_workers(phase);
        let requested = |Worker { job, .. }: &Worker| format!("{}/{}/{}", job.role, job.route.model, job.route.effort);
        let observed = |worker: &Worker| {
            let [model, effort, session] = worker.observed();
            let source = if worker.job.runner == Runner::Exec { "" } else { " (reported by the host)" };
            format!("{}/{model}/{effort}/{session}{source}", worker.job.role)
        };
        let (requested, observed) = match &self.survey {
            Some(survey) if phase == Phase::Preflight => {
                let lanes = Lane::VARIANTS.iter().map(|&lane| {
                    let route = self.route_of(lane);
                    let supported =
                        survey.supported.get(&lane.to_string()).map_or(UNKNOWN, |&yes| if yes { "yes" } else { "no" });
                    format!("{lane}/{}/{} (in the catalog: {supported})", route.model, route.effort)
                });
                let caller = self.caller_model.as_deref().unwrap_or(UNKNOWN);
                (joined(lanes), format!("primary/{caller}/{UNKNOWN}/{UNKNOWN}; Codex {}", survey.codex_version))
            }
            _ => (joined(workers.iter().map(requested)), joined(workers.iter().map(observed))),
        };
        vec![("Requested role/model/effort", requested), ("Observed role/model/effort/task-or-session-id", observed)]
    }

    fn outcome_evidence(&self, phase: Phase) -> Vec<(&'static str, String)> {
        let (started, _, first_check) = self.ledger.since;
        let whole_run = phase == Phase::Complete;
        let checks = match whole_run || phase == Phase::Verification {
            true => self.final_checks().iter().filter_map(|check| self.on_this_tree(check)).collect(),
            false => self.checks[first_check..].iter().collect::<Vec<_>>(),
        };
        let checks = checks.into_iter().filter_map(|run| {
            let when = if run.purpose == Purpose::Baseline { " at baseline" } else { "" };
            Some(format!("`{}` {}{when}", run.check, run.result.as_ref()?.status))
        });
        let wall_time = if whole_run { self.elapsed } else { self.updated.duration_since(started) };
        let acceptance = match (phase, self.state) {
            _ if phase < Phase::Review => UNKNOWN,
            (_, State::Done) if self.attempt() == 1 => "accepted on the first pass",
            (_, State::Done) => "accepted after rework",
            _ => "rework required",
        };
        let lane = self.lane.as_ref().map(|(lane, reasons)| format!("{lane}: {}", reasons.join("; ")));
        let mut facts = vec![
            ("Chosen lane and reasons", lane.unwrap_or(UNKNOWN.into())),
            ("Checks and observed results", joined(checks)),
            ("Model-call count", self.phase_workers(phase).len().to_string()),
            ("Wall time", format!("{:.3} s", wall_time.as_secs_f64())),
            ("First-pass acceptance or rework", acceptance.into()),
            ("Final reviewer verdict", if phase < Phase::Review { UNKNOWN.into() } else { self.verdict_evidence() }),
        ];
        if phase == Phase::Freeze {
            facts.push(("Card SHA-256", Card::of(&self.task).digest().to_string()));
        }
        facts
    }

    fn verdict_evidence(&self) -> String {
        let by_commander =
            self.reviews.last().is_some_and(|run| self.workers[run.worker].job.runner == Runner::Commander);
        let label = if by_commander { " (a self-review by the commander, not a fresh reviewer)" } else { "" };
        match (self.state, self.phase_verdict()) {
            (State::Done, _) => format!("ship{label}"),
            (_, Some(verdict @ (Verdict::Fail | Verdict::Blocked))) => verdict.word(Mode::Pulsar) + label,
            (_, Some(_)) => "fix-first (by the controller: the review did not prove the change)".into(),
            (_, None) => "fix-first (by the controller, on its own evidence; no reviewer was called)".into(),
        }
    }
}

fn joined(facts: impl Iterator<Item = String>) -> String {
    Some(facts.collect::<Vec<_>>().join("; ")).filter(|joined| !joined.is_empty()).unwrap_or("none".into())
}
