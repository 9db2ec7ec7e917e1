//! `verify`: whether a PASS still holds for today's tree. No model is called.

use serde::Serialize;

use super::Service;
use super::start::beside;
use crate::controller::redact_result;
use crate::domain::check::CheckStatus;
use crate::domain::digest::Digest;
use crate::domain::event::RunId;
use crate::domain::outcome::CheckOutcome;
use crate::domain::path::RelPath;
use crate::domain::run::Run;
use crate::domain::state::Status;
use crate::error::{Error, Result};
use crate::workspace::Workspace;

#[derive(Debug, Serialize)]
pub struct Verification {
    /// `PASS` if it holds, else `BLOCKED`.
    pub status: Status,
    pub holds: bool,
    pub run_id: RunId,
    /// The tree that was proven.
    pub tree_digest: Digest,
    /// The review covers none of these.
    pub changed_since: Vec<RelPath>,
    pub checks: Vec<CheckOutcome>,
}

impl Service {
    pub fn verify(&self, run: Option<&str>) -> Result<Verification> {
        let run = self.run_to_change(run)?;
        if run.status() != Status::Pass {
            return Err(Error::blocked(format!("Run {} is {}, so it has no PASS to verify.", run.id, run.status())));
        }
        let policy = self.policy()?;
        let _lock = self.store.lock_workspace(&run.workspace, &run.id)?;
        let (launcher, workspace) =
            beside(|| self.launcher(&run.workspace, &run.settings, &policy), || self.reopen_workspace(&run));
        let (launcher, mut workspace) = (launcher?, workspace?);
        let mut changed = changed_since(&run, &mut workspace);

        let mut checks = Vec::new();
        for check in run.final_checks() {
            let profile = launcher.check_profile(&run.settings, &check, &mut workspace.fences_for_checks(&run));
            let result = launcher.run_check(&check, &profile, policy.limits.check_timeout_s, &self.cancel);
            workspace.sweep([check.directory(), RelPath::default()].into_iter());
            let mut result = result?;
            redact_result(&mut result, workspace.redactor());
            checks.push(CheckOutcome::of(&run, &check, &result));
        }
        // What the checks made just now is theirs, but an edit of a proven file counts whoever made it.
        changed.extend(
            workspace
                .scan()
                .0
                .into_iter()
                .filter(|seen| seen.tracked && run.outdates_proof(seen))
                .map(|seen| seen.path),
        );
        changed.sort();
        changed.dedup();
        let holds =
            changed.is_empty() && checks.iter().all(|check| check.status == CheckStatus::Passed || !check.required);
        let status = match holds {
            _ if self.cancel.is_requested() => Status::Cancelled,
            true => Status::Pass,
            false => Status::Blocked,
        };
        Ok(Verification { status, holds, run_id: run.id, tree_digest: run.tree, changed_since: changed, checks })
    }
}

/// The files that differ from the tree that `run` ended on.
pub(super) fn changed_since(run: &Run, workspace: &mut Workspace) -> Vec<RelPath> {
    workspace.scan().0.into_iter().filter(|seen| run.outdates_proof(seen)).map(|seen| seen.path).collect()
}
