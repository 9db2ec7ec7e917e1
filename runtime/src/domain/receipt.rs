//! What a run has spent, by role and model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::run::Run;
use super::usage::Usage;
use super::worker::Role;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub role: Role,
    pub model: String,
    pub effort: String,
    pub workers: usize,
    /// How many of those reported no usage.
    pub unreported: usize,
    pub tokens: Usage,
    /// `None` for a model without a price, which is not the same as free.
    pub usd: Option<f64>,
    /// An estimate: the same tokens at the price of the Sol lane's model.
    #[serde(default)]
    pub usd_at_sol: Option<f64>,
}

/// The sum of any number of lines.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Total {
    pub workers: usize,
    pub unreported: usize,
    pub tokens: Usage,
    pub usd: f64,
    /// A worker reported no usage, or its model has no price.
    pub lower_bound: bool,
    /// `None` if Sol had no price for some line.
    pub usd_at_sol: Option<f64>,
}

impl Default for Total {
    fn default() -> Self {
        Self {
            workers: 0,
            unreported: 0,
            tokens: Usage::default(),
            usd: 0.0,
            lower_bound: false,
            usd_at_sol: Some(0.0),
        }
    }
}

impl Total {
    pub fn of(lines: &[Line]) -> Self {
        let mut total = Self::default();
        lines.iter().for_each(|line| total.add(line));
        total
    }

    pub fn add(&mut self, line: &Line) {
        self.workers += line.workers;
        self.unreported += line.unreported;
        self.tokens = self.tokens + line.tokens;
        self.usd += line.usd.unwrap_or(0.0);
        self.lower_bound |= line.unreported > 0 || line.usd.is_none();
        self.usd_at_sol = self.usd_at_sol.zip(line.usd_at_sol).map(|(sum, usd)| sum + usd);
    }
}

pub fn lines(run: &Run) -> Vec<Line> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for worker in &run.workers {
        let job = &worker.job;
        groups.entry((job.role, &job.route.model, &job.route.effort)).or_default().push(worker.usage());
    }
    let lines = groups.into_iter().map(|((role, model, effort), usages)| {
        let tokens = usages.iter().flatten().copied().sum();
        let usd_at = |model| run.settings.prices.get(model).map(|price| price.usd(tokens));
        Line {
            role,
            model: model.clone(),
            effort: effort.clone(),
            workers: usages.len(),
            unreported: usages.iter().filter(|usage| usage.is_none()).count(),
            tokens,
            usd: usd_at(model),
            usd_at_sol: usd_at(&run.settings.lanes.sol.model),
        }
    });
    lines.collect()
}
