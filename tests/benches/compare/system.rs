//! The machine and its processes, as Linux reports them.

use std::fs;
use std::process::{Child, Command};
use std::thread;
use std::time::Instant;

use soluna_tests::prelude::*;

/// The kernel counts CPU time for programs in hundredths of a second.
pub const TICK: f64 = 0.01;

pub fn description() -> String {
    let node = Command::new(hosts::node()).arg("--version").outcome().stdout;
    format!(
        "{} cores of {}, {:.0} GB, Linux {}, load {} at the start. Codex {}, Node {}.",
        thread::available_parallelism().unwrap(),
        field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into()),
        bytes("/proc/meminfo", "MemTotal") / 1e9,
        first_word("/proc/sys/kernel/osrelease"),
        first_word("/proc/loadavg"),
        hosts::CODEX,
        node.trim().trim_start_matches('v'),
    )
}

/// The seconds that `action` takes, and its result.
pub fn timed<T>(action: impl FnOnce() -> T) -> (f64, T) {
    let started = Instant::now();
    let result = action();
    (started.elapsed().as_secs_f64(), result)
}

/// The seconds that `command` takes to succeed, and what it printed. The rig's own wait polls, and is too coarse.
#[track_caller]
pub fn timed_command(command: &mut Command) -> (f64, String) {
    let (seconds, output) = timed(|| command.output().unwrap());
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?} failed:\n{stdout}\n{stderr}");
    (seconds, stdout)
}

/// The most bytes that `process` has had resident.
pub fn peak_memory(process: &Child) -> f64 {
    bytes(&format!("/proc/{}/status", process.id()), "VmHWM")
}

/// The CPU seconds of all threads of `process`, without its children.
pub fn cpu_time(process: &Child) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() * TICK
}

fn bytes(file: &str, name: &str) -> f64 {
    field(file, name).unwrap().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).unwrap();
    Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
}

fn first_word(file: &str) -> String {
    fs::read_to_string(file).unwrap().split_whitespace().next().unwrap().to_owned()
}
