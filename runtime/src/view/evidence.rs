//! A run's evidence: as text, in pages that fit a host's limit on a tool's result, or as JSON.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantArray;

use super::dossier::{Actor, Dossier, Step};
use super::sheet::{self, Line, Sheet, Tone};
use super::{figures, operations, summary};
use crate::domain::pulsar::scorecard::Scorecard;
use crate::domain::review::Finding;
use crate::domain::run::{CheckRun, ReviewRun};
use crate::domain::worker::{Reported, Runner, Worker};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::store::{Store, Summary};
use crate::text;

/// Hosts cut a result at 40,000 bytes. This leaves room for the heading, and is counted as escaped for JSON.
const PAGE: usize = 32_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum, strum::Display, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Section {
    Routes,
    Checks,
    Reviews,
    Files,
    Diff,
}

/// One page for a commander.
pub fn page(service: &Service, run: Option<&str>, section: Option<Section>, page: usize) -> Result<String> {
    Ok(sheet::plain(text(&Dossier::open(&service.store, &service.find(run)?)?, section, Some(page), None)?))
}

/// One section or all of them, in colour: a page, or else the whole. Each page begins with the verdict.
pub fn text(dossier: &Dossier, only: Option<Section>, page: Option<usize>, width: Option<usize>) -> Result<String> {
    let mut body = Sheet::new(width);
    if only.is_none() {
        task(&mut body, dossier);
    }
    for section in chosen(only) {
        body.gap().line(Tone::Strong.paint(format!("== {section}")));
        section.draw(&mut body, dossier);
    }
    let body = body.to_string();
    let pages = if page.is_some() { paginate(&body) } else { vec![body] };
    let (number, count) = (page.unwrap_or(1), pages.len());
    let body =
        pages.get(number.wrapping_sub(1)).ok_or_else(|| Error::invalid("page", format!("expected 1 to {count}")))?;

    let (mut head, mut foot) = (Sheet::new(width), Sheet::new(width));
    let place = if count > 1 { format!("page {number} of {count}") } else { String::new() };
    head.line(Line::series([
        dossier.standing.line(),
        dossier.gist().into(),
        Line::from(&dossier.run.id),
        place.into(),
    ]));
    if number < count {
        foot.line(Tone::Faint.paint(format!("[continued on page {}]", number + 1)));
    }
    Ok(format!("{head}\n{body}{foot}"))
}

pub fn json(dossier: &Dossier, only: Option<Section>) -> Value {
    let Dossier { run, standing, outcome, .. } = dossier;
    let mut json = json!(standing);
    for (key, value) in [("run_id", json!(run.id)), ("proof", json!(outcome.proof)), ("tree_digest", json!(run.tree))] {
        json[key] = value;
    }
    if only.is_none() {
        json["task"] = json!(run.task);
    }
    for section in chosen(only) {
        json[section.to_string()] = section.json(dossier);
    }
    json
}

/// The run as a line of a benchmark's scorecard, numbered among the trials of its card in its workspace.
pub fn scorecard(store: &Store, id: &str) -> Result<Scorecard> {
    let run = store.read(id)?;
    let own = Summary::of(&run);
    let is_earlier_trial = |other: &&Summary| {
        (other.card, &other.workspace, other.plan_only) == (own.card, &own.workspace, false)
            && other.started < own.started
    };
    Ok(Scorecard::of(&run, store.summaries()?.iter().filter(is_earlier_trial).count() + 1))
}

fn chosen(only: Option<Section>) -> impl Iterator<Item = Section> {
    Section::VARIANTS.iter().copied().filter(move |section| only.is_none_or(|only| only == *section))
}

impl Section {
    fn draw(self, sheet: &mut Sheet, dossier: &Dossier) {
        let run = &dossier.run;
        match self {
            Self::Routes => routes(sheet, dossier),
            Self::Checks if !run.checks.is_empty() => {
                checks(dossier).for_each(|(step, run)| check(sheet, dossier, step, run))
            }
            Self::Reviews if !run.reviews.is_empty() => run.reviews.iter().for_each(|run| review(sheet, dossier, run)),
            Self::Files => files(sheet, dossier),
            Self::Diff if !run.files.all().is_empty() => diff(sheet, dossier),
            _ => {
                sheet.line("None");
            }
        }
    }

    fn json(self, dossier: &Dossier) -> Value {
        let run = &dossier.run;
        match self {
            Self::Routes => json!({
                "classification": run.classification,
                "lane": run.lane.as_ref().map(|(lane, reasons)| json!({"lane": lane, "reasons": reasons})),
                "packets": run.packets(),
                "workers": workers(dossier).map(|(step, worker)| json!({
                    "role": worker.job.role,
                    "packet": worker.job.packet,
                    "requested": worker.job.route,
                    "observed": worker.report.as_ref().and_then(|report| report.observed.as_ref()),
                    "escalated": worker.job.escalated,
                    "runner": worker.job.runner,
                    "sandbox": worker.job.access,
                    "seconds": dossier.took(step).as_secs_f64(),
                    "claim": worker.claim,
                    "failure": worker.failure(),
                    "tokens": worker.usage(),
                    "usd": run.usd_of(worker),
                })).collect::<Value>(),
                "receipt": dossier.receipt,
            }),
            Self::Checks => checks(dossier)
                .map(|(step, CheckRun { check, purpose, tree, result, .. })| {
                    json!({
                        "check": check,
                        "purpose": purpose,
                        "tree_digest": tree,
                        "seconds": dossier.took(step).as_secs_f64(),
                        "result": result,
                    })
                })
                .collect(),
            Self::Reviews => run
                .reviews
                .iter()
                .map(|run| json!({"cycle": run.cycle, "worker": run.worker, "review": run.review}))
                .collect(),
            Self::Files => json!({
                "changed": run.files.changed.keys().collect::<Vec<_>>(),
                "out_of_scope": run.files.strays.keys().collect::<Vec<_>>(),
                "by_products": run.files.by_products.keys().collect::<Vec<_>>(),
                "edited_by_user": run.files.users,
                "weakened_tests": run.inspection.weakened,
                "dependencies": run.inspection.dependencies,
                "restored": dossier.restored,
                "directory": dossier.directory.display().to_string(),
            }),
            Self::Diff => dossier.changes().map(|file| json!(file)).collect(),
        }
    }
}

fn workers(dossier: &Dossier) -> impl Iterator<Item = (&Step, &Worker)> {
    dossier.steps.iter().filter(|step| matches!(step.actor, Actor::Worker(_))).zip(&dossier.run.workers)
}

fn checks(dossier: &Dossier) -> impl Iterator<Item = (&Step, &CheckRun)> {
    dossier.steps.iter().filter(|step| matches!(step.actor, Actor::Check(_))).zip(&dossier.run.checks)
}

fn list<T: ToString>(sheet: &mut Sheet, label: &str, items: impl IntoIterator<Item = T>) {
    sheet.field(label, |sheet| {
        for item in items {
            sheet.prose(&item.to_string());
        }
    });
}

fn task(sheet: &mut Sheet, Dossier { run, outcome, .. }: &Dossier) {
    list(sheet, "Reason", &outcome.error);
    list(sheet, "Question", outcome.question.iter().map(|question| &question.text));
    list(sheet, "Goal", [&run.task.goal]);
    list(
        sheet,
        "Criteria",
        run.task.acceptance_criteria.iter().zip(1..).map(|(line, number)| format!("{number}. {line}")),
    );
    list(sheet, "Rules", &run.task.constraints);
    list(sheet, "Owns", run.task.owned());
    list(sheet, "Protects", &run.task.protect);
    list(sheet, "Tree", run.survey.iter().map(|_| run.tree));
    list(sheet, "HEAD", &run.head);
}

fn routes(sheet: &mut Sheet, dossier: &Dossier) {
    let run = &dossier.run;
    let reasons = run.classification.iter().map(|level| format!("{}: {}", level.level, level.reasons.join("; ")));
    list(sheet, "Mode", [run.task.mode]);
    list(sheet, "Level", reasons);
    list(sheet, "Lane", run.lane.iter().map(|(lane, reasons)| format!("{lane}: {}", reasons.join("; "))));
    let packets = run.packets().iter().zip(run.packet_statuses());
    list(
        sheet,
        "Packets",
        packets.map(|(packet, (id, status))| format!("{id} ({status}): {}", operations::terms(packet).join("; "))),
    );
    sheet.gap();
    for (step, worker) in workers(dossier) {
        let or_unknown = |fact: &Option<String>| fact.clone().unwrap_or("unknown".into());
        let observed = match worker.report.as_ref().and_then(|report| report.observed.as_ref()) {
            Some(Reported { model, effort }) => format!("observed {} {}", or_unknown(model), or_unknown(effort)),
            None => "observed unknown".into(),
        };
        let runner = match worker.job.runner {
            Runner::Exec => "",
            Runner::Host => "run by the host",
            Runner::Commander => "the commander itself",
        };
        let route = [format!("requested {}", step.actor.subject(run)), observed, runner.into()];
        headline(sheet, dossier, step, route.map(Line::from));
    }
    dossier.receipt.draw(sheet.gap(), dossier.receipt.remarks());
}

/// Who took a step, on what, and how it ended.
fn headline(sheet: &mut Sheet, dossier: &Dossier, step: &Step, facts: impl IntoIterator<Item = Line>) {
    let (run, fate) = (&dossier.run, step.actor.fate(&dossier.run));
    let name = format!("{} {}", step.actor.role(run), step.actor.packet(run));
    let ending = fate.tone.paint(fate.word) + format!(" in {}", figures::duration(dossier.took(step)));
    sheet.item(fate.tone.bullet(), Line::series([Line::from(name.trim_end()), ending].into_iter().chain(facts)));
    if !fate.detail.is_empty() {
        sheet.item("  ", Tone::Faint.paint(text::headline(&fate.detail, 600)));
    }
}

fn check(sheet: &mut Sheet, dossier: &Dossier, step: &Step, CheckRun { check, result, .. }: &CheckRun) {
    let code = result.as_ref().and_then(|result| result.exit_code).map(|code| format!("exit code {code}"));
    let advisory = if check.required { "" } else { "advisory" };
    headline(sheet, dossier, step, [Line::from(check), code.unwrap_or_default().into(), advisory.into()]);
    for line in result.iter().flat_map(|result| result.output.lines()) {
        sheet.verbatim(Tone::Faint, &format!("  │ {line}"));
    }
}

fn review(sheet: &mut Sheet, Dossier { run, .. }: &Dossier, ReviewRun { worker, cycle, review, .. }: &ReviewRun) {
    let verdict = Tone::from(review.verdict).paint(review.verdict.word(run.task.mode));
    sheet.line(Line::series([format!("Cycle {cycle}").into(), verdict, Actor::Worker(*worker).subject(run).into()]));
    sheet.indented(2, |sheet| {
        if let Some(reason) = &review.downgraded {
            sheet.item(Tone::Warn.bullet(), format!("This review does not count: {reason}."));
        }
        for ruling in &review.criteria {
            sheet.item(Tone::from(ruling.status).paint(ruling.status) + " ", &ruling.criterion).indented(2, |sheet| {
                sheet.prose(&ruling.evidence);
            });
        }
        for Finding { severity, location, issue } in &review.findings {
            sheet.item(Tone::from(*severity).paint(severity) + " ", format!("{location}: {issue}"));
        }
        if !review.required_correction.is_empty() {
            sheet.line(format!("Correction: {}", review.required_correction));
        }
    });
    sheet.gap();
}

fn files(sheet: &mut Sheet, dossier: &Dossier) {
    let Dossier { run, directory, .. } = dossier;
    summary::files(sheet, dossier, usize::MAX);
    let restored = dossier.restored.iter().map(|file| match &file.copy {
        Some(copy) => format!("{} (the replaced version is kept at {})", file.path, copy.under(directory).display()),
        None => file.path.to_string(),
    });
    fn names<T: ToString>(paths: impl IntoIterator<Item = T>) -> Vec<String> {
        paths.into_iter().map(|path| path.to_string()).collect()
    }
    for (heading, lines) in [
        ("Changed outside the scope, and put back", names(restored)),
        ("Tests or configuration that lost lines or gained skips", names(&run.inspection.weakened)),
        ("Installed dependencies that changed", names(&run.inspection.dependencies)),
        ("Edited by you during the run", names(&run.files.users)),
        ("By-products, which the proof leaves out", names(run.files.by_products.keys())),
    ] {
        if !lines.is_empty() {
            lines.iter().fold(sheet.gap().line(format!("{heading}:")), |sheet, line| sheet.whole(format!("  {line}")));
        }
    }
}

fn diff(sheet: &mut Sheet, dossier: &Dossier) {
    for file in dossier.changes() {
        for (sign, side, absent_if) in [("---", "a", "added"), ("+++", "b", "deleted")] {
            let name = if file.change == absent_if { "/dev/null".into() } else { format!("{side}/{}", file.path) };
            sheet.verbatim(Tone::Strong, &format!("{sign} {name}"));
        }
        for (tone, line) in file.lines() {
            sheet.verbatim(tone, line);
        }
    }
}

/// Breaks between lines. Only a line that no page could hold is split, and it loses its colours.
fn paginate(painted: &str) -> Vec<String> {
    let (mut pages, mut room) = (vec![String::new()], PAGE);
    let mut add = |piece: &str, bare: &str| {
        let size = json!(bare).to_string().len();
        if size > room {
            pages.push(String::new());
            room = PAGE;
        }
        room -= size;
        pages.last_mut().expect("there is a first page").extend([piece, "\n"]);
    };
    for line in painted.lines() {
        let bare = sheet::plain(line);
        let mut rest = bare.as_str();
        // Escaping for JSON at most doubles printable text.
        while rest.len() > PAGE / 4 {
            let (piece, later) = rest.split_at(rest.floor_char_boundary(PAGE / 4));
            add(piece, piece);
            rest = later;
        }
        add(if rest.len() == bare.len() { line } else { rest }, rest);
    }
    pages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_fit_and_lose_nothing() {
        let text = format!("{}{}\n{}\nend\n", "\"\t\"\n".repeat(20_000), "好".repeat(50_000), "\\".repeat(50_000));
        let pages = paginate(&text);
        assert!(pages.iter().all(|page| json!(page).to_string().len() <= PAGE + 2));
        assert_eq!(pages.concat().replace('\n', ""), text.replace('\n', ""));
    }
}
