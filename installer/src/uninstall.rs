//! `uninstall`: plans the way back, hosts first and files last.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use soluna::store::{Store, Summary};

use crate::cli::{Hosts, Uninstall};
use crate::disk::Node;
use crate::plan::{Plan, Step};
use crate::site::Site;
use crate::ui::Questions;
use crate::{codex, disk, dsh, files};

pub fn run(site: &Site, options: &Uninstall) -> Result<()> {
    let _lock = site.lock()?;
    if options.purge {
        refuse_during_a_run(site)?;
    }
    let mut plan = Plan::new(site)?;
    let hosts = options.hosts.named(&options.profiles).unwrap_or(Hosts::BOTH);
    if hosts.dsh {
        dsh::uninstall(&mut plan, &options.profiles)?;
    }
    if hosts.codex {
        codex::uninstall(&mut plan)?;
    }
    let is_complete = !plan.after.has_hosts();
    if is_complete {
        // Every remaining file, wherever the environment of the installation put it.
        files::uninstall(&mut plan, "/".as_ref())?;
    }
    ensure!(
        is_complete || !options.purge,
        "--purge needs Soluna gone from every host. Leave out --codex, --dsh and --profile"
    );

    let outcome = match (plan.step_count(), is_complete) {
        (0, true) if options.purge => "Soluna is not installed, and has no data here now.",
        (0, true) => "Soluna is not installed.",
        (0, false) => "Soluna is not installed there.",
        (_, true) => "Uninstalled Soluna.",
        (_, false) => "Removed Soluna from there. It stays installed elsewhere.",
    };
    if is_complete {
        settle_user_data(&mut plan, options.purge)?;
    }
    if plan.step_count() > 0 && !options.care.dry_run {
        let question =
            if options.purge { "Uninstall Soluna, and delete its policy and every run?" } else { "Uninstall Soluna?" };
        ensure!(Questions::new(options.care.yes).confirm(question, true)?, "nothing was changed");
    }
    plan.finish(options.care.dry_run, outcome)
}

fn refuse_during_a_run(site: &Site) -> Result<()> {
    let store = Store::new(&site.dirs);
    match store.summaries()?.iter().find(|run| store.is_live(&run.id)) {
        Some(Summary { id, .. }) => {
            bail!("the run {id} is still going. Let it end, or stop it with `soluna cancel {id}`")
        }
        None => Ok(()),
    }
}

/// Keeps or purges what Soluna made for the user rather than for itself.
fn settle_user_data(plan: &mut Plan, purge: bool) -> Result<()> {
    let dirs = &plan.site.dirs;
    let (policy, mut kept) = (dirs.policy_file(), Vec::new());
    let found = Node::read(&policy)?;
    plan.change_file(&policy, found.clone(), found.filter(|_| !purge));
    if purge {
        plan.after.directories.insert(dirs.config.clone());
    } else if policy.exists() {
        kept.push(format!("the policy ({})", policy.display()));
    }
    for (what, directory) in
        [("runs", &dirs.state), ("caches", &dirs.cache)].into_iter().filter(|(_, directory)| directory.exists())
    {
        if !purge {
            kept.push(format!("the {what} ({})", directory.display()));
        } else if directory.ends_with("soluna") {
            plan.push(Purge(directory.clone()));
        } else {
            plan.note(format!(
                "Left the {what} in {}: a directory that you named may hold more than Soluna's.",
                directory.display()
            ));
        }
    }
    if !kept.is_empty() {
        plan.note(format!("Kept {}, which `uninstall --purge` deletes.", kept.join(", ")));
    }
    Ok(())
}

struct Purge(PathBuf);

impl Step for Purge {
    fn preview(&self) -> String {
        format!("Delete {}", self.0.display())
    }

    fn apply(&self) -> Result<()> {
        Ok(disk::remove_tree(&self.0)?)
    }

    fn undo(&self) -> Result<()> {
        Ok(())
    }
}
