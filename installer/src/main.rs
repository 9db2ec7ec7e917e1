//! Installs, updates, checks and removes Soluna.
//!
//! `install` and `uninstall` only read while they fill a [`plan::Plan`]; the plan does all the writing.

mod assets;
mod child;
mod cli;
mod codex;
mod disk;
mod doctor;
mod dsh;
mod files;
mod install;
mod ledger;
mod place;
mod plan;
mod policy;
mod programs;
mod receipt;
mod release;
mod site;
mod toml_text;
mod ui;
mod uninstall;
mod update;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use semver::Version;

use crate::cli::{Cli, Command};
use crate::programs::Programs;
use crate::site::Site;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        ui::error(&error);
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    let site = Site::current()?;
    match command {
        Command::Install(options) if options.source.from.is_some() => return update::install_release(&options),
        Command::Install(options) => install::run(&site, &options)?,
        Command::Uninstall(options) => uninstall::run(&site, &options)?,
        Command::Update(options) => return update::run(&site, &options),
        Command::Doctor(options) => return doctor::run(&site, &options),
        Command::Package { output } => {
            for path in release::package(&Programs::find()?, &output)? {
                ui::headline(&path.to_string_lossy());
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn version() -> Version {
    VERSION.parse().expect("Cargo accepts only semantic versions")
}
