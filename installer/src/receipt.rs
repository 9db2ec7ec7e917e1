//! The record of what is installed and what it replaced, written before each change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::disk::{self, Node};
use crate::ledger::{self, Ledger};
use crate::place::{Place, Toml};
use crate::site::Pins;

const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The release of Soluna that is installed; during a change, the older one, so that either can end it.
    pub version: Option<Version>,
    /// An installer began a change and has not ended it.
    pub unfinished: bool,
    #[serde(default)]
    pub pins: Pins,
    /// Directories that the installer made, and removes once they are empty.
    pub directories: BTreeSet<PathBuf>,
    /// Files and links, by [`Node::fingerprint`].
    pub files: Ledger<PathBuf, String>,
    /// By Codex home.
    pub codex: BTreeMap<PathBuf, CodexRecord>,
    /// Profile names, by DSH home.
    pub dsh: BTreeMap<PathBuf, BTreeSet<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodexRecord {
    pub extras: Extras,
    pub settings: Ledger<Place, Toml>,
    /// `config.toml` without Soluna, if there would be one.
    pub prior_config: Option<String>,
    /// The SHA-256 of `config.toml` as installed. While it holds, `prior_config` is exact.
    pub installed_config: String,
}

/// The optional parts of an installation into Codex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extras {
    pub commander: bool,
    pub hooks: bool,
    pub roles: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    schema_version: u32,
    #[serde(flatten)]
    content: T,
}

/// The name under which `homes` has `home`, or will. A symlink gives one home several.
pub fn name_of<T>(homes: &BTreeMap<PathBuf, T>, home: PathBuf) -> PathBuf {
    homes.keys().find(|known| disk::same_file(known, &home)).cloned().unwrap_or(home)
}

impl Receipt {
    /// The receipt at `path`; an empty one if nothing is installed.
    pub fn load(path: &Path) -> Result<Self> {
        let Some(bytes) = disk::if_found(fs_err::read(path))? else {
            return Ok(Self::default());
        };
        let damaged = || {
            format!(
                "{} is damaged. Delete it and run `soluna install`, for the same hosts as before, to make a new one",
                path.display()
            )
        };
        let stored: Versioned<serde_json::Value> = serde_json::from_slice(&bytes).with_context(damaged)?;
        ensure!(
            stored.schema_version == SCHEMA_VERSION,
            "{} has format {}, and this installer reads format {SCHEMA_VERSION}. Use the release that wrote it, or \
             a later one",
            path.display(),
            stored.schema_version,
        );
        serde_json::from_value(stored.content).with_context(damaged)
    }

    /// Writes the receipt, or removes it once nothing is installed.
    pub fn save(&self, path: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(&Versioned { schema_version: SCHEMA_VERSION, content: self })?;
        // Private, because a Codex config can hold credentials.
        let file = Node::file(json + "\n", disk::PRIVATE);
        Ok(disk::put(path, (self.has_hosts() || !self.files.is_empty()).then_some(&file))?)
    }

    pub fn has_hosts(&self) -> bool {
        !self.codex.is_empty() || !self.dsh.is_empty()
    }

    pub fn dsh_profiles(&self) -> Vec<&String> {
        self.dsh.values().flatten().collect()
    }

    /// A receipt that is true at every moment of the change from this one to `next`.
    pub fn on_the_way_to(&self, next: &Self) -> Self {
        let mut codex = self.codex.clone();
        codex.extend(next.codex.clone());
        let none = Ledger::new();
        for (home, record) in &mut codex {
            let [old, new] =
                [self, next].map(|receipt| receipt.codex.get(home).map_or(&none, |record| &record.settings));
            record.settings = ledger::during(old, new);
        }
        let mut dsh = self.dsh.clone();
        for (home, profiles) in &next.dsh {
            dsh.entry(home.clone()).or_default().extend(profiles.clone());
        }
        let version = self.version.iter().chain(&next.version).min().cloned();
        Self { version, unfinished: true, files: ledger::during(&self.files, &next.files), codex, dsh, ..next.clone() }
    }
}
