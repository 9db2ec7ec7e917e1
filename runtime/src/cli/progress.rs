//! Progress on stderr: lines that stay, and on a terminal a board below them that is drawn again and again.

use std::io::{self, IsTerminal, Write};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use crossbeam_channel::{Receiver, RecvTimeoutError, Select, Sender};
use jiff::Timestamp;
use soluna::domain::event::Record;
use soluna::domain::run::Run;
use soluna::view::live::{self, Board};
use soluna::view::sheet::{self, Line, Sheet};

use super::output;

pub const FRAME: Duration = Duration::from_millis(100);

/// Another thread does the writing, so that a paused terminal or a full pipe never holds up a run.
pub struct Progress {
    has_board: bool,
    updates: Sender<Update>,
    painter: JoinHandle<()>,
}

enum Update {
    News(Line),
    Board(Board),
}

impl Progress {
    /// Shows what `work` tells it, then takes the board away.
    pub fn during<T>(work: impl FnOnce(&Self) -> T) -> T {
        let has_board = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let (updates, inbox) = crossbeam_channel::unbounded();
        let progress = Self { has_board, updates, painter: thread::spawn(move || paint(&inbox, has_board)) };
        let result = work(&progress);
        drop(progress.updates);
        let _ = progress.painter.join();
        result
    }

    pub fn tell(&self, run: &Run, record: &Record) {
        if let Some(line) = live::news(run, record, self.has_board) {
            let _ = self.updates.send(Update::News(line));
        }
    }

    pub fn show(&self, run: &Run) {
        if self.has_board {
            let _ = self.updates.send(Update::Board(Board::of(run)));
        }
    }
}

fn paint(inbox: &Receiver<Update>, has_board: bool) {
    let has_colour = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
    let (mut board, mut drawn, mut has_news, mut is_open) = (None, String::new(), false, true);
    while is_open {
        if board.is_none() {
            // With no clock to keep running, sleeps until there is something to say.
            let mut waiting = Select::new();
            waiting.recv(inbox);
            waiting.ready();
        }
        let (columns, rows) = output::size(io::stderr()).unzip();
        // The last column stays free, since terminals differ on when a full line wraps.
        let width = columns.map(|columns| columns - 1);
        let (mut news, mut now, deadline) = (Sheet::new(width), Sheet::new(width), Instant::now() + FRAME);
        while is_open && Instant::now() < deadline {
            match inbox.recv_deadline(deadline) {
                Ok(Update::News(line)) => {
                    news.clip(line);
                    has_news = true;
                }
                Ok(Update::Board(latest)) => board = Some(latest),
                Err(error) => is_open = error == RecvTimeoutError::Timeout,
            }
        }
        if let Some(board) = board.as_ref().filter(|_| is_open) {
            board.draw(&mut now, Timestamp::now(), rows.unwrap_or(0).saturating_sub(1));
        }
        let erase = erase(&drawn, output::size(io::stderr()).map_or(usize::MAX, |(columns, _)| columns));
        let frame = format!("{news}{now}{}", if has_board && has_news && !is_open { "\n" } else { "" });
        let _ = io::stderr().write_all((erase + &if has_colour { frame } else { sheet::plain(frame) }).as_bytes());
        drawn = now.to_string();
    }
}

/// What removes `drawn` from a terminal, which has wrapped it if it has shrunk to `columns` since.
fn erase(drawn: &str, columns: usize) -> String {
    match drawn.lines().map(|line| console::measure_text_width(line).div_ceil(columns).max(1)).sum::<usize>() {
        0 => String::new(),
        rows => format!("\r\x1b[{rows}A\x1b[J"),
    }
}
