//! Adds and removes the plugin with Codex's own commands, out of reach of the user's config.
//!
//! Those commands rewrite `config.toml`: they drop its BOM, line endings and mode, enable a disabled
//! plugin and delete the user's settings for it. So they run in a scratch home that shares only the
//! real one's `plugins` directory, and the config gets the same entries in one atomic write.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use soluna::codex::Codex;

use super::{NAME, PLUGIN_ID};
use crate::disk::{self, Tree};
use crate::plan::{Plan, Step};
use crate::{VERSION, assets, child, ui};

/// Plans to have Codex copy the plugin, unless its copy already equals `marketplace`'s.
pub fn add(plan: &mut Plan, codex: &Codex, marketplace: &Tree) -> Result<()> {
    let (source, copy) = (plan.site.marketplace().join(assets::PLUGIN), copy(&codex.home));
    let cached = disk::read_tree(&cache(&codex.home))?;
    let is_current = marketplace.iter().all(|(path, node)| match path.strip_prefix(&source) {
        Ok(file) => cached.get(&copy.join(file)).is_some_and(|cached| cached.bytes() == node.bytes()),
        Err(_) => true,
    });
    if !is_current {
        plan.will_create(&cache(&codex.home));
        let action = Action::Add { marketplace: plan.site.marketplace() };
        plan.push(PluginChange { program: Some(codex.program.clone()), home: codex.home.clone(), action, cached });
    }
    Ok(())
}

/// Plans to remove Codex's copy of the plugin, by hand if there is no Codex any more.
pub fn remove(plan: &mut Plan, home: &Path, codex: Option<Codex>) -> Result<()> {
    if cache(home).exists() {
        let cached = disk::read_tree(&cache(home))?;
        plan.push(PluginChange {
            program: codex.map(|codex| codex.program),
            home: home.to_owned(),
            action: Action::Remove,
            cached,
        });
    }
    Ok(())
}

/// Where Codex keeps its copy of this release's plugin.
pub fn copy(home: &Path) -> PathBuf {
    cache(home).join(NAME).join(VERSION)
}

fn cache(home: &Path) -> PathBuf {
    home.join("plugins/cache").join(NAME)
}

enum Action {
    Add { marketplace: PathBuf },
    Remove,
}

struct PluginChange {
    program: Option<PathBuf>,
    home: PathBuf,
    action: Action,
    cached: Tree,
}

impl PluginChange {
    /// The arguments of each `codex plugin` command.
    fn commands(&self) -> Vec<Vec<String>> {
        let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        match &self.action {
            Action::Add { marketplace } => {
                vec![words(&["marketplace", "add", &marketplace.to_string_lossy()]), words(&["add", PLUGIN_ID])]
            }
            Action::Remove => vec![words(&["remove", PLUGIN_ID])],
        }
    }

    fn run_commands(&self, program: &Path) -> Result<()> {
        let _progress = ui::progress("Running `codex plugin`");
        let (scratch, plugins) = (tempfile::tempdir()?, self.home.join("plugins"));
        fs_err::create_dir_all(&plugins)?;
        fs_err::os::unix::fs::symlink(plugins, scratch.path().join("plugins"))?;
        for arguments in self.commands() {
            child::output(
                Command::new(program)
                    .arg("plugin")
                    .args(arguments)
                    .env("CODEX_HOME", scratch.path())
                    .current_dir(&scratch),
            )?;
        }
        Ok(())
    }
}

impl Step for PluginChange {
    fn preview(&self) -> String {
        let lines =
            self.commands().into_iter().map(|arguments| format!("$ codex plugin {}\n", shell_words::join(arguments)));
        lines.collect()
    }

    fn apply(&self) -> Result<()> {
        self.program.iter().try_for_each(|program| self.run_commands(program))?;
        match self.action {
            Action::Add { .. } => {
                ensure!(copy(&self.home).is_dir(), "`codex plugin add` did not make {}", copy(&self.home).display())
            }
            // Codex leaves the marketplace's directory behind.
            Action::Remove => disk::remove_tree(&cache(&self.home))?,
        }
        Ok(())
    }

    fn undo(&self) -> Result<()> {
        if disk::read_tree(&cache(&self.home))? != self.cached || self.cached.is_empty() {
            disk::remove_tree(&cache(&self.home))?;
            self.cached.iter().try_for_each(|(path, node)| disk::put(path, Some(node)))?;
        }
        Ok(())
    }
}

/// Soluna's MCP server as Codex will start it.
#[derive(Deserialize)]
pub struct Server {
    name: String,
    pub enabled: bool,
    pub tool_timeout_sec: Option<f64>,
    pub transport: Transport,
}

#[derive(Deserialize)]
pub struct Transport {
    pub command: Option<PathBuf>,
    #[serde(default)]
    pub env_vars: Vec<String>,
}

impl Server {
    pub fn of(codex: &Codex) -> Result<Self> {
        // Away from any project, whose own config could switch the server off.
        let servers: Vec<Self> = child::json(super::command(codex).args(["mcp", "list", "--json"]).current_dir("/"))?;
        let ours = servers.into_iter().find(|server| server.name == NAME);
        ours.context("Codex does not load Soluna's plugin. See that `features.plugins` is not off in its config")
    }
}

/// Fails the installation unless Codex, in its real home, loads the config and the plugin.
pub struct Confirmation(pub Codex);

impl Step for Confirmation {
    fn preview(&self) -> String {
        "$ codex mcp list --json".to_owned()
    }

    fn apply(&self) -> Result<()> {
        Server::of(&self.0).map(drop)
    }

    fn undo(&self) -> Result<()> {
        Ok(())
    }
}
