//! The baseline's rules on what is ignored and what is not read. A worker cannot change them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{OnceLock, PoisonError, RwLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::domain::glob::{Glob, Paths};
use crate::domain::path::RelPath;
use crate::domain::words::Words;

const CACHES: Words = Words(
    "__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .nyc_output .next .nuxt .svelte-kit \
     .turbo .parcel-cache .gradle .dart_tool .zig-cache .stack-work .terraform .direnv .ccls-cache",
);
/// Names that people also give to sources, so they count only where they are ignored.
const CACHES_IF_IGNORED: Words =
    Words("target build _build .build dist dist-newstyle coverage htmlcov obj zig-out .cache .idea");
const ENVIRONMENTS: Words = Words(".venv venv");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Read,
    Skipped,
    /// Installed dependencies, which are compared by stat.
    Installed,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    /// By the absolute directory that they apply below; later ones win.
    ignores: RwLock<BTreeMap<PathBuf, IgnoreFile>>,
    volatile: Vec<Glob>,
    /// The directories with tracked files below them, which are always read.
    tracked: BTreeSet<String>,
    #[serde(skip)]
    volatile_paths: OnceLock<Paths>,
}

#[derive(Default, Serialize, Deserialize)]
struct IgnoreFile {
    lines: String,
    #[serde(skip)]
    matcher: OnceLock<Gitignore>,
}

impl Rules {
    pub fn new<'a>(volatile: Vec<Glob>, tracked_directories: impl Iterator<Item = &'a RelPath>) -> Self {
        let mut tracked = BTreeSet::new();
        for directory in tracked_directories {
            let upwards = directory.ancestors().chain([directory.as_str()]).rev();
            let unknown: Vec<_> = upwards.take_while(|directory| !tracked.contains(*directory)).collect();
            tracked.extend(unknown.into_iter().map(String::from));
        }
        Self { volatile, tracked, ..Self::default() }
    }

    /// Takes the ignore rules from outside a workspace whose work tree begins at `top`.
    pub fn learn_outer(&self, root: &Path, top: &Path, exclude: &Path) {
        for file in ignore::gitignore::gitconfig_excludes_path().iter().map(PathBuf::as_path).chain([exclude]) {
            self.learn(top, file);
        }
        for directory in root.ancestors().skip(1).take_while(|directory| directory.starts_with(top)) {
            self.learn(directory, &directory.join(".gitignore"));
        }
    }

    /// Takes the rules in `file`, which apply below `directory`.
    pub fn learn(&self, directory: &Path, file: &Path) {
        if let Some(bytes) = file.is_file().then(|| fs_err::read(file).ok()).flatten() {
            let mut ignores = self.ignores.write().unwrap_or_else(PoisonError::into_inner);
            let known = ignores.entry(directory.to_string_lossy().as_ref().into()).or_default();
            known.lines.extend([&*encoding_rs::UTF_8.decode(&bytes).0, "\n"]);
        }
    }

    pub fn ignores(&self, root: &Path, path: &RelPath, is_directory: bool) -> bool {
        let ignores = self.ignores.read().unwrap_or_else(PoisonError::into_inner);
        let verdict = |path: &Path, is_directory| {
            let files =
                path.ancestors().skip(1).filter_map(|directory| Some(ignores.get(directory)?.matcher(directory)));
            files
                .map(|matcher| matcher.matched(path, is_directory))
                .find(|found| !found.is_none())
                .is_some_and(|found| found.is_ignore())
        };
        let path = path.under(root);
        verdict(&path, is_directory)
            || path.ancestors().skip(1).take_while(|above| *above != root).any(|above| verdict(above, true))
    }

    pub fn is_volatile(&self, path: &RelPath) -> bool {
        !self.volatile.is_empty() && self.volatile_paths.get_or_init(|| Paths::new(&self.volatile)).contains(path)
    }

    /// What to do with a directory that has not been read before.
    pub fn reading(&self, root: &Path, directory: &RelPath, at_baseline: bool) -> Reading {
        let name = directory.name();
        let ignored = || self.ignores(root, directory, true);
        let exists = |path: RelPath| path.under(root).exists();
        if name == ".git" {
            Reading::Skipped
        } else if self.tracked.contains(directory.as_str()) {
            Reading::Read
        } else if name == "node_modules"
            || (exists(directory.join("pyvenv.cfg")) && (at_baseline || ENVIRONMENTS.has(name)))
        {
            Reading::Installed
        } else if CACHES.has(name)
            || name.ends_with(".egg-info")
            || (CACHES_IF_IGNORED.has(name) && ignored())
            || (name == "target" && exists(directory.parent().join("Cargo.toml")))
            || self.is_volatile(directory)
        {
            Reading::Skipped
        } else {
            Reading::Read
        }
    }
}

impl IgnoreFile {
    fn matcher(&self, directory: &Path) -> &Gitignore {
        self.matcher.get_or_init(|| {
            let mut builder = GitignoreBuilder::new(directory);
            // Git passes over a line that is no pattern, too.
            self.lines.lines().for_each(|line| drop(builder.add_line(None, line)));
            builder.build().unwrap_or_else(|_| Gitignore::empty())
        })
    }
}
