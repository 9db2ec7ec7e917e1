//! Processes that left their group and then lost their parent, as Codex's sandbox helpers sometimes do.
//! Linux can hand those to us. Elsewhere this does nothing, and process groups are all there is.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, WaitOptions, getpgid, getpgrp, kill_process, waitpid};

static FAMILY: Mutex<Family> = Mutex::new(Family { adopts: false, supervised: 0 });

struct Family {
    adopts: bool,
    supervised: usize,
}

/// Makes this process the parent of its orphaned descendants. Every child of its own that is not
/// supervised must stay in its process group, or it would be taken for an orphan.
pub fn adopt() {
    #[cfg(target_os = "linux")]
    {
        let mut family = family();
        // A shell that became this process through `exec` leaves it its jobs, which are not ours to kill.
        if !family.adopts && orphans().next().is_none() {
            family.adopts = rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_ok();
        }
    }
}

/// Lasts as long as a supervised child. When the last one ends, the orphans are killed.
pub struct Custody(());

impl Custody {
    pub fn begin() -> Self {
        family().supervised += 1;
        Self(())
    }
}

impl Drop for Custody {
    fn drop(&mut self) {
        let mut family = family();
        family.supervised -= 1;
        // Killing an orphan makes orphans of its children.
        while family.adopts && family.supervised == 0 && orphans().filter(|&orphan| reap(orphan)).count() > 0 {}
    }
}

fn family() -> MutexGuard<'static, Family> {
    FAMILY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn orphans() -> impl Iterator<Item = Pid> {
    let threads = fs_err::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| fs_err::read_to_string(thread.path().join("children")).ok()).collect();
    let children: Vec<_> = lists.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect();
    children.into_iter().filter(|&child| getpgid(Some(child)).is_ok_and(|group| group != getpgrp()))
}

fn reap(orphan: Pid) -> bool {
    kill_process(orphan, Signal::KILL).and_then(|()| waitpid(Some(orphan), WaitOptions::empty())).is_ok()
}
