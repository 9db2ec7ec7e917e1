//! The only code that writes to a workspace: it puts earlier versions back, and keeps what it replaces.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use rustix::fs::{self as at, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use serde::Serialize;

use super::tree::Origin;
use super::{Workspace, file};
use crate::codex::sandbox::PLACEHOLDERS;
use crate::dirs;
use crate::domain::digest::Digest;
use crate::domain::files::{Delta, Entry, Kind};
use crate::domain::kinds;
use crate::domain::path::RelPath;
use crate::domain::run::Run;
use crate::store::Versions;

const TEMPORARY: &str = ".soluna-restoring";

/// Why a file was not put back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(into = "String")]
pub enum Left {
    #[error("it has changed since")]
    ChangedSince,
    #[error("its author is unknown; `--all` reverts it too")]
    UnknownAuthor,
    #[error("it is a secret file, which Soluna never copies")]
    Secret,
    #[error("it is too large or no regular file, so no copy could be kept")]
    Opaque,
    #[error("its earlier version is not saved whole")]
    NotSaved,
    #[error("its earlier version held a secret that has changed since; `soluna evidence` shows that version, redacted")]
    SecretChanged,
    #[error("{0}")]
    Failed(String),
}

impl From<Left> for String {
    fn from(left: Left) -> Self {
        left.to_string()
    }
}

impl Workspace {
    /// Turns each path from its `after` to its `before`, copying what is replaced below `kept`.
    /// Without `kept`, only says what would happen.
    pub fn restore(
        &mut self,
        changes: &BTreeMap<RelPath, Delta>,
        versions: &Versions,
        kept: Option<&Path>,
    ) -> BTreeMap<RelPath, Result<(), Left>> {
        // Deletions go first, since a file may come back where a directory or a symlink is now.
        let (deletions, others): (Vec<_>, Vec<_>) = changes.iter().partition(|(_, delta)| delta.before.is_none());
        let restore = |(path, delta): (&RelPath, &Delta)| {
            let result = self.restore_one(path, *delta, versions, kept);
            if result.is_ok() && kept.is_some() {
                self.accept(path);
                self.assume(path, delta.before);
            }
            (path.clone(), result)
        };
        deletions.into_iter().chain(others).map(restore).collect()
    }

    /// Removes the empty directories that Codex's sandbox may have left in each of `roots`.
    pub fn sweep(&self, roots: impl Iterator<Item = RelPath>) {
        for path in roots.flat_map(|root| PLACEHOLDERS.map(|name| root.join(name))) {
            self.remove_if_new_and_empty(&path);
        }
    }

    /// Makes build tools, which go by mtimes, build again what the workers of `run` have touched:
    /// a file that kept an old mtime gets a new one, and a binary that a worker built an old one.
    pub fn freshen(&self, run: &Run) {
        let nanoseconds = |moment: Timestamp| moment.as_nanosecond() as i64;
        let writers = run.workers.iter().filter(|worker| worker.job.can_write());
        let spans: Vec<_> =
            writers.filter_map(|worker| Some(nanoseconds(worker.started)..=nanoseconds(worker.ended?))).collect();
        let Some(first) = spans.iter().map(|span| *span.start()).min() else { return };
        for (path, file) in self.state.tree.files_where(|file| file.stat.is_some_and(|stat| stat.changed >= first)) {
            // Any other file would then look like something that the check wrote.
            let may_be_input = || {
                file.origin != Origin::Untracked || (kinds::is_source(&path) && !run.files.strays.contains_key(&path))
            };
            let time = match file.stat.filter(|stat| spans.iter().any(|span| span.contains(&stat.changed))) {
                // Some tools take the epoch itself for no time at all.
                Some(_) if file.entry.kind == Kind::Binary && run.files.by_products.contains_key(&path) => {
                    SystemTime::UNIX_EPOCH + Duration::from_secs(86_400)
                }
                Some(stat) if stat.modified < stat.changed && may_be_input() && !run.files.users.contains(&path) => {
                    SystemTime::now()
                }
                _ => continue,
            };
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let opened = self
                .open_parent(&path, false)
                .and_then(|parent| Ok(at::openat(parent, name(&path), flags, Mode::empty())?));
            // A symlink has no build output of its own.
            let _ = opened.and_then(|file| File::from(file).set_modified(time));
        }
    }

    fn restore_one(
        &self,
        path: &RelPath,
        Delta { before, after }: Delta,
        versions: &Versions,
        kept: Option<&Path>,
    ) -> Result<(), Left> {
        let (now, replaced) =
            self.open_parent(path, false).ok().and_then(|_| file::read_if_any(&path.under(&self.root))).unzip();
        if now == before {
            return Ok(());
        } else if now != after {
            return Err(Left::ChangedSince);
        } else if kinds::is_secret(path) && now.is_some() {
            return Err(Left::Secret);
        }
        let replaced = replaced.map(|content| content.ok_or(Left::Opaque)).transpose()?;
        let earlier =
            before.map(|entry| self.content(path, entry, versions).map(|content| (entry, content))).transpose()?;
        let Some(kept) = kept else { return Ok(()) };
        let write = || {
            if let Some(content) = replaced {
                let copy = path.under(kept);
                dirs::create_private(copy.parent().unwrap_or(kept))?;
                dirs::write_private(&copy, &self.redactor.bytes(&content))?.sync_data()?;
            }
            self.put(path, earlier)
        };
        write().map_err(|error: io::Error| Left::Failed(error.to_string()))
    }

    fn content(&self, path: &RelPath, entry: Entry, versions: &Versions) -> Result<Vec<u8>, Left> {
        let is_it = |content: &Vec<u8>| Digest::of(content) == entry.digest;
        let mut found = versions
            .get(entry.digest)
            .map(|saved| if is_it(&saved) { saved } else { self.redactor.reveal(&saved) })
            .filter(is_it);
        if found.is_none() {
            self.git.committed(&self.state.repositories, &[path], |_, content| found = Some(content));
        }
        found.filter(is_it).ok_or(match versions.has(entry.digest) {
            _ if kinds::is_secret(path) => Left::Secret,
            true => Left::SecretChanged,
            false => Left::NotSaved,
        })
    }

    fn put(&self, path: &RelPath, version: Option<(Entry, Vec<u8>)>) -> io::Result<()> {
        let parent = self.open_parent(path, true)?;
        let Some((entry, content)) = version else {
            at::unlinkat(&parent, name(path), AtFlags::empty())?;
            let emptied = path.ancestors().rev().filter(|directory| !directory.is_empty());
            emptied.for_each(|directory| self.remove_if_new_and_empty(&RelPath::default().join(directory)));
            return Ok(());
        };
        let replace = || {
            if entry.kind == Kind::Symlink {
                at::symlinkat(content.as_slice(), &parent, TEMPORARY)?;
            } else {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(at::openat(&parent, TEMPORARY, flags, Mode::RUSR | Mode::WUSR)?);
                file.write_all(&content)?;
                file.set_permissions(Permissions::from_mode(entry.mode))?;
                file.sync_data()?;
            }
            self.remove_if_new_and_empty(path);
            Ok(at::renameat(&parent, TEMPORARY, &parent, name(path))?)
        };
        let clear = || at::unlinkat(&parent, TEMPORARY, AtFlags::empty()).unwrap_or_default();
        clear();
        replace().inspect_err(|_| clear())
    }

    fn remove_if_new_and_empty(&self, directory: &RelPath) {
        if !self.directories.contains(directory) {
            // Fails, as it should, on anything but an empty directory.
            let _ = self
                .open_parent(directory, false)
                .map(|parent| at::unlinkat(parent, name(directory), AtFlags::REMOVEDIR));
        }
    }

    /// Opens the directory of `path` name by name, so that no symlink can lead a write elsewhere.
    fn open_parent(&self, path: &RelPath, create: bool) -> io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut directory = at::open(&self.root, flags, Mode::empty())?;
        for name in &path.parent().under(Path::new("")) {
            directory = match at::openat(&directory, name, flags, Mode::empty()) {
                Err(Errno::NOENT) if create => {
                    at::mkdirat(&directory, name, Mode::from_raw_mode(0o777))?;
                    at::openat(&directory, name, flags, Mode::empty())?
                }
                opened => opened?,
            };
        }
        Ok(directory)
    }
}

fn name(path: &RelPath) -> std::path::PathBuf {
    RelPath::default().join(path.name()).under(Path::new(""))
}
