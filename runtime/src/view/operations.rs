//! The answers of `classify`, `plan`, `verify` and `undo`, for people.

use std::collections::HashMap;

use super::figures::plural;
use super::sheet::{Line, Sheet, Tone};
use super::summary;
use crate::domain::classify::Classification;
use crate::domain::state::Status;
use crate::domain::task::{Packet, Task};
use crate::service::{Undo, Verification};
use crate::text;

/// The most paths in a list. The JSON has them all.
const MOST: usize = 40;

pub fn classification(sheet: &mut Sheet, Classification { level, reasons, .. }: &Classification) {
    sheet.item(Tone::Strong.paint(level) + "  ", level.meaning());
    for reason in reasons {
        sheet.item("    ", Tone::Faint.paint(reason));
    }
}

pub fn plan(sheet: &mut Sheet, task: &Task, Classification { level, .. }: &Classification) {
    let waves = waves(&task.packets);
    let shape = match task.packets.len() {
        0 => "One worker would do it all, so it needs no packets".into(),
        count => format!("{} in {}", plural(count, "packet"), plural(waves.len(), "wave")),
    };
    sheet.item(Tone::Strong.paint(level) + "  ", Tone::Strong.paint(shape));
    for (wave, number) in waves.iter().zip(1..) {
        sheet.gap().field(&format!("Wave {number}"), |sheet| {
            for packet in wave {
                sheet.item(Tone::Accent.paint(&packet.id) + "  ", &packet.objective);
                sheet.item("  ", Line::series(terms(packet).into_iter().map(|term| Tone::Faint.paint(term))));
            }
        });
    }
}

/// What a packet waits for, owns and must pass.
pub(super) fn terms(packet: &Packet) -> Vec<String> {
    let lists = [
        ("after", text::list(&packet.depends_on, MOST)),
        ("owns", text::list(&packet.owns, MOST)),
        ("checks", text::list(&packet.checks, MOST)),
    ];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(what, list)| format!("{what} {list}")).collect()
}

/// A valid plan's packets, grouped so that each waits only for packets of earlier groups.
pub(super) fn waves(packets: &[Packet]) -> Vec<Vec<&Packet>> {
    let mut waves = Vec::new();
    let mut rows = HashMap::new();
    let mut waiting: Vec<_> = packets.iter().collect();
    loop {
        let is_ready = |packet: &mut &Packet| packet.depends_on.iter().all(|id| rows.contains_key(id));
        let mut wave: Vec<_> = waiting.extract_if(.., is_ready).collect();
        if wave.is_empty() {
            return waves;
        }
        // Level with what it depends on, so that a drawing has few crossings.
        wave.sort_by_key(|packet| {
            (16 * packet.depends_on.iter().map(|id| rows[id]).sum::<usize>()).checked_div(packet.depends_on.len())
        });
        rows.extend(wave.iter().zip(0..).map(|(packet, row)| (&packet.id, row)));
        waves.push(wave);
    }
}

pub fn verification(sheet: &mut Sheet, verification: &Verification) {
    let Verification { status, run_id, changed_since, checks, .. } = verification;
    let (tone, verdict) = match status {
        Status::Pass => (Tone::Good, format!("The PASS of run {run_id} still holds")),
        Status::Cancelled => (Tone::Warn, format!("Cancelled before run {run_id} was verified")),
        _ => (Tone::Bad, format!("The PASS of run {run_id} no longer holds")),
    };
    sheet.item(tone.bullet(), Tone::Strong.paint(verdict));
    sheet.field("Changed", |sheet| {
        sheet.some(MOST, changed_since, |sheet, path| {
            sheet.line(path);
        });
    });
    sheet.field("Checks", |sheet| summary::checks(sheet, checks));
}

pub fn undo(sheet: &mut Sheet, Undo { run_id, dry_run, reverted, left, kept_in }: &Undo) {
    let heading = match (reverted.len(), dry_run) {
        (0, _) => format!("Run {run_id} has nothing to revert"),
        (count, true) => format!("Would revert {} of run {run_id}", plural(count, "file")),
        (count, false) => format!("Reverted {} of run {run_id}", plural(count, "file")),
    };
    sheet.line(Tone::Strong.paint(heading)).indented(2, |sheet| {
        sheet.some(MOST, reverted, |sheet, path| {
            sheet.line(path);
        });
        sheet.some(MOST, left, |sheet, (path, why)| {
            sheet.item(Tone::Warn.bullet(), format!("{path} stays: {why}"));
        });
    });
    if let Some(directory) = kept_in {
        sheet.whole(Tone::Faint.paint(format!("The replaced versions are kept in {}", directory.display())));
    }
}
