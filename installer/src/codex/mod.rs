//! Plans the installation into Codex: the marketplace, the plugin and the settings of each home.

pub mod plugin;
pub mod settings;
mod trust;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use soluna::codex::Codex;

use self::settings::{Edited, Wanted};
use crate::disk::Tree;
use crate::files::{self, UserFile};
use crate::ledger::{Claim, Deleted};
use crate::plan::Plan;
use crate::receipt::{self, Extras, Receipt};
use crate::site::Site;
use crate::{assets, toml_text::TomlText};

/// Of the marketplace, the plugin, its server and its skill.
pub const NAME: &str = "soluna";
pub const PLUGIN_ID: &str = "soluna@soluna";

/// What the user asks of the current home.
#[derive(Clone, Copy)]
pub struct Choice {
    pub extras: Extras,
    /// `--commander` was passed, and not just remembered.
    pub insists_on_sol: bool,
}

/// The Codex on PATH, for a recorded `home` that need not be the current one.
pub fn locate(site: &Site, home: &Path) -> Result<Codex> {
    let mut env = site.env.clone();
    env.set("CODEX_HOME", home.to_string_lossy());
    Ok(Codex::locate(None, &env)?)
}

pub fn command(codex: &Codex) -> Command {
    let mut command = Command::new(&codex.program);
    command.env("CODEX_HOME", &codex.home);
    command
}

pub fn config_file(home: &Path) -> PathBuf {
    home.join("config.toml")
}

/// This shell's `CODEX_HOME`, by the name that `receipt` has for it.
pub fn home(site: &Site, receipt: &Receipt) -> Result<PathBuf> {
    Ok(receipt::name_of(&receipt.codex, soluna::codex::home(&site.env)?))
}

/// The extras last chosen for the current home. Where there is no record, its config may still tell.
pub fn recall(plan: &mut Plan) -> Result<Option<Extras>> {
    let home = home(plan.site, &plan.before)?;
    if let Some(record) = plan.before.codex.get(&home) {
        return Ok(Some(record.extras));
    }
    let path = config_file(&home);
    let text = UserFile::read(&path)?.text.unwrap_or_default();
    let config = TomlText::parse(&text).with_context(|| cannot_edit(&path))?;
    let possible = wanted(plan.site, Extras { commander: false, hooks: true, roles: true })?;
    let Some(record) = settings::adopt(&config, possible) else { return Ok(None) };
    // A home that was moved here still has its record, under the old name.
    let moved = plan.after.codex.extract_if(.., |home, _| !config_file(home).exists()).next();
    if moved.is_none() && settings::default_model().get(&config.document).is_some() {
        plan.note(format!(
            "{} had no receipt. If --commander set its `model`, uninstall cannot give the earlier one back.",
            path.display()
        ));
    }
    Ok(Some(plan.after.codex.entry(home).or_insert(moved.map_or(record, |(_, record)| record)).extras))
}

fn follow_a_move(plan: &mut Plan) {
    // A config that Soluna has no record of, was not asked to touch and cannot read is none of its business.
    let _ = recall(plan);
}

/// Installs into the home of `current` if there is a `choice` for it, and refreshes every recorded home.
pub fn install(plan: &mut Plan, current: &Codex, choice: Option<Choice>, sol: &str) -> Result<()> {
    let current_home = home(plan.site, &plan.before)?;
    if choice.is_none() {
        follow_a_move(plan);
    }
    plan.after.codex.retain(|home, _| home.exists());
    if let Some(Choice { extras, .. }) = choice {
        plan.after.codex.entry(current_home.clone()).or_default().extras = extras;
    }
    let mut homes = Vec::new();
    for home in plan.after.codex.keys() {
        let mut codex = if *home == current_home { current.clone() } else { locate(plan.site, home)? };
        codex.home.clone_from(home);
        homes.push(codex);
    }
    let policy = plan.site.policy();
    let forwarded = homes.iter().flat_map(|codex| codex.forwarded_variables(&policy)).collect();
    let marketplace = files::install(plan, &plan.site.marketplace(), assets::marketplace(plan.site, &forwarded)?)?;
    for codex in homes {
        let choice = choice.filter(|_| codex.home == current_home);
        install_into(plan, codex, &marketplace, sol, choice)?;
    }
    Ok(())
}

fn install_into(plan: &mut Plan, codex: Codex, marketplace: &Tree, sol: &str, choice: Option<Choice>) -> Result<()> {
    let path = config_file(&codex.home);
    let config = UserFile::read(&path)?;
    let record = plan.after.codex.entry(codex.home.clone()).or_default();
    if record.extras.roles && !settings::has_roles(&record.settings) {
        refuse_rival_roles(&codex.home)?;
    }
    let mut wanted = wanted(plan.site, record.extras)?;
    if record.extras.commander {
        let is_asked = choice.is_some_and(|choice| choice.insists_on_sol);
        wanted.default_model(sol, if is_asked { Claim::Request } else { Claim::Loan });
    }
    let deleted = if choice.is_some() { Deleted::Restore } else { Deleted::Respect };
    let Edited { text, spared } =
        settings::merge(&config, record, &wanted, deleted).with_context(|| cannot_edit(&path))?;

    if record.extras.hooks && text != config.text && codex.home.join("hooks.json").exists() {
        plan.note("Codex warns when both hooks.json and config.toml have hooks. `install --no-hooks` ends that.");
    }
    let merged = TomlText::parse(text.as_deref().unwrap_or_default())?.document;
    let steps_before = plan.step_count();
    if settings::switch().own_table().is_some_and(|table| table.get(&merged).is_some()) {
        plugin::add(plan, &codex, marketplace)?;
    }
    config.replace(plan, text)?;
    if plan.step_count() > steps_before && !spared.contains_key(&settings::switch()) {
        plan.push(plugin::Confirmation(codex));
    }
    for (place, reason) in spared {
        plan.note(format!("Kept `{place}` as it is in {}: {reason}.", path.display()));
    }
    Ok(())
}

pub fn uninstall(plan: &mut Plan) -> Result<()> {
    follow_a_move(plan);
    for (home, record) in std::mem::take(&mut plan.after.codex) {
        let path = config_file(&home);
        let config = UserFile::read(&path)?;
        let Edited { text, spared } = settings::take_out(&config, &record).with_context(|| cannot_edit(&path))?;
        config.replace(plan, text)?;
        plugin::remove(plan, &home, locate(plan.site, &home).ok())?;
        for (place, reason) in spared {
            plan.note(format!("Left `{place}` in {}: {reason}.", path.display()));
        }
    }
    files::uninstall(plan, &plan.site.marketplace())
}

/// The settings under names of Soluna's own.
fn wanted(site: &Site, extras: Extras) -> Result<Wanted> {
    let mut wanted = Wanted::new(&site.marketplace());
    if extras.roles {
        wanted.roles(&site.marketplace())?;
    }
    if extras.hooks {
        wanted.session_hook(&shell_words::join([&site.runtime().to_string_lossy(), "hook"]));
    }
    Ok(wanted)
}

/// Codex also finds roles as files in its home.
fn refuse_rival_roles(home: &Path) -> Result<()> {
    for role in assets::roles()? {
        let rival = home.join(role.file);
        if rival.exists() {
            bail!("the agent name `{}` is already taken by {}. Rename or remove it", role.name, rival.display());
        }
    }
    Ok(())
}

fn cannot_edit(path: &Path) -> String {
    format!("{} needs your attention first, so nothing was changed", path.display())
}
