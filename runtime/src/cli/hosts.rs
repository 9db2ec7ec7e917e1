//! The commands that hosts run, and the hand-over to the installer.

use std::ffi::OsString;
use std::io::{self, BufRead, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;
use soluna::caller::Caller;
use soluna::cancel::Cancel;
use soluna::domain::settings::Access;
use soluna::domain::state::Status;
use soluna::domain::task::LARGEST_TASK;
use soluna::env::Env;
use soluna::error::{Error, Result};
use soluna::service::Service;
use soluna::setup::INSTALLER;
use soluna::tools::Operation;

#[derive(Deserialize)]
struct Call {
    #[serde(default)]
    arguments: Value,
    caller: Session,
}

#[derive(Deserialize)]
struct Session {
    workspace: PathBuf,
    sandbox: Access,
    plan_mode: bool,
}

/// Serves one tool call, given as a line on stdin. The end of stdin means that the host is gone.
pub fn call(operation: Operation, env: Env, cancel: Cancel) -> Result<String> {
    let mut line = Vec::new();
    io::stdin().lock().take(4 * LARGEST_TASK as u64).read_until(b'\n', &mut line)?;
    let unreadable =
        |error| Error::invalid("call", format!("is not one line of JSON within the limit of 1 MiB: {error}"));
    let Call { arguments, caller } = serde_json::from_slice(&line).map_err(unreadable)?;
    let on_hang_up = cancel.clone();
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        on_hang_up.request();
    });
    let caller = Caller { plan_mode: caller.plan_mode, ..Caller::model(caller.workspace, caller.sandbox) };
    let arguments = if arguments.is_null() { serde_json::json!({}) } else { arguments };
    Ok(operation.call(&Service::new(env, caller, cancel)?, arguments))
}

/// What a new session should know of its workspace's latest run, if that is unfinished.
pub fn notice(service: &Service) -> Option<String> {
    let run = service.store.summary(&service.find(None).ok()?).ok()?;
    let state = match run.status {
        status if status.is_finished() || status == Status::Cancelled || run.undone => return None,
        Status::Running if service.store.is_live(&run.id) => "is still running; leave its files alone".into(),
        Status::Running => "was interrupted; it can be resumed or undone".into(),
        status => format!("is {status}, not PASS; it can be resumed or undone"),
    };
    Some(format!("Soluna's run {} in this workspace {state}.", run.id))
}

/// Becomes the installer, which returns only if it cannot start.
pub fn hand_over(command: &str, arguments: &[OsString]) -> Error {
    let beside =
        std::env::current_exe().and_then(fs_err::canonicalize).map(|runtime| runtime.with_file_name(INSTALLER));
    let mut arguments = arguments[1..].to_vec();
    // The installer takes flags only after its command.
    let flags = arguments.iter().take_while(|word| *word != command).count();
    arguments.rotate_left(flags);
    let error =
        Command::new(beside.ok().filter(|path| path.is_file()).unwrap_or(INSTALLER.into())).args(arguments).exec();
    Error::blocked(format!(
        "`{INSTALLER}` cannot start: {error}. Put it beside `soluna`, or run `cargo run --release -- install` in a \
         checkout."
    ))
}
