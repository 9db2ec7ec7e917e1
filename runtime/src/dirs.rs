//! Where Soluna keeps its own files.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::env::Env;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: PathBuf,
    /// Holds the policy.
    pub config: PathBuf,
    /// Holds the runs.
    pub state: PathBuf,
    /// Holds the installed files.
    pub data: PathBuf,
    /// Holds what can be made again.
    pub cache: PathBuf,
    /// The user's own directory of commands.
    pub bin: PathBuf,
}

/// All that the runtime keeps in its state and cache directories, so that a purge deletes nothing else.
#[derive(Clone, Copy, Debug, strum::AsRefStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Shelf {
    Runs,
    Locks,
    /// Names the runs that wait for a host's worker: they have no process to hold a lock.
    Dispatched,
    /// Names the versions of Codex whose loopback is proven private.
    Isolated,
    /// The caches of each workspace's workers and checks.
    Toolchains,
    /// The programs that come first on their PATH.
    Pinned,
    Reports,
    Plans,
}

impl Dirs {
    pub fn from_env(env: &Env) -> Result<Self> {
        let home = env
            .path("HOME")
            .or_else(|| Some(directories::BaseDirs::new()?.home_dir().to_owned()))
            .ok_or_else(|| Error::blocked("There is no home directory. Set HOME."))?;
        let ours = |kind: &str, default: &str| {
            env.path(&format!("SOLUNA_{kind}_DIR")).unwrap_or_else(|| {
                let base = env.path(&format!("XDG_{kind}_HOME"));
                base.unwrap_or_else(|| home.join(default)).join("soluna")
            })
        };
        Ok(Self {
            config: ours("CONFIG", ".config"),
            state: ours("STATE", ".local/state"),
            data: ours("DATA", ".local/share"),
            cache: ours("CACHE", ".cache"),
            bin: env.path("XDG_BIN_HOME").unwrap_or_else(|| home.join(".local/bin")),
            home,
        })
    }

    pub fn shelf(&self, shelf: Shelf) -> PathBuf {
        let parent = match shelf {
            Shelf::Runs | Shelf::Locks | Shelf::Dispatched | Shelf::Isolated => &self.state,
            Shelf::Toolchains | Shelf::Pinned | Shelf::Reports | Shelf::Plans => &self.cache,
        };
        parent.join(shelf.as_ref())
    }

    pub fn policy_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The variables that give a process these same directories, whatever else its host strips.
    pub fn pinned(&self) -> [(&'static str, &Path); 4] {
        [
            ("SOLUNA_CONFIG_DIR", &self.config),
            ("SOLUNA_STATE_DIR", &self.state),
            ("SOLUNA_DATA_DIR", &self.data),
            ("SOLUNA_CACHE_DIR", &self.cache),
        ]
    }
}

/// Creates `path` and its missing parents, for their owner only.
pub fn create_private(path: &Path) -> io::Result<()> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|error| io::Error::new(error.kind(), format!("failed to create `{}`: {error}", path.display())))
}

/// Writes a file that only its owner may open.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<fs_err::File> {
    let mut file = private_file().write(true).create(true).truncate(true).open(path)?;
    io::Write::write_all(&mut file, bytes)?;
    Ok(file)
}

/// Options for a file that only its owner may open.
pub fn private_file() -> fs_err::OpenOptions {
    let mut options = fs_err::OpenOptions::new();
    fs_err::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}
