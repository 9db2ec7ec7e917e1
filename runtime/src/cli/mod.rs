//! The command line: it turns arguments into calls of the service, and results into output.

mod args;
mod hosts;
mod task;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use serde::Serialize;
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use soluna::caller::Caller;
use soluna::cancel::Cancel;
use soluna::domain::outcome::Outcome;
use soluna::domain::pulsar::scorecard::Scorecard;
use soluna::domain::schema;
use soluna::domain::state::Status;
use soluna::env::Env;
use soluna::error::{Error, Result};
use soluna::service::{Planned, Service, UndoOptions, read_task};
use soluna::{mcp, tools, view};

use self::args::{Cli, Command};

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => return finish(&Error::invalid("arguments", error.to_string()).into()),
    };
    execute(cli).unwrap_or_else(|error| finish(&error.into()))
}

fn execute(cli: Cli) -> Result<ExitCode> {
    let (env, cancel) = (Env::current(), cancel_on_signals()?);
    let mut service = Service::new(env.clone(), Caller::user(std::env::current_dir()?), cancel.clone())?;
    service.caller.directory.extend(&cli.workspace);
    let observer = &mut |_: &_, _: &_| {};
    match cli.command {
        Command::Run { task, answer, result_file } => {
            let outcome = task
                .into_request(answer)
                .and_then(|request| service.run(request, observer))
                .unwrap_or_else(Outcome::from);
            let code = finish(&outcome);
            if let Some(path) = result_file {
                path.parent().map(fs_err::create_dir_all).transpose()?;
                fs_err::write(path, format!("{:#}\n", json!(outcome)))?;
            }
            return Ok(code);
        }
        Command::Resume { which, answer } => {
            return Ok(finish(&service.resume(which.run.as_deref(), answer.as_deref(), observer)?));
        }
        Command::Cancel(which) => print(&service.cancel(which.run.as_deref())?),
        Command::Status(which) => print(&view::status::brief(&service, which.run.as_deref())?),
        Command::Evidence { which, scorecard: true, .. } => {
            let id = service.find(which.run.as_deref())?;
            let own = service.store.summary(&id)?;
            let trials =
                service.store.summaries()?.into_iter().filter(|run| {
                    (run.card, &run.workspace) == (own.card, &own.workspace) && run.started <= own.started
                });
            say(json!(Scorecard::of(&service.store.read(&id)?, trials.count())));
        }
        Command::Evidence { which, section, page, .. } => {
            say(view::evidence::page(&service, which.run.as_deref(), section, page.unwrap_or(1))?)
        }
        Command::Classify(task) => print(&service.classify(task.into_request(None)?)?),
        Command::Plan(task) => match service.plan(task.into_request(None)?, observer)? {
            Planned::Task(task, _) => print(&task),
            Planned::Failed(outcome) => return Ok(finish(&outcome)),
        },
        Command::Verify(which) => {
            let verification = service.verify(which.run.as_deref())?;
            print(&verification);
            return Ok(verification.status.exit_code().into());
        }
        Command::Undo { which, all, dry_run, .. } => {
            print(&service.undo(which.run.as_deref(), UndoOptions { all, dry_run })?)
        }
        Command::Submit { which, token, agent, answer, model, effort } => {
            let answer = answer.map_or_else(
                || read_task(io::stdin(), "the answer on stdin"),
                |answer| read_task(answer.as_bytes(), "--answer"),
            )?;
            let submission = json!({"run": which.run, "token": token, "agent": agent, "answer": answer, "model": model, "effort": effort});
            return Ok(finish(&service.submit(schema::parse(submission, "arguments")?, observer)?));
        }
        Command::Mcp => mcp::serve(env, cancel)?,
        Command::Call { operation } => say(hosts::call(operation, env, cancel).unwrap_or_else(tools::refusal)),
        Command::Hook => hosts::notice(&service).into_iter().for_each(say),
        Command::Install(_) | Command::Uninstall(_) | Command::Update(_) | Command::Doctor(_) => {
            return Err(hosts::hand_over());
        }
    }
    Ok(Status::Pass.exit_code().into())
}

fn finish(outcome: &Outcome) -> ExitCode {
    print(outcome);
    outcome.status.exit_code().into()
}

fn print(value: &impl Serialize) {
    say(format!("{:#}", json!(value)));
}

fn say(text: impl std::fmt::Display) {
    // A reader that has gone, such as `head`, wants no more.
    let _ = writeln!(io::stdout(), "{text}");
}

fn cancel_on_signals() -> io::Result<Cancel> {
    let cancel = Cancel::default();
    let (mut signals, on_signal) = (signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?, cancel.clone());
    std::thread::spawn(move || signals.forever().for_each(|_| on_signal.request()));
    Ok(cancel)
}
