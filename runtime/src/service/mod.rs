//! The ten operations, each written once. The CLI, the MCP server and the DSH bundle only translate.

mod intake;
mod plan;
mod resume;
mod start;
mod submit;
mod undo;
mod verify;

use std::path::{Path, PathBuf};

pub use self::intake::{Request, read_task};
pub use self::plan::Planned;
pub use self::submit::Submission;
pub use self::undo::{Undo, UndoOptions};
pub use self::verify::Verification;
use crate::caller::Caller;
use crate::cancel::Cancel;
use crate::controller::Launcher;
use crate::dirs::Dirs;
use crate::domain::event::RunId;
use crate::domain::run::Run;
use crate::domain::settings::Settings;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::policy::Policy;
use crate::store::Store;
use crate::workspace::Workspace;

/// Serves one call of one caller.
pub struct Service {
    pub caller: Caller,
    pub store: Store,
    dirs: Dirs,
    env: Env,
    cancel: Cancel,
}

impl Service {
    pub fn new(env: Env, caller: Caller, cancel: Cancel) -> Result<Self> {
        let dirs = Dirs::from_env(&env)?;
        Ok(Self { caller, store: Store::new(&dirs), dirs, env, cancel })
    }

    /// Read for each call, so that an edit needs no restart of the host.
    pub fn policy(&self) -> Result<Policy> {
        Policy::load(&self.dirs.policy_file())
    }

    /// The canonical path of the workspace that the caller names, or else is in.
    pub fn workspace(&self, named: Option<&Path>) -> Result<PathBuf> {
        let path = self.caller.directory.join(named.unwrap_or(Path::new("")));
        let invalid = |why: &str| Error::invalid("workspace", format!("{} {why}", path.display()));
        match path.canonicalize() {
            Ok(real) if !real.is_dir() => Err(invalid("is not a directory")),
            Ok(real) if real.to_str().is_none() => {
                Err(invalid("has a name that is not UTF-8, which Codex cannot take"))
            }
            Ok(real) if !self.caller.may_read(&real) => Err(invalid("is denied to this session")),
            Ok(real) => Ok(real),
            Err(error) => Err(invalid(&format!("cannot be opened: {error}"))),
        }
    }

    /// The run whose id has `part` in it, or else the latest in the caller's workspace.
    pub fn find(&self, part: Option<&str>) -> Result<RunId> {
        let id = self.store.find(part, &self.workspace(None)?)?;
        match self.store.summary(&id) {
            Ok(run) if !self.caller.may_read(&run.workspace) => {
                Err(Error::invalid("run", "is of a workspace that is denied to this session"))
            }
            _ => Ok(id),
        }
    }

    fn launcher(&self, workspace: &Path, settings: &Settings, policy: &Policy) -> Result<Launcher> {
        Launcher::prepare(workspace, settings, policy, &self.caller, &self.dirs, &self.env)
    }

    /// The workspace as `run` last saw it, or as it is now if it has not looked yet.
    fn reopen_workspace(&self, run: &Run) -> Result<Workspace> {
        match run.survey {
            Some(_) => Workspace::reopen(&run.workspace, &self.store.directory(&run.id), &run.files, &self.env),
            None => Ok(Workspace::snapshot(
                &run.workspace,
                intake::RepositoryFile::read(&run.workspace)?.volatile,
                &self.env,
            )),
        }
    }

    /// Reads a run whose workspace the caller is about to change.
    fn run_to_change(&self, part: Option<&str>) -> Result<Run> {
        let run = self.store.read(&self.find(part)?)?;
        if run.workspace.canonicalize().ok().as_ref() != Some(&run.workspace) {
            return Err(Error::blocked(format!(
                "The run's workspace, {}, is gone or has moved. Put it back first.",
                run.workspace.display()
            )));
        }
        self.caller.require_write(&run.workspace)?;
        Ok(run)
    }
}
