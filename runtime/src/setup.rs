//! The grammar of the installer's commands, which the runtime shows in its own help and completions.

use clap::{Args, Subcommand};

pub const INSTALLER: &str = "soluna-installer";

#[derive(Subcommand)]
pub enum Setup {
    /// Install Soluna, or repair an installation
    #[command(after_help = "Examples:\n  soluna install --dry-run\n  soluna install --codex --commander")]
    Install(Install),
    /// Remove Soluna and give back the settings that it changed
    #[command(after_help = "Examples:\n  soluna uninstall\n  soluna uninstall --dsh --profile web")]
    Uninstall(Uninstall),
    /// Move to a newer release, keeping your settings
    #[command(after_help = "Example:\n  soluna update --from soluna-0.2.0-x86_64-linux.zip")]
    Update(Update),
    /// Prove each link from the host to a worker, without calling a model
    #[command(after_help = "Example:\n  soluna doctor --codex --json")]
    Doctor(Doctor),
}

#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    pub hosts: Hosts,
    /// A DSH profile to install into; may be repeated [default: all that exist]
    #[arg(long = "profile", value_name = "NAME")]
    pub profiles: Vec<String>,
    /// Make Sol the default model in Codex
    #[arg(long, overrides_with = "no_commander")]
    pub commander: bool,
    /// Give back the default model
    #[arg(long)]
    pub no_commander: bool,
    /// Add a Codex hook that tells a new session about an unfinished run
    #[arg(long, overrides_with = "no_hooks")]
    pub hooks: bool,
    /// Take that hook out
    #[arg(long)]
    pub no_hooks: bool,
    /// Register the agent roles that the native backend needs [default]
    #[arg(long, overrides_with = "no_roles")]
    pub roles: bool,
    /// Leave the roles out, which makes every request of a Codex session shorter
    #[arg(long)]
    pub no_roles: bool,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub care: Care,
    /// How `update` calls a new release's installer: renew what is installed and add nothing
    #[arg(long, hide = true)]
    pub refresh: bool,
}

#[derive(Args)]
pub struct Uninstall {
    #[command(flatten)]
    pub hosts: Hosts,
    /// A DSH profile to leave; may be repeated [default: all]
    #[arg(long = "profile", value_name = "NAME")]
    pub profiles: Vec<String>,
    /// Also delete the policy, the caches and every run, with what `undo` would restore
    #[arg(long)]
    pub purge: bool,
    #[command(flatten)]
    pub care: Care,
}

#[derive(Args)]
pub struct Update {
    #[command(flatten)]
    pub hosts: Hosts,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub care: Care,
}

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    pub hosts: Hosts,
    /// Print the findings as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Hosts {
    /// Select Codex [default: every host that is found]
    #[arg(long)]
    pub codex: bool,
    /// Select DeepSeek Harness
    #[arg(long)]
    pub dsh: bool,
}

#[derive(Args)]
pub struct Source {
    /// A release zip, as a path or a URL
    #[arg(long, value_name = "RELEASE")]
    pub from: Option<String>,
    /// The zip's checksum [default: read from RELEASE.sha256]
    #[arg(long, value_name = "HEX", requires = "from")]
    pub sha256: Option<String>,
    /// Accept a release that is older than the installed one
    #[arg(long)]
    pub downgrade: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Care {
    /// Show the changes as a diff, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Ask nothing: go ahead, with the default for every choice
    #[arg(long, short)]
    pub yes: bool,
}

impl Hosts {
    pub const BOTH: Self = Self { codex: true, dsh: true };

    /// The hosts that the user named, if any. Naming a profile names DSH.
    pub fn named(self, profiles: &[String]) -> Option<Self> {
        let dsh = self.dsh || !profiles.is_empty();
        (self.codex || dsh).then_some(Self { dsh, ..self })
    }
}

/// The choice made by a pair such as `--hooks` and `--no-hooks`.
pub fn either(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}
