//! The one permission profile that workers and checks share, and checks run inside it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use toml_edit::{Array, InlineTable, Value};

use super::{Codex, config, own_words};
use crate::cancel::Cancel;
use crate::domain::digest::Digest;
use crate::domain::settings::Access;
use crate::env::Env;
use crate::process::{self, End, HeadAndTail, Watch};

/// Codex reads a path with any of these as a pattern.
const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];

/// The empty directories that Codex makes in every writable root, and sometimes leaves behind.
pub const PLACEHOLDERS: [&str; 4] = [".agents", ".aws", ".codex", ".git"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    None,
    /// A loopback of its own, which reaches nothing outside.
    Loopback,
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Permit {
    Deny,
    Read,
    Write,
}

#[derive(Clone)]
pub struct Profile {
    pub workspace: PathBuf,
    pub access: Access,
    pub network: Network,
    /// Whether the shared temporary directories are writable along with the workspace.
    pub shared_temp: bool,
    /// Variables that the policy grants. They may be secret, so they stay off the command line.
    pub granted: Env,
    /// Variables that lead to what a worker can write. Only commands get them, since Codex itself starts
    /// programs outside the sandbox.
    pub env: Env,
    paths: BTreeMap<PathBuf, Permit>,
}

impl Profile {
    pub fn bare(workspace: &Path, network: Network) -> Self {
        Self {
            workspace: workspace.to_owned(),
            access: Access::WorkspaceWrite,
            network,
            shared_temp: true,
            granted: Env::default(),
            env: Env::default(),
            paths: BTreeMap::new(),
        }
    }

    /// Sets the permission of `path`, if it exists: Codex would put a placeholder at a missing path,
    /// and fails on a symlink. Says whether it did.
    pub fn permit(&mut self, path: &Path, permit: Permit) -> bool {
        let literal = |path: &PathBuf| path.to_str().is_some_and(|text| !text.contains(WILDCARDS));
        let real = path.canonicalize().ok().filter(literal);
        real.map(|path| self.paths.insert(path, permit)).is_some()
    }

    /// Denies a path, or every path that matches one of Codex's own patterns.
    pub fn deny(&mut self, pattern: &Path) {
        if !self.permit(pattern, Permit::Deny) && pattern.to_string_lossy().contains(WILDCARDS) {
            self.paths.insert(pattern.into(), Permit::Deny);
        }
    }

    /// Defines the profile on `command`, and returns its name. Commands do not see the variables in `hidden`.
    pub(super) fn define<'a>(&self, command: &mut Command, hidden: impl IntoIterator<Item = &'a str>) -> String {
        command.envs(self.granted.iter());
        // The environment is an allowlist already, and the user's own filters could take PATH from it.
        let variables = [
            ("inherit", Value::from("all")),
            ("ignore_default_excludes", true.into()),
            ("include_only", Array::new().into()),
            ("exclude", Array::from_iter(hidden).into()),
            ("set", InlineTable::from_iter(self.env.iter()).into()),
        ];
        configure(command, "shell_environment_policy", InlineTable::from_iter(variables));
        let base = match self.access {
            Access::ReadOnly => ":read-only",
            Access::WorkspaceWrite => ":workspace",
            Access::DangerFullAccess => return ":danger-full-access".into(),
        };
        let mut network = InlineTable::from_iter([("enabled", self.network != Network::None)]);
        if self.network == Network::Loopback {
            network.insert("allow_local_binding", true.into());
            // Without this feature the same profile would share the host's network.
            command.args(["--enable", "network_proxy"]);
        }
        let paths = self.paths.iter().map(|(path, permit)| (path.to_string_lossy().into_owned(), permit.to_string()));
        let mut filesystem = InlineTable::from_iter(paths);
        if !self.shared_temp {
            filesystem.extend([(":slash_tmp", "read"), (":tmpdir", "read")]);
        }
        let profile = [("extends", Value::from(base)), ("network", network.into()), ("filesystem", filesystem.into())];
        let profile = InlineTable::from_iter(profile);
        // Codex would merge into it any profile of the same name in the user's or the project's settings.
        let name = format!("soluna-{}", Digest::of(profile.to_string()).prefix());
        configure(command, &format!("permissions.{name}"), profile);
        name
    }
}

/// What the user's own Codex settings grant and deny.
pub struct UserGrants<'a> {
    pub network: bool,
    pub writable: &'a [String],
    pub denied: Vec<PathBuf>,
    pub shared_temp: bool,
}

impl Codex {
    /// Makes a directory below `parent` that must come first on the PATH of commands. Codex looks on that
    /// PATH for the program that starts the sandbox, and adds its patch tool only to its own.
    pub fn pin_programs(&self, parent: &Path) -> io::Result<PathBuf> {
        let find = |name| which::which_in(name, self.env.get("PATH"), "/");
        // In place of a bubblewrap that fails, Codex takes the one that it ships.
        let bubblewrap = find("bwrap").or_else(|_| find("false")).map_err(io::Error::other)?;
        let programs = [("bwrap", &bubblewrap), ("apply_patch", &self.program)];
        let directory = parent.join(Digest::of(format!("{programs:?}")).prefix());
        crate::dirs::create_private(&directory)?;
        for (name, program) in programs {
            match fs_err::os::unix::fs::symlink(program, directory.join(name)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        Ok(directory)
    }

    pub fn user_grants(&self) -> UserGrants<'_> {
        let own = &self.config.sandbox_workspace_write;
        let shared_temp = !own.exclude_slash_tmp && !own.exclude_tmpdir_env_var;
        UserGrants {
            network: own.network_access,
            writable: &own.writable_roots,
            denied: self.config.denials(),
            shared_temp,
        }
    }

    /// Runs `argv` in the sandbox. Returns how it ended, and the head and tail of its output.
    pub fn run_sandboxed(
        &self,
        profile: &Profile,
        cwd: &Path,
        argv: &[String],
        timeout: Duration,
        cancel: &Cancel,
    ) -> io::Result<(End, String)> {
        let mut command = self.sandboxed(profile, cwd);
        command.arg("/usr/bin/env");
        if profile.network == Network::Loopback {
            // Codex sets this last. It slows the start of every Node, and makes a refused request look like a 403.
            command.args(["-u", "NODE_USE_ENV_PROXY"]);
        }
        let mut output = HeadAndTail::default();
        let watch = Watch { timeout, silence: timeout * 2, cancel };
        let end = process::supervise(command.arg("--").args(argv), String::new(), &watch, |_, bytes| {
            output.push(bytes);
            true
        })?;
        Ok((end, own_words(&output.into_text())))
    }

    /// The start of a sandboxed command. It passes its whole environment on, so it has no credentials.
    pub(super) fn sandboxed(&self, profile: &Profile, cwd: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.env.only(config::shared_variables()).iter()).current_dir(cwd).arg("sandbox");
        command.envs(self.home.is_dir().then_some(("CODEX_HOME", &self.home)));
        let mut profile = profile.clone();
        if cwd != profile.workspace && profile.access == Access::WorkspaceWrite {
            // Codex takes the directory that it starts in for the workspace.
            profile.permit(&profile.workspace.clone(), Permit::Write);
        }
        let name = profile.define(&mut command, []);
        command.args(["-P", &name, "-C"]).arg(cwd).arg("--");
        command
    }
}

/// Overrides one setting. The value is written as TOML, so no text can escape from it.
pub(super) fn configure(command: &mut Command, key: &str, value: impl Into<Value>) {
    command.arg("-c").arg(format!("{key}={}", value.into()));
}
