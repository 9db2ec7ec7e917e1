//! Chooses the files that the sandbox makes read-only.

use super::Workspace;
use super::tree::Origin;
use crate::domain::files::Kind;
use crate::domain::kinds;
use crate::domain::path::RelPath;
use crate::domain::run::Run;

/// Each fence slows the start of every command and lengthens every request. Snapshots cover the rest.
const MOST_FENCES: usize = 48;

impl Workspace {
    /// Secret files, then protected files, then the user's uncommitted files outside the scope.
    pub fn fences(&self, run: &Run) -> Vec<RelPath> {
        let mut ranks: [Vec<RelPath>; 3] = Default::default();
        for (path, file) in self.state.tree.files().filter(|(_, file)| file.entry.kind == Kind::File) {
            // Until recon has run the checks, a file that Git does not track may be their output.
            let may_be_output = || {
                file.origin == Origin::Untracked
                    && (run.plan.is_none() || kinds::is_artifact(&path) || self.ignores(&path))
            };
            let rank = if kinds::is_secret(&path) && !run.scope.names(path.name(), &path) {
                0
            } else if run.scope.protects(&path) && (kinds::briefing_name(&path).is_some() || !may_be_output()) {
                1
            } else if ranks[2].len() < MOST_FENCES
                && (file.origin != Origin::Committed || run.files.users.contains(&path))
                && !run.scope.allows(&path)
                && !may_be_output()
            {
                2
            } else {
                continue;
            };
            let is_the_runs = run.files.by_products.contains_key(&path)
                || run.files.strays.contains_key(&path)
                || run.files.changed.contains_key(&path);
            if !is_the_runs && ranks[rank].len() < MOST_FENCES {
                ranks[rank].push(path);
            }
        }
        ranks.into_iter().flatten().take(MOST_FENCES).collect()
    }
}
