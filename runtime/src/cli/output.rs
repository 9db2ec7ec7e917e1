//! Results go to stdout, as JSON or for people. Progress, questions and errors go to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;

use rustix::termios;
use serde::Serialize;
use soluna::domain::outcome::Outcome;
use soluna::domain::state::Status;
use soluna::text;
use soluna::view::sheet::{Sheet, Tone};
use soluna::view::summary;

/// The commands that print JSON unless a terminal is reading.
const FOR_PROGRAMS: [&str; 9] = ["run", "resume", "submit", "watch", "cancel", "plan", "classify", "verify", "undo"];

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    pub fn new(wants_json: bool, command: &str) -> Self {
        Self { is_json: wants_json || (FOR_PROGRAMS.contains(&command) && !io::stdout().is_terminal()) }
    }

    pub fn show(self, value: &impl Serialize, draw: impl FnOnce(&mut Sheet)) -> io::Result<()> {
        if self.is_json { json(value) } else { painted(sheet_for(io::stdout(), draw)) }
    }

    /// Shows a result that has no run behind it.
    pub fn refusal(self, outcome: &Outcome) -> Status {
        aside(|sheet| summary::bare(sheet, outcome));
        if self.is_json {
            // It has been said on stderr, and the exit code is a failure already.
            let _ = json(outcome);
        }
        outcome.status
    }
}

/// The columns and rows of `stream`, if it is a terminal.
pub fn size(stream: impl AsFd) -> Option<(usize, usize)> {
    let or = |count: u16, usual| if count == 0 { usual } else { count.into() };
    termios::tcgetwinsize(stream).ok().map(|size| (or(size.ws_col, 80), or(size.ws_row, 24)))
}

fn sheet_for(stream: impl AsFd, draw: impl FnOnce(&mut Sheet)) -> Sheet {
    let mut sheet = Sheet::new(size(stream).map(|(columns, _)| columns));
    draw(&mut sheet);
    sheet
}

/// Writes to stdout as it is.
pub fn data(text: impl Display) -> io::Result<()> {
    print(io::stdout(), text)
}

/// Writes to stdout, in colour if that is wanted there.
pub fn painted(text: impl Display) -> io::Result<()> {
    print(anstream::stdout(), text)
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    data(harmless(&format!("{:#}\n", serde_json::json!(value))))
}

fn print(mut stdout: impl Write, text: impl Display) -> io::Result<()> {
    match write!(stdout, "{text}") {
        // A reader that has gone, such as `head`, wants no more.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(io::Error::new(error.kind(), format!("failed to write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// The same JSON, with the characters escaped that JSON allows but that a terminal obeys.
pub fn harmless(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character > '~' && text::printable(character.encode_utf8(&mut [0; 4])).is_ascii() {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub fn remark(text: impl Display) {
    let _ = write!(anstream::stderr(), "{text}");
}

pub fn aside(draw: impl FnOnce(&mut Sheet)) {
    remark(sheet_for(io::stderr(), draw));
}

pub fn hint(words: &str) {
    aside(|sheet| {
        sheet.line(Tone::Faint.paint(words));
    });
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks until the answer is one of `options`, or the beginning of only one. No answer is `None`.
pub fn choose<'a, T: Display>(prompt: &str, options: &'a [T]) -> Option<&'a T> {
    // What was typed before the question appeared is no answer to it.
    let _ = termios::tcflush(io::stdin(), termios::QueueSelector::IFlush);
    loop {
        remark(format!("{prompt} "));
        let Some(Ok(answer)) = io::stdin().lines().next() else {
            remark("\n");
            return None;
        };
        let answer = Some(answer.trim().to_lowercase()).filter(|answer| !answer.is_empty())?;
        if let [only] = options.iter().filter(|option| option.to_string().starts_with(&answer)).collect::<Vec<_>>()[..]
        {
            return Some(only);
        }
    }
}

pub fn confirm(question: &str) -> bool {
    choose(&format!("{question} [y/N]"), &["yes", "no"]) == Some(&"yes")
}
