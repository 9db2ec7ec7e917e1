//! Workers and checks as bars. A packet's steps share a row; every other step has its own.

use std::collections::HashMap;

use crate::view::dossier::{Actor, Dossier};
use crate::view::figures;
use crate::view::sheet::Tone;

pub struct Timeline {
    pub rows: Vec<Row>,
    /// The times at the start, the middle and the end.
    pub axis: [String; 3],
}

pub struct Row {
    pub name: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    /// In percent of the run's time.
    pub left: f64,
    pub width: f64,
    /// A worker's role, or how a check ended.
    pub class: String,
    pub title: String,
}

impl Timeline {
    pub fn of(dossier: &Dossier) -> Self {
        let run = &dossier.run;
        let percent = |time: jiff::SignedDuration| 100.0 * time.as_secs_f64() / run.elapsed.as_secs_f64().max(0.001);
        let (mut rows, mut of_packet) = (Vec::new(), HashMap::new());
        for step in &dossier.steps {
            let (role, packet, fate) = (step.actor.role(run), step.actor.packet(run), step.actor.fate(run));
            let took = dossier.took(step);
            let bar = Bar {
                left: percent(step.from),
                width: percent(took),
                class: match step.actor {
                    Actor::Worker(_) if !matches!(fate.tone, Tone::Bad | Tone::Warn) => role.clone(),
                    _ => fate.tone.to_string(),
                },
                title: format!("{role}: {} · {} in {}", step.actor.subject(run), fate.word, figures::duration(took)),
            };
            // A long series of checks is one stage, and takes one row.
            let follows_its_like = rows.last().is_some_and(|row: &Row| row.name == role);
            let row = match step.actor {
                _ if !packet.is_empty() => *of_packet.entry(packet).or_insert(rows.len()),
                Actor::Check(_) if follows_its_like => rows.len() - 1,
                _ => rows.len(),
            };
            if row == rows.len() {
                rows.push(Row { name: if packet.is_empty() { role } else { packet.into() }, bars: Vec::new() });
            }
            rows[row].bars.push(bar);
        }
        Self { rows, axis: ["0".into(), figures::duration(run.elapsed / 2), figures::duration(run.elapsed)] }
    }
}
