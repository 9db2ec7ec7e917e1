//! What a run has spent, and whether it may spend more.

use jiff::{SignedDuration, Timestamp};

use super::run::Run;
use super::state::{Ending, Status};
use super::usage::Usage;
use super::worker::Worker;

#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub tokens: u64,
    pub usd: f64,
    pub time: SignedDuration,
}

impl Run {
    pub fn usage(&self) -> Usage {
        self.workers.iter().filter_map(Worker::usage).sum()
    }

    /// What a worker cost, if it reported its usage and its model has a price.
    pub fn usd_of(&self, worker: &Worker) -> Option<f64> {
        Some(self.settings.prices.get(&worker.job.route.model)?.usd(worker.usage()?))
    }

    pub fn usd(&self) -> f64 {
        self.workers.iter().filter_map(|worker| self.usd_of(worker)).fold(0.0, |sum, usd| sum + usd)
    }

    pub fn allowed_cycles(&self) -> u32 {
        self.settings.limits.max_cycles * (self.extensions + 1)
    }

    pub fn can_extend(&self) -> bool {
        self.extensions < self.settings.limits.max_extensions
    }

    /// The ending of a run whose time is up.
    pub fn spent_time(&self, now: Timestamp) -> Option<Ending> {
        let limit = self.settings.limits.run_timeout_s;
        let spent = self.elapsed - self.forgiven.time + now.duration_since(self.updated);
        let message = || format!("The time budget of {limit} s is used up (policy: limits.run_timeout_s).");
        (spent >= SignedDuration::from_secs(limit.into())).then(|| Ending::because(Status::Exhausted, message()))
    }

    /// The ending of a run whose tokens or money are used up.
    pub(super) fn spent_budget(&self) -> Option<Ending> {
        let limits = &self.settings.limits;
        let message = if limits.max_tokens > 0 && self.usage().total() - self.forgiven.tokens >= limits.max_tokens {
            format!("The budget of {} tokens is used up (policy: limits.max_tokens).", limits.max_tokens)
        } else if limits.max_usd > 0.0 && self.usd() - self.forgiven.usd >= limits.max_usd {
            format!("The budget of ${} is used up (policy: limits.max_usd).", limits.max_usd)
        } else {
            return None;
        };
        Some(Ending::because(Status::Exhausted, message))
    }
}
