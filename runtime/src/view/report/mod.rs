//! A run as a document: one HTML file that needs nothing else, or a pull request's description.

mod graph;
mod markdown;
mod timeline;

use askama::Template;

use self::graph::Drawing;
pub use self::markdown::markdown;
use self::timeline::Timeline;
use super::dossier::{Actor, Dossier, FileChange};
use super::sheet::Tone;
use super::{figures, operations, status, summary};
use crate::domain::check::CheckStatus;
use crate::domain::outcome::CheckOutcome;
use crate::domain::review::Ruling;
use crate::domain::run::ReviewRun;
use crate::text;

/// Browsers slow down on more lines than these. The evidence has them all.
const MOST_LINES: usize = 20_000;
const MOST_LINES_OF_A_FILE: usize = 2000;
/// A list with more items, or a diff with more lines, starts folded.
const MOST_UNFOLDED: usize = 6;
const LONGEST_UNFOLDED: usize = 300;

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page<'a> {
    dossier: &'a Dossier,
    timeline: Timeline,
    graph: Option<Drawing<'a>>,
    /// Each with the number of its lines to show.
    files: Vec<(FileChange, usize)>,
}

pub fn html(dossier: &Dossier) -> String {
    let mut room = MOST_LINES;
    let files = dossier.changes().map(|file| {
        let shown = file.lines().count().min(MOST_LINES_OF_A_FILE).min(room);
        room -= shown;
        (file, shown)
    });
    let page =
        Page { dossier, timeline: Timeline::of(dossier), graph: Drawing::of(&dossier.run), files: files.collect() };
    text::printable(&format!("{page}\n"))
}

impl Page<'_> {
    fn is_unfolded(&self) -> bool {
        self.files.len() <= MOST_UNFOLDED
            && self.files.iter().map(|(_, shown)| shown).sum::<usize>() <= LONGEST_UNFOLDED
    }

    fn failed_checks(&self) -> usize {
        self.dossier.outcome.checks.iter().filter(|check| check.status != CheckStatus::Passed).count()
    }

    fn tone_of(&self, ruling: &Ruling) -> Tone {
        if self.dossier.outcome.review.is_some() { ruling.status.into() } else { Tone::Faint }
    }

    fn output_of(&self, outcome: &CheckOutcome) -> &str {
        let runs = self.dossier.run.checks.iter().rev().filter(|run| run.check.to_string() == outcome.command);
        let mut results = runs.filter_map(|run| run.result.as_ref());
        results.find(|result| result.status == outcome.status).map_or("", |result| result.output.trim_end())
    }
}

/// For templates, whose values come by reference.
fn tone<T: Copy + Into<Tone>>(value: &T) -> Tone {
    (*value).into()
}
