//! Decides who made a change, and so what Soluna may do with it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::files::{Author, Delta, Entry, Kind, Treatment};
use super::kinds;
use super::path::RelPath;
use super::run::Run;
use super::worker::WorkerId;

/// How long after its last recorded act a worker whose controller has died is still taken for an author.
const LAST_GASP: SignedDuration = SignedDuration::from_secs(2);

/// A difference that a snapshot found. Equal versions mean that the file was only rewritten.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub path: RelPath,
    pub delta: Delta,
    pub tracked: bool,
    /// Under the baseline's rules.
    pub ignored: bool,
    pub directory_ignored: bool,
    pub parents: Parents,
    /// When the file, if there is one, was last written.
    pub written: Option<Timestamp>,
}

impl Sighting {
    fn is_unignored_source(&self) -> bool {
        !self.ignored && kinds::is_source(&self.path)
    }

    /// Whether nothing in its name, place or content says that a tool made it.
    fn may_be_handmade(&self) -> bool {
        let is_out_of_sight = self.directory_ignored || (self.ignored && self.delta.before.is_none());
        !(is_out_of_sight || is_built(&self.delta) || kinds::is_artifact(&self.path) || kinds::is_litter(&self.path))
    }
}

/// What happened to the directories above a file. Renaming one is the way around a fence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Parents {
    #[default]
    Untouched,
    Touched,
    Renamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Something that is still running may be its author.
    Later,
    Irrelevant,
    Treat(Treatment),
}

/// What could have written to the tree since it was last seen with nothing running.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub writers: bool,
    pub checks: bool,
    /// The workers that could write and have ended since the last snapshot.
    pub ended: Vec<WorkerId>,
    /// The last event before their controller died. The user may have had days to edit since.
    pub deserted: Option<Timestamp>,
    /// The paths that none of them could write.
    fenced: Option<BTreeSet<RelPath>>,
}

impl Window {
    pub(super) fn has_only_checks(&self) -> bool {
        self.checks && !self.writers
    }

    pub(super) fn fences(&self, path: &RelPath) -> bool {
        self.fenced.as_ref().is_some_and(|fenced| fenced.contains(path))
    }

    pub(super) fn narrow_fences(&mut self, fences: &[RelPath]) {
        self.fenced.get_or_insert_with(|| fences.iter().cloned().collect()).retain(|path| fences.contains(path));
    }
}

impl Run {
    pub fn decide(&self, seen: &Sighting) -> Decision {
        let Sighting { path, delta, .. } = seen;
        let window = &self.window;
        let owns = |id: &WorkerId| self.may_change(&self.workers[*id].job, path);
        let names = |id: &WorkerId| self.workers[*id].named.contains(path);
        let is_too_late = window.deserted.zip(seen.written).is_some_and(|(last, written)| written > last + LAST_GASP);
        let owned = window.ended.iter().any(owns);
        let namer = window.ended.iter().copied().find(names).filter(|_| !is_too_late);
        let claimed = owned && namer.is_some();
        if self.running.iter().any(owns) || (self.is_being_written() && !owned && namer.is_none()) {
            return Decision::Later;
        }

        let is_doubtful = self.files.doubtful.contains(path);
        if is_doubtful {
            // A formatter rewrites the user's sources too, which must not hide what a worker did to them.
            if window.has_only_checks() && !seen.is_unignored_source() {
                return Decision::Treat(Treatment::Doubtful);
            }
        } else if self.files.by_products.contains_key(path) {
            if is_built(delta) || !claimed {
                return Decision::Irrelevant;
            }
        } else if !claimed && self.is_by_product(seen, namer.is_some()) {
            return Decision::Treat(if seen.may_be_handmade() { Treatment::Doubtful } else { Treatment::ByProduct });
        }
        if !delta.is_change() {
            return Decision::Irrelevant;
        }

        let only_trusted_code_ran = !window.writers && (!window.checks || !self.has_written);
        let mends_stray = self.files.strays.get(path).is_some_and(|stray| stray.before == delta.after);
        Decision::Treat(match namer {
            _ if only_trusted_code_ran || self.fence_held(seen) => Treatment::User,
            _ if claimed || self.follows_manifest(path) => Treatment::Work,
            // Perhaps the worker only ran the checks. If so, their next run writes it again.
            _ if is_doubtful => Treatment::Stray,
            _ if owned => Treatment::Unclaimed,
            Some(worker) if !mends_stray => Treatment::Trespass(worker),
            None if self.scope.allows(path) && self.task_scope_applies() => Treatment::Unclaimed,
            _ => Treatment::Stray,
        })
    }

    /// Whether a difference from the run's last tree is more than a by-product.
    pub fn outdates_proof(&self, seen: &Sighting) -> bool {
        let Sighting { path, delta, .. } = seen;
        let is_new_output =
            delta.before.is_none() && (kinds::is_artifact(path) || (seen.ignored && !kinds::is_source(path)));
        let was_output = self.files.by_products.contains_key(path) && !seen.is_unignored_source();
        let is_by_product = was_output || is_built(delta) || kinds::is_litter(path) || is_new_output;
        delta.is_change()
            && (seen.tracked || kinds::is_secret(path) || self.files.changed.contains_key(path) || !is_by_product)
    }

    /// Whether the task's scope is the user's only line: packets that they drew are lines too, and a
    /// worker that is not a writer may change nothing.
    fn task_scope_applies(&self) -> bool {
        let all_writers = self.window.ended.iter().all(|&id| self.workers[id].job.role.is_writer());
        !self.window.writers || (self.task.packets.is_empty() && all_writers)
    }

    fn fence_held(&self, seen: &Sighting) -> bool {
        let precious = self.scope.protects(&seen.path) || kinds::is_secret(&seen.path);
        let tolerated = if precious { Parents::Untouched } else { Parents::Touched };
        seen.parents <= tolerated && self.window.fences(&seen.path)
    }

    /// A build updates the lockfile of a manifest that a worker changed.
    fn follows_manifest(&self, path: &RelPath) -> bool {
        let manifests = kinds::manifests_of(path);
        let changed = || {
            self.files
                .changed
                .iter()
                .any(|(other, edit)| edit.author == Author::Worker && manifests.contains(&other.name()))
        };
        !manifests.is_empty() && self.scope.allows(path) && changed()
    }

    fn is_by_product(&self, seen: &Sighting, named: bool) -> bool {
        let Sighting { path, delta, ignored, .. } = seen;
        let window = &self.window;
        let workers_own = self.files.changed.get(path).is_some_and(|edit| edit.author == Author::Worker);
        if seen.tracked || workers_own || kinds::is_secret(path) || kinds::briefing_name(path).is_some() {
            return false;
        }
        let is_new = self.files.original(path, delta.before).is_none();
        let is_output = if *ignored { !kinds::is_check_configuration(path) } else { !kinds::is_source(path) };
        if kinds::is_litter(path) {
            true
        } else if window.checks && !self.has_written {
            // No worker has had a say yet in what the checks write.
            is_output || is_built(delta) || !delta.is_change()
        } else if self.scope.protects(path) && (!is_new || (kinds::is_source(path) && window.writers)) {
            false
        } else if is_built(delta) {
            delta.is_change() || window.checks
        } else if named {
            false
        } else if kinds::is_log(path) && (*ignored || !window.writers) {
            // A server of the user's may be logging all the while.
            true
        } else if is_new {
            // Beside a writer, only a telling name says that a file is a check's and not the writer's.
            let by_check = window.checks && (!window.writers || kinds::is_artifact(path));
            is_output && (by_check || (*ignored && window.writers))
        } else {
            let is_rebuilt = seen.directory_ignored && is_output && window.has_only_checks();
            is_rebuilt || (window.checks && kinds::is_artifact(path))
        }
    }
}

/// Whether a compiler made every version of the file.
pub fn is_built(delta: &Delta) -> bool {
    let built = |entry: &Entry| entry.kind == Kind::Binary;
    delta.before.iter().chain(&delta.after).all(built)
}
