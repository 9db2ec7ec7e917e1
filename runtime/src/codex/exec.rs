//! One fresh, lean worker through `codex exec`.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use toml_edit::{Array, InlineTable};

use super::sandbox::{Network, Profile, configure};
use super::telemetry::Telemetry;
use super::{Codex, own_words};
use crate::cancel::Cancel;
use crate::domain::settings::{Lanes, Route};
use crate::domain::worker::{Activity, Failure, FailureKind, Report};
use crate::error::{Error, Result};
use crate::process::{self, End, HeadAndTail, Stream, Watch};

const LARGEST_ANSWER: u64 = 4 << 20;

/// A worker cannot start agents, load plugins, run hooks or wait for ever on a dead connection.
const DISABLED_FEATURES: [&str; 7] =
    ["plugins", "apps", "goals", "sleep_tool", "unbounded_connection_retries", "hooks", "shell_snapshot"];

pub struct Launch {
    pub route: Route,
    pub profile: Profile,
    /// The user's MCP servers, which are switched off.
    pub servers: Vec<String>,
    pub schema_file: PathBuf,
    /// Codex writes this only after a completed turn, so it outlives a controller that dies then.
    pub answer_file: PathBuf,
}

impl Codex {
    /// Runs a worker to its end, telling `on_activity` what it does.
    pub fn run_worker(
        &self,
        launch: &Launch,
        prompt: String,
        watch: &Watch<'_>,
        on_activity: impl FnMut(Activity),
    ) -> Report {
        let mut telemetry = Telemetry::new(on_activity);
        let mut stderr = HeadAndTail::default();
        let end = process::supervise(&mut self.worker_command(launch), prompt, watch, |stream, bytes| {
            match stream {
                Stream::Stdout => telemetry.read(bytes),
                Stream::Stderr => stderr.push(bytes),
            }
            if telemetry.verdict.is_some() {
                // An answer left on disk would be adopted after a crash.
                let _ = fs_err::remove_file(&launch.answer_file);
            }
            telemetry.verdict.is_none()
        });
        let failure = telemetry.verdict.take().or_else(|| match end {
            Ok(End::Exited(0)) if telemetry.completed => None,
            Ok(End::Exited(_)) if telemetry.error.is_some() => telemetry.error.take().map(Failure::from_message),
            Ok(End::Exited(code)) => {
                Some(Failure::from_message(format!("Codex exited with {code}. {}", own_words(&stderr.into_text()))))
            }
            Ok(End::Silent) => Some(stuck("was silent for", watch.silence.as_secs(), "worker_silence_s")),
            Ok(End::TimedOut) => Some(stuck("ran for", watch.timeout.as_secs(), "worker_timeout_s")),
            Ok(End::Cancelled | End::Stopped) => Some(Failure::interrupted()),
            Err(error) => Some(Failure::new(FailureKind::Environment, format!("Codex could not start: {error}"))),
        });
        let answer = if failure.is_none() { telemetry.last_message } else { String::new() };
        Report { answer, failure, usage: telemetry.usage, session: telemetry.thread, observed: None }
    }

    /// The MCP servers that a session in `workspace` would start.
    pub fn servers(&self, workspace: &Path) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Server {
            name: String,
        }
        let mut command = self.command();
        let servers: Vec<Server> =
            self.ask_json(command.args(["mcp", "list", "--json", "--disable", "plugins"]).current_dir(workspace))?;
        Ok(servers.into_iter().map(|server| server.name).collect())
    }

    /// Proves that Codex accepts every flag of a worker, without a model call: it starts one whose
    /// provider lacks its key, which Codex notices only after it has read everything else.
    pub fn try_worker_flags(&self) -> Result<()> {
        const ABSENT_KEY: &str = "SOLUNA_ABSENT_KEY";
        let scratch = tempfile::tempdir()?;
        let launch = Launch {
            route: Lanes::default().luna,
            profile: Profile::bare(scratch.path(), Network::Loopback),
            servers: self.servers(scratch.path())?,
            schema_file: scratch.path().join("schema.json"),
            answer_file: scratch.path().join("answer.json"),
        };
        fs_err::write(&launch.schema_file, "{}")?;
        let mut command = self.worker_command(&launch);
        let provider = [("name", "none"), ("base_url", "http://127.0.0.1:0"), ("env_key", ABSENT_KEY)];
        configure(&mut command, "model_providers.soluna_none", InlineTable::from_iter(provider));
        configure(&mut command, "model_provider", "soluna_none");
        let answer = process::capture(command.arg("Nothing."), &Cancel::default())?;
        if String::from_utf8_lossy(&answer.stdout).contains(ABSENT_KEY) {
            return Ok(());
        }
        Err(Error::Transport(format!(
            "Codex {} refuses a worker's settings: {}",
            self.version,
            own_words(&answer.stderr)
        )))
    }

    /// With no prompt among its arguments, Codex reads it from stdin.
    fn worker_command(&self, launch: &Launch) -> Command {
        let mut command = self.command();
        command.current_dir(&launch.profile.workspace);
        command.args(["exec", "--json", "--ephemeral", "--skip-git-repo-check"]);
        command.arg(format!("--model={}", launch.route.model)).arg("-C").arg(&launch.profile.workspace);
        command.arg("--output-schema").arg(&launch.schema_file).arg("-o").arg(&launch.answer_file);
        command.args(DISABLED_FEATURES.iter().flat_map(|feature| ["--disable", feature]));

        let profile = launch.profile.define(&mut command, self.config.private_variables());
        let off = || InlineTable::from_iter([("enabled", false)]);
        let servers = InlineTable::from_iter(launch.servers.iter().map(|name| (name, off())));
        let settings: [(&str, toml_edit::Value); 11] = [
            ("default_permissions", profile.into()),
            ("model_reasoning_effort", launch.route.effort.as_str().into()),
            ("approval_policy", "never".into()),
            ("service_tier", "default".into()),
            ("web_search", "disabled".into()),
            ("agents.enabled", false.into()),
            ("skills.include_instructions", false.into()),
            ("tools.experimental_request_user_input.enabled", false.into()),
            ("allow_login_shell", false.into()),
            ("notify", Array::new().into()),
            ("mcp_servers", servers.into()),
        ];
        for (key, value) in settings {
            configure(&mut command, key, value);
        }
        command
    }
}

/// The answer that Codex left in `file`.
pub fn read_answer(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    fs_err::File::open(file)?.take(LARGEST_ANSWER).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn stuck(how: &str, seconds: u64, setting: &str) -> Failure {
    Failure::new(FailureKind::Stuck, format!("A worker {how} {seconds} s and was stopped (policy: limits.{setting})."))
}
