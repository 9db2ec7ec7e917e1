//! The machine being installed on: its environment, and where each installed thing goes.

use std::collections::BTreeMap;
use std::fs::TryLockError;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use soluna::codex::VARIABLE as CODEX_VARIABLE;
use soluna::dirs::Dirs;
use soluna::env::Env;
use soluna::policy::Policy;

use crate::programs::RUNTIME;
use crate::receipt::Receipt;
use crate::{disk, ui};

const RECEIPT: &str = "receipt.json";
const PROGRAMS: &str = "bin";
pub const DATA_VARIABLE: &str = "SOLUNA_DATA_DIR";

/// The variables that the hosts give the runtime, so that it does not depend on the shell that started them.
pub type Pins = BTreeMap<String, PathBuf>;

#[derive(Clone)]
pub struct Site {
    pub env: Env,
    pub dirs: Dirs,
}

impl Site {
    pub fn current() -> Result<Self> {
        let mut env = Env::current();
        // An installed installer looks after its own installation, whatever data directory this shell has.
        let program = fs_err::canonicalize(std::env::current_exe()?)?;
        if let Some(data) = program.ancestors().nth(2).filter(|data| data.join(RECEIPT).is_file())
            && program.starts_with(data.join(PROGRAMS))
            && env.path(DATA_VARIABLE).is_none()
            && !disk::same_file(data, &Dirs::from_env(&env)?.data)
        {
            env.set(DATA_VARIABLE, data.to_string_lossy());
        }
        let dirs = Dirs::from_env(&env)?;
        ensure!(
            dirs.home.to_str().is_some(),
            "the hosts' settings cannot name {}, which is not UTF-8",
            dirs.home.display()
        );
        Ok(Self { dirs, env })
    }

    /// This machine with the directories and the Codex that the hosts use, whatever this shell names.
    pub fn as_installed(&self, receipt: &Receipt) -> Result<Self> {
        let mut env = self.env.clone();
        if !receipt.pins.is_empty() {
            env.set(CODEX_VARIABLE, "");
        }
        receipt.pins.iter().for_each(|(name, path)| env.set(name, path.to_string_lossy()));
        Ok(Self { dirs: Dirs::from_env(&env)?, env })
    }

    pub fn pins(&self) -> Pins {
        let codex = self.env.get(CODEX_VARIABLE).and_then(|name| std::path::absolute(self.which(name)?).ok());
        let directories = self.dirs.pinned().map(|(name, path)| (name.to_owned(), path.to_owned()));
        directories.into_iter().chain(codex.map(|program| (CODEX_VARIABLE.to_owned(), program))).collect()
    }

    /// Each pin of an installation that would be another here, as `NAME from THERE to HERE`.
    pub fn moved_pins(&self, receipt: &Receipt) -> Vec<String> {
        let (old, new) = (&receipt.pins, &self.pins());
        let names = old.keys().chain(new.keys().filter(|name| !old.is_empty() && !old.contains_key(*name)));
        let show = |pins: &Pins, name| pins.get(name).map_or("unset".into(), |path| path.display().to_string());
        let moved = names.filter(|name| old.get(*name) != new.get(*name));
        moved.map(|name| format!("{name} from {} to {}", show(old, name), show(new, name))).collect()
    }

    /// Keeps other installers out until the result is dropped.
    ///
    /// The lock is on the home directory, since a lock file could never safely be removed.
    pub fn lock(&self) -> Result<fs_err::File> {
        let home = fs_err::File::open(&self.dirs.home)?;
        if let Err(TryLockError::WouldBlock) = home.file().try_lock() {
            ui::status("Waiting for another Soluna installer to finish");
        }
        home.lock()?;
        Ok(home)
    }

    /// The policy, or the defaults while it is broken, which is reported elsewhere.
    pub fn policy(&self) -> Policy {
        Policy::load(&self.dirs.policy_file()).unwrap_or_default()
    }

    pub fn receipt(&self) -> PathBuf {
        self.dirs.data.join(RECEIPT)
    }

    pub fn programs(&self) -> PathBuf {
        self.dirs.data.join(PROGRAMS)
    }

    pub fn runtime(&self) -> PathBuf {
        self.programs().join(RUNTIME)
    }

    /// The link to the runtime in the user's bin directory.
    pub fn command_link(&self) -> PathBuf {
        self.dirs.bin.join(RUNTIME)
    }

    pub fn marketplace(&self) -> PathBuf {
        self.dirs.data.join("marketplace")
    }

    pub fn bundle(&self) -> PathBuf {
        self.dirs.data.join("dsh")
    }

    pub fn which(&self, program: &str) -> Option<PathBuf> {
        which::which_in(program, self.env.get("PATH"), ".").ok()
    }

    /// What is wrong with the `soluna` that a shell would find, and the fix.
    pub fn path_problem(&self) -> Option<(String, String)> {
        let directory = self.dirs.bin.display();
        let content = |path: &Path| fs_err::read(path).ok();
        match self.which(RUNTIME) {
            None => Some((
                format!("{directory} is not on PATH"),
                "Add it in your shell's profile to get the `soluna` command".into(),
            )),
            Some(found) if disk::same_file(&found, &self.runtime()) || content(&found) == content(&self.runtime()) => {
                None
            }
            Some(found) => Some((
                format!("`soluna` on PATH is {}, not the installed one", found.display()),
                format!("Remove that one, and have {directory} on PATH"),
            )),
        }
    }
}
