//! The command line's grammar.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use soluna::tools::Operation;
use soluna::view::evidence::Section;

use super::task::TaskArgs;

/// Has cheap models implement, check and review a coding task, and returns proof
#[derive(Parser)]
#[command(name = "soluna", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The project's directory [default: the current one]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Options")]
    pub workspace: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Options")]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Carry out a task, to a proven result
    Run {
        /// The answer to the question that this task asked last time
        #[arg(long)]
        answer: Option<String>,
        /// Also write the result, as JSON, to this file
        #[arg(long, value_name = "FILE")]
        result_file: Option<PathBuf>,
        #[command(flatten)]
        task: TaskArgs,
    },
    /// Go on with an unfinished run
    Resume {
        #[command(flatten)]
        which: Which,
        /// The answer to the run's question
        #[arg(long)]
        answer: Option<String>,
    },
    /// Stop a run, wherever it was started
    Cancel(Which),
    /// List runs, or show one
    Status(Which),
    /// Show a run's diff, check output, reviews and routes
    Evidence {
        #[command(flatten)]
        which: Which,
        #[arg(long)]
        section: Option<Section>,
        #[arg(long)]
        page: Option<usize>,
        /// Print the run as one line of a benchmark scorecard
        #[arg(long)]
        scorecard: bool,
    },
    /// Give a task's level, and say why
    Classify(TaskArgs),
    /// Split a task into packets, changing nothing
    Plan(TaskArgs),
    /// Say whether a PASS still holds, rerunning its checks
    Verify(Which),
    /// Revert a run's changes
    Undo {
        #[command(flatten)]
        which: Which,
        /// Also revert changes whose author is unknown
        #[arg(long)]
        all: bool,
        /// Only show what would be reverted
        #[arg(long)]
        dry_run: bool,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Hand in the answer of a dispatched worker
    Submit {
        #[command(flatten)]
        which: Which,
        /// The dispatch's token
        #[arg(long)]
        token: String,
        /// The host's name for the agent that answered
        #[arg(long)]
        agent: String,
        /// The worker's answer, as JSON [default: read from stdin]
        #[arg(long, value_name = "JSON")]
        answer: Option<String>,
        /// The model that the host used
        #[arg(long)]
        model: Option<String>,
        /// The effort that the host used
        #[arg(long)]
        effort: Option<String>,
    },
    /// Serve the tools over MCP, on stdin and stdout
    Mcp,
    /// Install Soluna into Codex and DSH
    Install(Passed),
    /// Remove Soluna from Codex and DSH
    Uninstall(Passed),
    /// Install a newer release
    Update(Passed),
    /// Check the installation, without a model call
    Doctor(Passed),
    #[command(hide = true)]
    Call { operation: Operation },
    #[command(hide = true)]
    Hook,
}

#[derive(Args)]
pub struct Which {
    /// A unique part of a run's id [default: this workspace's latest]
    pub run: Option<String>,
}

/// Arguments for the installer, which has its own help.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Passed {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<OsString>,
}
