//! `undo`: reverts a run's changes, and only those.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::Service;
use crate::domain::event::{Event, RunId};
use crate::domain::files::Author;
use crate::domain::path::RelPath;
use crate::domain::run::Run;
use crate::error::Result;
use crate::store::Versions;
use crate::workspace::Left;

#[derive(Clone, Copy, Default)]
pub struct UndoOptions {
    /// Also revert the changes whose author is unknown.
    pub all: bool,
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
pub struct Undo {
    pub run_id: RunId,
    pub dry_run: bool,
    pub reverted: Vec<RelPath>,
    pub left: BTreeMap<RelPath, Left>,
    /// Where the versions that were overwritten are now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_in: Option<PathBuf>,
}

impl Service {
    pub fn undo(&self, run: Option<&str>, options: UndoOptions) -> Result<Undo> {
        let id = self.find(run)?;
        if options.dry_run {
            return self.revert(&self.store.read(&id)?, options.all, None);
        }
        self.wind_up(&id)?;
        let mut journal = self.store.open(&id)?;
        let _lock = self.store.lock_workspace(&journal.run().workspace, &id)?;
        let kept = journal.directory().join("kept").join(format!("undo-{}", journal.run().revision));
        let undo = self.revert(journal.run(), options.all, Some(kept))?;
        journal.record(Event::Undone(undo.reverted.iter().cloned().collect()))?;
        journal.commit()?;
        Ok(undo)
    }

    fn revert(&self, run: &Run, all: bool, kept: Option<PathBuf>) -> Result<Undo> {
        let (mut changes, mut left) = (BTreeMap::new(), BTreeMap::new());
        for (path, edit) in run.files.all() {
            match edit.author {
                Author::User => drop(left.insert(path.clone(), Left::ChangedSince)),
                Author::Unknown if !all => drop(left.insert(path.clone(), Left::UnknownAuthor)),
                Author::Worker | Author::Unknown => drop(changes.insert(path.clone(), edit.delta)),
            }
        }
        let versions = Versions::open(&self.store.directory(&run.id))?;
        let mut reverted = Vec::new();
        for (path, result) in self.reopen_workspace(run)?.restore(&changes, &versions, kept.as_deref()) {
            match result {
                Ok(()) => reverted.push(path),
                Err(why) => drop(left.insert(path, why)),
            }
        }
        Ok(Undo {
            run_id: run.id.clone(),
            dry_run: kept.is_none(),
            reverted,
            left,
            kept_in: kept.filter(|kept| kept.exists()),
        })
    }
}
