//! A run's result for a person with five seconds: the verdict, why, what changed, the cost, and what next.

use jiff::Timestamp;

use super::dossier::Dossier;
use super::figures::plural;
use super::live::Board;
use super::sheet::Column::{Left, Right};
use super::sheet::{Line, Sheet, Tone};
use crate::domain::check::CheckStatus;
use crate::domain::outcome::{CheckOutcome, Outcome};
use crate::domain::review::{Finding, Verdict};
use crate::domain::schedule::PacketStatus;
use crate::domain::state::Status;
use crate::text;

/// The most items of any one list. The evidence has them all.
const MOST: usize = 8;
/// The most lines of a failed check's output.
const TAIL: usize = 6;

pub fn draw(sheet: &mut Sheet, dossier: &Dossier) {
    heading(sheet, dossier);
    sheet
        .gap()
        .field("Criteria", |sheet| criteria(sheet, dossier))
        .field("Findings", |sheet| findings(sheet, &dossier.outcome))
        .field("Packets", |sheet| packets(sheet, &dossier.outcome))
        .field("Checks", |sheet| checks(sheet, &dossier.outcome.checks))
        .field("Files", |sheet| files(sheet, dossier, MOST))
        .field("Notes", |sheet| {
            for note in dossier.notes() {
                sheet.item(Tone::Warn.bullet(), note);
            }
        })
        .field("Cost", |sheet| {
            sheet.line(dossier.receipt.headline());
            for remark in dossier.receipt.remarks() {
                sheet.line(Tone::Faint.paint(remark));
            }
        })
        .field("Next", |sheet| next(sheet, dossier));
}

/// The summary, with the receipt's lines and whatever is at work.
pub fn draw_in_full(sheet: &mut Sheet, dossier: &Dossier, now: Timestamp) {
    draw(sheet, dossier);
    dossier.receipt.draw(sheet.gap(), []);
    if dossier.standing.is_working() {
        Board::of(&dossier.run).draw(sheet.gap(), now, usize::MAX);
    }
}

/// The verdict, the goal, and the reason for any verdict but a PASS.
fn heading(sheet: &mut Sheet, dossier: &Dossier) {
    let verdict = dossier.standing.tone().bullet() + dossier.standing.line() + "  ";
    sheet.item(verdict, Tone::Strong.paint(text::headline(&dossier.run.task.goal, 200)));
    sheet.indented(2, |sheet| {
        sheet.line(Tone::Faint.paint(format!("{} · {}", dossier.gist(), dossier.run.id)));
        reason(sheet, &dossier.outcome);
    });
}

/// A result with no run behind it.
pub fn bare(sheet: &mut Sheet, outcome: &Outcome) {
    let tone = Tone::from(outcome.status);
    sheet.line(tone.bullet() + tone.paint(outcome.status)).indented(2, |sheet| {
        reason(sheet, outcome);
        if let Some(question) = &outcome.question {
            sheet.line(format!("Run it again with --answer and one of: {}.", text::list(&question.options, 3)));
        } else if let Some(next) = &outcome.next {
            sheet.line(Tone::Faint.paint(next));
        }
    });
}

fn reason(sheet: &mut Sheet, outcome: &Outcome) {
    for prose in outcome.error.iter().chain(outcome.question.as_ref().map(|question| &question.text)) {
        sheet.prose(prose);
    }
}

fn criteria(sheet: &mut Sheet, dossier: &Dossier) {
    let mut rulings = dossier.rulings();
    if rulings.len() > MOST {
        rulings.sort_by_key(|ruling| ruling.status == Verdict::Pass);
    }
    sheet.some(MOST, rulings, |sheet, ruling| {
        let tone = if dossier.outcome.review.is_some() { ruling.status.into() } else { Tone::Faint };
        let room = if ruling.status == Verdict::Pass { 130 } else { 400 };
        sheet.item(tone.bullet(), text::headline(&ruling.criterion, room));
        if !ruling.evidence.is_empty() {
            sheet.item("  ", Tone::Faint.paint(text::headline(&ruling.evidence, room)));
        }
    });
    if let Some(caveat) = dossier.caveat() {
        sheet.line(Tone::Faint.paint(caveat));
    }
}

fn findings(sheet: &mut Sheet, outcome: &Outcome) {
    let mut findings: Vec<_> = outcome.review.iter().flat_map(|review| &review.findings).collect();
    findings.sort_by_key(|finding| finding.severity);
    sheet.some(3, findings, |sheet, Finding { severity, location, issue }| {
        let severity = Tone::from(*severity).paint(severity) + " ";
        sheet.item(severity, text::headline(&format!("{location}: {issue}"), 300));
    });
}

fn packets(sheet: &mut Sheet, outcome: &Outcome) {
    use PacketStatus::*;
    let packets = outcome.details.iter().flat_map(|details| &details.packets);
    for status in [Done, Working, Failed, Blocked, Waiting] {
        let ids: Vec<_> = packets.clone().filter(|packet| packet.status == status).map(|packet| &packet.id).collect();
        if !ids.is_empty() {
            let names = if status == Done { String::new() } else { format!(": {}", text::list(&ids, MOST)) };
            sheet.item(Tone::from(status).bullet(), format!("{} {status}{names}", ids.len()));
        }
    }
}

/// Those that failed come first, with the end of their output.
pub(super) fn checks(sheet: &mut Sheet, checks: &[CheckOutcome]) {
    let mut checks: Vec<_> = checks.iter().collect();
    checks.sort_by_key(|check| check.status == CheckStatus::Passed);
    sheet.some(MOST / 2, checks, |sheet, check| {
        let line = Line::from(text::headline(&check.command, 200)) + "  " + Tone::Faint.paint(history(check));
        sheet.item(Tone::from(check.status).bullet(), line);
        let output = check.output.iter().filter(|_| check.required).flat_map(|output| output.lines());
        let output: Vec<_> = output.filter(|line| !line.trim().is_empty()).collect();
        for line in &output[output.len().saturating_sub(TAIL)..] {
            sheet.clip(Tone::Faint.paint(format!("  │ {line}")));
        }
    });
}

/// How a check fares now, and how it fared at first if that differs.
pub(super) fn history(check: &CheckOutcome) -> String {
    let before = check.baseline.filter(|before| *before != check.status).map(|before| format!(", {before} before"));
    let advisory = if check.required { "" } else { " (advisory)" };
    format!("{}{}{advisory}", check.status, before.unwrap_or_default()).replace('_', " ")
}

pub(super) fn files(sheet: &mut Sheet, dossier: &Dossier, most: usize) {
    let rows = dossier.changes().take(most).map(|file| {
        let lines =
            |tone: Tone, sign, count| if count > 0 { tone.paint(format!("{sign}{count}")) } else { Line::default() };
        let name = Line::from(&file.path) + "  " + Tone::Warn.paint(file.remark());
        [Tone::Faint.paint(file.change), lines(Tone::Good, '+', file.added), lines(Tone::Bad, '-', file.removed), name]
    });
    sheet.table([Left(""), Right(""), Right(""), Left("")], rows);
    match dossier.run.files.all().len() {
        0 if dossier.run.state.is_active() => sheet.line("None recorded so far"),
        0 => sheet.line("None changed"),
        count if count > most => sheet.line(Tone::Faint.paint(format!("{} in all", plural(count, "file")))),
        _ => sheet,
    };
}

fn next(sheet: &mut Sheet, dossier: &Dossier) {
    let Dossier { run, outcome, standing, .. } = dossier;

    let mut offer = |command: String, purpose: &str| {
        sheet.whole(Tone::Accent.paint(command).padded(38) + "  " + Tone::Faint.paint(purpose));
    };
    if standing.is_working() {
        return offer(format!("soluna watch {}", run.id), "follow it");
    }
    match (&outcome.question, &outcome.next) {
        (Some(question), _) if !run.undone => {
            question.options.iter().for_each(|reply| offer(format!("soluna resume {} --answer {reply}", run.id), ""));
        }
        (_, Some(next)) if next.starts_with("soluna resume") => offer(next.clone(), "go on"),
        _ => {}
    }
    if standing.status == Status::Pass {
        offer(format!("soluna report {}", run.id), "see the proof");
    } else {
        offer(format!("soluna evidence {}", run.id), "see what happened");
    }
    if !run.undone && (standing.interrupted || !run.files.changed.is_empty()) {
        offer(format!("soluna undo {}", run.id), "revert its changes");
    }
}
