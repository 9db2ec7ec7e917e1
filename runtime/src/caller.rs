//! Who is asking, and what they may do. Hosts run plugins outside their sandbox, so Soluna enforces this itself.

use std::path::{Path, PathBuf};

use crate::codex::sandbox::Permit;
use crate::domain::settings::Access;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Caller {
    /// The default workspace.
    pub directory: PathBuf,
    pub access: Access,
    /// Under [`Access::WorkspaceWrite`], the most specific of these decides.
    pub paths: Vec<(PathBuf, Permit)>,
    /// Patterns of paths that the caller may not read.
    pub denied_patterns: Vec<String>,
    pub network: bool,
    pub plan_mode: bool,
    /// A model calling a tool, whose arguments can narrow the user's policy but never widen it.
    pub is_model: bool,
    pub model: Option<String>,
    /// The host's own Codex binary.
    pub codex: Option<PathBuf>,
}

impl Caller {
    /// A person at a terminal in `directory`.
    pub fn user(directory: PathBuf) -> Self {
        Self { is_model: false, ..Self::model(directory, Access::DangerFullAccess) }
    }

    /// A model whose session has the usual meaning of `access` in `directory`.
    pub fn model(directory: PathBuf, access: Access) -> Self {
        Self {
            paths: [directory.clone(), "/tmp".into()].map(|path| (path, Permit::Write)).into(),
            directory,
            access,
            denied_patterns: Vec::new(),
            network: true,
            plan_mode: false,
            is_model: true,
            model: None,
            codex: None,
        }
    }

    /// `path` must be canonical.
    pub fn may_write(&self, path: &Path) -> bool {
        match self.access {
            Access::ReadOnly => false,
            Access::WorkspaceWrite => self.permit(path) == Some(Permit::Write),
            Access::DangerFullAccess => true,
        }
    }

    pub fn may_read(&self, path: &Path) -> bool {
        self.permit(path) != Some(Permit::Deny)
    }

    /// Refuses a caller that may not change `workspace`, saying how to allow it.
    pub fn require_write(&self, workspace: &Path) -> Result<()> {
        let refusal = if self.plan_mode {
            "This session is in plan mode, so Soluna changes nothing. Leave plan mode, then call again.".into()
        } else if self.access == Access::ReadOnly {
            "This session is read-only, so Soluna changes nothing. Give it workspace-write (in Codex: /permissions, \
             or trust the project; in DSH: the session's permission mode), then call again."
                .into()
        } else if !self.may_write(workspace) {
            format!(
                "This session may not write to {}. Start a session there, or add it to the writable directories.",
                workspace.display()
            )
        } else if rustix::fs::access(workspace, rustix::fs::Access::WRITE_OK).is_err() {
            format!("{} is not writable. Change its permissions, or choose another workspace.", workspace.display())
        } else {
            return Ok(());
        };
        Err(Error::Blocked(refusal))
    }

    fn permit(&self, path: &Path) -> Option<Permit> {
        let real = self.paths.iter().filter_map(|(root, permit)| Some((root.canonicalize().ok()?, *permit)));
        let covering = real.filter(|(root, _)| path.starts_with(root));
        covering
            .max_by_key(|(root, permit)| (root.as_os_str().len(), *permit != Permit::Write))
            .map(|(_, permit)| permit)
    }
}
