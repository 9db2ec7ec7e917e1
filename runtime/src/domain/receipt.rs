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
}

pub fn lines(run: &Run) -> Vec<Line> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for worker in &run.workers {
        let job = &worker.job;
        groups.entry((job.role, &job.route.model, &job.route.effort)).or_default().push(worker.usage());
    }
    let lines = groups.into_iter().map(|((role, model, effort), usages)| {
        let tokens = usages.iter().flatten().copied().sum();
        Line {
            role,
            model: model.clone(),
            effort: effort.clone(),
            workers: usages.len(),
            unreported: usages.iter().filter(|usage| usage.is_none()).count(),
            tokens,
            usd: run.settings.prices.get(model).map(|price| price.usd(tokens)),
        }
    });
    lines.collect()
}
