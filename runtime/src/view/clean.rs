//! Which runs `clean` would remove, and what would go with them.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use super::figures::{self, plural};
use super::sheet::Column::{Left, Right};
use super::sheet::{Line, Sheet, Tone};
use super::status::{Entry, Standing, concerns};
use crate::domain::event::RunId;

use crate::error::{Error, Result};
use crate::store::Store;

/// The most runs that a preview names. The JSON has them all.
const MOST: usize = 20;

#[derive(Default, Serialize)]
pub struct Sweep {
    pub dry_run: bool,
    pub runs: Vec<Candidate>,
    /// Old runs that stay because they can be resumed.
    pub unfinished: usize,
}

#[derive(Serialize)]
pub struct Candidate {
    pub run_id: RunId,
    /// `None` if the run is damaged.
    #[serde(flatten)]
    pub standing: Option<Standing>,
    pub goal: String,
    pub bytes: u64,
    /// It holds versions of files that a restore or an undo replaced.
    pub has_kept_copies: bool,
}

impl Candidate {
    fn new(store: &Store, run_id: RunId, entry: Option<Entry>) -> Self {
        let directory = store.directory(&run_id);
        let files = ignore::WalkBuilder::new(&directory).standard_filters(false).build().flatten();
        let bytes =
            files.filter_map(|file| file.metadata().ok()).filter(|file| file.is_file()).map(|file| file.len()).sum();
        let (standing, goal) = entry.map(|entry| (entry.standing, entry.goal)).unzip();
        Self {
            run_id,
            standing,
            goal: goal.unwrap_or_default(),
            bytes,
            has_kept_copies: directory.join("kept").exists(),
        }
    }
}

impl Sweep {
    /// One run, whatever its age, unless somebody is working on it.
    pub fn of_run(store: &Store, id: RunId) -> Result<Self> {
        let entry = store.summary(&id).ok().map(|run| Entry::of(store, run));
        if entry.as_ref().is_some_and(|entry| entry.standing.is_working()) {
            return Err(Error::blocked(format!("Run {id} is in progress. Stop it first, with `soluna cancel {id}`.")));
        }
        Ok(Self { dry_run: true, runs: vec![Candidate::new(store, id, entry)], unfinished: 0 })
    }

    /// The runs that nothing has touched since `before`, and that nobody is working on.
    pub fn of_old(store: &Store, workspace: Option<&Path>, before: Timestamp, unfinished_too: bool) -> Result<Self> {
        let mut sweep = Self { dry_run: true, ..Self::default() };
        for run in store.summaries()?.into_iter().filter(|run| concerns(run, workspace) && run.updated <= before) {
            let entry = Entry::of(store, run);
            if entry.standing.is_working() {
                continue;
            } else if entry.standing.status.is_finished() || entry.standing.undone || unfinished_too {
                sweep.runs.push(Candidate::new(store, entry.run_id.clone(), Some(entry)));
            } else {
                sweep.unfinished += 1;
            }
        }
        Ok(sweep)
    }

    pub fn draw(&self, sheet: &mut Sheet) {
        let bytes = figures::bytes(self.runs.iter().map(|run| run.bytes).sum());
        let amount = format!("{} ({bytes})", plural(self.runs.len(), "run"));
        if self.runs.is_empty() {
            sheet.line("No run to remove.");
        } else if self.dry_run {
            self.list(sheet);
            sheet
                .gap()
                .line(format!("Would remove {amount}. A removed run cannot be undone, and `soluna usage` forgets it."));
            let keepers = self.runs.iter().filter(|run| run.has_kept_copies).count();
            if keepers > 0 {
                let warning = format!("The copies of replaced files in {} would go too.", plural(keepers, "run"));
                sheet.item(Tone::Warn.bullet(), warning);
            }
        } else {
            sheet.line(format!("Removed {amount}."));
        }
        if self.unfinished > 0 {
            let stays = format!(
                "Keeping {} that can be resumed; --unfinished includes those.",
                plural(self.unfinished, "old run")
            );
            sheet.line(Tone::Faint.paint(stays));
        }
    }

    fn list(&self, sheet: &mut Sheet) {
        let rows = self.runs.iter().take(MOST).map(|run| {
            let status = run.standing.map_or(Tone::Bad.paint("unreadable"), |standing| standing.line());
            [Line::from(&run.run_id), status, figures::bytes(run.bytes).into(), Line::from(&run.goal)]
        });
        sheet.table([Left("RUN"), Left("STATUS"), Right("SIZE"), Left("GOAL")], rows);
        if self.runs.len() > MOST {
            sheet.line(Tone::Faint.paint(format!("and {} older, which --json shows", self.runs.len() - MOST)));
        }
    }
}
