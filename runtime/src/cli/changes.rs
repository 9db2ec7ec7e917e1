//! The commands that take something away, and so ask first.

use jiff::{SignedDuration, Timestamp};
use soluna::dirs::Shelf;
use soluna::domain::state::Status;
use soluna::error::{Error, Result};
use soluna::service::UndoOptions;
use soluna::view::clean::Sweep;
use soluna::view::operations;

use super::args::{CleanArgs, UndoArgs};
use super::{Context, SUCCESS, output};

impl Context {
    /// An undo keeps what it replaces, so it needs no `--yes` where nobody can be asked.
    pub fn undo(&self, UndoArgs { which, all, consent }: &UndoArgs) -> Result<Status> {
        // The run that was previewed, even if another has begun by the time of the answer.
        let id = self.service.find(which.run.as_deref())?;
        let undo = |dry_run| self.service.undo(Some(&id), UndoOptions { all: *all, dry_run });
        if !consent.dry_run && !consent.yes && output::can_ask() {
            let preview = undo(true)?;
            // A run that was cut off may have changes that only the undo itself will find.
            if !preview.reverted.is_empty() || self.service.store.read(&id)?.state.is_active() {
                output::aside(|sheet| operations::undo(sheet, &preview));
                if !output::confirm("Revert?") {
                    return Ok(declined());
                }
            }
        }
        let undone = self.signals.cancelling(|| undo(consent.dry_run))?;
        self.output.show(&undone, |sheet| operations::undo(sheet, &undone))?;
        Ok(SUCCESS)
    }

    /// A removed run is gone for good, so without a yes this only previews.
    pub fn clean(&self, CleanArgs { run, older_than, unfinished, consent }: &CleanArgs) -> Result<Status> {
        let store = &self.service.store;
        let mut sweep = match run.as_deref() {
            Some(part) if part.trim().is_empty() => {
                return Err(Error::invalid("run", "is empty; name a run, or leave it out"));
            }
            Some(part) => Sweep::of_run(store, self.service.find(Some(part))?)?,
            None => {
                let before = Timestamp::now() - SignedDuration::from_hours(24 * i64::from(*older_than));
                Sweep::of_old(store, self.named_workspace()?.as_deref(), before, *unfinished)?
            }
        };
        let needs_yes = !consent.dry_run && !consent.yes && !sweep.runs.is_empty();
        if needs_yes && output::can_ask() {
            output::aside(|sheet| sweep.draw(sheet));
            if !output::confirm("Remove?") {
                return Ok(declined());
            }
        }
        sweep.dry_run = consent.dry_run || (!consent.yes && !output::can_ask());
        let mut failure = None;
        if !sweep.dry_run {
            sweep.runs.retain(|run| self.remove(&run.run_id).map_err(|error| failure = Some(error)).is_ok());
        }
        if let Some(error) = failure {
            output::aside(|sheet| sweep.draw(sheet));
            return Err(error);
        }
        self.output.show(&sweep, |sheet| sweep.draw(sheet))?;
        if needs_yes && sweep.dry_run {
            output::hint("Nothing was removed. Add --yes to remove them.");
        }
        Ok(SUCCESS)
    }

    fn remove(&self, id: &str) -> Result<()> {
        self.service.store.remove(id)?;
        for extension in ["html", "md"] {
            // Most runs have no report.
            let _ = fs_err::remove_file(self.dirs.shelf(Shelf::Reports).join(id).with_extension(extension));
        }
        Ok(())
    }
}

fn declined() -> Status {
    output::hint("Nothing was changed.");
    Status::Cancelled
}
