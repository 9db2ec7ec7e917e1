//! A cancellation that any thread can request and any number of threads can wait on.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

#[derive(Clone)]
pub struct Cancel {
    sender: Arc<Mutex<Option<Sender<Infallible>>>>,
    receiver: Receiver<Infallible>,
}

impl Default for Cancel {
    fn default() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        Self { sender: Arc::new(Mutex::new(Some(sender))), receiver }
    }
}

impl Cancel {
    pub fn request(&self) {
        self.sender.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    pub fn is_requested(&self) -> bool {
        self.wait(Duration::ZERO)
    }

    /// Waits up to `timeout`, and says whether cancellation was requested.
    pub fn wait(&self, timeout: Duration) -> bool {
        self.receiver.recv_timeout(timeout) == Err(RecvTimeoutError::Disconnected)
    }

    /// Waits until cancellation is requested.
    pub fn block(&self) {
        let Err(_closed) = self.receiver.recv();
    }

    /// A channel that closes on cancellation, for use in `select!`.
    pub(crate) fn closed(&self) -> &Receiver<Infallible> {
        &self.receiver
    }
}
