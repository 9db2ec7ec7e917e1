//! When things happened in Soluna's latest run, by the events that it recorded.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use soluna_tests::prelude::*;

/// The records of a run, in order.
pub struct Timeline(Vec<Value>);

/// The life of a worker or a check.
pub struct Span {
    pub packet: Option<String>,
    start: Timestamp,
    pub seconds: f64,
}

/// The directory of the run that committed last.
pub fn latest_run(lab: &Lab) -> PathBuf {
    let runs = fs::read_dir(lab.state_dir().join("runs")).unwrap().map(|run| run.unwrap().path());
    runs.max_by_key(|run| run.join("run.json").metadata().unwrap().modified().unwrap()).unwrap()
}

impl Timeline {
    pub fn latest(lab: &Lab) -> Self {
        let files = fs::read_dir(latest_run(lab)).unwrap().map(|file| file.unwrap().path());
        let logs = files.filter(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
        let text: String = logs.map(|log| fs::read_to_string(log).unwrap()).collect();
        let mut records: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        records.sort_by_key(|record| record["seq"].as_u64());
        Self(records)
    }

    /// Each worker or check, as `kind` says, in the order in which they started.
    pub fn spans(&self, kind: &str) -> Vec<Span> {
        let ends = self.all(&format!("{kind}_ended"));
        let span = |(id, (start, event)): (usize, (Timestamp, &Value))| {
            let (end, _) = ends.iter().find(|(_, end)| end[kind] == id).expect("what started has ended");
            let packet = event["job"]["packet"].as_str().map(String::from);
            Span { packet, start, seconds: end.duration_since(start).as_secs_f64() }
        };
        self.all(&format!("{kind}_started")).into_iter().enumerate().map(span).collect()
    }

    /// The seconds in which at least one child of these kinds was running.
    pub fn busy(&self, kinds: &[&str]) -> f64 {
        let mut spans: Vec<_> = kinds.iter().flat_map(|kind| self.spans(kind)).collect();
        spans.sort_by_key(|span| span.start);
        let (mut busy, mut covered) = (0.0, 0.0_f64);
        for span in &spans {
            let start = span.start.duration_since(spans[0].start).as_secs_f64();
            let end = covered.max(start + span.seconds);
            busy += end - covered.max(start);
            covered = end;
        }
        busy
    }

    /// The seconds from `start` until the first snapshot was stored, and the number of files in it.
    pub fn survey(&self, start: Timestamp) -> (f64, usize) {
        let (at, survey) = self.all("surveyed")[0];
        (at.duration_since(start).as_secs_f64(), survey["files"].as_u64().unwrap() as usize)
    }

    /// The seconds of each later snapshot, from the event before it.
    pub fn observations(&self) -> Vec<f64> {
        let pairs = self.0.windows(2).filter(|pair| pair[1]["event"].get("observed").is_some());
        pairs.map(|pair| at(&pair[1]).duration_since(at(&pair[0])).as_secs_f64()).collect()
    }

    fn all(&self, name: &str) -> Vec<(Timestamp, &Value)> {
        self.0.iter().filter_map(|record| Some((at(record), record["event"].get(name)?))).collect()
    }
}

fn at(record: &Value) -> Timestamp {
    record["at"].as_str().unwrap().parse().unwrap()
}
