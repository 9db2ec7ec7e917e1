//! Chooses the paths that the sandbox makes read-only.

use std::collections::BTreeSet;

use super::Workspace;
use super::tree::Origin;
use crate::domain::files::Kind;
use crate::domain::glob::Glob;
use crate::domain::kinds;
use crate::domain::path::RelPath;
use crate::domain::run::Run;
use crate::domain::scope::Scope;

/// Each fence slows the start of every command and lengthens every request. Snapshots cover the rest.
const MOST_FENCES: usize = 48;
const MOST_REPOSITORIES: usize = 32;

/// Why a file is fenced, the weightiest reason first.
#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Secret,
    Protected,
    Uncommitted,
}

impl Workspace {
    pub fn fences_for_workers(&self, run: &Run) -> Vec<RelPath> {
        self.fences(run, &BTreeSet::new())
    }

    /// What seemed to be the user's edit may have been a check's own, which it must be able to make again.
    pub fn fences_for_checks(&self, run: &Run) -> Vec<RelPath> {
        self.fences(run, &run.files.written_under_checks)
    }

    /// Leaves out those that tests are likely to make and delete.
    pub(super) fn inner_repositories(&self) -> Vec<RelPath> {
        let is_scratch =
            |git: &RelPath| kinds::is_test(git) || kinds::is_sample(git) || self.ignores_directory_of(&git.parent());
        let all = self.state.tree.inner_repositories.iter();
        all.filter(|git| !is_scratch(git)).take(MOST_REPOSITORIES).cloned().collect()
    }

    /// The files that a symlinked `AGENTS.md` or the like stands for, unless `scope` owns either by name.
    pub fn linked_briefings(&self, scope: &Scope) -> Vec<Glob> {
        let links = self.state.tree.files_where(|file| file.entry.kind == Kind::Symlink).map(|(path, _)| path);
        let briefings = links.filter(|link| kinds::briefing_name(link).is_some_and(|name| !scope.names(name, link)));
        let targets = briefings
            .filter_map(|link| RelPath::within(&self.root, link.under(&self.root).canonicalize().ok()?.to_str()?));
        targets.filter(|target| !scope.names(target.name(), target)).map(|target| Glob::literal(&target)).collect()
    }

    /// Inner repositories; then secret files, protected files, and the user's uncommitted files outside the scope
    /// that are not `spared`.
    fn fences(&self, run: &Run, spared: &BTreeSet<RelPath>) -> Vec<RelPath> {
        let mut ranks: [Vec<&RelPath>; 3] = Default::default();
        for path in self.fenceable(&run.scope).union(&run.files.users) {
            let is_wanted = |reason: Reason| {
                ranks[reason as usize].len() < MOST_FENCES && (reason != Reason::Uncommitted || !spared.contains(path))
            };
            if let Some(reason) = self.reason_to_fence(run, path, is_wanted) {
                ranks[reason as usize].push(path);
            }
        }
        let repositories = run.survey.iter().flat_map(|survey| &survey.inner_repositories);
        repositories.chain(ranks.into_iter().flatten().take(MOST_FENCES)).cloned().collect()
    }

    /// All that can ever need a fence, but for what the user edits later. Looks at every file only once.
    fn fenceable(&self, scope: &Scope) -> &BTreeSet<RelPath> {
        self.fenceable.get_or_init(|| {
            let files = self.state.tree.files();
            files
                .filter(|(path, file)| {
                    file.origin != Origin::Committed || kinds::is_secret(path) || scope.protects(path)
                })
                .map(|(path, _)| path)
                .collect()
        })
    }

    fn reason_to_fence(&self, run: &Run, path: &RelPath, is_wanted: impl Fn(Reason) -> bool) -> Option<Reason> {
        let file = self.state.tree.get(path).filter(|file| file.entry.kind == Kind::File)?;
        let files = &run.files;
        let is_the_runs = files.by_products.contains_key(path)
            || files.doubtful.contains(path)
            || files.strays.contains_key(path)
            || files.changed.contains_key(path);
        // Until recon has run the checks, a file that Git does not track may be their output.
        let may_be_output = || {
            file.origin == Origin::Untracked && (run.plan.is_none() || kinds::is_artifact(path) || self.ignores(path))
        };
        let applies = |reason| match reason {
            Reason::Secret => kinds::is_secret(path) && !run.scope.names(path.name(), path),
            Reason::Protected => run.scope.protects(path) && (kinds::briefing_name(path).is_some() || !may_be_output()),
            Reason::Uncommitted => {
                (file.origin != Origin::Committed || files.users.contains(path))
                    && !run.scope.allows(path)
                    && !may_be_output()
            }
        };
        let reasons = [Reason::Secret, Reason::Protected, Reason::Uncommitted];
        reasons.into_iter().find(|&reason| !is_the_runs && is_wanted(reason) && applies(reason))
    }
}
