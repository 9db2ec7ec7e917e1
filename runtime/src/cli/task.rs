//! A task from flags, a file, or both.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};
use soluna::domain::problem::Problems;
use soluna::domain::settings::{Access, Overrides};
use soluna::error::{Error, Result};
use soluna::service::{Request, read_task};

use super::output;

#[derive(Args)]
#[command(next_help_heading = "Task")]
pub struct TaskArgs {
    /// The end result that you want
    #[arg(help_heading = None::<&str>)]
    goal: Option<String>,
    /// A task file in JSON or YAML, or - for stdin. Flags replace its fields
    #[arg(long, value_name = "FILE")]
    pub packet: Option<PathBuf>,
    /// A criterion that the reviewer must find met; repeatable
    #[arg(long, value_name = "TEXT")]
    accept: Vec<String>,
    /// A command that must pass, run without a shell; repeatable [default: the project's tests]
    #[arg(long, value_name = "COMMAND")]
    check: Vec<String>,
    /// Paths that workers may change; repeatable [default: **]
    #[arg(long, value_name = "GLOB")]
    owns: Vec<String>,
    /// Paths that workers may not change; repeatable
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// A rule that the change must keep; repeatable
    #[arg(long, value_name = "TEXT")]
    constraint: Vec<String>,
    /// A file for workers to read first; repeatable
    #[arg(long, value_name = "PATH")]
    file: Vec<String>,
    /// What workers need to know and cannot find in the repository
    #[arg(long, value_name = "TEXT")]
    context: Option<String>,
    /// auto, cycle or pulsar [default: auto]
    #[arg(long)]
    mode: Option<String>,
    /// low, medium or high [default: low]
    #[arg(long)]
    risk: Option<String>,

    /// The most cycles of work, checks and review
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100), help_heading = "Workers")]
    max_cycles: Option<u32>,
    /// The model of the Luna lane
    #[arg(long, help_heading = "Workers")]
    model: Option<String>,
    /// The effort of the Luna lane
    #[arg(long, value_name = "EFFORT", help_heading = "Workers", value_parser = EFFORTS)]
    reasoning_effort: Option<String>,
    /// The sandbox of executors, fixers and checks [default: workspace-write]
    #[arg(long, value_name = "SANDBOX", help_heading = "Workers")]
    executor_sandbox: Option<Access>,
    /// The sandbox of reviewers [default: read-only]
    #[arg(long, value_name = "SANDBOX", help_heading = "Workers")]
    reviewer_sandbox: Option<Access>,
    /// The Codex to run [default: the one on PATH]
    #[arg(long, value_name = "PATH", help_heading = "Workers")]
    codex_bin: Option<PathBuf>,
}

/// Codex would send any other word to the service as it is.
const EFFORTS: [&str; 9] = ["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent"];

impl TaskArgs {
    pub fn into_request(self, answer: Option<String>) -> Result<Request> {
        let mut task = match &self.packet {
            None => json!({}),
            Some(path) if path.as_os_str() == "-" => read_stdin("the task")?,
            Some(path) => {
                let file = fs_err::File::open(path).map_err(|error| Error::invalid("--packet", error.to_string()))?;
                read_task(file, &path.display().to_string())?
            }
        };
        let mut problems = Problems::default();
        let mut checks = Vec::new();
        problems.each("--check", &self.check, |line| {
            shell_words::split(line).map(|argv| checks.push(json!({"argv": argv}))).err().map(|error| error.to_string())
        });
        let flags = json!({
            "goal": self.goal,
            "acceptance_criteria": self.accept,
            "checks": checks,
            "owns": self.owns,
            "protect": self.protect,
            "constraints": self.constraint,
            "files": self.file,
            "context": self.context,
            "mode": self.mode,
            "risk": self.risk,
        });
        if let (Value::Object(task), Value::Object(flags)) = (&mut task, flags) {
            task.extend(flags.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])));
            if self.packet.is_none() && !task.contains_key("acceptance_criteria") {
                problems.add(
                    "--accept",
                    "say how to tell that it is done, as in: soluna run \"GOAL\" --accept \"CRITERION\"",
                );
            }
        }
        // A resumed run may start from another directory.
        let codex =
            self.codex_bin.map(|path| if path.components().count() > 1 { std::path::absolute(path) } else { Ok(path) });
        let overrides = Overrides {
            max_cycles: self.max_cycles,
            model: self.model,
            effort: self.reasoning_effort,
            executor_sandbox: self.executor_sandbox,
            reviewer_sandbox: self.reviewer_sandbox,
            codex: codex.transpose()?,
        };
        Ok(Request { task, workspace: None, answer, overrides, problems })
    }
}

/// Reads JSON or YAML from stdin, telling a person there that it waits for them.
pub fn read_stdin(what: &str) -> Result<Value> {
    if io::stdin().is_terminal() {
        output::hint(&format!("Type {what}, and end it with Ctrl-D."));
    }
    read_task(io::stdin(), &format!("{what} on stdin"))
}
