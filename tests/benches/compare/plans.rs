//! Plans of many packets: how fast they are validated, and how tightly they are scheduled.

use std::collections::HashMap;

use fastrand::Rng;
use soluna_tests::prelude::*;

use crate::Scale;
use crate::speed::through_cli;
use crate::stage::{Contender, Stage, fix, id};
use crate::system::timed_command;
use crate::table::{Row, Unit, median};
use crate::timeline::{Span, Timeline};

/// The default of `limits.max_workers`.
const SLOTS: usize = 4;
const MOST_PACKETS: usize = 500;
const MOST_STRETCH: f64 = 1.1;

pub fn graphs(scale: Scale) -> Vec<Row> {
    const PACKETS: usize = 12;
    let mut rng = Rng::with_seed(4);
    let thinking = scale.of(200) as u64..=scale.of(3000) as u64;
    let stretches = scale.samples(3, || {
        let stage = random_graph(PACKETS, &mut rng);
        let waits: Vec<_> = (0..PACKETS).map(|_| Duration::from_millis(rng.u64(thinking.clone()))).collect();
        stage.script(|part| vec![hold(waits[part]), fix(part)]);
        through_cli(&stage) / without_controller(&stage)
    });
    let measure = format!("Random graphs of {PACKETS} packets, against a controller that costs nothing");
    vec![Row::new(measure, Unit::Ratio, median(stretches)).at_most(MOST_STRETCH)]
}

pub fn most_packets(scale: Scale) -> Vec<Row> {
    let packets = scale.of(MOST_PACKETS);
    let stage = random_graph(packets, &mut Rng::with_seed(4));
    let seconds = through_cli(&stage);
    let stretch = seconds / without_controller(&stage);
    vec![
        Row::new(format!("A run of {packets} packets"), Unit::Seconds, seconds),
        Row::new("The same, against a controller that costs nothing", Unit::Ratio, stretch).at_most(MOST_STRETCH),
    ]
}

pub fn validation(scale: Scale) -> Vec<Row> {
    let (lab, count) = (Contender::lab(), scale.of(MOST_PACKETS));
    let validate = |kind: &str, globs: &[&str]| {
        // No packet depends on another, so every pair must be compared.
        let packets = Value::from_iter((0..count).map(|part| {
            let owns = Value::from_iter(globs.iter().map(|glob| glob.replace('#', &id(part))));
            json!({"id": id(part), "objective": "Change these files.", "owns": owns})
        }));
        let task =
            json!({"goal": "Change much.", "acceptance_criteria": ["It works"], "owns": ["src"], "packets": packets});
        let seconds = scale.median(3, || {
            let (seconds, plan) =
                timed_command(lab.soluna(&["plan", "--json", "--packet", "-"]).input(task.to_string()));
            assert_eq!(serde_json::from_str::<Value>(&plan).unwrap()["packets"].as_array().unwrap().len(), count);
            seconds
        });
        Row::new(format!("Validating {count} packets that own {kind}"), Unit::Seconds, seconds).at_most(1.0)
    };
    vec![
        validate("directories and files", &["src/#/**", "src/tests/#.rs"]),
        validate("wildcards", &["src/**/*_#.rs", "src/*/#/*.ts", "src/**/#-*-?.json"]),
    ]
}

/// A job without checks, in which each packet depends on up to two earlier ones.
fn random_graph(packets: usize, rng: &mut Rng) -> Stage {
    let mut stage = Stage::new(Contender::Soluna, packets);
    for (part, packet) in stage.task["packets"].as_array_mut().unwrap().iter_mut().enumerate() {
        let count = rng.usize(..=2);
        *packet = json!({
            "id": packet["id"],
            "objective": packet["objective"],
            "owns": packet["owns"],
            "depends_on": Value::from_iter(rng.choose_multiple(0..part, count).into_iter().map(id)),
        });
    }
    stage
}

/// The seconds that the latest run would have taken had each worker, preferred in the order in which they
/// really started, begun the moment that it had its dependencies and a slot.
fn without_controller(stage: &Stage) -> f64 {
    let packets = stage.task["packets"].as_array().unwrap();
    let (mut waiting, reviewers): (Vec<_>, Vec<_>) =
        Timeline::latest(&stage.lab).spans("worker").into_iter().partition(|worker| worker.packet.is_some());
    assert_eq!((waiting.len(), reviewers.len()), (packets.len(), 1));
    let dependencies: HashMap<_, _> =
        packets.iter().map(|packet| (packet["id"].as_str(), packet["depends_on"].as_array().unwrap())).collect();

    let mut ends: HashMap<String, f64> = HashMap::new();
    let mut now = 0.0;
    loop {
        let is_done = |packet: &Value| ends.get(packet.as_str().unwrap()).is_some_and(|&end| end <= now);
        let is_ready = |worker: &Span| dependencies[&worker.packet.as_deref()].iter().all(is_done);
        let running: Vec<_> = ends.values().copied().filter(|&end| end > now).collect();
        if let Some(next) = waiting.iter().position(is_ready).filter(|_| running.len() < SLOTS) {
            let Span { packet, seconds, .. } = waiting.remove(next);
            ends.insert(packet.unwrap(), now + seconds);
        } else if let Some(end) = running.into_iter().min_by(f64::total_cmp) {
            now = end;
        } else {
            return now + reviewers[0].seconds;
        }
    }
}
