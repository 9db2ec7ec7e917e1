//! What Soluna made for the user rather than for itself: the policy, the runs and the caches.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use soluna::dirs::Shelf;
use strum::VariantArray;

use crate::disk::{self, Node};
use crate::plan::Plan;
use crate::ui;

/// What a purge will delete.
#[derive(Default)]
pub struct UserData {
    /// Each kind, in words.
    kinds: Vec<String>,
    shelves: Vec<PathBuf>,
}

impl UserData {
    /// Plans to keep or to purge it.
    pub fn settle(plan: &mut Plan, purge: bool) -> Result<Self> {
        let (dirs, mut data) = (&plan.site.dirs, Self::default());
        let policy = dirs.policy_file();
        let found = Node::read(&policy)?;
        data.kinds.extend(found.as_ref().map(|_| format!("the policy ({})", policy.display())));
        plan.change_file(&policy, found.clone(), found.filter(|_| !purge));
        for (what, directory) in [("runs", &dirs.state), ("caches", &dirs.cache)] {
            let shelves = Shelf::VARIANTS.iter().map(|&shelf| dirs.shelf(shelf));
            if purge && directory.exists() && !directory.ends_with("soluna") {
                let why = "a directory that you named may hold more than Soluna's";
                plan.note(format!("Left the {what} in {}: {why}.", directory.display()));
            } else if directory.exists() {
                data.kinds.push(format!("the {what} ({})", directory.display()));
                data.shelves.extend(shelves.filter(|shelf| shelf.parent() == Some(directory)));
            }
        }
        if purge {
            plan.after.directories.insert(dirs.config.clone());
            return Ok(data);
        }
        if let Some(kept) = data.doomed() {
            plan.note(format!("Kept {kept}, for a later installation."));
        }
        Ok(Self::default())
    }

    pub fn doomed(&self) -> Option<String> {
        (!self.kinds.is_empty()).then(|| self.kinds.join(", "))
    }

    pub fn purge(&self, dry_run: bool) -> Result<()> {
        let Some(doomed) = self.doomed() else { return Ok(()) };
        if !dry_run {
            // One that cannot be deleted is no reason to keep the rest.
            let removals: Vec<_> = self.shelves.iter().map(|shelf| disk::remove_tree(shelf)).collect();
            disk::prune(&self.shelves.iter().filter_map(|shelf| Some(shelf.parent()?.to_owned())).collect());
            removals
                .into_iter()
                .collect::<io::Result<()>>()
                .context("some of Soluna's data is left. Delete it by hand")?;
        }
        ui::note(&format!("{} {doomed}.", if dry_run { "Would delete" } else { "Deleted" }));
        Ok(())
    }
}
