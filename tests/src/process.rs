//! Running a program to its end, or leaving it running, without ever hanging a test.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fmt, thread};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;

/// How long the rig waits for anything. Generous, because a loaded machine must not fail a test.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Waits until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(PATIENCE, condition), "gave up waiting until {what}");
}

/// Whether `condition` comes to hold before `limit` has passed.
pub fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > limit {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}

/// Ways to run a [`Command`] with its output captured.
pub trait Launch {
    /// Gives the program `bytes` as its standard input.
    fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self;

    /// Starts the program and returns at once.
    fn start(&mut self) -> Running;

    /// Runs the program to its end.
    #[track_caller]
    fn outcome(&mut self) -> Outcome {
        self.start().wait()
    }
}

impl Launch for Command {
    fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        file.rewind().unwrap();
        self.stdin(file)
    }

    #[track_caller]
    fn start(&mut self) -> Running {
        // Files, unlike pipes, neither fill up nor stay open while a stray grandchild lives.
        let stdout = tempfile::tempfile().unwrap();
        let stderr = tempfile::tempfile().unwrap();
        self.stdout(stdout.try_clone().unwrap());
        self.stderr(stderr.try_clone().unwrap());
        match self.spawn() {
            Ok(child) => Running { child, stdout, stderr },
            Err(error) => panic!("cannot start {:?}: {error}", self.get_program()),
        }
    }
}

/// A program in the background. Dropping it kills it.
pub struct Running {
    pub child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    /// Signals this process alone, not its children.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// What it has printed on standard output so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    /// What it has printed on standard error so far.
    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(self) -> Outcome {
        self.wait_longer(Duration::ZERO)
    }

    /// Waits for a program that is meant to take `extra` time.
    #[track_caller]
    pub fn wait_longer(mut self, extra: Duration) -> Outcome {
        let ended = holds_within(PATIENCE + extra, || self.has_ended());
        let (stdout, stderr) = (self.stdout(), self.stderr());
        assert!(ended, "the program never ended:\n{stdout}\n{stderr}");
        let status = self.child.wait().unwrap();
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        Outcome { code, stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len().try_into().unwrap()];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// How a program ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The exit code, or 128 plus the signal that killed it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts the exit code, showing all output if it is another.
    #[track_caller]
    pub fn expect(&self, code: i32) -> &Self {
        assert!(self.code == code, "expected exit code {code}, got {self}");
        self
    }

    /// Asserts that `text` was printed, on either stream.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(said, "expected {text:?}, got {self}");
        self
    }

    /// Standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, stdout, stderr } = self;
        write!(f, "exit code {code}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}

/// A live process that belongs to a lab.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: Pid,
    pub command_line: String,
}

/// The processes whose environment names `root`, or that work below it. Linux only.
pub(crate) fn processes_under(root: &Path) -> Vec<Process> {
    let needle = root.as_os_str().as_bytes();
    let inspect = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        let belongs = environment.windows(needle.len()).any(|part| part == needle)
            || fs::read_link(entry.path().join("cwd")).ok()?.starts_with(root);
        let arguments = fs::read(entry.path().join("cmdline")).ok()?;
        let command_line = String::from_utf8_lossy(&arguments).replace('\0', " ");
        belongs.then_some(Process { pid, command_line })
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(inspect).collect()
}
