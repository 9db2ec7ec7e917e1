//! Runs a host's command to its end. It cannot outlive the installer, even one that is killed.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use soluna::cancel::Cancel;
use soluna::process::{self, End, Stream, Watch};
use soluna::text::abridge;

/// Longer than pnpm's retries, and than DSH waits for a profile's lock.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// The command's stdout. A failure quotes both streams, since pnpm puts its errors on stdout.
pub fn output(command: &mut Command) -> Result<String> {
    let line = command_line(command);
    let watch = Watch { timeout: TIME_LIMIT, silence: TIME_LIMIT, cancel: &Cancel::default() };
    let (mut stdout, mut both) = (Vec::new(), Vec::new());
    let end = process::supervise(command, String::new(), &watch, |stream, bytes| {
        if stream == Stream::Stdout {
            stdout.extend_from_slice(bytes);
        }
        both.extend_from_slice(bytes);
        true
    });
    match end.with_context(|| format!("`{line}` could not start"))? {
        End::Exited(0) => Ok(String::from_utf8_lossy(&stdout).into_owned()),
        End::Exited(code) => {
            bail!("`{line}` failed with exit code {code}:\n{}", abridge(String::from_utf8_lossy(&both).trim(), 4000))
        }
        _ => bail!("`{line}` did not end within {} seconds", TIME_LIMIT.as_secs()),
    }
}

pub fn json<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    serde_json::from_str(&output(command)?)
        .with_context(|| format!("cannot read the answer of `{}`", command_line(command)))
}

fn command_line(command: &Command) -> String {
    let name = Path::new(command.get_program()).file_name();
    shell_words::join(name.into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()))
}
