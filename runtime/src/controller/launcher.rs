//! Starts workers and checks with the permissions that the policy, the user's Codex and the caller all allow.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use crate::caller::Caller;
use crate::cancel::Cancel;
use crate::codex::sandbox::{Network, Permit, Profile};
use crate::codex::{self, Codex, Isolation};
use crate::dirs::{self, Dirs, Shelf};
use crate::domain::check::{Check, CheckResult, CheckStatus};
use crate::domain::digest::Digest;
use crate::domain::path::RelPath;
use crate::domain::settings::{Access, Settings};
use crate::domain::worker::Failure;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::orphans;
use crate::policy::{ContextLimits, Policy};
use crate::process::{self, End};
use crate::store::pulsar;
use crate::text;

/// Toolchains that cannot work with a read-only cache, and the private directory that each gets.
const CACHES: [(&str, &str); 8] = [
    ("GOCACHE", "go"),
    ("GOLANGCI_LINT_CACHE", "golangci"),
    ("UV_CACHE_DIR", "uv"),
    ("PIP_CACHE_DIR", "pip"),
    ("PYTHONPYCACHEPREFIX", BYTECODE),
    ("npm_config_cache", "npm"),
    ("CCACHE_DIR", "ccache"),
    ("ZIG_GLOBAL_CACHE_DIR", "zig"),
];
const BYTECODE: &str = "python";
const PROJECT_BINS: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];

type Servers = Result<Vec<String>, String>;

pub struct Launcher {
    pub codex: Codex,
    servers: LazyLock<Servers, Box<dyn FnOnce() -> Servers + Send>>,
    pub context: ContextLimits,
    /// What every process gets.
    base: Profile,
    /// What one that may write gets too.
    writable: Vec<PathBuf>,
    cache: PathBuf,
    most_access: Access,
    /// The first directory on every PATH.
    pinned: PathBuf,
    search_path: String,
}

impl Launcher {
    pub fn prepare(
        workspace: &Path,
        settings: &Settings,
        policy: &Policy,
        caller: &Caller,
        dirs: &Dirs,
        env: &Env,
    ) -> Result<Self> {
        orphans::adopt();
        require_forwarded(&policy.sandbox.env, env)?;
        let callers = caller.codex.as_deref().filter(|path| path.is_file() && env.get(codex::VARIABLE).is_none());
        let codex =
            Codex::locate(settings.overrides.codex.as_deref().or(callers), &process::out_of_reach(env, workspace))?;
        let cache = dirs.shelf(Shelf::Toolchains).join(Digest::of(workspace.as_os_str().as_encoded_bytes()).prefix());
        dirs::create_private(&cache)?;
        dirs::create_private(&dirs.state)?;
        // Codex takes a while to list them, and nothing needs them before the first worker.
        let (lister, root) = (codex.clone(), workspace.to_owned());
        let listing = std::thread::spawn(move || lister.servers(&root).map_err(|error| error.to_string()));
        let servers = Box::new(|| listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));

        let grants = codex.user_grants();
        let network = match codex.isolation(&dirs.shelf(Shelf::Isolated))? {
            _ if (policy.sandbox.network || grants.network) && caller.network => Network::Open,
            Isolation::Proven => Network::Loopback,
            Isolation::Unproven => Network::None,
        };
        let temp = fs_err::canonicalize("/tmp")?;
        let mut base = Profile::bare(workspace, network);
        base.shared_temp = grants.shared_temp && caller.may_write(&temp);
        base.granted = env.only(policy.sandbox.env.iter().map(String::as_str));
        for (path, permit) in &caller.paths {
            if *permit == Permit::Deny || (*permit == Permit::Read && path.starts_with(workspace) && path != workspace)
            {
                base.permit(path, *permit);
            }
        }
        let expand = |path: &Path| path.strip_prefix("~").map_or(workspace.join(path), |rest| dirs.home.join(rest));
        caller.denied_patterns.iter().for_each(|pattern| base.deny(pattern.as_ref()));
        grants.denied.iter().for_each(|pattern| base.deny(&expand(pattern)));
        let private =
            [codex.home.join("auth.json"), dirs.home.join(".ssh"), dirs.home.join(".aws"), dirs.state.clone()];
        for path in &private {
            base.permit(path, Permit::Deny);
        }

        let granted = policy.sandbox.writable.iter().chain(grants.writable);
        let granted = granted.filter_map(|path| expand(path.as_ref()).canonicalize().ok());
        let writable: Vec<_> = granted.filter(|path| caller.may_write(path)).collect();
        // What decides a later run's permissions must stay out of reach, wherever it lies.
        let pinned = codex.pin_programs(&dirs.shelf(Shelf::Pinned))?;
        let codex_config = codex.home.join("config.toml");
        for path in [&dirs.config, &dirs.data, &pinned, &codex_config, &temp.join(pulsar::parent_name())] {
            if writable.iter().map(PathBuf::as_path).chain([workspace, &temp]).any(|root| path.starts_with(root)) {
                base.permit(path, Permit::Read);
            }
        }
        let search_path = env.get("PATH").unwrap_or_default().to_owned();
        Ok(Self {
            codex,
            servers: LazyLock::new(servers),
            context: policy.context.clone(),
            base,
            writable,
            cache,
            most_access: caller.access,
            pinned,
            search_path,
        })
    }

    /// The MCP servers to switch off in a worker.
    pub fn servers(&self) -> Result<Vec<String>> {
        self.servers.clone().map_err(Error::Transport)
    }

    pub fn has_network(&self) -> bool {
        self.base.network == Network::Open
    }

    /// The profile of a process that starts in `directory`. Keeps in `fences` only those that it has.
    pub fn profile(&self, access: Access, directory: &RelPath, fences: &mut Vec<RelPath>) -> Profile {
        let mut profile = Profile::clone(&self.base);
        profile.access = access.min(self.most_access);
        let root = &self.base.workspace;
        let directories = [directory.under(root), root.clone()];
        let bins = directories
            .iter()
            .flat_map(|directory| PROJECT_BINS.map(|bin| directory.join(bin)))
            .filter(|bin| bin.is_dir());
        let bins = [self.pinned.clone()].into_iter().chain(bins).map(|bin| bin.to_string_lossy().into_owned());
        let bins: Vec<_> = bins.chain([self.search_path.clone()]).collect();
        profile.env.set("PATH", bins.join(":"));
        if profile.access == Access::WorkspaceWrite {
            for path in &self.writable {
                profile.permit(path, Permit::Write);
            }
            fences.retain(|fence| profile.permit(&fence.under(root), Permit::Read));
        } else {
            fences.clear();
        }
        if profile.access != Access::ReadOnly {
            lend(&mut profile, &self.cache);
        }
        profile
    }

    /// Gives a read-only process a temporary directory of its own, which lasts as long as the result.
    pub fn lend_scratch(&self, profile: &mut Profile) -> io::Result<Option<tempfile::TempDir>> {
        if profile.access != Access::ReadOnly {
            return Ok(None);
        }
        let scratch = tempfile::Builder::new().prefix("tmp").tempdir_in(&self.cache)?;
        lend(profile, scratch.path());
        profile.env.set("TMPDIR", scratch.path().to_string_lossy());
        Ok(Some(scratch))
    }

    /// The profile of a check: that of the writers, but never less than a build needs.
    pub fn check_profile(&self, settings: &Settings, check: &Check, fences: &mut Vec<RelPath>) -> Profile {
        let access = settings.overrides.executor_sandbox.unwrap_or(Access::WorkspaceWrite).max(Access::WorkspaceWrite);
        self.profile(access, &check.directory(), fences)
    }

    /// Runs `check` to its end. Fails only if the sandbox cannot start. The output is not redacted yet.
    pub fn run_check(
        &self,
        check: &Check,
        profile: &Profile,
        default_timeout_s: u32,
        cancel: &Cancel,
    ) -> Result<CheckResult> {
        let root = &profile.workspace;
        let inside = |path: RelPath| path.under(root).canonicalize().ok().filter(|real| real.starts_with(root));
        let Some(directory) = inside(check.directory()).filter(|real| real.is_dir()) else {
            return Ok(CheckResult::new(
                CheckStatus::Missing,
                format!("`{}` is no directory inside the workspace.", check.cwd),
            ));
        };
        if let Some(script) = check.script().filter(|script| !script.under(root).is_file()) {
            return Ok(CheckResult::new(CheckStatus::Missing, format!("`{script}` does not exist.")));
        }
        self.forget_bytecode();
        let timeout = Duration::from_secs(check.timeout_s.unwrap_or(default_timeout_s).into());
        let (end, output) = self.codex.run_sandboxed(profile, &directory, &check.argv, timeout, cancel)?;
        Ok(match end {
            End::Exited(code) => match Failure::of_sandbox(&output).filter(|_| code != 0) {
                Some(failure) => return Err(Error::Transport(failure.advice())),
                None => {
                    let mut result = CheckResult::of_exit(&check.argv[0], code, output, self.has_network());
                    // A worker can mend a script of the repository that will not start.
                    result.obstacle.take_if(|_| result.status == CheckStatus::Missing && check.argv[0].contains('/'));
                    result
                }
            },
            End::TimedOut | End::Silent => {
                CheckResult::new(CheckStatus::TimedOut, format!("{output}\n[stopped after {} s]", timeout.as_secs()))
            }
            End::Cancelled | End::Stopped => CheckResult::new(CheckStatus::Interrupted, output),
        })
    }

    /// Python trusts cached bytecode by its source's size and mtime in seconds, which an edit can leave alone.
    fn forget_bytecode(&self) {
        let workspace = &self.base.workspace;
        let mirror = self.cache.join(BYTECODE).join(workspace.strip_prefix("/").unwrap_or(workspace));
        // Workers can write here, so a symlink could lead the deletion anywhere.
        if mirror.ancestors().take_while(|above| *above != self.cache).any(Path::is_symlink) {
            let _ = fs_err::remove_dir_all(self.cache.join(BYTECODE));
        }
        for entry in fs_err::read_dir(mirror)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_name() != ".venv" && entry.file_name() != "venv")
        {
            let _ = fs_err::remove_file(entry.path()).or_else(|_| fs_err::remove_dir_all(entry.path()));
        }
    }
}

/// Without a variable that the policy grants, checks would fail and repairs be paid for in vain.
fn require_forwarded(granted: &[String], env: &Env) -> Result<()> {
    let Some(forwarded) = env.get(codex::FORWARDED) else { return Ok(()) };
    let is_stripped = |name: &&String| env.get(name).is_none() && !forwarded.split(' ').any(|known| known == *name);
    match text::list(granted.iter().filter(is_stripped), 5).as_str() {
        "" => Ok(()),
        names => Err(Error::blocked(format!(
            "Codex does not pass {names} to Soluna yet. Run `soluna install --codex`, then start a new session."
        ))),
    }
}

/// Makes `directory` writable, and points the toolchains' caches into it.
fn lend(profile: &mut Profile, directory: &Path) {
    profile.permit(directory, Permit::Write);
    for (variable, name) in CACHES {
        profile.env.set(variable, directory.join(name).to_string_lossy());
    }
}
