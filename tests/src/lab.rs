//! A throwaway machine: its own home, `PATH`, project and model.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use rustix::process::kill_process;
use serde_json::Value;
use tempfile::TempDir;

use crate::deepseek::DeepSeek;
use crate::mcp::McpClient;
use crate::model::Model;
use crate::process::{self, Launch, Outcome, Process, Signal};
use crate::project::Project;
use crate::{binaries, hosts};

/// Not `/tmp`, which Codex's sandbox leaves writable, and not `target/`, which is inside a repository.
const LABS: &str = "/var/tmp";
/// Programs that a lab has only if it is given them, whatever the developer has installed.
const HIDDEN_PROGRAMS: [&str; 5] = ["codex", "dsh", "pnpm", "soluna", "soluna-installer"];
const COMMANDER_MODEL: &str = "gpt-6-sol";
const REQUEST: &str = "Have Soluna do the task.";

/// What a host lets its session do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sandbox {
    ReadOnly,
    WorkspaceWrite,
    FullAccess,
}

impl Sandbox {
    /// Its name in both hosts.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
            Self::FullAccess => "danger-full-access",
        }
    }
}

/// Dropping a lab kills its processes and deletes its files.
pub struct Lab {
    /// The model behind Codex: commander and workers.
    pub model: Model,
    /// The model behind dsh.
    pub deepseek: DeepSeek,
    /// The working directory of every command: at first a repository with no commit.
    pub project: Project,
    pub home: Project,
    /// The directory that holds all the others, for files that belong to none of them.
    pub scratch: Project,
    environment: BTreeMap<String, OsString>,
    _directory: TempDir,
}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

impl Lab {
    /// A lab with the current Codex on `PATH`, pointed at the scripted model. Soluna is not installed.
    pub fn new() -> Self {
        Self::named("lab")
    }

    /// A lab with `name`, which may have spaces or accents, in all its paths.
    pub fn named(name: &str) -> Self {
        let mut directory = TempDir::with_prefix_in(format!("soluna-{name}-"), LABS).unwrap();
        let scratch = Project::at(directory.path().canonicalize().unwrap());
        if env::var_os("SOLUNA_TEST_KEEP").is_some() {
            directory.disable_cleanup(true);
            eprintln!("keeping {}", scratch.root.display());
        }
        let lab = Self {
            model: Model::start(),
            deepseek: DeepSeek::start(),
            project: Project::init(scratch.path("project")),
            home: Project::at(scratch.path("home")),
            environment: environment(&scratch),
            scratch,
            _directory: directory,
        };
        lab.home.write(lab.codex_home().join("config.toml"), lab.codex_config());
        lab.use_codex(hosts::CODEX);
        lab
    }

    // Setting the stage

    pub fn use_codex(&self, version: &str) -> &Self {
        self.add_program("codex", &hosts::codex(version))
    }

    /// Adds dsh, pnpm and a recent Node to `PATH`, with dsh pointed at the scripted DeepSeek.
    pub fn with_dsh(mut self) -> Self {
        self.add_program("node", &hosts::node());
        self.add_program("dsh", &hosts::dsh());
        self.add_program("pnpm", &hosts::pnpm());
        let url = self.deepseek.url();
        for (name, value) in [
            ("DEEPSEEK_API_KEY", "scripted"),
            ("DEEPSEEK_BASE_URL", &url),
            ("DEEPSEEK_SEARCH_BASE_URL", &url),
            ("DSH_TELEMETRY_DISABLED", "1"),
            ("pnpm_config_registry", &url),
            ("pnpm_config_update_notifier", "false"),
        ] {
            self.set_env(name, value);
        }
        self
    }

    /// Puts `target` first on `PATH` as `name`.
    pub fn add_program(&self, name: &str, target: &Path) -> &Self {
        self.remove_program(name);
        symlink(target, self.scratch.path("bin").join(name)).unwrap();
        self
    }

    /// Puts a shell script first on `PATH`, for a fault that the real program cannot be made to show.
    pub fn fake_program(&self, name: &str, commands: &str) -> &Self {
        self.remove_program(name);
        self.scratch.script(&format!("bin/{name}"), commands);
        self
    }

    /// Takes back a program that the lab was given.
    pub fn remove_program(&self, name: &str) -> &Self {
        let program = Path::new("bin").join(name);
        if self.scratch.exists(&program) {
            fs::remove_file(self.scratch.path(program)).unwrap();
        }
        self
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) -> &mut Self {
        self.environment.insert(name.to_owned(), value.into());
        self
    }

    /// Writes Soluna's policy file.
    pub fn policy(&self, toml: &str) -> &Self {
        self.home.write(self.policy_file(), toml);
        self
    }

    /// The `config.toml` that a lab starts with. It ends in the provider's table, so a line
    /// appended to it, such as `stream_max_retries = 0`, is a setting of the provider.
    pub fn codex_config(&self) -> String {
        include_str!("codex.toml").replace("{url}", &self.model.url())
    }

    // Where things are

    pub fn env(&self, name: &str) -> &OsStr {
        &self.environment[name]
    }

    pub fn codex_home(&self) -> PathBuf {
        self.env("CODEX_HOME").into()
    }

    pub fn policy_file(&self) -> PathBuf {
        Path::new(self.env("XDG_CONFIG_HOME")).join("soluna/config.toml")
    }

    /// Soluna's state directory, which holds `runs/`.
    pub fn state_dir(&self) -> PathBuf {
        Path::new(self.env("XDG_STATE_HOME")).join("soluna")
    }

    /// The id of the one run that the lab has had.
    #[track_caller]
    pub fn only_run(&self) -> String {
        let runs = fs::read_dir(self.state_dir().join("runs")).unwrap().flatten();
        let mut ids: Vec<_> = runs.map(|run| run.file_name().into_string().unwrap()).collect();
        assert_eq!(ids.len(), 1, "{ids:?}");
        ids.remove(0)
    }

    // Commands, to be run with [`Launch`]

    /// Any program, in the project, with the lab's environment and nothing on standard input.
    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(&self.environment);
        command.current_dir(&self.project.root).stdin(Stdio::null());
        command
    }

    pub fn soluna(&self, arguments: &[&str]) -> Command {
        self.command(binaries::soluna(), arguments)
    }

    pub fn installer(&self, arguments: &[&str]) -> Command {
        self.command(binaries::installer(), arguments)
    }

    pub fn codex(&self, arguments: &[&str]) -> Command {
        self.command("codex", arguments)
    }

    /// dsh, whose home is `~/.dsh`. The lab must be [`with_dsh`](Self::with_dsh).
    pub fn dsh(&self, arguments: &[&str]) -> Command {
        self.command("dsh", arguments)
    }

    /// One turn of dsh's `headless` profile, which makes the calls queued on `deepseek`.
    pub fn dsh_commander(&self, sandbox: Sandbox) -> Command {
        let mut command = self.dsh(&["--profile", "headless", REQUEST]);
        command.env("DSH_PERMISSION_MODE", sandbox.name());
        command
    }

    /// `soluna run` with `task` on standard input. More flags may follow.
    pub fn run_command(&self, task: &Value) -> Command {
        let mut command = self.soluna(&["run", "--packet", "-"]);
        command.input(task.to_string());
        command
    }

    /// One turn of a real Codex session, which plays the script of `Role::Commander`.
    pub fn commander(&self, sandbox: Sandbox) -> Command {
        let mut command = self.codex(&["exec", "--json", "--ephemeral", "--model", COMMANDER_MODEL]);
        command.args(["--sandbox", sandbox.name(), REQUEST]);
        command
    }

    // Shorthands

    /// Runs `task` from the command line, to its end.
    #[track_caller]
    pub fn run(&self, task: &Value) -> Outcome {
        self.run_command(task).outcome()
    }

    /// The status of the [only run](Self::only_run), as the command line reports it.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.soluna(&["status", &self.only_run(), "--json"]).outcome().json()["status"].take()
    }

    /// Installs Soluna into the hosts on `PATH`.
    #[track_caller]
    pub fn install(&self) -> &Self {
        self.installer(&["install", "--yes"]).outcome().expect(0);
        self
    }

    /// Starts `soluna mcp` for a Codex session in the project.
    pub fn mcp(&self, sandbox: Sandbox) -> McpClient {
        McpClient::start(&mut self.soluna(&["mcp"]), sandbox)
    }

    /// The live processes that were started in this lab, however deeply. Linux only.
    pub fn processes(&self) -> Vec<Process> {
        process::processes_under(&self.scratch.root)
    }

    /// Asserts that every process of the lab ends by itself.
    #[track_caller]
    pub fn expect_no_processes(&self) {
        let gone = process::holds_within(Duration::from_secs(20), || self.processes().is_empty());
        assert!(gone, "still running: {:#?}", self.processes());
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        for Process { pid, .. } in self.processes() {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

fn environment(scratch: &Project) -> BTreeMap<String, OsString> {
    let mut variables = BTreeMap::from([
        ("PATH".to_owned(), search_path(scratch)),
        ("LANG".to_owned(), "C.UTF-8".into()),
        ("TMPDIR".to_owned(), Project::at(scratch.path("tmp")).root.into()),
    ]);
    for (name, path) in [
        ("HOME", "home"),
        ("CODEX_HOME", "home/.codex"),
        ("XDG_CACHE_HOME", "home/.cache"),
        ("XDG_CONFIG_HOME", "home/.config"),
        ("XDG_DATA_HOME", "home/.local/share"),
        ("XDG_STATE_HOME", "home/.local/state"),
    ] {
        variables.insert(name.to_owned(), scratch.path(path).into());
    }
    // rustup, which sets these for whatever Cargo runs, would look for toolchains in the new home.
    for name in ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
        variables.extend(env::var_os(name).map(|value| (name.to_owned(), value)));
    }
    variables
}

/// The lab's `bin/`, then the developer's `PATH` without the hidden programs.
fn search_path(scratch: &Project) -> OsString {
    let mut directories = vec![Project::at(scratch.path("bin")).root];
    for (index, directory) in env::split_paths(&env::var_os("PATH").unwrap()).enumerate() {
        if !HIDDEN_PROGRAMS.iter().any(|name| directory.join(name).exists()) {
            directories.push(directory);
            continue;
        }
        let mirror = Project::at(scratch.path(format!("path/{index}")));
        for program in fs::read_dir(directory).unwrap().flatten() {
            if !HIDDEN_PROGRAMS.iter().any(|name| program.file_name() == *name) {
                symlink(program.path(), mirror.path(program.file_name())).unwrap();
            }
        }
        directories.push(mirror.root);
    }
    env::join_paths(directories).unwrap()
}
