//! Everything the installer shows and asks. Results go to stdout; progress and errors to stderr.

use std::io::{IsTerminal, Write, stderr, stdin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use dialoguer::console::Term;
use dialoguer::{Confirm, MultiSelect};
use indicatif::{ProgressBar, ProgressFinish};
use signal_hook::consts::SIGINT;
use signal_hook::flag::register_conditional_default;
use soluna::text::printable;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
const BOLD: Style = Style::new().bold();

/// Prints `label` in `style`, then `text`, which may come from a host or a file.
pub fn print(style: Style, label: &str, text: &str) {
    // A closed pipe must not stop an installation half way.
    writeln!(anstream::stdout(), "{style}{}{style:#}{}", printable(label), printable(text)).ok();
}

pub fn headline(text: &str) {
    print(BOLD, text, "");
}

pub fn note(text: &str) {
    print(Style::new(), "- ", text);
}

pub fn diff(text: &str) {
    for line in text.lines() {
        let style = match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => BOLD,
            [b'+', ..] => GOOD,
            [b'-', ..] => BAD,
            _ => Style::new(),
        };
        print(style, line, "");
    }
}

pub fn json(value: &serde_json::Value) {
    writeln!(std::io::stdout(), "{value:#}").ok();
}

pub fn status(text: &str) {
    writeln!(anstream::stderr(), "{}", printable(text)).ok();
}

pub fn error(error: &anyhow::Error) {
    let style = BAD.bold();
    writeln!(anstream::stderr(), "{style}error:{style:#} {}", printable(&format!("{error:#}"))).ok();
}

/// Shows that `activity` is going on until the result is dropped. Silent without a terminal.
pub fn progress(activity: impl Into<String>) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(activity.into()).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Asks on a terminal, and otherwise takes the default.
#[derive(Clone, Copy)]
pub struct Questions {
    interactive: bool,
}

impl Questions {
    pub fn new(take_defaults: bool) -> Self {
        Self { interactive: !take_defaults && stdin().is_terminal() && stderr().is_terminal() }
    }

    pub fn confirm(self, question: &str, default: bool) -> Result<bool> {
        if !self.interactive {
            return Ok(default);
        }
        ask(|| Confirm::new().with_prompt(question).default(default).interact())
    }

    /// Whether to go on with what the command line asked for. Where nobody is asked, that was consent enough.
    pub fn go_ahead(self, question: &str, default: bool) -> Result<bool> {
        Ok(!self.interactive || self.confirm(question, default)?)
    }

    /// Lets the user strike out some of `options`.
    pub fn choose<T: ToString>(self, question: &str, options: Vec<T>) -> Result<Vec<T>> {
        if !self.interactive || options.len() < 2 {
            return Ok(options);
        }
        let list = MultiSelect::new()
            .with_prompt(format!("{question} (space toggles, enter confirms)"))
            .items_checked(options.iter().map(|option| (option.to_string(), true)));
        let chosen = ask(|| list.interact())?;
        Ok(options
            .into_iter()
            .enumerate()
            .filter(|(index, _)| chosen.contains(index))
            .map(|(_, option)| option)
            .collect())
    }
}

/// Ctrl-C would end the process with the cursor hidden, so during a question it is an error instead.
fn ask<T>(question: impl FnOnce() -> dialoguer::Result<T>) -> Result<T> {
    static INTERRUPT_KILLS: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
    INTERRUPT_KILLS.store(false, Ordering::SeqCst);
    register_conditional_default(SIGINT, INTERRUPT_KILLS.clone())?;
    let answer = question();
    INTERRUPT_KILLS.store(true, Ordering::SeqCst);
    Term::stderr().show_cursor()?;
    answer.ok().context("no answer, so nothing was changed")
}
