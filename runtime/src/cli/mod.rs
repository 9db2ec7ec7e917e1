//! The command line: it turns arguments into calls of the service, and results into output.

mod args;
mod changes;
mod hosts;
mod output;
mod progress;
mod reading;
mod running;
mod signals;
mod task;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{FromArgMatches, Subcommand};
use soluna::caller::Caller;
use soluna::dirs::Dirs;
use soluna::domain::outcome::Outcome;
use soluna::domain::state::Status;
use soluna::env::Env;
use soluna::error::{Error, Result};
use soluna::service::Service;
use soluna::setup::Setup;
use soluna::view::operations;
use soluna::{mcp, text, tools};

use self::args::{Cli, Command};
use self::output::Output;
use self::signals::Signals;

/// The exit status of a command that has no run's status to report.
const SUCCESS: Status = Status::Pass;

/// What every command has to work with.
struct Context {
    service: Service,
    dirs: Dirs,
    output: Output,
    signals: Signals,
    names_workspace: bool,
}

pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let name = command_name(&arguments);
    let status = match args::grammar().try_get_matches_from(&arguments).and_then(|found| Cli::from_arg_matches(&found))
    {
        _ if Setup::has_subcommand(name) => {
            Output::new(false, name).refusal(&hosts::hand_over(name, &arguments).into())
        }
        Ok(cli) => {
            let output = Output::new(cli.json, name);
            execute(cli, output).unwrap_or_else(|error| output.refusal(&error.into()))
        }
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => {
            let output = Output::new(arguments.iter().any(|word| word == "--json"), name);
            output::remark(text::printable(&error.to_string()));
            if output.is_json {
                let _ = output::json(&Outcome::from(Error::invalid("arguments", error.to_string())));
            }
            Status::InvalidInput
        }
    };
    status.exit_code().into()
}

/// The subcommand, even among arguments that do not parse.
fn command_name(arguments: &[OsString]) -> &str {
    let mut words = arguments.windows(2).filter(|pair| pair[0] != "--workspace").filter_map(|pair| pair[1].to_str());
    words.find(|word| !word.starts_with('-')).unwrap_or_default()
}

fn execute(Cli { command, workspace, .. }: Cli, output: Output) -> Result<Status> {
    let env = Env::current();
    let context = || Context::new(&env, workspace, output);
    match command {
        Command::Run { task, answer, result_file } => context()?.run(task, answer, result_file),
        Command::Resume { which, answer, result_file } => context()?.resume(&which, answer, result_file),
        Command::Submit(arguments) => context()?.submit(arguments),
        Command::Plan(task) => context()?.plan(task),
        Command::Watch(which) => context()?.watch(&which),
        Command::Cancel(which) => context()?.cancel(&which),
        Command::Verify(which) => context()?.verify(&which),
        Command::Undo(arguments) => context()?.undo(&arguments),
        Command::Clean(arguments) => context()?.clean(&arguments),
        Command::Status(arguments) => context()?.status(&arguments),
        Command::Evidence(arguments) => context()?.evidence(&arguments),
        Command::Report(arguments) => context()?.report(arguments),
        Command::Usage { since } => context()?.usage(since),
        Command::Classify(task) => {
            let classification = context()?.service.classify(task.into_request(None)?)?;
            output.show(&classification, |sheet| operations::classification(sheet, &classification))?;
            Ok(SUCCESS)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut args::grammar(), "soluna", &mut script);
            output::data(String::from_utf8_lossy(&script))?;
            Ok(SUCCESS)
        }
        Command::Mcp => {
            let signals = Signals::catch()?;
            signals.cancelling(|| mcp::serve(env, signals.cancel.clone()))?;
            Ok(SUCCESS)
        }
        Command::Call { operation } => {
            let signals = Signals::catch()?;
            let answer = signals.cancelling(|| hosts::call(operation, env, signals.cancel.clone()));
            output::data(answer.unwrap_or_else(tools::refusal) + "\n")?;
            Ok(SUCCESS)
        }
        Command::Hook => {
            hosts::notice(&context()?.service).map(|notice| output::data(notice + "\n")).transpose()?;
            Ok(SUCCESS)
        }
    }
}

impl Context {
    fn new(env: &Env, workspace: Option<PathBuf>, output: Output) -> Result<Self> {
        let signals = Signals::catch()?;
        let mut service = Service::new(env.clone(), Caller::user(std::env::current_dir()?), signals.cancel.clone())?;
        service.caller.directory.extend(&workspace);
        Ok(Self { service, dirs: Dirs::from_env(env)?, output, signals, names_workspace: workspace.is_some() })
    }

    /// The workspace, for a command that is about all of them unless `--workspace` names one.
    fn named_workspace(&self) -> Result<Option<PathBuf>> {
        self.names_workspace.then(|| self.service.workspace(None)).transpose()
    }
}
