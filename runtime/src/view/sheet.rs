//! Text for a terminal. Foreign words get in only through [`Line`], which makes them harmless.

use std::fmt::{self, Display};
use std::ops::Add;

use anstyle::{AnsiColor, Style};

use crate::domain::check::CheckStatus;
use crate::domain::review::{Severity, Verdict};
use crate::domain::schedule::PacketStatus;
use crate::domain::state::Status;
use crate::text;

/// The room for a field's label.
const MARGIN: usize = 10;

/// What a piece of text means. The words always say it too, for readers without colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Bad,
    Warn,
    Accent,
}

impl Tone {
    /// `words` in this tone, on one line.
    pub fn paint(self, words: impl Display) -> Line {
        self.paint_exactly(&words.to_string().replace("\r\n", " ").replace(['\n', '\t'], " "))
    }

    pub fn mark(self) -> &'static str {
        match self {
            Self::Good => "✓",
            Self::Bad => "✗",
            Self::Warn => "!",
            _ => "·",
        }
    }

    /// The mark, with a space after it.
    pub fn bullet(self) -> Line {
        self.paint(self.mark()) + " "
    }

    fn paint_exactly(self, line: &str) -> Line {
        let style = match self {
            _ if line.is_empty() => Style::new(),
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
            Self::Warn => AnsiColor::Yellow.on_default(),
            Self::Accent => AnsiColor::Cyan.on_default(),
        };
        Line(format!("{style}{}{style:#}", text::printable(line)))
    }
}

impl From<Status> for Tone {
    fn from(status: Status) -> Self {
        match status {
            Status::Pass | Status::Planned => Self::Good,
            Status::Exhausted | Status::TransportError | Status::InvalidInput => Self::Bad,
            Status::Blocked | Status::Cancelled | Status::SelfReviewed => Self::Warn,
            Status::Running | Status::Dispatch | Status::Local => Self::Accent,
        }
    }
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Good,
            Verdict::Fail => Self::Bad,
            Verdict::Blocked | Verdict::Unknown => Self::Warn,
        }
    }
}

impl From<CheckStatus> for Tone {
    fn from(status: CheckStatus) -> Self {
        match status {
            CheckStatus::Passed => Self::Good,
            CheckStatus::Failed | CheckStatus::TimedOut => Self::Bad,
            CheckStatus::Missing | CheckStatus::Denied | CheckStatus::Interrupted => Self::Warn,
        }
    }
}

impl From<PacketStatus> for Tone {
    fn from(status: PacketStatus) -> Self {
        match status {
            PacketStatus::Done => Self::Good,
            PacketStatus::Failed => Self::Bad,
            PacketStatus::Blocked => Self::Warn,
            PacketStatus::Working => Self::Accent,
            PacketStatus::Waiting => Self::Faint,
        }
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        if severity <= Severity::High { Self::Bad } else { Self::Warn }
    }
}

/// One line, whose only escape sequences are Soluna's own colours.
#[derive(Clone, Debug, Default)]
pub struct Line(String);

impl Line {
    /// The parts that are not empty, with a dot between them.
    pub fn series(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts = parts.into_iter().filter(|part| !part.0.is_empty());
        parts.reduce(|line, part| line + Tone::Faint.paint(" · ") + part).unwrap_or_default()
    }

    /// Cut to `width` columns.
    pub fn clipped(self, width: usize) -> Self {
        if self.width() <= width { self } else { Self(console::truncate_str(&self.0, width.max(1), "…").into()) }
    }

    /// Filled up to `width` columns.
    pub fn padded(self, width: usize) -> Self {
        let gap = " ".repeat(width.saturating_sub(self.width()));
        self + gap
    }

    fn width(&self) -> usize {
        console::measure_text_width(&self.0)
    }
}

impl<T: Display> From<&T> for Line {
    fn from(words: &T) -> Self {
        Tone::Plain.paint(words)
    }
}

impl From<&str> for Line {
    fn from(words: &str) -> Self {
        Tone::Plain.paint(words)
    }
}

impl From<String> for Line {
    fn from(words: String) -> Self {
        Tone::Plain.paint(words)
    }
}

impl<T: Into<Line>> Add<T> for Line {
    type Output = Self;

    fn add(self, other: T) -> Self {
        Self(self.0 + &other.into().0)
    }
}

/// A table's column, by its alignment, with its heading.
#[derive(Clone, Copy)]
pub enum Column {
    Left(&'static str),
    Right(&'static str),
}

/// Lines laid out for a terminal's width. One without a width never wraps or clips.
#[derive(Default)]
pub struct Sheet {
    width: Option<usize>,
    text: String,
    /// What the next line begins with, in place of blanks.
    label: Option<Line>,
    indent: usize,
}

impl Sheet {
    pub fn new(width: Option<usize>) -> Self {
        Self { width, ..Self::default() }
    }

    pub fn line(&mut self, line: impl Into<Line>) -> &mut Self {
        self.item("", line)
    }

    /// A line that wraps to the right of its `bullet`.
    pub fn item(&mut self, bullet: impl Into<Line>, line: impl Into<Line>) -> &mut Self {
        let (mut bullet, line) = (bullet.into(), line.into());
        let hang = bullet.width();
        let Some(room) = self.room(hang) else { return self.whole(bullet + line) };
        for part in
            textwrap::wrap(&line.0, textwrap::Options::new(room).word_splitter(textwrap::WordSplitter::NoHyphenation))
        {
            self.whole(std::mem::take(&mut bullet).padded(hang) + Line(part.into()));
        }
        self
    }

    /// A line that is cut rather than wrapped.
    pub fn clip(&mut self, line: impl Into<Line>) -> &mut Self {
        self.whole(line.into().clipped(self.room(0).unwrap_or(usize::MAX)))
    }

    /// A line that stays in one piece, such as a command to copy.
    pub fn whole(&mut self, line: impl Into<Line>) -> &mut Self {
        let line = self.label.take().unwrap_or_default().padded(self.indent) + line;
        self.text += line.0.trim_end_matches(' ');
        self.text.push('\n');
        self
    }

    /// A line of code or of a program's output, with its tabs.
    pub fn verbatim(&mut self, tone: Tone, line: &str) -> &mut Self {
        self.text += &(Line::default().padded(self.indent) + tone.paint_exactly(&line.replace('\n', "\\n"))).0;
        self.text.push('\n');
        self
    }

    /// Prose that keeps its line breaks.
    pub fn prose(&mut self, prose: &str) -> &mut Self {
        prose.lines().fold(self, Self::line)
    }

    /// An empty line, unless there is one already.
    pub fn gap(&mut self) -> &mut Self {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
        self
    }

    /// What `fill` writes, beside `label`. If it writes nothing, the label is left out too.
    pub fn field(&mut self, label: &str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.label = Some(Line::default().padded(self.indent) + Tone::Strong.paint(label));
        self.indented(MARGIN, fill).label = None;
        self
    }

    pub fn indented(&mut self, columns: usize, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.indent += columns;
        fill(self);
        self.indent -= columns;
        self
    }

    /// Draws the first `most` items, and counts the rest.
    pub fn some<T>(
        &mut self,
        most: usize,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut draw: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        let items = items.into_iter();
        let more = items.len().saturating_sub(most);
        items.take(most).for_each(|item| draw(self, item));
        if more > 0 { self.line(Tone::Faint.paint(format!("and {more} more"))) } else { self }
    }

    /// Aligned columns. One whose heading and cells are all empty takes no room.
    pub fn table<const N: usize>(
        &mut self,
        columns: [Column; N],
        rows: impl IntoIterator<Item = [Line; N]>,
    ) -> &mut Self {
        let headings = columns.map(|(Column::Left(heading) | Column::Right(heading))| Tone::Faint.paint(heading));
        let headings = headings.iter().any(|heading| heading.width() > 0).then_some(headings);
        let rows: Vec<_> = headings.into_iter().chain(rows).collect();
        let widths: [usize; N] =
            std::array::from_fn(|index| rows.iter().map(|row| row[index].width()).max().unwrap_or(0));
        for row in rows {
            let cells = row.into_iter().zip(columns).zip(widths).filter(|(_, width)| *width > 0);
            let line = cells.fold(Line::default(), |line, ((cell, column), width)| match column {
                Column::Left(_) => line + cell.padded(width) + "  ",
                Column::Right(_) => line + " ".repeat(width - cell.width()) + cell + "  ",
            });
            self.clip(Line(line.0.trim_end().into()));
        }
        self
    }

    fn room(&self, taken: usize) -> Option<usize> {
        self.width.map(|width| width.saturating_sub(self.indent + taken).max(8))
    }
}

/// With its colours, for a stream that knows whether to keep them.
impl Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `painted` without its colours.
pub fn plain(painted: impl Display) -> String {
    anstream::adapter::strip_str(&painted.to_string()).to_string()
}

#[cfg(test)]
mod tests {
    use super::Column::*;
    use super::*;

    #[test]
    fn foreign_text_can_neither_drive_the_terminal_nor_begin_a_line() {
        let mut sheet = Sheet::new(None);
        sheet.line("a\x1b[2J\nPASS\r").verbatim(Tone::Plain, "\tb\u{9b}\nc");
        assert_eq!(sheet.to_string(), "a\\u{1b}[2J PASS\\r\n\tb\\u{9b}\\nc\n");
    }

    #[test]
    fn fields_wrap_beside_their_label_and_vanish_when_empty() {
        let mut sheet = Sheet::new(Some(24));
        sheet.field("None", |_| {}).field("Some", |sheet| {
            sheet.item(Tone::Good.bullet(), Tone::Bad.paint("one two three four"));
        });
        assert_eq!(plain(sheet), "Some      ✓ one two\n            three four\n");
    }

    #[test]
    fn tables_count_columns_and_not_bytes() {
        let mut sheet = Sheet::new(Some(16));
        let rows = [["好好", "", "1", "short"], ["a", "", "22", "much too long"]];
        sheet.table(
            [Left("A"), Left(""), Right("N"), Left("B")],
            rows.map(|row| row.map(|cell| Tone::Good.paint(cell))),
        );
        assert_eq!(plain(sheet), "A      N  B\n好好   1  short\na     22  much …\n");
    }
}
