//! Properties of the state machine, checked by driving runs through random worlds.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};
use strum::VariantArray;

use super::authorship::{Decision, Parents, Sighting};
use super::check::{Check, CheckResult, CheckStatus};
use super::digest::Digest;
use super::due::Step;
use super::event::{Briefing, Event, Inspection, Intake, Purpose, Record, Survey};
use super::files::{Change, Delta, Entry};
use super::glob::{Glob, Paths};
use super::graph;
use super::outcome::Outcome;
use super::path::RelPath;
use super::pulsar::ledger::Phase;
use super::review::Verdict;
use super::run::Run;
use super::state::{Ending, State, Status};
use super::task::{Mode, Packet, Risk, Task};
use super::testing::{entry, packet, seeded};
use super::worker::{Failure, FailureKind, Report, Role, WorkerId};

const OUTSIDE: &str = "outside.txt";

type Disk = BTreeMap<RelPath, Entry>;

/// A workspace, its workers and its user, all of whom act by the dice.
struct World {
    run: Run,
    records: Vec<Record>,
    /// Once they are used up, everyone behaves.
    dice: std::vec::IntoIter<u8>,
    disk: Disk,
    accepted: Disk,
    /// The versions of the file outside the scope that the user made or kept.
    users_outside: Vec<Option<Entry>>,
    /// What each reviewer found in the scope when it started.
    reviewed: BTreeMap<WorkerId, Disk>,
}

impl World {
    fn play(task: Task, dice: Vec<u8>) -> Self {
        let run = Run::new(Intake { task, ..Intake::default() }, Timestamp::UNIX_EPOCH);
        let (disk, accepted, reviewed) = Default::default();
        let mut world = Self {
            run,
            records: Vec::new(),
            dice: dice.into_iter(),
            disk,
            accepted,
            users_outside: vec![None],
            reviewed,
        };
        for _ in 0..5000 {
            match world.run.due(Timestamp::UNIX_EPOCH) {
                _ if world.run.status().is_finished() => return world,
                Some(_) if world.roll(60) == 1 => world.crash(),
                Some(step) => world.perform(step),
                None if world.run.state.is_active() => world.finish_something(),
                None if world.dice.len() == 0 => return world,
                None => world.resume(),
            }
        }
        panic!("the run does not end: {:#?}", &world.records[world.records.len() - 10..]);
    }

    fn roll(&mut self, sides: u8) -> u8 {
        self.dice.next().unwrap_or(0) % sides
    }

    fn record(&mut self, event: Event) {
        let record = Record { seq: self.run.revision + 1, at: Timestamp::UNIX_EPOCH, event };
        self.run.apply(&record).unwrap_or_else(|refused| panic!("{refused}: {record:?}"));
        self.records.push(record);
    }

    fn tree(&self) -> Digest {
        Digest::of(format!("{:?}", self.disk))
    }

    fn in_scope(&self) -> Disk {
        self.disk
            .iter()
            .filter(|(path, _)| path.as_str() != OUTSIDE)
            .map(|(path, entry)| (path.clone(), *entry))
            .collect()
    }

    fn edit(&mut self, path: &str) -> Entry {
        let version = entry(&self.run.revision.to_string());
        self.disk.insert(RelPath::parse(path).unwrap(), version);
        version
    }

    fn perform(&mut self, step: Step) {
        let event = match step {
            Step::Record(event) => event,
            Step::Survey => Event::Surveyed(Box::new(Survey { tree: self.tree(), ..Survey::default() })),
            Step::Observe => self.observe(),
            Step::Restore => {
                for (path, delta) in &self.run.files.to_restore {
                    set(&mut self.disk, path, delta.before);
                    set(&mut self.accepted, path, delta.before);
                }
                Event::Restored(self.run.files.to_restore.keys().cloned().collect())
            }
            Step::Inspect => Event::Inspected(Inspection::default()),
            Step::Check(check, purpose) => Event::CheckStarted { check, purpose, fences: Vec::new() },
            Step::Work(job) => {
                self.reviewed.insert(self.run.workers.len(), self.in_scope());
                Event::WorkerStarted { job, briefing: Briefing::default() }
            }
        };
        self.record(event);
        self.assert_safe_concurrency();
    }

    fn observe(&mut self) -> Event {
        let paths: BTreeSet<_> = self.disk.keys().chain(self.accepted.keys()).cloned().collect();
        let mut changes = Vec::new();
        for path in paths {
            let delta = Delta { before: self.accepted.get(&path).copied(), after: self.disk.get(&path).copied() };
            let sighting = Sighting {
                path: path.clone(),
                delta,
                tracked: true,
                ignored: false,
                directory_ignored: false,
                parents: Parents::Untouched,
                written: None,
            };
            if let Decision::Treat(treatment) = self.run.decide(&sighting) {
                set(&mut self.accepted, &path, delta.after);
                changes.push(Change { path, delta, treatment });
            }
        }
        Event::Observed { changes, tree: self.tree(), head: None }
    }

    fn finish_something(&mut self) {
        let (workers, checks): (Vec<_>, Vec<_>) =
            (self.run.running_workers().collect(), self.run.running_checks().collect());
        assert!(!workers.is_empty() || !checks.is_empty(), "nothing is due and nothing runs in {}", self.run.state);
        let pick = usize::from(self.roll((workers.len() + checks.len()) as u8));
        let event = match workers.get(pick) {
            Some(&worker) => Event::WorkerEnded { worker, report: self.report(worker) },
            None => {
                let status = if self.roll(4) == 1 { CheckStatus::Failed } else { CheckStatus::Passed };
                Event::CheckEnded { check: checks[pick - workers.len()], result: CheckResult::new(status, "") }
            }
        };
        self.record(event);
        if self.roll(40) == 1 {
            self.record(Event::Stopping(Ending::of(Status::Cancelled)));
        }
    }

    fn report(&mut self, id: WorkerId) -> Report {
        let job = self.run.workers[id].job.clone();
        let answer = match job.role {
            Role::Executor | Role::Fixer => self.write(job.packet.as_ref().and_then(|id| self.run.packet(id)).cloned()),
            Role::Reviewer => self.review(job.repairs),
            Role::Probe => json!({"lane": if self.roll(2) == 0 { "luna" } else { "sol" }}),
            Role::Planner => json!({"packets": [packet("planned", "src/a", &[])]}),
        };
        let kinds = [FailureKind::Passing, FailureKind::UsageLimit, FailureKind::Rerouted];
        let failure = kinds.get(usize::from(self.roll(30)).wrapping_sub(1)).map(|&kind| Failure::new(kind, ""));
        Report { answer: answer.to_string(), failure, ..Report::default() }
    }

    fn write(&mut self, packet: Option<Packet>) -> Value {
        let own = format!("{}/file", packet.map_or("src/a".into(), |packet| packet.owns[0].to_string()));
        let (edited, named, outcome): (&[&str], &[&str], _) = match self.roll(12) {
            1 => (&[], &[], "DONE"),
            2 => (&[&own, OUTSIDE], &[&own, OUTSIDE], "DONE"),
            3 => (&[&own, OUTSIDE], &[&own], "DONE"),
            4 => (&[], &[], "BLOCKED"),
            5 => (&[&own], &[], "nonsense"),
            _ => (&[&own], &[&own], "DONE"),
        };
        for path in edited {
            self.edit(path);
        }
        json!({"outcome": outcome, "changed_files": named})
    }

    fn review(&mut self, repairs: bool) -> Value {
        let verdict = match self.roll(10) {
            1 | 2 => Verdict::Fail,
            3 => Verdict::Blocked,
            4 => return json!("looks fine"),
            5 => {
                // The reviewer's own repair, or else the user's typing.
                self.edit(if repairs { "src/a/file" } else { "src/typed" });
                Verdict::Pass
            }
            _ => Verdict::Pass,
        };
        let criteria = json!({"c1": {"status": verdict, "evidence": "seen"}});
        json!({"verdict": verdict.word(self.run.task.mode), "findings": [], "criteria": criteria})
    }

    fn resume(&mut self) {
        let options = self.run.ending.clone().and_then(|ending| ending.question).map(|question| question.options);
        let reply = options.map(|options| options[usize::from(self.roll(options.len() as u8))]);
        if reply == Some(super::state::Reply::Keep) {
            self.users_outside.push(self.disk.get(OUTSIDE).copied());
        } else if reply.is_none() && self.roll(4) == 1 {
            let version = self.edit(OUTSIDE);
            self.users_outside.push(Some(version));
        }
        self.record(Event::Resumed { reply, settings: Box::new(self.run.settings.clone()), after_loss: false });
    }

    fn crash(&mut self) {
        self.record(Event::Resumed { reply: None, settings: Box::new(self.run.settings.clone()), after_loss: false });
        for worker in self.run.running_workers().collect::<Vec<_>>() {
            self.record(Event::WorkerEnded {
                worker,
                report: Report { failure: Some(Failure::interrupted()), ..Report::default() },
            });
        }
        for check in self.run.running_checks().collect::<Vec<_>>() {
            self.record(Event::CheckEnded { check, result: CheckResult::new(CheckStatus::Interrupted, "") });
        }
    }

    fn assert_safe_concurrency(&self) {
        let run = &self.run;
        let jobs: Vec<_> = run.running_workers().map(|id| &run.workers[id].job).collect();
        assert!(jobs.len() <= run.settings.limits.max_workers);
        assert!(jobs.len() < 2 || jobs.iter().all(|job| job.packet.is_some() || job.role == Role::Probe));
        let owned: Vec<_> = jobs
            .iter()
            .filter_map(|job| run.packet(job.packet.as_ref()?))
            .map(|packet| Paths::new(&packet.owns))
            .collect();
        for (index, paths) in owned.iter().enumerate() {
            assert!(
                owned[..index].iter().all(|other| paths.shared_with(other) == Ok(None)),
                "overlapping packets run together"
            );
        }
    }

    /// Checks a PASS against the world, without the run's own bookkeeping.
    fn assert_proof(&self) {
        let run = &self.run;
        assert_eq!(run.tree, self.tree());
        for check in run.task.stated_checks().iter().chain(run.packets().iter().flat_map(|packet| &packet.checks)) {
            let last = run.checks.iter().rfind(|other| other.check == *check).unwrap();
            assert!(last.passed() && last.tree == self.tree() && last.purpose == Purpose::Final);
        }
        let review = run.reviews.last().unwrap();
        assert_eq!(review.review.verdict, Verdict::Pass);
        assert_eq!(self.reviewed[&review.worker], self.in_scope(), "the reviewer saw another tree");
        assert!(
            self.users_outside.contains(&self.disk.get(OUTSIDE).copied()),
            "a worker's edit outside the scope survives"
        );
        for packet in run.packets() {
            assert!(
                run.workers
                    .iter()
                    .any(|worker| worker.job.packet.as_ref() == Some(&packet.id) && worker.answer().is_some())
            );
        }
    }

    fn assert_ledger_grammar(&self) {
        let attempts = (1..).flat_map(|attempt| {
            [Phase::Implementation, Phase::Verification, Phase::Review].map(|phase| (phase, attempt))
        });
        let phases =
            [Phase::Freeze, Phase::Preflight, Phase::Route].map(|phase| (phase, 0)).into_iter().chain(attempts);
        let grammar = phases.flat_map(|(phase, attempt)| [(phase, attempt, false), (phase, attempt, true)]);
        let mut entries = self.run.ledger.entries.as_slice();
        if self.run.status() == Status::Pass {
            let [rest @ .., started, finished] = entries else { panic!("the ledger is empty") };
            let review = rest.last().unwrap();
            assert!(review.phase == Phase::Review && review.text.contains("verdict: ship"));
            assert!(
                [started, finished]
                    .iter()
                    .all(|entry| (entry.phase, entry.attempt) == (Phase::Complete, review.attempt))
            );
            entries = rest;
        }
        let written: Vec<_> = entries.iter().map(|entry| (entry.phase, entry.attempt, entry.finished)).collect();
        assert_eq!(written, grammar.take(written.len()).collect::<Vec<_>>());
        for pair in entries.windows(2).filter(|pair| pair[0].phase == Phase::Review && pair[0].finished) {
            assert!(pair[0].text.contains("verdict: fix-first"), "{}", pair[0].text);
        }
    }
}

fn set(disk: &mut Disk, path: &RelPath, entry: Option<Entry>) {
    disk.remove(path);
    disk.extend(entry.map(|entry| (path.clone(), entry)));
}

/// A valid plan: where two random packets overlap, the later one waits for the earlier.
fn any_packets() -> impl Strategy<Value = Vec<Packet>> {
    let owns = prop::sample::select(vec!["src/a", "src/a/deep", "src/b", "src/c", "src/d", "src/e", "src"]);
    prop::collection::vec((owns, any::<u8>(), 0..3_i64), 0..7).prop_map(|specs| {
        let build = |(index, &(owns, edges, priority)): (usize, &(&str, u8, i64))| {
            let waits = |&other: &usize| {
                edges & (3 << other) == 0 || owns.starts_with(specs[other].0) || specs[other].0.starts_with(owns)
            };
            let earlier: Vec<_> = (0..index).filter(waits).map(|other| format!("p{other}")).collect();
            let packet = packet(&format!("p{index}"), owns, &earlier.iter().map(String::as_str).collect::<Vec<_>>());
            Packet { priority, checks: vec![Check::new(["make", owns])], ..packet }
        };
        specs.iter().enumerate().map(build).collect()
    })
}

prop_compose! {
    fn any_task()(
        mode in prop::sample::select(vec![Mode::Auto, Mode::Cycle, Mode::Pulsar]),
        risk in prop::sample::select(vec![Risk::Low, Risk::High]),
        packets in prop_oneof![Just(Vec::new()), any_packets()],
        confirm in prop::collection::vec(Just("publish".to_owned()), 0..2),
    ) -> Task {
        let (owns, checks) = (Some(vec![Glob::new("src")]), Some(vec![Check::new(["make"])]));
        let (goal, acceptance_criteria) = ("goal".into(), vec!["met".into()]);
        Task { goal, acceptance_criteria, owns, checks, mode, risk, packets, confirm, ..Task::default() }
    }
}

fn any_dice() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(any::<u8>(), 0..400)
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn every_run_ends_and_every_pass_is_true(task in any_task(), dice in any_dice()) {
        prop_assert!(graph::problems(&task.packets, &task.owned(), &[]).is_empty());
        let world = World::play(task, dice);
        if world.run.status() == Status::Pass {
            world.assert_proof();
        }
        if world.run.task.mode == Mode::Pulsar {
            world.assert_ledger_grammar();
        }
        prop_assert!(world.run.cycles() <= world.run.allowed_cycles(), "{} cycles", world.run.cycles());
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_run_in_which_everyone_behaves_passes_at_once(task in any_task()) {
        let run = World::play(Task { confirm: Vec::new(), ..task }, Vec::new()).run;
        prop_assert_eq!((run.status(), run.cycles(), run.reviews.len()), (Status::Pass, 1, 1));
    }

    #[test]
    fn the_same_packets_start_in_the_same_order_however_they_are_listed(task in any_task(), dice in any_dice()) {
        let jobs = |task, dice| Vec::from_iter(World::play(task, dice).run.workers.into_iter().map(|it| it.job));
        prop_assert_eq!(jobs(task.clone(), dice.clone()), jobs(task.clone(), dice));
        let reversed = Task { packets: task.packets.iter().rev().cloned().collect(), ..task.clone() };
        prop_assert_eq!(jobs(task, Vec::new()), jobs(reversed, Vec::new()));
    }

    #[test]
    fn stored_events_add_up_to_the_same_run_and_refuse_to_repeat(task in any_task(), dice in any_dice()) {
        let world = World::play(task.clone(), dice);
        let mut run = Run::new(Intake { task, ..Intake::default() }, Timestamp::UNIX_EPOCH);
        for record in &world.records {
            let stored: Record = serde_json::from_str(&json!(record).to_string()).unwrap();
            let next = |event| Record { seq: run.revision + 1, event, ..stored.clone() };
            let pass = next(Event::Ended(Ending::of(Status::Pass)));
            prop_assert!(run.state == State::Reviewing || run.admit(&pass).is_err());
            for &state in State::VARIANTS {
                prop_assert_eq!(run.admit(&next(Event::Moved(state))).is_ok(), run.state.leads_to(state));
            }
            prop_assert!(run.apply(&stored).is_ok() && run.apply(&stored).is_err());
        }
        prop_assert_eq!(json!(Outcome::of(&run)), json!(Outcome::of(&world.run)));
    }
}
