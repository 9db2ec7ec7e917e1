//! Ctrl-C and its kin. They end the process at once, except during work that must be wound up first.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use soluna::cancel::Cancel;

const STOPS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];

pub struct Signals {
    pub cancel: Cancel,
    are_fatal: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (cancel, are_fatal) = (Cancel::default(), Arc::new(AtomicBool::new(true)));
        for signal in STOPS {
            signal_hook::flag::register_conditional_default(signal, are_fatal.clone())?;
        }
        let (mut signals, on_signal) = (signal_hook::iterator::Signals::new(STOPS)?, cancel.clone());
        std::thread::spawn(move || signals.forever().for_each(|_| on_signal.request()));
        Ok(Self { cancel, are_fatal })
    }

    /// Does `work`, during which a signal only requests [`Self::cancel`].
    pub fn cancelling<T>(&self, work: impl FnOnce() -> T) -> T {
        self.are_fatal.store(false, SeqCst);
        let result = work();
        // Whoever has signalled once may do so again, and is still owed the result.
        self.are_fatal.store(!self.cancel.is_requested(), SeqCst);
        result
    }
}
