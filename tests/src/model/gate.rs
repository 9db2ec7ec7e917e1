//! A meeting point between a test and a scripted conversation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::steps::{Step, meanwhile};
use crate::process::{PATIENCE, holds_within, wait_until};

/// Keeps workers waiting on the model while the test does something to them.
#[derive(Clone, Default)]
pub struct Gate {
    arrivals: Arc<AtomicUsize>,
    open: Arc<AtomicBool>,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    /// The step that waits until the gate is open.
    pub fn hold(&self) -> Step {
        let gate = self.clone();
        meanwhile(move || {
            gate.arrivals.fetch_add(1, SeqCst);
            // Many tests kill the worker and never open the gate.
            holds_within(PATIENCE, || gate.open.load(SeqCst));
        })
    }

    /// Waits until `count` conversations have reached the gate.
    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        wait_until("the gate is reached", || self.arrivals.load(SeqCst) >= count);
    }

    /// Lets everyone through, now and later.
    pub fn open(&self) {
        self.open.store(true, SeqCst);
    }
}
