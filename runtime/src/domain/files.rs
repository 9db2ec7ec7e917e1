//! What a run has done to the files of its workspace.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::path::RelPath;
use super::worker::WorkerId;

/// One version of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    /// Permission bits.
    pub mode: u32,
    pub digest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    /// Made by a compiler or a linker.
    Binary,
    Symlink,
    /// Too large, unreadable or no regular file: the digest is of its stat identity.
    Opaque,
}

/// Two versions of a path. `None` is no file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delta {
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Delta {
    pub fn is_change(&self) -> bool {
        self.before != self.after
    }

    pub fn verb(&self) -> &'static str {
        match (self.before, self.after) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "modified",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub path: RelPath,
    pub delta: Delta,
    pub treatment: Treatment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Treatment {
    /// In scope, and named by a worker.
    Work,
    /// In scope, by an unknown author.
    Unclaimed,
    /// Out of scope, and named by this worker: it is put back.
    Trespass(WorkerId),
    /// Out of scope, by an unknown author: the user decides.
    Stray,
    /// The user's own: it joins the baseline.
    User,
    ByProduct,
    /// Written while a check ran, but the user may have saved it just then. It is a by-product with a
    /// saved copy, for as long as nothing but checks changes it.
    Doubtful,
}

impl Treatment {
    pub fn is_by_product(self) -> bool {
        matches!(self, Self::ByProduct | Self::Doubtful)
    }
}

/// From the most to the least safe to undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Worker,
    Unknown,
    /// The user has edited the file since.
    User,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edit {
    pub delta: Delta,
    pub author: Author,
}

#[derive(Clone, Debug, Default)]
pub struct Files {
    /// The run's net changes in its scope.
    pub changed: BTreeMap<RelPath, Edit>,
    pub strays: BTreeMap<RelPath, Delta>,
    /// Changes that are still to be put back.
    pub to_restore: BTreeMap<RelPath, Delta>,
    /// Each with its last saved version.
    pub by_products: BTreeMap<RelPath, Option<Entry>>,
    /// The paths that have been [doubtful](Treatment::Doubtful), and are no worker's since.
    pub doubtful: BTreeSet<RelPath>,
    /// The paths that changed while only checks could write them. A fence might stop those checks.
    pub written_under_checks: BTreeSet<RelPath>,
    /// Paths that the user edited during the run, which later workers find fenced.
    pub users: BTreeSet<RelPath>,
    /// The latest version of every path that differs from the first snapshot.
    pub latest: BTreeMap<RelPath, Option<Entry>>,
}

impl Files {
    pub(super) fn record(&mut self, Change { path, delta, treatment }: &Change) {
        self.follow(path, delta.after);
        match treatment {
            Treatment::Work => {
                self.doubtful.remove(path);
                self.edit(path, *delta, Author::Worker);
            }
            Treatment::Unclaimed => self.edit(path, *delta, Author::Unknown),
            Treatment::Trespass(_) => drop(self.to_restore.insert(path.clone(), *delta)),
            Treatment::Stray => {
                self.strays.entry(path.clone()).or_insert(*delta);
                self.changed.entry(path.clone()).and_modify(|edit| edit.author = edit.author.max(Author::Unknown));
            }
            Treatment::User => {
                self.users.insert(path.clone());
                self.changed.entry(path.clone()).and_modify(|edit| edit.author = Author::User);
            }
            Treatment::ByProduct => {
                let earlier = self.disown(path);
                self.by_products.insert(path.clone(), earlier.unwrap_or(*delta).before);
            }
            Treatment::Doubtful => {
                self.disown(path);
                self.doubtful.insert(path.clone());
                self.by_products.insert(path.clone(), delta.after);
            }
        }
        if !treatment.is_by_product() {
            self.by_products.remove(path);
        }
        self.forget_if_unchanged(path);
    }

    /// The paths in `restored` are as they were. The rest could not be put back, so the user must decide.
    pub(super) fn record_restored(&mut self, restored: &BTreeSet<RelPath>) {
        for (path, delta) in std::mem::take(&mut self.to_restore) {
            if restored.contains(&path) {
                self.follow(&path, delta.before);
                self.forget_if_unchanged(&path);
            } else {
                self.strays.entry(path).or_insert(delta);
            }
        }
    }

    /// The version of `path` from before the run touched it, given the version that was seen last.
    pub fn original(&self, path: &RelPath, last: Option<Entry>) -> Option<Entry> {
        let known = self.changed.get(path).map(|edit| &edit.delta).or(self.strays.get(path));
        known.map_or(last, |delta| delta.before)
    }

    /// Everything that differs from the baseline, in scope or not.
    pub fn all(&self) -> BTreeMap<&RelPath, Edit> {
        let strays = self.strays.iter().map(|(path, &delta)| (path, Edit { delta, author: Author::Unknown }));
        // Where a path is in both, its edit reaches back to the baseline.
        strays.chain(self.changed.iter().map(|(path, edit)| (path, *edit))).collect()
    }

    fn edit(&mut self, path: &RelPath, delta: Delta, author: Author) {
        let stray = self.strays.get(path);
        let before = self.by_products.get(path).copied().unwrap_or(stray.unwrap_or(&delta).before);
        let author = if stray.is_some() { Author::Unknown } else { author };
        let edit = self.changed.entry(path.clone()).or_insert(Edit { delta: Delta { before, ..delta }, author });
        edit.author = edit.author.max(author);
    }

    /// Takes `path` off the run's changes, and returns what it was there.
    fn disown(&mut self, path: &RelPath) -> Option<Delta> {
        self.strays.remove(path).or(self.changed.remove(path).map(|edit| edit.delta))
    }

    fn follow(&mut self, path: &RelPath, now: Option<Entry>) {
        self.latest.insert(path.clone(), now);
        let changed = self.changed.get_mut(path).map(|edit| &mut edit.delta);
        changed.into_iter().chain(self.strays.get_mut(path)).for_each(|delta| delta.after = now);
    }

    fn forget_if_unchanged(&mut self, path: &RelPath) {
        if self.changed.get(path).is_some_and(|edit| !edit.delta.is_change()) {
            self.changed.remove(path);
        }
        if self.strays.get(path).is_some_and(|delta| !delta.is_change()) {
            self.strays.remove(path);
        }
    }
}
