//! A run in progress: a line for each thing that has happened, and a board of what is happening now.

use jiff::{SignedDuration, Timestamp};

use super::dossier::Actor;
use super::figures::{self, clock, plural};
use super::sheet::Column::{Left, Right};
use super::sheet::{Line, Sheet, Tone};
use crate::domain::event::{Event, Purpose, Record};
use crate::domain::path::RelPath;
use crate::domain::receipt::{self, Total};
use crate::domain::run::Run;
use crate::domain::schedule::PacketStatus;
use crate::domain::task::Backend;
use crate::domain::worker::{Activity, Role, Runner, Worker};
use crate::text;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
/// The most bytes of a worker's words, and the most columns of a packet's id.
const LONGEST: usize = 240;
const LONGEST_ID: usize = 16;

/// What to say of `record`, if anything. Beside a board, what the board or the summary shows is left out.
pub fn news(run: &Run, record: &Record, has_board: bool) -> Option<Line> {
    let note = |tone: Tone, words: String| tone.bullet() + text::headline(&words, LONGEST);
    let news = match &record.event {
        Event::Classified(_) => {
            note(Tone::Faint, format!("run {} · {} mode · level {}", run.id, run.task.mode, run.level()))
        }
        Event::Resumed { .. } if run.task.backend == Backend::Exec => {
            note(Tone::Faint, format!("run {} resumed", run.id))
        }
        Event::Routed { lane, reasons } => note(Tone::Faint, format!("lane {lane}: {}", reasons.join("; "))),
        Event::Planned(packets) if !packets.is_empty() => {
            note(Tone::Faint, format!("the plan has {}", plural(packets.len(), "packet")))
        }
        Event::PlanRejected(problems) => note(Tone::Warn, format!("the plan was rejected: {problems}")),
        Event::WorkerStarted { .. } if !has_board => {
            let actor = Actor::Worker(run.workers.len() - 1);
            Tone::Faint.bullet() + name(run, actor) + format!("started on {}", actor.subject(run))
        }
        // A review is told once it has been judged.
        Event::WorkerEnded { worker, report }
            if run.workers[*worker].job.role != Role::Reviewer || report.failure.is_some() =>
        {
            ending(run, Actor::Worker(*worker), record.at)
        }
        Event::Reviewed { worker, .. } => ending(run, Actor::Worker(*worker), record.at),
        Event::CheckEnded { check, .. } => ending(run, Actor::Check(*check), record.at),
        Event::Restored(paths) if !paths.is_empty() => {
            note(Tone::Warn, format!("put back what changed outside the scope: {}", text::list(paths, 5)))
        }
        Event::Ended(ending) if !has_board => note(
            ending.status.into(),
            format!("{} · {}", ending.status, figures::cost(&Total::of(&receipt::lines(run)))),
        ),
        _ => return None,
    };
    Some(Tone::Faint.paint(format!("{:>5} ", clock(run.elapsed))) + news)
}

fn ending(run: &Run, actor: Actor, at: Timestamp) -> Line {
    let (mut fate, took) = (actor.fate(run), figures::duration(at.duration_since(started(run, actor))));
    if matches!(actor, Actor::Check(id) if run.checks[id].purpose == Purpose::Baseline) && fate.tone == Tone::Bad {
        // A check that fails before any work is done is usually why the task exists.
        fate.tone = Tone::Faint;
    }
    let word = if fate.tone == Tone::Faint { Line::from(fate.word) } else { fate.tone.paint(fate.word) };
    let detail = if matches!(actor, Actor::Check(_)) { actor.subject(run) } else { fate.detail };
    let detail = Tone::Faint.paint(text::headline(&detail, LONGEST));
    fate.tone.bullet() + name(run, actor) + Line::series([word + format!(" in {took}"), detail])
}

/// The role and the packet, in columns as wide as this run needs.
fn name(run: &Run, actor: Actor) -> Line {
    let widest = run.packets().iter().map(|packet| packet.id.0.len().min(LONGEST_ID) + 2).max();
    let packet = Tone::Accent.paint(actor.packet(run)).clipped(LONGEST_ID);
    Line::from(actor.role(run)).padded(10) + packet.padded(widest.unwrap_or(0))
}

fn started(run: &Run, actor: Actor) -> Timestamp {
    match actor {
        Actor::Worker(id) => run.workers[id].started,
        Actor::Check(id) => run.checks[id].started,
    }
}

/// What is happening now. It owns its words, so that another thread can keep its clocks running.
pub struct Board {
    rows: Vec<Row>,
    totals: Line,
    elapsed: SignedDuration,
    updated: Timestamp,
}

struct Row {
    name: Line,
    started: Timestamp,
    doing: Line,
}

impl Board {
    pub fn of(run: &Run) -> Self {
        let row = |actor: Actor| {
            let (model, doing) = match actor {
                Actor::Worker(id) => (Line::from(&run.workers[id].job.route.model), doing(run, &run.workers[id])),
                Actor::Check(_) => (Line::default(), text::headline(&actor.subject(run), LONGEST).into()),
            };
            Row { name: name(run, actor) + model.clipped(20), started: started(run, actor), doing }
        };
        let actors = run.running_workers().map(Actor::Worker).chain(run.running_checks().map(Actor::Check));
        Self { rows: actors.map(row).collect(), totals: totals(run), elapsed: run.elapsed, updated: run.updated }
    }

    /// Draws at most `height` lines.
    pub fn draw(&self, sheet: &mut Sheet, now: Timestamp, height: usize) {
        let spinner = Tone::Accent.paint(SPINNER[(now.as_millisecond() / 100).unsigned_abs() as usize % SPINNER.len()]);
        let shown = if self.rows.len() < height { self.rows.len() } else { height.saturating_sub(2) };
        let rows = self.rows[..shown].iter().map(|row| {
            let name = Line::from("      ") + spinner.clone() + " " + row.name.clone();
            [name, clock(now.duration_since(row.started)).into(), row.doing.clone()]
        });
        sheet.table([Left(""), Right(""), Left("")], rows);
        if shown < self.rows.len() {
            sheet.clip(Tone::Faint.paint(format!("        and {} more", self.rows.len() - shown)));
        }
        let elapsed = clock(self.elapsed + now.duration_since(self.updated));
        sheet.clip(Tone::Strong.paint(format!("{elapsed:>5} ")) + self.totals.clone());
    }
}

fn doing(run: &Run, worker: &Worker) -> Line {
    match &worker.activity {
        Some(Activity::Command(command)) => format!("$ {}", text::headline(command, LONGEST)).into(),
        Some(Activity::Patch(paths)) => {
            let relative =
                |path: &String| RelPath::within(&run.workspace, path).map_or(path.clone(), |path| path.to_string());
            format!("edited {}", text::list(paths.iter().map(relative), 3)).into()
        }
        None if worker.job.runner == Runner::Exec => Tone::Faint.paint("thinking"),
        None => Tone::Faint.paint("run by the host"),
    }
}

fn totals(run: &Run) -> Line {
    let state = if run.is_stopping() { Tone::Warn.paint("stopping") } else { Tone::Strong.paint(run.state) };
    let share = |what: &str, part: usize, whole: usize| (whole > 0).then(|| format!("{what} {part}/{whole}"));
    let packets = run.packet_statuses();
    let done = packets.iter().filter(|(_, status)| *status == PacketStatus::Done).count();
    let checks = run.latest_checks();
    let figures = [
        share("packets", done, packets.len()),
        share("checks", checks.values().filter(|check| check.passed()).count(), checks.len()),
        share("cycle", run.cycles().max(1) as usize, run.allowed_cycles() as usize),
        Some(format!("{} so far", figures::usd(run.usd()))),
    ];
    Line::series([state].into_iter().chain(figures.into_iter().flatten().map(Line::from)))
}
