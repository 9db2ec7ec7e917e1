//! What Soluna takes from the user's own Codex settings and environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::policy;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct UserConfig {
    pub sandbox_workspace_write: WorkspaceWrite,
    model_provider: Option<String>,
    model_providers: BTreeMap<String, Provider>,
    default_permissions: String,
    permissions: BTreeMap<String, Permissions>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Permissions {
    extends: String,
    filesystem: BTreeMap<String, Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct WorkspaceWrite {
    pub network_access: bool,
    pub writable_roots: Vec<String>,
    pub exclude_slash_tmp: bool,
    pub exclude_tmpdir_env_var: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Provider {
    env_key: Option<String>,
    env_http_headers: BTreeMap<String, String>,
    requires_openai_auth: bool,
}

/// What the chosen provider asks of Codex.
pub enum Credential<'a> {
    /// The value of this variable.
    Key(&'a str),
    Login,
    /// Nothing, or something that only Codex can judge.
    Other,
}

impl UserConfig {
    /// A broken config grants nothing, and Codex itself says what is wrong with it.
    pub fn read(home: &Path) -> Self {
        let value = policy::read_toml(&home.join("config.toml")).ok();
        value.and_then(|value| serde_json::from_value(value).ok()).unwrap_or_default()
    }

    /// The paths and patterns that the user's default profile denies. Relative ones are below the workspace.
    pub fn denials(&self) -> Vec<PathBuf> {
        let first = self.permissions.get(&self.default_permissions);
        let lineage = std::iter::successors(first, |profile| self.permissions.get(&profile.extends));
        let denies = |permit: &Value| permit == "deny" || permit == "none";
        let mut denied = Vec::new();
        for (key, entry) in lineage.take(self.permissions.len()).flat_map(|profile| &profile.filesystem) {
            let base = match key.as_str() {
                ":workspace_roots" | ":project_roots" => Path::new(""),
                special if special.starts_with(':') => continue,
                path => Path::new(path),
            };
            let below = entry.as_object().into_iter().flatten().filter(|(_, permit)| denies(permit));
            denied.extend(below.map(|(path, _)| base.join(path)).chain(denies(entry).then(|| base.to_owned())));
        }
        denied
    }

    pub fn credential(&self) -> Credential<'_> {
        let name = self.model_provider.as_deref().unwrap_or("openai");
        match self.model_providers.get(name) {
            Some(Provider { env_key: Some(key), .. }) => Credential::Key(key),
            Some(Provider { requires_openai_auth: true, .. }) => Credential::Login,
            None if name == "openai" => Credential::Login,
            _ => Credential::Other,
        }
    }

    /// The variables that reach Codex itself and no command.
    pub fn private_variables(&self) -> impl Iterator<Item = &str> {
        let providers = self.model_providers.values();
        let keys = providers.flat_map(|provider| provider.env_key.iter().chain(provider.env_http_headers.values()));
        keys.map(String::as_str).chain(CODEX_ONLY.split_whitespace())
    }
}

/// The variables that commands and checks may see.
pub fn shared_variables<'a>() -> impl Iterator<Item = &'a str> {
    include_str!("../../data/variables.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_whitespace)
}

const CODEX_ONLY: &str = "CODEX_HOME CODEX_API_KEY CODEX_ACCESS_TOKEN CODEX_CA_CERTIFICATE CODEX_SQLITE_HOME \
    OPENAI_API_KEY OPENAI_BASE_URL OPENAI_ORGANIZATION OPENAI_PROJECT DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR \
    AWS_BEARER_TOKEN_BEDROCK AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_PROFILE AWS_REGION";
