//! Learns the secret values that a run may come across.

use std::path::{Path, PathBuf};

use super::Workspace;
use crate::domain::kinds;
use crate::domain::path::RelPath;
use crate::domain::redact::Redactor;
use crate::env::Env;

const LARGEST_FILE: u64 = 256 * 1024;

impl Workspace {
    /// From the environment, the workspace, and the directories between it and the top of its repository.
    pub(super) fn learn_every_secret(&mut self, env: &Env) {
        env.iter().for_each(|(name, value)| self.secrets.add_variable(name, value));
        let inside = self.state.tree.files().map(|(path, _)| path).filter(kinds::is_secret);
        let files: Vec<_> = inside.map(|path| path.under(&self.root)).chain(secret_files_above(&self.root)).collect();
        self.learn_from(&files);
    }

    /// From those of `paths` that are secret files.
    pub(super) fn learn_secrets<'a>(&mut self, paths: impl Iterator<Item = &'a RelPath>) {
        let files: Vec<_> = paths.filter(|path| kinds::is_secret(path)).map(|path| path.under(&self.root)).collect();
        if !files.is_empty() {
            self.learn_from(&files);
        }
    }

    fn learn_from(&mut self, files: &[PathBuf]) {
        for file in files {
            if file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= LARGEST_FILE) {
                let (name, bytes) = (file.file_name().unwrap_or_default(), fs_err::read(file).unwrap_or_default());
                self.secrets.add_file(&name.to_string_lossy(), &encoding_rs::UTF_8.decode(&bytes).0);
            }
        }
        // A password for development is often the project's name.
        let names = self.root.iter().filter_map(|name| name.to_str()).chain(self.directories.iter().map(RelPath::name));
        names.for_each(|name| self.secrets.forget(name));
        self.redactor = Redactor::new(self.secrets.clone());
    }
}

fn secret_files_above(root: &Path) -> impl Iterator<Item = PathBuf> {
    let levels = root.ancestors().position(|directory| directory.join(".git").exists()).unwrap_or(0);
    let entries = root.ancestors().skip(1).take(levels).flat_map(std::fs::read_dir).flatten().flatten();
    entries
        .filter(|entry| kinds::is_secret(&RelPath::from_bytes(entry.file_name().as_encoded_bytes())))
        .map(|entry| entry.path())
}
