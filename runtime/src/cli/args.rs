//! The command line's grammar.

use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use jiff::civil::Date;
use soluna::setup::Setup;
use soluna::tools::Operation;
use soluna::view::evidence::Section;

use super::task::TaskArgs;

/// The end of a command's help.
macro_rules! examples {
    ($($line:literal),+) => { concat!("Examples:", $("\n  ", $line),+) };
}

/// Has cheap models implement, check and review a coding task, and returns proof
#[derive(Parser)]
#[command(name = "soluna", version, max_term_width = 100)]
#[command(after_help = examples!(
    r#"soluna run "Fix median()" --accept "An even count gives the mean" --check "npm test""#,
    "soluna watch",
    "soluna report"
))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The project's directory [default: the current one]
    #[arg(long, global = true, value_name = "DIR", help_heading = "For every command about runs")]
    pub workspace: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "For every command about runs")]
    pub json: bool,
}

/// The runtime's own commands, and those that it hands to the installer.
pub fn grammar() -> clap::Command {
    Setup::augment_subcommands(Cli::command())
}

#[derive(Subcommand)]
pub enum Command {
    /// Carry out a task, to a proven result
    #[command(after_help = examples!(
        r#"soluna run "Fix median()" --accept "An even count gives the mean" --check "npm test""#,
        "soluna run --packet task.yaml --max-cycles 5 --result-file result.json"
    ))]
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
    #[command(after_help = examples!("soluna resume", "soluna resume 3f9a1c --answer keep"))]
    Resume {
        #[command(flatten)]
        which: Which,
        /// The answer to the run's question
        #[arg(long)]
        answer: Option<String>,
        /// Also write the result, as JSON, to this file
        #[arg(long, value_name = "FILE")]
        result_file: Option<PathBuf>,
    },
    /// Follow a run, wherever it was started
    #[command(after_help = examples!("soluna watch", "soluna watch 3f9a1c"))]
    Watch(Which),
    /// Stop a run, wherever it was started
    #[command(after_help = examples!("soluna cancel", "soluna cancel 3f9a1c"))]
    Cancel(Which),
    /// List runs, or show one with its receipt
    #[command(after_help = examples!("soluna status", "soluna status --all --limit 50", "soluna status 3f9a1c"))]
    Status(StatusArgs),
    /// Show a run's routes, check output, reviews, files and diff
    #[command(after_help = examples!("soluna evidence", "soluna evidence 3f9a1c --section diff --all"))]
    Evidence(EvidenceArgs),
    /// Write a run as one HTML file, or as a pull request's description
    #[command(after_help = examples!("soluna report", "soluna report 3f9a1c --markdown --output pull-request.md"))]
    Report(ReportArgs),
    /// Total the cost and the first-pass rate by day, workspace and model
    #[command(after_help = examples!("soluna usage", "soluna usage --since 2027-01-01 --workspace ."))]
    Usage {
        /// Count only runs that began on this day or later
        #[arg(long, value_name = "YYYY-MM-DD")]
        since: Option<Date>,
    },
    /// Give a task's level, and say why
    #[command(after_help = examples!("soluna classify --packet task.yaml"))]
    Classify(TaskArgs),
    /// Split a task into packets, changing nothing
    #[command(after_help = examples!("soluna plan --packet task.yaml > plan.json", "soluna run --packet plan.json"))]
    Plan(TaskArgs),
    /// Say whether a PASS still holds, rerunning its checks
    #[command(after_help = examples!("soluna verify", "soluna verify 3f9a1c --json"))]
    Verify(Which),
    /// Revert a run's changes
    #[command(after_help = examples!("soluna undo --dry-run", "soluna undo 3f9a1c --yes"))]
    Undo(UndoArgs),
    /// Remove old runs from Soluna's store
    #[command(after_help = examples!(
        "soluna clean --dry-run",
        "soluna clean --older-than 7 --yes",
        "soluna clean 3f9a1c"
    ))]
    Clean(CleanArgs),
    /// Hand in the answer of a dispatched worker
    #[command(after_help = examples!("soluna submit 3f9a1c --token TOKEN --agent executor-1 < answer.json"))]
    Submit(SubmitArgs),
    /// Print a shell's completion script
    #[command(after_help = examples!(
        "soluna completions bash > ~/.local/share/bash-completion/completions/soluna",
        "soluna completions fish > ~/.config/fish/completions/soluna.fish"
    ))]
    Completions {
        /// The shell to complete for
        shell: Shell,
    },
    /// Serve the tools over MCP, on stdin and stdout
    #[command(after_help = examples!("soluna mcp"))]
    Mcp,
    #[command(hide = true)]
    Call { operation: Operation },
    #[command(hide = true)]
    Hook,
}

#[derive(Args)]
pub struct StatusArgs {
    /// A unique part of a run's id [default: list this workspace's runs]
    pub run: Option<String>,
    /// List the runs of every workspace
    #[arg(long, conflicts_with = "run")]
    pub all: bool,
    /// The most runs to list
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "run")]
    pub limit: usize,
}

#[derive(Args)]
pub struct EvidenceArgs {
    #[command(flatten)]
    pub which: Which,
    /// Show only this section
    #[arg(long)]
    pub section: Option<Section>,
    /// The page to show; each is under 40 kB
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub page: usize,
    /// Show every page
    #[arg(long, conflicts_with = "page")]
    pub all: bool,
    /// Print the run as one line of a benchmark scorecard
    #[arg(long, conflicts_with_all = ["section", "page", "all"])]
    pub scorecard: bool,
}

#[derive(Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub which: Which,
    /// The file to write, or - for stdout [default: stdout; for HTML on a terminal, a file in Soluna's cache]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write a pull request's description, in Markdown
    #[arg(long)]
    pub markdown: bool,
}

#[derive(Args)]
pub struct UndoArgs {
    #[command(flatten)]
    pub which: Which,
    /// Also revert changes whose author is unknown
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct CleanArgs {
    /// A unique part of the id of one run to remove, whatever its age
    pub run: Option<String>,
    /// Remove runs that nothing has touched for this many days
    #[arg(long, value_name = "DAYS", default_value_t = 30, conflicts_with = "run")]
    pub older_than: u16,
    /// Also remove runs that could be resumed
    #[arg(long, conflicts_with = "run")]
    pub unfinished: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct SubmitArgs {
    #[command(flatten)]
    pub which: Which,
    /// The dispatch's token
    #[arg(long)]
    pub token: String,
    /// The host's name for the agent that answered
    #[arg(long)]
    pub agent: String,
    /// The worker's answer, as JSON [default: read from stdin]
    #[arg(long, value_name = "JSON")]
    pub answer: Option<String>,
    /// The model that the host used
    #[arg(long)]
    pub model: Option<String>,
    /// The effort that the host used
    #[arg(long)]
    pub effort: Option<String>,
}

#[derive(Args)]
pub struct Consent {
    /// Only show what would happen
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Which {
    /// A unique part of a run's id [default: this workspace's latest]
    pub run: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_help_has_examples_that_parse() {
        let root = grammar();
        for command in root.get_subcommands().filter(|command| !command.is_hide_set()).chain([&root]) {
            let (name, help) = (command.get_name(), command.get_after_help().unwrap_or_default().to_string());
            assert!(help.lines().nth(1).is_some_and(|first| first.contains(name)), "{name} has no example");
            for example in help.lines().skip(1) {
                let words = shell_words::split(example.split(['<', '>']).next().unwrap()).unwrap();
                assert!(grammar().try_get_matches_from(words).is_ok(), "{example}");
            }
        }
    }
}
