//! `uninstall`: plans the way back, hosts first and files last.

use anyhow::{Result, bail, ensure};
use soluna::domain::state::Status;
use soluna::setup::{Hosts, Uninstall};
use soluna::store::{Store, Summary};

use crate::disk::Node;
use crate::plan::Plan;
use crate::programs::SPARE_RUNTIME;
use crate::receipt::Receipt;
use crate::site::Site;
use crate::ui::Questions;
use crate::user_data::UserData;
use crate::{codex, dsh, files};

pub fn run(site: &Site, options: &Uninstall) -> Result<()> {
    let _lock = site.lock()?;
    let site = &site.as_installed(&Receipt::load(&site.receipt())?)?;
    ensure!(
        site.receipt().exists() || !site.runtime().exists(),
        "{} is lost, so Soluna cannot tell what is its own. Run `soluna install` to make a new one, then uninstall",
        site.receipt().display()
    );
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
        (0, true) => "Soluna is not installed.",
        (0, false) => "Soluna is not installed there.",
        (_, true) => "Uninstalled Soluna.",
        (_, false) => "Removed Soluna from there. It stays installed elsewhere.",
    };
    let data = if is_complete { UserData::settle(&mut plan, options.purge)? } else { UserData::default() };
    let doomed = data.doomed();
    if (plan.step_count() > 0 || doomed.is_some()) && !options.care.dry_run {
        let and_delete = doomed.map(|data| format!(", and delete {data} for good")).unwrap_or_default();
        let question = format!("Uninstall Soluna{and_delete}?");
        ensure!(Questions::new(options.care.yes).go_ahead(&question, !options.purge)?, "nothing was changed");
    }
    plan.finish(options.care.dry_run, outcome)?;
    // Last, because it cannot be undone if a step fails.
    data.purge(options.care.dry_run)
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
