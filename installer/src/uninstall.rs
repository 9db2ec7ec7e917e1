//! `uninstall`: plans the way back, hosts first and files last.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use soluna::domain::state::Status;
use soluna::store::{Store, Summary};

use crate::cli::{Hosts, Uninstall};
use crate::disk::Node;
use crate::plan::{Plan, Step};
use crate::programs::SPARE_RUNTIME;
use crate::receipt::Receipt;
use crate::site::Site;
use crate::ui::Questions;
use crate::{codex, disk, dsh, files};

pub fn run(site: &Site, options: &Uninstall) -> Result<()> {
    let _lock = site.lock()?;
    let site = &site.as_installed(&Receipt::load(&site.receipt())?)?;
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
        let spare = site.programs().join(SPARE_RUNTIME);
        plan.change_file(&spare, Node::read(&spare)?, None);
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
    let doomed = if is_complete { settle_user_data(&mut plan, options.purge)? } else { None };
    if plan.step_count() > 0 && !options.care.dry_run {
        let and_delete = doomed.as_ref().map(|data| format!(", and delete {data} for good")).unwrap_or_default();
        let question = format!("Uninstall Soluna{and_delete}?");
        ensure!(Questions::new(options.care.yes).go_ahead(&question, !options.purge)?, "nothing was changed");
        if let Some(data) = doomed {
            plan.note(format!("Deleted {data}."));
        }
    }
    plan.finish(options.care.dry_run, outcome)
}

fn refuse_during_a_run(site: &Site) -> Result<()> {
    let store = Store::new(&site.dirs);
    // While a host's own agent works on a run, nothing holds its lock.
    match store.summaries()?.iter().find(|run| run.status == Status::Dispatch || store.is_live(&run.id)) {
        Some(Summary { id, .. }) => {
            bail!("the run {id} is still going. Let it end, or stop it with `soluna cancel {id}`")
        }
        None => Ok(()),
    }
}

/// Keeps or purges what Soluna made for the user rather than for itself, and names what it purges.
fn settle_user_data(plan: &mut Plan, purge: bool) -> Result<Option<String>> {
    let dirs = &plan.site.dirs;
    let (policy, mut settled) = (dirs.policy_file(), Vec::new());
    let found = Node::read(&policy)?;
    plan.change_file(&policy, found.clone(), found.filter(|_| !purge));
    if purge {
        plan.after.directories.insert(dirs.config.clone());
    }
    if policy.exists() {
        settled.push(format!("the policy ({})", policy.display()));
    }
    for (what, directory) in
        [("runs", &dirs.state), ("caches", &dirs.cache)].into_iter().filter(|(_, directory)| directory.exists())
    {
        if purge && !directory.ends_with("soluna") {
            plan.note(format!(
                "Left the {what} in {}: a directory that you named may hold more than Soluna's.",
                directory.display()
            ));
            continue;
        }
        settled.push(format!("the {what} ({})", directory.display()));
        if purge {
            plan.push(Purge(directory.clone()));
        }
    }
    let data = (!settled.is_empty()).then(|| settled.join(", "));
    if let Some(kept) = data.as_ref().filter(|_| !purge) {
        plan.note(format!("Kept {kept}, which `uninstall --purge` deletes."));
    }
    Ok(data.filter(|_| purge))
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
