//! Plans the files that Soluna owns, sparing those that the user has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::disk::{self, Node, Tree};
use crate::ledger::{self, Claim, Decision, Deleted, Entry};
use crate::plan::Plan;

/// Makes Soluna's files at or below `root` the `wanted` ones, and returns them as they will be.
pub fn install(plan: &mut Plan, root: &Path, wanted: Tree) -> Result<Tree> {
    for path in recorded_below(plan, root).iter().filter(|path| !wanted.contains_key(*path)) {
        release(plan, path)?;
    }
    wanted.into_iter().map(|(path, node)| claim(plan, &path, node).map(|node| (path, node))).collect()
}

pub fn uninstall(plan: &mut Plan, root: &Path) -> Result<()> {
    install(plan, root, Tree::new()).map(drop)
}

fn recorded_below(plan: &Plan, root: &Path) -> Vec<PathBuf> {
    plan.after.files.keys().filter(|path| path.starts_with(root)).cloned().collect()
}

fn claim(plan: &mut Plan, path: &PathBuf, wanted: Node) -> Result<Node> {
    // Soluna's even if they exist already, as they do after a lost receipt.
    let own_directories = path.ancestors().skip(1).take_while(|parent| parent.starts_with(&plan.site.dirs.data));
    plan.after.directories.extend(own_directories.map(Path::to_owned));
    let (found, fingerprint) = read(plan, path)?;
    let wish = (&wanted.fingerprint(), Claim::Name);
    match (ledger::claim(&mut plan.after.files, path, fingerprint.as_ref(), wish, Deleted::Restore), found) {
        (Decision::Taken, _) => {
            bail!("{} exists, and no receipt says that Soluna wrote it. Move it away and try again", path.display())
        }
        (Decision::Keep, Some(edited)) => {
            plan.note(format!(
                "Kept {}: you changed it. To get this release's, delete it and install again.",
                path.display()
            ));
            Ok(edited)
        }
        (_, found) => {
            plan.change_file(path, found, Some(wanted.clone()));
            Ok(wanted)
        }
    }
}

fn release(plan: &mut Plan, path: &PathBuf) -> Result<()> {
    let (found, fingerprint) = read(plan, path)?;
    match ledger::release(&mut plan.after.files, path, fingerprint.as_ref()) {
        Decision::Put(_) => plan.change_file(path, found, None),
        Decision::Keep | Decision::Taken => plan.note(format!("Left {}: you changed it.", path.display())),
    }
    Ok(())
}

fn read(plan: &mut Plan, path: &Path) -> Result<(Option<Node>, Option<String>)> {
    let found = Node::read(path)?;
    let fingerprint = found.as_ref().map(Node::fingerprint);
    // Nobody edits a program: one that differs is damaged, and still Soluna's to replace.
    if let Some(fingerprint) = fingerprint.clone().filter(|_| path.starts_with(plan.site.programs())) {
        plan.after.files.insert(path.to_owned(), Entry::new(None, fingerprint));
    }
    Ok((found, fingerprint))
}

/// The text of a file that the user owns, read through any symlinks.
pub struct UserFile {
    /// Where the symlinks end.
    pub path: PathBuf,
    pub text: Option<String>,
    mode: u32,
}

impl UserFile {
    pub fn read(path: &Path) -> Result<Self> {
        let path = disk::follow(path)?;
        let Some(Node::File { bytes, mode }) = Node::read(&path)? else {
            return Ok(Self { path, text: None, mode: disk::PRIVATE });
        };
        let Ok(text) = String::from_utf8(bytes) else {
            bail!("{} is not UTF-8, as TOML must be. Save it as UTF-8 and try again", path.display());
        };
        Ok(Self { path, text: Some(text), mode })
    }

    /// Plans to give the file this text, with the mode it has.
    pub fn replace(self, plan: &mut Plan, text: Option<String>) -> Result<()> {
        // By its mode and not by trying, since neither a rename nor root is stopped by that.
        if text != self.text && self.mode & 0o200 == 0 {
            bail!("{} is read-only. Make it writable (`chmod u+w`) and try again", self.path.display());
        }
        if text != self.text && self.path.metadata().is_ok_and(|file| file.nlink() > 1) {
            plan.note(format!("{} is replaced whole, so its other hard links keep the old text.", self.path.display()));
        }
        let [before, after] = [self.text, text].map(|text| text.map(|text| Node::file(text, self.mode)));
        plan.change_file(&self.path, before, after);
        Ok(())
    }
}
