//! Installs, updates, checks and removes Soluna.
//!
//! `install` and `uninstall` only read while they fill a [`plan::Plan`]; the plan does all the writing.

mod assets;
mod child;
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
mod user_data;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use semver::Version;
use soluna::setup::Setup;

use crate::programs::Programs;
use crate::site::Site;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Installs Soluna into Codex and DeepSeek Harness (DSH).
#[derive(Parser)]
#[command(version, after_help = "Example:\n  soluna-installer install")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Setup(Setup),
    /// Build the release zip and its checksum
    #[command(after_help = "Example:\n  cargo run --release -- package")]
    Package {
        /// The directory to put them in
        #[arg(long, value_name = "DIR", default_value = "target/dist")]
        output: PathBuf,
    },
}

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        ui::error(&error);
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    let site = Site::current()?;
    match command {
        Command::Setup(Setup::Install(options)) if options.source.from.is_some() => {
            return update::install_release(&site, &options);
        }
        Command::Setup(Setup::Install(options)) => install::run(&site, &options)?,
        Command::Setup(Setup::Uninstall(options)) => uninstall::run(&site, &options)?,
        Command::Setup(Setup::Update(options)) => return update::run(&site, &options),
        Command::Setup(Setup::Doctor(options)) => return doctor::run(&site, &options),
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
