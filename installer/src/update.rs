//! `update` and `install --from`: hand over to a release's own installer.
//!
//! Only that installer has the release's skill, manifests and tool catalog. It also compares the
//! versions, under the lock. The flags passed here are a contract with every later release.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use soluna::setup::{Care, Hosts, Install, Source, Update};

use crate::programs;
use crate::release::Release;
use crate::site::{DATA_VARIABLE, Site};

pub const NOT_INSTALLED: &str = "Soluna is not installed. Run `install` in place of `update`";

pub fn run(site: &Site, options: &Update) -> Result<ExitCode> {
    ensure!(site.receipt().exists(), NOT_INSTALLED);
    ensure!(
        options.source.from.is_some(),
        "Soluna does not look for releases itself. Pass --from with the path or URL of a release zip, which \
         `cargo run --release -- package` builds in a checkout.\n\
         To update straight from a checkout, run there: git pull && cargo run --release -- install"
    );
    hand_over(site, &options.source, options.hosts, options.care, ["--refresh".to_owned()])
}

pub fn install_release(site: &Site, options: &Install) -> Result<ExitCode> {
    let extras = flags([
        ("--commander", options.commander),
        ("--no-commander", options.no_commander),
        ("--hooks", options.hooks),
        ("--no-hooks", options.no_hooks),
        ("--roles", options.roles),
        ("--no-roles", options.no_roles),
    ]);
    let profiles = options.profiles.iter().map(|name| format!("--profile={name}"));
    hand_over(site, &options.source, options.hosts, options.care, extras.chain(profiles))
}

fn hand_over(
    site: &Site,
    source: &Source,
    hosts: Hosts,
    care: Care,
    more: impl IntoIterator<Item = String>,
) -> Result<ExitCode> {
    let release = Release::open(source.from.as_deref().unwrap_or_default(), source.sha256.as_deref())?;
    programs::version_of(&release.installer()).context("the release does not run here. Is it for another platform?")?;
    let common = flags([
        ("--codex", hosts.codex),
        ("--dsh", hosts.dsh),
        ("--dry-run", care.dry_run),
        ("--yes", care.yes),
        ("--downgrade", source.downgrade),
    ]);
    // Without Cargo's variable, or a release made from this checkout would build it again.
    let status = Command::new(release.installer())
        .arg("install")
        .args(common)
        .args(more)
        .env(DATA_VARIABLE, &site.dirs.data)
        .env_remove("CARGO_MANIFEST_DIR")
        .status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn flags<const N: usize>(flags: [(&'static str, bool); N]) -> impl Iterator<Item = String> {
    flags.into_iter().filter(|&(_, is_set)| is_set).map(|(flag, _)| flag.to_owned())
}
