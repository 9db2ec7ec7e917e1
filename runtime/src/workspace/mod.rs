//! The workspace as the controller sees it: snapshots, the differences between them, and the way back.

pub mod context;
pub mod dependencies;
mod fences;
mod file;
mod git;
mod profile;
mod restore;
mod rules;
mod secrets;
mod tree;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::git::{Git, Repository};
pub use self::restore::Left;
use self::rules::Rules;
use self::tree::{Focus, Origin, Tree};
use crate::dirs;
use crate::domain::authorship::{Parents, Sighting};
use crate::domain::digest::Digest;
use crate::domain::files::{Delta, Entry, Files, Kind};
use crate::domain::glob::Glob;
use crate::domain::kinds;
use crate::domain::path::RelPath;
use crate::domain::redact::{Redactor, Secrets};
use crate::env::Env;
use crate::error::Result;
use crate::store::Versions;

const BASELINE: &str = "baseline";
/// How many bytes of ignored files a run saves, the smallest first.
const MOST_IGNORED_BYTES: u64 = 256 << 20;

pub struct Workspace {
    root: PathBuf,
    git: Git,
    state: Baseline,
    /// The directories that were there at the baseline.
    directories: HashSet<RelPath>,
    /// The paths that differ from the version that the run last accepted, with that version.
    pending: BTreeMap<RelPath, (Option<Entry>, Parents)>,
    fenceable: OnceLock<BTreeSet<RelPath>>,
    secrets: Secrets,
    redactor: Redactor,
}

/// What a run stores of its first snapshot. After that, the tree moves on in memory.
#[derive(Serialize, Deserialize)]
struct Baseline {
    tree: Tree,
    rules: Rules,
    repositories: Vec<Repository>,
    /// Tracked files that the tree has no entry for, or has lost its entry for.
    deleted: BTreeSet<RelPath>,
    installed: dependencies::Fingerprints,
}

impl Workspace {
    /// Takes a first snapshot. Writes nothing.
    pub fn snapshot(root: &Path, volatile: Vec<Glob>, env: &Env) -> Self {
        let git = Git::new(root, env);
        let (index, layout) = rayon::join(|| git.index(), || git.layout());
        let rules = Rules::new(volatile, index.directories.keys());
        // A repository far above, such as one of dotfiles, has no say in a directory that it does not track.
        if let Some((top, exclude)) = layout.filter(|(top, _)| top == root || !index.directories.is_empty()) {
            rules.learn_outer(root, &top, &exclude);
        }
        let tree = Tree::first(root, &rules, &index);
        let deleted = tree.missing_from_disk(&index);
        let installed = dependencies::fingerprints(root, &tree.installed);
        Self::new(root, git, Baseline { tree, rules, repositories: index.repositories, deleted, installed }, env)
    }

    /// The workspace as the run in `directory` last saw it.
    pub fn reopen(root: &Path, directory: &Path, files: &Files, env: &Env) -> Result<Self> {
        let path = directory.join(BASELINE);
        let damaged = |error| io::Error::other(format!("{} is damaged: {error}", path.display()));
        let state = postcard::from_bytes(&fs_err::read(&path)?).map_err(damaged)?;
        let mut workspace = Self::new(root, Git::new(root, env), state, env);
        for (path, entry) in &files.latest {
            workspace.assume(path, *entry);
        }
        workspace.learn_secrets(files.latest.keys());
        Ok(workspace)
    }

    fn new(root: &Path, git: Git, state: Baseline, env: &Env) -> Self {
        let directories = state.tree.directories().cloned().collect();
        let (pending, fenceable, secrets, redactor) = Default::default();
        let mut workspace =
            Self { root: root.to_owned(), git, state, directories, pending, fenceable, secrets, redactor };
        workspace.learn_every_secret(env);
        workspace
    }

    /// Stores the snapshot as a run's baseline, with every file that Git could not give back byte for byte.
    pub fn save_baseline(&self, directory: &Path, versions: &mut Versions) -> Result<()> {
        let unsaved =
            self.state.tree.files_where(|file| file.origin != Origin::Committed && file.entry.kind != Kind::Opaque);
        let (mut ignored, precious): (Vec<_>, Vec<_>) =
            unsaved.partition(|(path, file)| file.origin == Origin::Untracked && self.ignores(path));
        let size = |file: &tree::File| file.stat.map_or(0, |stat| stat.size);
        ignored.sort_by_key(|(_, file)| size(file));
        let mut total = 0;
        let affordable = ignored.into_iter().take_while(|(_, file)| {
            total += size(file);
            total <= MOST_IGNORED_BYTES
        });
        for (path, file) in precious.into_iter().chain(affordable) {
            self.save_from_disk(&path, file.entry, versions)?;
        }
        versions.sync()?;
        let bytes = postcard::to_stdvec(&self.state).map_err(io::Error::other)?;
        Ok(dirs::write_private(&directory.join(BASELINE), &bytes)?.sync_data()?)
    }

    /// Walks the workspace. Returns every difference that has not been accepted yet, and Git's HEAD.
    pub fn scan(&mut self) -> (Vec<Sighting>, Option<String>) {
        self.scan_only(None)
    }

    /// Like [`Self::scan`], but may leave out what is not in `focus`.
    pub fn scan_only(&mut self, focus: Focus<'_>) -> (Vec<Sighting>, Option<String>) {
        let Baseline { tree, rules, repositories, deleted, .. } = &mut self.state;
        let head = || repositories.first().and_then(|_| self.git.head(&RelPath::default()));
        let (head, differences) = std::thread::scope(|scope| {
            let head = scope.spawn(head);
            let differences = tree.refresh(&self.root, rules, focus);
            (head.join().unwrap_or_default(), differences)
        });
        for difference in &differences {
            if difference.origin != Origin::Untracked && difference.delta.after.is_none() {
                deleted.insert(difference.path.clone());
            }
            let (_, parents) =
                self.pending.entry(difference.path.clone()).or_insert((difference.delta.before, difference.parents));
            *parents = difference.parents.max(*parents);
        }
        self.learn_secrets(differences.iter().map(|difference| &difference.path));
        let sighting = |(path, &(before, parents)): (&RelPath, &(Option<Entry>, Parents))| {
            let now = self.state.tree.get(path);
            let tracked = now.is_some_and(|file| file.origin != Origin::Untracked) || self.state.deleted.contains(path);
            let delta = Delta { before, after: now.map(|file| file.entry) };
            let written = now.and_then(|file| Timestamp::from_nanosecond(file.stat?.changed.into()).ok());
            let ignored = !tracked && self.ignores(path);
            let directory_ignored = ignored && self.ignores_directory_of(path);
            Sighting { path: path.clone(), delta, tracked, ignored, directory_ignored, parents, written }
        };
        (self.pending.iter().map(sighting).collect(), head)
    }

    /// Takes the path as the last scan saw it.
    pub fn accept(&mut self, path: &RelPath) {
        self.pending.remove(path);
    }

    /// Saves both versions of each change, so that it can be shown and undone without the repository.
    pub fn save<'a>(&self, changes: impl Iterator<Item = (&'a RelPath, Delta)>, versions: &mut Versions) -> Result<()> {
        let mut from_git = Vec::new();
        for (path, delta) in changes.filter(|(path, _)| !kinds::is_secret(path)) {
            if let Some(after) = delta.after {
                self.save_from_disk(path, after, versions)?;
            }
            from_git.extend(
                delta.before.filter(|before| before.kind != Kind::Opaque && !versions.has(before.digest)).map(|_| path),
            );
        }
        let mut saved = Ok(());
        self.git.committed(&self.state.repositories, &from_git, |_, content| {
            if saved.is_ok() {
                saved = versions.add(Digest::of(&content), &self.redactor.bytes(&content));
            }
        });
        Ok(saved.and_then(|()| versions.sync())?)
    }

    /// The digest of the tree as last seen, without its by-products.
    pub fn digest<'a>(&self, by_products: impl Iterator<Item = &'a RelPath>) -> Digest {
        self.state.tree.digest(by_products)
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    fn ignores(&self, path: &RelPath) -> bool {
        self.state.rules.ignores(&self.root, path, false)
    }

    fn ignores_directory_of(&self, path: &RelPath) -> bool {
        let directory = path.parent();
        directory != RelPath::default() && self.state.rules.ignores(&self.root, &directory, true)
    }

    fn assume(&mut self, path: &RelPath, entry: Option<Entry>) {
        if self.state.tree.assume(path, entry) != Origin::Untracked {
            self.state.deleted.insert(path.clone());
        }
    }

    fn save_from_disk(&self, path: &RelPath, entry: Entry, versions: &mut Versions) -> Result<()> {
        if !versions.has(entry.digest)
            && !kinds::is_secret(path)
            && let Some((now, Some(content))) = file::read_if_any(&path.under(&self.root))
        {
            versions.add(now.digest, &self.redactor.bytes(&content))?;
        }
        Ok(())
    }
}

/// The text of a manifest, if it has any.
fn read_text(path: &Path) -> Option<String> {
    let (_, content) = file::read_if_any(&path.canonicalize().ok()?)?;
    crate::text::decode(&content?).map(String::from)
}
