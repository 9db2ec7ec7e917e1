//! Locks on runs and workspaces. The kernel holds them, so none is ever stale, and their files stay.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err::File;

use super::{Store, names_in};
use crate::dirs::{self, Shelf};
use crate::domain::digest::Digest;
use crate::domain::run::Run;
use crate::domain::state::Status;
use crate::error::{Error, Result};

const RUN_LOCK: &str = "lock";

/// The right to write to a workspace, its ancestors and its descendants.
pub struct WorkspaceLock {
    dispatched: PathBuf,
    _files: Vec<File>,
}

impl Store {
    /// Takes `workspace` for the run `id`.
    pub fn lock_workspace(&self, workspace: &Path, id: &str) -> Result<WorkspaceLock> {
        let (locks, dispatched) = (self.dirs.shelf(Shelf::Locks), self.dirs.shelf(Shelf::Dispatched));
        dirs::create_private(&locks)?;
        let overlaps = |other: &Path| other.starts_with(workspace) || workspace.starts_with(other);
        let busy = |holder: Option<String>| {
            let (run, id) =
                holder.map_or(("Another run".into(), String::new()), |id| (format!("Run {id}"), format!(" {id}")));
            Error::blocked(format!(
                "{run} is working in this workspace. Wait for it, or stop it with `soluna cancel{id}`."
            ))
        };
        let mut files = Vec::new();
        // A shared lock on each ancestor keeps out a run up there, and lets in one next door.
        for directory in workspace.ancestors() {
            let file = locks.join(Digest::of(directory.as_os_str().as_encoded_bytes()).prefix());
            let Some(file) = acquire(&file, directory == workspace)? else {
                let mut runs = self.summaries()?.into_iter();
                return Err(busy(runs.find(|run| overlaps(&run.workspace) && self.is_live(&run.id)).map(|run| run.id)));
            };
            files.push(file);
        }
        let mut waiting = names_in(&dispatched)?
            .into_iter()
            .filter(|other| other != id)
            .filter_map(|other| self.summary(&other).ok());
        match waiting.find(|run| run.status == Status::Dispatch && overlaps(&run.workspace)) {
            Some(holder) => Err(busy(Some(holder.id))),
            None => Ok(WorkspaceLock { dispatched, _files: files }),
        }
    }
}

impl WorkspaceLock {
    /// Keeps the workspace for `run` past this process, for as long as it waits for a host's worker.
    pub fn leave_to(&self, run: &Run) -> Result<()> {
        let marker = self.dispatched.join(&run.id);
        if run.status() == Status::Dispatch {
            dirs::create_private(&self.dispatched)?;
            dirs::write_private(&marker, &[])?;
        } else if marker.exists() {
            fs_err::remove_file(marker)?;
        }
        Ok(())
    }
}

pub(super) fn run(directory: &Path, id: &str) -> Result<File> {
    let busy = || {
        Error::blocked(format!(
            "Run {id} is in progress in another process. Wait for it, or stop it with `soluna cancel {id}`."
        ))
    };
    acquire(&directory.join(RUN_LOCK), true)?.ok_or_else(busy)
}

pub(super) fn is_held(directory: &Path) -> bool {
    File::open(directory.join(RUN_LOCK)).is_ok_and(|file| file.file().try_lock_shared().is_err())
}

/// `None` if another process has the lock.
fn acquire(path: &Path, exclusive: bool) -> Result<Option<File>> {
    let file = dirs::private_file().create(true).write(true).open(path)?;
    // Someone who only asks whether it is held holds it for an instant.
    for _ in 0..10 {
        match if exclusive { file.file().try_lock() } else { file.file().try_lock_shared() } {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Ok(None)
}
