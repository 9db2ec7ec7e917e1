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
        let stops: Vec<_> = STOPS.into_iter().filter(|&signal| signal != SIGHUP || !is_under_nohup()).collect();
        for &signal in &stops {
            signal_hook::flag::register_conditional_default(signal, are_fatal.clone())?;
        }
        let (mut signals, on_signal) = (signal_hook::iterator::Signals::new(stops)?, cancel.clone());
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

/// Whether hang-ups were ignored when the process began. Only Linux can tell without unsafe code.
fn is_under_nohup() -> bool {
    let status = fs_err::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}
