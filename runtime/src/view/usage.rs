//! What runs have cost, and how often they passed at the first attempt.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::figures::{self, plural, rounded};
use super::sheet::Column::{Left, Right};
use super::sheet::{Line, Sheet, Tone};
use super::status::concerns;
use crate::domain::receipt::{self, Total};
use crate::domain::state::Status;
use crate::domain::worker::Role;
use crate::store::Summary;

/// The most rows of a table. The JSON has them all.
const MOST: usize = 14;
const WIDEST_NAME: usize = 28;

#[derive(Default, Serialize)]
pub struct Totals {
    pub all: Tally,
    pub by_day: BTreeMap<Date, Tally>,
    pub by_workspace: BTreeMap<String, Tally>,
    /// Whole runs, with their repairs and reviews, by the model and effort that first did the work.
    pub by_executor: BTreeMap<String, Tally>,
    /// Workers in any role, by model and effort.
    pub by_model: BTreeMap<String, Total>,
}

#[derive(Default, Serialize)]
pub struct Tally {
    pub runs: usize,
    /// Runs whose work got a verdict. One that was cancelled or cut off says nothing about its model.
    pub judged: usize,
    pub passed: usize,
    /// Runs that passed in one cycle.
    pub first_pass: usize,
    #[serde(flatten)]
    pub spend: Total,
}

impl Tally {
    fn add(&mut self, run: &Summary) {
        let has_verdict =
            matches!(run.status, Status::Pass | Status::SelfReviewed | Status::Exhausted | Status::Blocked);
        let passed = run.status == Status::Pass;
        self.runs += 1;
        self.judged += usize::from(has_verdict && run.cycles > 0);
        self.passed += usize::from(passed);
        self.first_pass += usize::from(passed && run.cycles == 1);
        run.spend.iter().for_each(|line| self.spend.add(line));
    }

    fn row(&self, name: &str) -> [Line; 6] {
        let rate = (100 * self.first_pass + self.judged / 2).checked_div(self.judged);
        let each = Total { usd: self.spend.usd / self.passed as f64, ..self.spend };
        let cells = [
            tail(name),
            self.runs.to_string(),
            rate.map_or("-".into(), |rate| format!("{rate}% of {}", self.judged)),
            rounded(self.spend.tokens.total()),
            figures::cost(&self.spend),
            if self.passed > 0 { figures::cost(&each) } else { "-".into() },
        ];
        cells.map(Line::from)
    }
}

impl Totals {
    /// Counts the runs that concern `workspace` and began on or after `since`, by the days of `zone`.
    pub fn of(runs: &[Summary], workspace: Option<&Path>, since: Option<Date>, zone: &TimeZone) -> Self {
        let route = |line: &receipt::Line| format!("{} {}", line.model, line.effort);
        let mut totals = Self::default();
        for run in runs.iter().filter(|run| concerns(run, workspace)) {
            let day = zone.to_datetime(run.started).date();
            if since.is_some_and(|since| day < since) {
                continue;
            }
            totals.all.add(run);
            totals.by_day.entry(day).or_default().add(run);
            totals.by_workspace.entry(run.workspace.display().to_string()).or_default().add(run);
            if let Some(executor) = run.spend.iter().find(|line| line.role == Role::Executor) {
                totals.by_executor.entry(route(executor)).or_default().add(run);
            }
            run.spend.iter().for_each(|line| totals.by_model.entry(route(line)).or_default().add(line));
        }
        totals
    }

    pub fn draw(&self, sheet: &mut Sheet) {
        let Tally { runs, spend, .. } = self.all;
        if runs == 0 {
            sheet.line("No runs to count.");
            return;
        }
        let bound = if spend.lower_bound { "at least " } else { "" };
        sheet.line(Tone::Strong.paint(format!("{} cost {bound}{}", plural(runs, "run"), figures::usd(spend.usd))));
        if let Some(usd) = spend.usd_at_sol {
            sheet.line(
                Tone::Faint.paint(format!("Estimate: the same tokens at Sol's price are {}.", figures::usd(usd))),
            );
        }
        let days = self.by_day.iter().rev().map(|(day, tally)| (day.to_string(), tally));
        tallies(sheet, "DAY", days.collect());
        tallies(sheet, "WORKSPACE", dearest_first(&self.by_workspace));
        tallies(sheet, "RUNS BY EXECUTOR", dearest_first(&self.by_executor));
        let models = self.by_model.iter().map(|(name, total)| {
            let tokens = total.tokens;
            let [input, cached, output] =
                [tokens.input_tokens, tokens.cached_input_tokens, tokens.output_tokens].map(rounded);
            [tail(name), total.workers.to_string(), input, cached, output, figures::cost(total)].map(Line::from)
        });
        let columns =
            [Left("MODEL"), Right("WORKERS"), Right("INPUT"), Right("CACHED"), Right("OUTPUT"), Right("COST")];
        sheet.gap().table(columns, models);
        if spend.lower_bound {
            sheet.gap().line(
                Tone::Faint.paint("≥ marks a lower bound: a worker reported no usage, or its model has no price."),
            );
        }
    }
}

fn tallies(sheet: &mut Sheet, heading: &'static str, rows: Vec<(String, &Tally)>) {
    let columns =
        [Left(heading), Right("RUNS"), Right("FIRST PASS"), Right("TOKENS"), Right("COST"), Right("PER PASS")];
    sheet.gap().table(columns, rows.iter().take(MOST).map(|(name, tally)| tally.row(name)));
    if rows.len() > MOST {
        sheet.line(Tone::Faint.paint(format!("and {} more, which --json shows", rows.len() - MOST)));
    }
}

fn dearest_first(tallies: &BTreeMap<String, Tally>) -> Vec<(String, &Tally)> {
    let mut rows: Vec<_> = tallies.iter().map(|(name, tally)| (name.clone(), tally)).collect();
    rows.sort_by(|(_, a), (_, b)| b.spend.usd.total_cmp(&a.spend.usd));
    rows
}

/// The end of a name, which is what tells two paths apart, in a column of one width for every table.
fn tail(name: &str) -> String {
    let end = &name[name.ceil_char_boundary(name.len().saturating_sub(WIDEST_NAME - 1))..];
    let shown = if end == name { name.into() } else { format!("…{}", &end[end.find('/').unwrap_or(0)..]) };
    format!("{shown:WIDEST_NAME$}")
}
