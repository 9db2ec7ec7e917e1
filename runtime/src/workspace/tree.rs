//! The files of a workspace as last seen, and the parallel walk that finds what has changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, DirEntry};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::mpsc::{Sender, channel};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::file::{self, Stat};
use super::git::{self, Index, Tracked};
use super::rules::{Reading, Rules};
use crate::domain::authorship::Parents;
use crate::domain::digest::Digest;
use crate::domain::files::{Delta, Entry};
use crate::domain::path::RelPath;

#[derive(Default, Serialize, Deserialize)]
pub struct Tree {
    directories: BTreeMap<RelPath, Directory>,
    /// The directories of installed dependencies.
    pub installed: BTreeSet<RelPath>,
    /// Every `.git` directory below the top that a walk has met.
    #[serde(skip)]
    pub inner_repositories: BTreeSet<RelPath>,
    /// When the last walk began, in nanoseconds.
    #[serde(skip)]
    walked: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Directory {
    /// Sorted by name.
    files: Vec<File>,
    #[serde(skip)]
    stat: Option<Stat>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub name: Box<str>,
    pub entry: Entry,
    pub origin: Origin,
    #[serde(skip)]
    pub stat: Option<Stat>,
}

/// What Git knew of a file at the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// HEAD has these very bytes.
    Committed,
    Modified,
    Untracked,
}

/// A file that a walk found to be new, gone, different, or written again with the same content.
pub struct Difference {
    pub path: RelPath,
    pub delta: Delta,
    pub origin: Origin,
    pub parents: Parents,
}

struct Walk<'a> {
    root: &'a Path,
    rules: &'a Rules,
    known: &'a Tree,
    /// Present for the first walk only.
    index: Option<&'a Index>,
    focus: Focus<'a>,
}

/// The prefixes of the paths that a walk must see. `None` means all.
pub type Focus<'a> = Option<&'a [String]>;

enum Found {
    /// `files` is `None` if they are as they were.
    Directory {
        path: RelPath,
        stat: Option<Stat>,
        parents: Parents,
        files: Option<Vec<File>>,
    },
    Installed(RelPath),
    InnerRepository(RelPath),
}

impl Tree {
    pub fn first(root: &Path, rules: &Rules, index: &Index) -> Self {
        let mut tree = Self::default();
        tree.walk(root, rules, Some(index), None);
        tree
    }

    pub fn refresh(&mut self, root: &Path, rules: &Rules, focus: Focus<'_>) -> Vec<Difference> {
        self.walk(root, rules, None, focus)
    }

    pub fn files(&self) -> impl Iterator<Item = (RelPath, &File)> {
        self.files_where(|_| true)
    }

    /// Spares the files that fail `wanted` the making of their paths.
    pub fn files_where(&self, wanted: impl Fn(&File) -> bool) -> impl Iterator<Item = (RelPath, &File)> {
        let files =
            self.directories.iter().flat_map(|(path, directory)| directory.files.iter().map(move |file| (path, file)));
        files.filter(move |(_, file)| wanted(file)).map(|(path, file)| (path.join(&file.name), file))
    }

    pub fn directories(&self) -> impl Iterator<Item = &RelPath> {
        self.directories.keys()
    }

    pub fn get(&self, path: &RelPath) -> Option<&File> {
        let (directory, name) = path.split();
        find(&self.directories.get(directory)?.files, name)
    }

    pub fn missing_from_disk(&self, index: &Index) -> BTreeSet<RelPath> {
        let missing = index.directories.iter().flat_map(|(path, tracked)| {
            let found = self.directories.get(path).map_or(&[][..], |directory| &directory.files);
            tracked.iter().filter(|file| find(found, &file.name).is_none()).map(|file| path.join(&file.name))
        });
        missing.collect()
    }

    /// Takes `entry` for what is at `path`, until a walk says otherwise. Returns the origin of what was there.
    pub fn assume(&mut self, path: &RelPath, entry: Option<Entry>) -> Origin {
        let files = &mut self.directories.entry(path.parent()).or_default().files;
        let position = files.binary_search_by(|file| (*file.name).cmp(path.name()));
        let origin = position.map_or(Origin::Untracked, |position| files.remove(position).origin);
        if let Some(entry) = entry {
            files.insert(
                position.unwrap_or_else(|gap| gap),
                File { name: path.name().into(), entry, origin, stat: None },
            );
        }
        origin
    }

    /// A digest of every path, kind, mode and content, but for the paths in `excluded`.
    pub fn digest<'a>(&self, excluded: impl Iterator<Item = &'a RelPath>) -> Digest {
        let excluded: BTreeSet<_> = excluded.map(RelPath::split).collect();
        let mut hasher = Sha256::new();
        for (directory, Directory { files, .. }) in &self.directories {
            for File { name, entry, .. } in
                files.iter().filter(|file| !excluded.contains(&(directory.as_str(), &file.name)))
            {
                for part in [
                    directory.as_str().as_bytes(),
                    b"/",
                    name.as_bytes(),
                    &[0, entry.kind as u8],
                    &entry.mode.to_le_bytes(),
                    &entry.digest.0,
                ] {
                    hasher.update(part);
                }
            }
        }
        Digest(hasher.finalize().into())
    }

    fn walk(&mut self, root: &Path, rules: &Rules, index: Option<&Index>, focus: Focus<'_>) -> Vec<Difference> {
        let began = jiff::Timestamp::now().as_nanosecond() as i64;
        let (sender, found) = channel();
        let walk = Walk { root, rules, known: self, index, focus };
        rayon::scope(|scope| walk.visit(scope, RelPath::default(), Parents::Untouched, sender));

        let mut gone: BTreeMap<_, _> = self.directories.extract_if(.., |path, _| covers(focus, path)).collect();
        let mut differences = Vec::new();
        if focus.is_none() {
            (self.walked, self.installed) = (began, BTreeSet::new());
        }
        for found in found {
            match found {
                Found::Installed(path) => drop(self.installed.insert(path)),
                Found::InnerRepository(path) => drop(self.inner_repositories.insert(path)),
                Found::Directory { path, stat, parents, files } => {
                    let Directory { files: before, stat: earlier } = gone.remove(&path).unwrap_or_default();
                    // The parts that this walk left out have yet to learn what happened to their parents.
                    let stat = if focus.is_some() { earlier } else { stat };
                    if let Some(after) = files.as_ref().filter(|_| index.is_none()) {
                        compare(&path, &before, after, parents, &mut differences);
                    }
                    self.directories.insert(path, Directory { files: files.unwrap_or(before), stat });
                }
            }
        }
        for (path, directory) in gone {
            compare(&path, &directory.files, &[], Parents::Renamed, &mut differences);
        }
        differences
    }
}

impl<'a> Walk<'a> {
    fn visit<'s>(&'s self, scope: &rayon::Scope<'s>, path: RelPath, above: Parents, sender: Sender<Found>) {
        let absolute = path.under(self.root);
        let known = self.known.directories.get(&path);
        let stat = fs::metadata(&absolute).ok().map(|metadata| Stat::of(&metadata));
        // The workspace itself is a mount point in the sandbox, and cannot be renamed there.
        let parents =
            if path.as_str().is_empty() { above } else { above.max(fate(known.and_then(|known| known.stat), stat)) };
        if self.index.is_some() {
            self.rules.learn(&absolute, &absolute.join(".gitignore"));
        }

        let known_files = known.map_or(&[][..], |known| &known.files);
        let tracked = self.index.and_then(|index| index.directories.get(&path)).map_or(&[][..], Vec::as_slice);
        let mut files = match fs::read_dir(&absolute) {
            Ok(entries) => {
                let is_directory = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
                let (directories, files): (Vec<_>, Vec<_>) = entries.flatten().partition(is_directory);
                for directory in directories {
                    self.descend(scope, path.join(name_of(&directory).as_str()), parents, sender.clone());
                }
                files
                    .par_iter()
                    .with_min_len(256)
                    .filter_map(|entry| self.file(&path, entry, known_files, tracked))
                    .collect()
            }
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            // An unreadable directory could hide anything, so its own identity is the evidence.
            Err(_) => Vec::from_iter(fs::symlink_metadata(&absolute).ok().map(|metadata| File {
                name: "(unreadable)".into(),
                entry: file::read(&absolute, &metadata).0,
                origin: Origin::Untracked,
                stat: None,
            })),
        };
        files.sort_unstable_by(|a: &File, b| a.name.cmp(&b.name));
        let _ = sender.send(Found::Directory {
            path,
            stat,
            parents,
            files: Some(files).filter(|files| files != known_files),
        });
    }

    fn descend<'s>(&'s self, scope: &rayon::Scope<'s>, path: RelPath, parents: Parents, sender: Sender<Found>) {
        let reading = match path.as_str() {
            _ if !covers(self.focus, &path) => Reading::Skipped,
            known if self.known.directories.contains_key(known) => Reading::Read,
            known if self.known.installed.contains(known) => Reading::Installed,
            _ => self.rules.reading(self.root, &path, self.index.is_some()),
        };
        match reading {
            Reading::Read => scope.spawn(move |scope| self.visit(scope, path, parents, sender)),
            Reading::Installed => drop(sender.send(Found::Installed(path))),
            Reading::Skipped if path.as_str().ends_with("/.git") => drop(sender.send(Found::InnerRepository(path))),
            Reading::Skipped => {}
        }
    }

    fn file(&self, directory: &RelPath, found: &DirEntry, known: &[File], tracked: &[Tracked]) -> Option<File> {
        let name = name_of(found);
        let metadata = found.metadata().ok()?;
        let stat = Stat::of(&metadata);
        let known = find(known, name.as_str());
        if let Some(known) = known.filter(|known| known.stat == Some(stat) && !stat.is_racy(self.known.walked)) {
            return Some(known.clone());
        }
        let position = tracked.binary_search_by(|file| (*file.name).cmp(name.as_str()));
        let indexed = position.ok().map(|position| &tracked[position].committed);
        if indexed.is_none() && known.is_none() && self.rules.is_volatile(&directory.join(name.as_str())) {
            return None;
        }
        let (entry, content) = file::read(&found.path(), &metadata);
        let origin = match (indexed, content) {
            (Some(Some(id)), Some(content)) if git::is_blob(id, &content) => Origin::Committed,
            (Some(_), _) => Origin::Modified,
            (None, _) => known.map_or(Origin::Untracked, |known| known.origin),
        };
        Some(File { name: name.as_str().into(), entry, origin, stat: Some(stat) })
    }
}

/// Whether a path in focus can be in or below `directory`.
fn covers(focus: Focus<'_>, directory: &RelPath) -> bool {
    let Some(prefixes) = focus.filter(|_| !directory.as_str().is_empty()) else { return true };
    let start = directory.join("");
    prefixes.iter().any(|prefix| prefix.starts_with(start.as_str()) || start.as_str().starts_with(prefix))
}

fn name_of(entry: &DirEntry) -> RelPath {
    RelPath::from_bytes(entry.file_name().as_encoded_bytes())
}

fn find<'a>(files: &'a [File], name: &str) -> Option<&'a File> {
    files.binary_search_by(|file| (*file.name).cmp(name)).ok().map(|position| &files[position])
}

/// A new entry moves both times of a directory together; renaming it moves only one.
fn fate(before: Option<Stat>, after: Option<Stat>) -> Parents {
    match before.zip(after) {
        Some((before, after)) if before == after => Parents::Untouched,
        Some((before, after)) if before.inode == after.inode && after.changed == after.modified => Parents::Touched,
        _ => Parents::Renamed,
    }
}

fn compare(directory: &RelPath, before: &[File], after: &[File], parents: Parents, differences: &mut Vec<Difference>) {
    let names: HashSet<_> = before.iter().chain(after).map(|file| &*file.name).collect();
    for name in names {
        let (old, new) = (find(before, name), find(after, name));
        let delta = Delta { before: old.map(|file| file.entry), after: new.map(|file| file.entry) };
        let rewritten = old
            .and_then(|file| file.stat)
            .zip(new.and_then(|file| file.stat))
            .is_some_and(|(old, new)| old.modified != new.modified);
        if delta.is_change() || rewritten {
            let origin = old.map_or(Origin::Untracked, |file| file.origin);
            differences.push(Difference { path: directory.join(name), delta, origin, parents });
        }
    }
}
