//! All that is known of one run, in the form that the summary, the evidence and the report share.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::SignedDuration;
use serde::Serialize;
use serde_json::{Value, json};

use super::figures::{self, plural};
use super::receipt::Receipt;
use super::sheet::Tone;
use super::status::Standing;
use crate::domain::answer::Claimed;
use crate::domain::diff::FileDiff;
use crate::domain::event::{Event, Purpose, Record};
use crate::domain::files::Author;
use crate::domain::outcome::Outcome;
use crate::domain::path::RelPath;
use crate::domain::review::{Ruling, Verdict};
use crate::domain::run::{CheckRun, Run};
use crate::domain::state::Status;
use crate::domain::worker::{FailureKind, WorkerId};
use crate::error::Result;
use crate::store::{Reader, Store, Versions};
use crate::text;

pub struct Dossier {
    pub run: Run,
    pub outcome: Outcome,
    pub standing: Standing,
    pub receipt: Receipt,
    pub directory: PathBuf,
    /// Workers and checks, in the order that they began.
    pub steps: Vec<Step>,
    pub restored: Vec<Restored>,
    /// `None` for a run that has changed nothing.
    versions: Option<Versions>,
}

/// A worker or a check on the run's own clock, which stands still between an ending and a resume.
pub struct Step {
    pub actor: Actor,
    pub from: SignedDuration,
    pub until: Option<SignedDuration>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Actor {
    Worker(WorkerId),
    Check(usize),
}

/// A file outside the scope that was put back.
#[derive(Serialize)]
pub struct Restored {
    pub path: RelPath,
    /// The version that was replaced, below the run's directory. A deletion leaves none.
    pub copy: Option<RelPath>,
}

/// A file that differs from the run's baseline.
#[derive(Serialize)]
pub struct FileChange {
    pub path: RelPath,
    pub change: &'static str,
    pub author: Author,
    pub in_scope: bool,
    pub added: usize,
    pub removed: usize,
    /// The unified diff, without the two lines that name the file.
    pub hunks: String,
}

/// How a worker or a check has fared.
pub struct Fate {
    pub tone: Tone,
    pub word: String,
    pub detail: String,
}

impl Dossier {
    pub fn open(store: &Store, id: &str) -> Result<Self> {
        let (directory, was_live) = (store.directory(id), store.is_live(id));
        let (mut steps, mut ends, mut restored) = (Vec::new(), HashMap::new(), Vec::new());
        let note = |run: &Run, record: &Record| {
            let mut begin = |actor| steps.push(Step { actor, from: run.elapsed, until: None });
            match &record.event {
                Event::WorkerStarted { .. } => begin(Actor::Worker(run.workers.len() - 1)),
                Event::CheckStarted { .. } => begin(Actor::Check(run.checks.len() - 1)),
                Event::WorkerEnded { worker, .. } => drop(ends.insert(Actor::Worker(*worker), run.elapsed)),
                Event::CheckEnded { check, .. } => drop(ends.insert(Actor::Check(*check), run.elapsed)),
                Event::Restored(paths) => restored.extend(paths.iter().map(|path| {
                    // The copies were made at the revision before this event's.
                    let copy = RelPath::default().join(&format!("kept/{}/{path}", record.seq - 1));
                    Restored {
                        path: path.clone(),
                        copy: copy.under(&directory).symlink_metadata().is_ok().then_some(copy),
                    }
                })),
                _ => {}
            }
        };
        let run = Reader::open(&directory, note)?.run;
        steps.iter_mut().for_each(|step| step.until = ends.get(&step.actor).copied());

        let standing = Standing::new(run.status(), run.undone, || was_live || store.is_live(id));
        let mut outcome = Outcome::of(&run);
        if standing.interrupted {
            outcome.error = Some("Its controller has died. Resuming repeats no finished model call.".into());
            outcome.next = Some(format!("soluna resume {id}"));
        }
        let versions = (!run.files.all().is_empty()).then(|| Versions::read(&directory)).transpose()?;
        Ok(Self { outcome, standing, receipt: Receipt::of(&run), directory, steps, restored, versions, run })
    }

    /// With the result that its controller gave, which knows of faults that could not be recorded.
    pub fn ending_in(self, outcome: Outcome) -> Self {
        Self { standing: Standing { status: outcome.status, interrupted: false, ..self.standing }, outcome, ..self }
    }

    /// The full result, with the receipt.
    pub fn json(&self) -> Value {
        let mut json = json!(self.outcome);
        json["interrupted"] = json!(self.standing.interrupted);
        json["receipt"] = json!(self.receipt);
        json
    }

    /// How strong the proof is, and what it took.
    pub fn gist(&self) -> String {
        let cycles = (self.outcome.cycles > 0).then(|| plural(self.outcome.cycles as usize, "cycle"));
        let parts = [self.outcome.proof.clone(), cycles, Some(figures::duration(self.run.elapsed))];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    /// Each criterion with the latest ruling on it.
    pub fn rulings(&self) -> Vec<Ruling> {
        let unruled = |criterion: &String| Ruling {
            criterion: criterion.clone(),
            status: Verdict::Unknown,
            evidence: String::new(),
        };
        match &self.outcome.review {
            Some(review) => review.criteria.clone(),
            None => self.run.task.acceptance_criteria.iter().map(unruled).collect(),
        }
    }

    /// Why [`Self::rulings`] may not be taken at their word, if they may not.
    pub fn caveat(&self) -> Option<String> {
        let Some(last) = self.run.reviews.last() else { return Some("No reviewer has ruled on these.".into()) };
        let is_old = last.cycle < self.outcome.cycles && self.standing.status != Status::Pass;
        match &last.review.downgraded {
            Some(reason) => Some(format!("This review does not count: {reason}.")),
            None => is_old.then(|| format!("As ruled in cycle {}, before the last repair.", last.cycle)),
        }
    }

    /// What someone who trusts the result should know besides.
    pub fn notes(&self) -> Vec<String> {
        let Some(details) = &self.outcome.details else { return Vec::new() };
        let listed = |what: &str, paths: Vec<&RelPath>| {
            (!paths.is_empty()).then(|| format!("{what}: {}.", text::list(paths, 5)))
        };
        let run = &self.run;

        let has_old_pass = run.latest_checks().values().any(|check| check.passed() && check.tree != run.tree);
        let has_writer = run.running_workers().any(|id| run.workers[id].job.can_write());
        let notes = [
            has_writer.then(|| "The edits of a worker that has not ended are not recorded yet.".into()),
            (has_old_pass && !run.status().is_finished())
                .then(|| "A check last passed before the latest change.".into()),
            details.escalated_to.as_ref().map(|model| format!("After failed repairs, the fixer was moved to {model}.")),
            listed("Tests or their configuration lost lines or gained skips", details.weakened_tests.iter().collect()),
            listed("Changed outside the scope, and put back", self.restored.iter().map(|file| &file.path).collect()),
            listed("Installed dependencies changed", run.inspection.dependencies.iter().collect()),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Each is compared only when it is asked for.
    pub fn changes(&self) -> impl Iterator<Item = FileChange> {
        self.versions.iter().flat_map(|versions| versions.diffs(&self.run)).map(|mut diff: FileDiff| {
            // Without the path, which may hold a line break, the heading is exactly two lines.
            let path = std::mem::take(&mut diff.path);
            let hunks: String = diff.patch().split_inclusive('\n').skip(2).collect();
            let count = |sign| hunks.lines().filter(|line| line.starts_with(sign)).count();
            FileChange {
                change: diff.edit.delta.verb(),
                author: diff.edit.author,
                in_scope: self.run.files.changed.contains_key(&path),
                added: count('+'),
                removed: count('-'),
                path,
                hunks,
            }
        })
    }

    pub fn took(&self, step: &Step) -> SignedDuration {
        step.until.unwrap_or(self.run.elapsed) - step.from
    }
}

impl FileChange {
    /// What sets it apart from a worker's own change in its scope.
    pub fn remark(&self) -> &'static str {
        match self.author {
            _ if !self.in_scope => "outside the scope, author unknown",
            Author::Unknown => "author unknown",
            Author::User => "edited by you since",
            Author::Worker => "",
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = (Tone, &str)> {
        self.hunks.lines().map(|line| match line.chars().next() {
            Some('+') => (Tone::Good, line),
            Some('-') => (Tone::Bad, line),
            Some('@') => (Tone::Accent, line),
            Some(' ') => (Tone::Plain, line),
            _ => (Tone::Faint, line),
        })
    }
}

impl Actor {
    pub fn role(self, run: &Run) -> String {
        match self {
            Self::Worker(id) => run.workers[id].job.role.to_string(),
            Self::Check(id) if run.checks[id].purpose == Purpose::Baseline => "baseline".into(),
            Self::Check(_) => "check".into(),
        }
    }

    /// Empty for the whole task.
    pub fn packet(self, run: &Run) -> &str {
        match self {
            Self::Worker(id) => run.workers[id].job.packet.as_ref().map_or("", |packet| &packet.0),
            Self::Check(id) => match &run.checks[id].purpose {
                Purpose::Packet(packet) => &packet.0,
                Purpose::Baseline | Purpose::Final => "",
            },
        }
    }

    /// A worker's model and effort, or a check's command.
    pub fn subject(self, run: &Run) -> String {
        match self {
            Self::Worker(id) => {
                let job = &run.workers[id].job;
                format!("{} {}{}", job.route.model, job.route.effort, if job.escalated { " (escalated)" } else { "" })
            }
            Self::Check(id) => run.checks[id].check.to_string(),
        }
    }

    pub fn fate(self, run: &Run) -> Fate {
        match self {
            Self::Worker(id) => Fate::of_worker(run, id),
            Self::Check(id) => Fate::of_check(&run.checks[id]),
        }
    }
}

impl Fate {
    fn new(tone: Tone, word: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { tone, word: word.into(), detail: detail.into() }
    }

    fn of_worker(run: &Run, id: WorkerId) -> Self {
        let worker = &run.workers[id];
        if let Some(review) = run.reviews.iter().rfind(|review| review.worker == id).map(|run| &run.review) {
            let objection = if review.verdict == Verdict::Pass { String::new() } else { review.objection() };
            return Self::new(review.verdict.into(), review.verdict.word(run.task.mode), objection);
        }
        match (worker.failure(), &worker.claim) {
            _ if worker.report.is_none() => Self::new(Tone::Accent, "unfinished", ""),
            (Some(failure), _) if failure.kind == FailureKind::Interrupted => Self::new(Tone::Warn, "stopped", ""),
            (Some(failure), _) => Self::new(Tone::Bad, "failed", &failure.message),
            (_, Some(claim)) if claim.outcome == Claimed::Blocked => Self::new(Tone::Warn, "blocked", &claim.summary),
            // A writer's word proves nothing, so it earns no tick.
            (_, claim) => Self::new(Tone::Faint, "finished", claim.as_ref().map_or("", |claim| &claim.summary)),
        }
    }

    fn of_check(run: &CheckRun) -> Self {
        let Some(result) = &run.result else { return Self::new(Tone::Accent, "unfinished", "") };
        let word = result.status.to_string().replace('_', " ");
        Self::new(result.status.into(), word, result.obstacle.as_deref().unwrap_or_default())
    }
}
