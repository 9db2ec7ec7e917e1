//! The rows of the report, and their verdicts.

use std::fmt;

pub const HEAD: &str = "| Name | Measure | Peer | Soluna | Target | |\n|---|---|--:|--:|--:|---|";

#[derive(Clone, Copy)]
pub enum Unit {
    Count,
    Bytes,
    Seconds,
    Ratio,
}

pub struct Row {
    measure: String,
    unit: Unit,
    peer: Option<f64>,
    soluna: f64,
    limit: Option<f64>,
}

impl Row {
    pub fn new(measure: impl Into<String>, unit: Unit, soluna: f64) -> Self {
        Self { measure: measure.into(), unit, peer: None, soluna, limit: None }
    }

    /// A row with the figures of the peer and of Soluna, in that order.
    pub fn pair(measure: impl Into<String>, unit: Unit, [peer, soluna]: [f64; 2]) -> Self {
        Self { peer: Some(peer), ..Self::new(measure, unit, soluna) }
    }

    pub fn at_most(self, limit: f64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Sets the target to the peer's figure divided by `factor`.
    pub fn better_by(self, factor: f64) -> Self {
        Self { limit: self.peer.map(|peer| peer / factor), ..self }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = self.peer.map(|peer| self.unit.show(peer)).unwrap_or_default();
        let (target, verdict) = self.limit.map_or((String::new(), ""), |limit| {
            (format!("≤ {}", self.unit.show(limit)), if self.soluna <= limit { "met" } else { "**missed**" })
        });
        write!(f, "| {} | {peer} | {} | {target} | {verdict} |", self.measure, self.unit.show(self.soluna))
    }
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Count => grouped(value as usize),
            Self::Bytes if value < 1e6 => format!("{:.1} kB", value / 1e3),
            Self::Bytes if value < 1e9 => format!("{:.1} MB", value / 1e6),
            Self::Bytes => format!("{} GB", (value / 1e8).round() / 10.0),
            Self::Seconds if value < 0.02 => format!("{:.1} ms", value * 1e3),
            Self::Seconds if value < 1.0 => format!("{:.0} ms", value * 1e3),
            Self::Seconds => format!("{value:.2} s"),
            Self::Ratio => format!("{value:.2}×"),
        }
    }
}

/// `count` with a comma between its thousands.
pub fn grouped(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
