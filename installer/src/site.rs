//! The machine being installed on: its environment, and where each installed thing goes.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use soluna::dirs::Dirs;
use soluna::env::Env;

use crate::programs::RUNTIME;
use crate::{disk, ui};

pub struct Site {
    pub env: Env,
    pub dirs: Dirs,
}

impl Site {
    pub fn current() -> Result<Self> {
        let env = Env::current();
        let dirs = Dirs::from_env(&env)?;
        ensure!(
            dirs.home.to_str().is_some(),
            "the hosts' settings cannot name {}, which is not UTF-8",
            dirs.home.display()
        );
        Ok(Self { dirs, env })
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

    pub fn receipt(&self) -> PathBuf {
        self.dirs.data.join("receipt.json")
    }

    pub fn programs(&self) -> PathBuf {
        self.dirs.data.join("bin")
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
