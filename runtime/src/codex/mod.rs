//! The Codex CLI: finding it, asking it about itself, and running workers and checks through it.

mod catalog;
mod config;
pub mod exec;
mod isolation;
pub mod sandbox;
mod telemetry;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use semver::Version;
use serde::de::DeserializeOwned;

pub use self::catalog::Catalog;
use self::config::{Credential, UserConfig};
pub use self::isolation::Isolation;
use crate::cancel::Cancel;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::policy::Policy;
use crate::process::{self, End};
use crate::text;

/// Older versions mark a repository as trusted when a worker runs in it.
pub const OLDEST: Version = Version::new(0, 169, 1);
pub const HOW_TO_GET: &str = "npm install -g @openai/codex@latest";
/// The variable that names the Codex to run.
pub const VARIABLE: &str = "SOLUNA_CODEX";
/// The variable that tells Soluna, as a server of Codex, which variables it is passed. Codex strips the rest.
pub const FORWARDED: &str = "SOLUNA_FORWARDED";

#[derive(Clone)]
pub struct Codex {
    pub program: PathBuf,
    pub version: Version,
    /// `CODEX_HOME`.
    pub home: PathBuf,
    config: UserConfig,
    env: Env,
}

impl Codex {
    /// The Codex at `explicit`, else at [`VARIABLE`], else on PATH.
    pub fn locate(explicit: Option<&Path>, env: &Env) -> Result<Self> {
        let name = explicit.or(env.get(VARIABLE).map(Path::new)).unwrap_or(Path::new("codex"));
        let found = which::which_in(name, env.get("PATH"), std::env::current_dir()?).map_err(|_| {
            Error::Transport(format!("Codex was not found (`{}`). Get it with: {HOW_TO_GET}", name.display()))
        })?;
        let program = native_binary(&found).unwrap_or(found);
        let home = home(env)?;
        let config = UserConfig::read(&home);
        let mut codex = Self { program, version: OLDEST, home, config, env: env.clone() };
        codex.version = codex.ask_version()?;
        Ok(codex)
    }

    /// The models that this Codex knows. Makes no request.
    pub fn catalog(&self) -> Result<Catalog> {
        self.ask_json(self.homeless().args(["debug", "models", "--bundled"]))
    }

    /// The variables that a host must pass to Soluna for a task to behave as it does from a terminal.
    pub fn forwarded_variables(&self, policy: &Policy) -> BTreeSet<String> {
        let names = config::shared_variables().chain(self.config.private_variables());
        names.map(String::from).chain(policy.sandbox.env.clone()).collect()
    }

    /// Fails unless a worker has a key or a login to show its provider. Makes no request.
    pub fn require_credentials(&self) -> Result<()> {
        let is_set = |name| self.env.get(name).is_some();
        match self.config.credential() {
            Credential::Key(name) if !is_set(name) => {
                Err(Error::Transport(format!("{name}, the provider's key, is not set")))
            }
            Credential::Login if !is_set("CODEX_API_KEY") && !is_set("CODEX_ACCESS_TOKEN") => {
                self.ask(self.command().args(["login", "status"])).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Codex with the variables that it needs itself, credentials included.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        let names = config::shared_variables().chain(self.config.private_variables());
        command.env_clear().envs(self.env.only(names).iter());
        command.envs(self.env.get("CODEX_HOME").map(|_| ("CODEX_HOME", &self.home)));
        command
    }

    /// Codex for a question about itself. It creates helpers in its home at every start, unless that cannot exist.
    fn homeless(&self) -> Command {
        let mut command = self.command();
        command.env("CODEX_HOME", "/dev/null/none");
        command
    }

    fn ask_version(&self) -> Result<Version> {
        let answer = self.ask(self.homeless().arg("--version"))?;
        let answer = String::from_utf8_lossy(&answer);
        let program = self.program.display();
        match answer.split_whitespace().find_map(|word| Version::parse(word).ok()) {
            Some(version) if version >= OLDEST => Ok(version),
            Some(version) => Err(Error::Transport(format!(
                "Codex {version} is too old: Soluna needs {OLDEST} or later. Update it with: {HOW_TO_GET}"
            ))),
            None => Err(Error::Transport(format!(
                "`{program}` does not tell a Codex version. Get Codex with: {HOW_TO_GET}"
            ))),
        }
    }

    fn ask(&self, command: &mut Command) -> Result<Vec<u8>> {
        let failed = |why: &str| Error::Transport(format!("Codex (`{}`) failed: {why}", self.program.display()));
        let answer = process::capture(command, &Cancel::default()).map_err(|error| failed(&error.to_string()))?;
        match answer.end {
            End::Exited(0) => Ok(answer.stdout),
            End::Exited(code) => {
                Err(failed(&format!("exit {code}. {}", text::abridge(&own_words(&answer.stderr), 2000))))
            }
            _ => Err(failed("it did not answer in time")),
        }
    }

    fn ask_json<T: DeserializeOwned>(&self, command: &mut Command) -> Result<T> {
        serde_json::from_slice(&self.ask(command)?).map_err(|error| {
            Error::Transport(format!(
                "Codex {} gave an answer that this Soluna cannot read ({error}). Update Soluna.",
                self.version
            ))
        })
    }
}

/// `CODEX_HOME`, read as Codex reads it.
pub fn home(env: &Env) -> io::Result<PathBuf> {
    env.get("CODEX_HOME").map_or_else(|| Ok(env.path("HOME").unwrap_or_default().join(".codex")), std::path::absolute)
}

/// The binary behind npm's launcher, which adds a start of Node to every worker and check.
fn native_binary(launcher: &Path) -> Option<PathBuf> {
    let script = launcher.canonicalize().ok().filter(|path| path.ends_with("bin/codex.js"))?;
    let package = script.ancestors().nth(2)?;
    let arch = std::env::consts::ARCH;
    let npm_arch = if arch == "x86_64" { "x64" } else { "arm64" };
    let (npm_os, target) =
        if cfg!(target_os = "macos") { ("darwin", "apple-darwin") } else { ("linux", "unknown-linux-musl") };
    let binary = format!("codex-{npm_os}-{npm_arch}/vendor/{arch}-{target}/bin/codex");
    [package.join("node_modules/@openai"), package.parent()?.to_owned()]
        .into_iter()
        .map(|scope| scope.join(&binary))
        .find(|path| path.is_file())
}

/// Codex's stderr without the warning that it prints at every start in some homes.
fn own_words(output: &str) -> String {
    let lines = output.split_inclusive('\n').filter(|line| !line.starts_with("WARNING: proceeding, even though"));
    lines.collect::<String>().trim().to_owned()
}
