//! The list of runs.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::dossier::Dossier;
use super::figures::{self, plural};
use super::sheet::Column::{Left, Right};
use super::sheet::{Line, Sheet, Tone};
use crate::domain::event::RunId;
use crate::domain::receipt::Total;
use crate::domain::state::Status;
use crate::error::Result;
use crate::service::Service;
use crate::store::{Store, Summary};
use crate::text;

/// A run's status, with what has happened to it that no status says.
#[derive(Clone, Copy, Serialize)]
pub struct Standing {
    pub status: Status,
    /// It has not ended, but its controller has died.
    pub interrupted: bool,
    pub undone: bool,
}

impl Standing {
    pub fn new(status: Status, undone: bool, is_live: impl FnOnce() -> bool) -> Self {
        Self { status, interrupted: status == Status::Running && !is_live(), undone }
    }

    pub fn is_working(&self) -> bool {
        matches!(self.status, Status::Running | Status::Dispatch) && !self.interrupted
    }

    pub fn word(&self) -> String {
        match self {
            Self { interrupted: true, .. } => "INTERRUPTED".into(),
            Self { status, undone: true, .. } => format!("{status} (undone)"),
            Self { status, .. } => status.to_string(),
        }
    }

    pub fn tone(&self) -> Tone {
        match self {
            Self { interrupted: true, .. } => Tone::Warn,
            Self { undone: true, .. } => Tone::Faint,
            Self { status, .. } => (*status).into(),
        }
    }

    pub fn line(&self) -> Line {
        self.tone().paint(self.word())
    }
}

#[derive(Serialize)]
pub struct Listing {
    /// Of the latest run, which is what a command means when it names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    /// The newest first.
    pub runs: Vec<Entry>,
    /// How many more there are past the limit, and in other workspaces.
    pub older: usize,
    pub elsewhere: usize,
}

#[derive(Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub standing: Standing,
    pub run_id: RunId,
    pub goal: String,
    pub workspace: PathBuf,
    pub started: Timestamp,
    pub updated: Timestamp,
    pub cycles: u32,
    pub spend: Total,
}

impl Entry {
    pub fn of(store: &Store, run: Summary) -> Self {
        // A controller lets go of its lock only after its last commit, which may be newer than `run`.
        let is_live = || store.is_live(&run.id) || store.summary(&run.id).is_ok_and(|now| now.revision > run.revision);
        Self {
            standing: Standing::new(run.status, run.undone, is_live),
            spend: Total::of(&run.spend),
            run_id: run.id,
            goal: run.goal,
            workspace: run.workspace,
            started: run.started,
            updated: run.updated,
            cycles: run.cycles,
        }
    }
}

/// Whether `run` worked on `directory`, or on something above or below it.
pub(super) fn concerns(run: &Summary, directory: Option<&Path>) -> bool {
    directory.is_none_or(|directory| directory.starts_with(&run.workspace) || run.workspace.starts_with(directory))
}

/// The last name of a workspace's path.
pub(super) fn name_of(workspace: &Path) -> String {
    workspace.file_name().unwrap_or(workspace.as_os_str()).display().to_string()
}

impl Listing {
    /// The latest `limit` runs: of `all` workspaces, or those that concern this one.
    pub fn of(store: &Store, workspace: &Path, all: bool, limit: usize) -> Result<Self> {
        let mut runs = store.summaries()?;
        let stored = runs.len();
        runs.retain(|run| concerns(run, (!all).then_some(workspace)));
        let (status, run_id) = Summary::latest(&runs, workspace).map(|run| (run.status, run.id.clone())).unzip();
        let (older, elsewhere) = (runs.len().saturating_sub(limit), stored - runs.len());
        let runs = runs.into_iter().take(limit).map(|run| Entry::of(store, run)).collect();
        Ok(Self { status, run_id, runs, older, elsewhere })
    }

    pub fn draw(&self, sheet: &mut Sheet, now: Timestamp) {
        let are_mixed = self.runs.iter().any(|run| run.workspace != self.runs[0].workspace);
        let row = |run: &Entry| {
            let place = if are_mixed { format!("{}: ", name_of(&run.workspace)) } else { String::new() };
            let (age, goal) = (figures::age(now.duration_since(run.started)), Tone::Faint.paint(place) + &run.goal);
            [Line::from(&run.run_id), run.standing.line(), age.into(), figures::cost(&run.spend).into(), goal]
        };
        match (self.runs.len() + self.older, self.elsewhere) {
            (0, 0) => sheet.line("No runs yet. `soluna run --help` shows how to start one."),
            (0, _) => sheet.line("No runs in this workspace."),
            _ => sheet.table(
                [Left("RUN"), Left("STATUS"), Right("AGE"), Right("COST"), Left("GOAL")],
                self.runs.iter().map(row),
            ),
        };
        let dead = self.runs.iter().find(|run| run.standing.interrupted);
        let hints = [
            dead.map(|run| format!("An INTERRUPTED run's controller has died: soluna resume {}", run.run_id)),
            (self.older > 0).then(|| format!("{} older; --limit shows more.", self.older)),
            (self.elsewhere > 0)
                .then(|| format!("{} in other workspaces; --all shows them.", plural(self.elsewhere, "run"))),
        ];
        for hint in hints.into_iter().flatten() {
            sheet.whole(Tone::Faint.paint(hint));
        }
    }
}

/// For a commander: one run's short result, or the latest runs of its workspace.
pub fn brief(service: &Service, run: Option<&str>) -> Result<Value> {
    let marked = |mut brief: Value, Standing { interrupted, undone, .. }| {
        for (key, _) in [("interrupted", interrupted), ("undone", undone)].into_iter().filter(|(_, is_so)| *is_so) {
            brief[key] = json!(true);
        }
        brief
    };
    if run.is_some() {
        let dossier = Dossier::open(&service.store, &service.find(run)?)?;
        return Ok(marked(dossier.outcome.brief(), dossier.standing));
    }
    let Listing { status, run_id, runs, .. } = Listing::of(&service.store, &service.workspace(None)?, false, 10)?;
    let runs = runs.into_iter().map(|run| {
        let goal = text::headline(&run.goal, 80);
        marked(json!({"status": run.standing.status, "run_id": run.run_id, "goal": goal}), run.standing)
    });
    let mut brief = run_id.map_or(json!({}), |id| json!({"status": status, "run_id": id}));
    brief["runs"] = runs.collect();
    Ok(brief)
}
