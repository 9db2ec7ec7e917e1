//! A directory that a test fills and reads, usually a Git repository.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use walkdir::WalkDir;

use crate::process::Launch;

/// Cheap to clone, so that a script's closure can edit files as the user would.
#[derive(Clone, Debug)]
pub struct Project {
    pub root: PathBuf,
}

/// The mode and content (for a symlink, the target) of every file and directory, by relative path.
pub type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

impl Project {
    /// A directory as it is, created if need be.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        fs::create_dir_all(&root).unwrap();
        Self { root }
    }

    /// A new repository with no commit.
    pub fn init(root: impl Into<PathBuf>) -> Self {
        let project = Self::at(root);
        project.git(&["init", "--initial-branch=main"]);
        project
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// Writes a file, creating its directories.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Writes an executable shell script.
    pub fn script(&self, relative: &str, commands: &str) -> &Self {
        // A file that this process wrote can be busy: another test's fork may hold it open.
        self.write(relative, "");
        let path = self.path(relative);
        fs::remove_file(&path).unwrap();
        let text = format!("#!/bin/sh\n{commands}\n");
        Command::new("tee").arg(&path).input(text).outcome().expect(0);
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        let path = self.path(relative);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    pub fn exists(&self, relative: impl AsRef<Path>) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    /// Commits everything that is not ignored.
    pub fn commit(&self) -> &Self {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=Work so far"]);
        self
    }

    /// Runs Git, unaffected by the developer's own settings, and returns what it printed.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(&self.root);
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]);
        git.args(arguments).outcome().expect(0).stdout.clone()
    }

    /// Everything outside `.git`, to compare before and after.
    pub fn tree(&self) -> Tree {
        let walk = WalkDir::new(&self.root).min_depth(1).into_iter();
        walk.filter_entry(|entry| entry.file_name() != OsStr::new(".git"))
            .map(|entry| {
                let entry = entry.unwrap();
                let content = match entry.file_type() {
                    kind if kind.is_file() => fs::read(entry.path()).unwrap(),
                    kind if kind.is_symlink() => fs::read_link(entry.path()).unwrap().into_os_string().into_vec(),
                    _ => Vec::new(),
                };
                let mode = entry.metadata().unwrap().permissions().mode();
                let relative = entry.path().strip_prefix(&self.root).unwrap();
                (relative.to_owned(), (mode, content))
            })
            .collect()
    }
}
