//! Runs a child under limits, and makes sure that nothing of it outlives the call or this process.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, select};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::cancel::Cancel;
use crate::env::Env;
use crate::orphans::Custody;

/// How long a stopped child has between SIGTERM and SIGKILL, and how long its pipes may outlast it.
const GRACE: Duration = Duration::from_millis(500);

pub struct Watch<'a> {
    pub timeout: Duration,
    /// How long the child may print nothing on stdout.
    pub silence: Duration,
    pub cancel: &'a Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The exit code, or 128 plus the signal.
    Exited(i32),
    TimedOut,
    Silent,
    Cancelled,
    /// The reader of its output asked for that.
    Stopped,
}

enum Message {
    Output(Stream, Vec<u8>),
    Exited(i32),
}

/// Runs `command` with `input` on stdin. `read` gets its output, and returns whether to go on.
pub fn supervise(
    command: &mut Command,
    input: String,
    watch: &Watch<'_>,
    mut read: impl FnMut(Stream, &[u8]) -> bool,
) -> io::Result<End> {
    let _custody = Custody::begin();
    let group = Group::new()?;
    let (sender, messages) = crossbeam_channel::bounded(8);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    attend(piped.process_group(group.id().as_raw_pid()).spawn()?, input, sender);

    let deadline = Instant::now() + watch.timeout;
    let mut last_heard = Instant::now();
    let end = loop {
        let wake = deadline.min(last_heard + watch.silence);
        // Checked here as well, because a flood of output would keep the timeout below from firing.
        if Instant::now() >= wake {
            break if wake == deadline { End::TimedOut } else { End::Silent };
        }
        select! {
            recv(messages) -> message => match message.map_err(io::Error::other)? {
                Message::Exited(code) => break End::Exited(code),
                Message::Output(stream, bytes) => {
                    if stream == Stream::Stdout {
                        last_heard = Instant::now();
                    }
                    if !read(stream, &bytes) {
                        break End::Stopped;
                    }
                }
            },
            recv(watch.cancel.closed()) -> _ => break End::Cancelled,
            default(wake.saturating_duration_since(Instant::now())) => {}
        }
    };

    group.signal(Signal::TERM);
    let deadline = Instant::now() + GRACE;
    while Instant::now() < deadline
        && let Ok(message) = messages.recv_deadline(deadline)
    {
        if let Message::Output(stream, bytes) = message {
            read(stream, &bytes);
        }
    }
    Ok(end)
}

/// `env` for a program that runs outside the sandbox: without the directories on PATH, such as that of an
/// activated venv, in which a worker in `workspace` could plant another.
pub fn out_of_reach(env: &Env, workspace: &Path) -> Env {
    let is_inside = |above: &Path| above.canonicalize().is_ok_and(|real| real.starts_with(workspace));
    let is_safe = |directory: &&str| directory.starts_with('/') && !Path::new(directory).ancestors().any(is_inside);
    let safe: Vec<_> = env.get("PATH").unwrap_or_default().split(':').filter(is_safe).collect();
    let mut env = env.clone();
    env.set("PATH", safe.join(":"));
    env
}

/// What a short, trusted command printed.
pub struct Captured {
    pub end: End,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub fn capture(command: &mut Command, cancel: &Cancel) -> io::Result<Captured> {
    let timeout = Duration::from_secs(60);
    let (mut stdout, mut stderr) = (Vec::new(), HeadAndTail::default());
    let end = supervise(command, String::new(), &Watch { timeout, silence: timeout, cancel }, |stream, bytes| {
        match stream {
            Stream::Stdout => stdout.extend_from_slice(bytes),
            Stream::Stderr => stderr.push(bytes),
        }
        true
    })?;
    Ok(Captured { end, stdout, stderr: stderr.into_text() })
}

/// Feeds, reads and reaps `child` on threads of their own.
fn attend(mut child: Child, input: String, sender: Sender<Message>) {
    fn forward(pipe: Option<impl Read + Send + 'static>, stream: Stream, sender: Sender<Message>) {
        let Some(mut pipe) = pipe else { return };
        thread::spawn(move || {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(count @ 1..) = pipe.read(&mut buffer)
                && sender.send(Message::Output(stream, buffer[..count].to_vec())).is_ok()
            {}
        });
    }
    forward(child.stdout.take(), Stream::Stdout, sender.clone());
    forward(child.stderr.take(), Stream::Stderr, sender.clone());
    thread::spawn(move || {
        // A child that exits without reading its input says why itself.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let code = child.wait().ok().and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
        let _ = sender.send(Message::Exited(code.unwrap_or(-1)));
    });
}

/// A process group that dies with this value, or with this process even on SIGKILL: its leader
/// waits for a pipe that only we hold to close. Unlike the parent-death signal, this is portable
/// and reaches grandchildren.
struct Group(Child);

impl Group {
    fn new() -> io::Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", "trap '' TERM; read -r _; kill -TERM 0; sleep 0.5; kill -KILL 0"])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    fn signal(&self, signal: Signal) {
        // Fails only when the group is already gone.
        let _ = kill_process_group(self.id(), signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.0.wait();
    }
}

/// The first and last bytes of output of any length.
#[derive(Default)]
pub struct HeadAndTail {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    skipped: u64,
}

impl HeadAndTail {
    const EACH: usize = 64 * 1024;

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(Self::EACH - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(Self::EACH);
        self.tail.drain(..excess);
        self.skipped += excess as u64;
    }

    /// The text. A secret may straddle the gap, so callers redact it and then keep less than either end.
    pub fn into_text(mut self) -> String {
        if self.skipped > 0 {
            self.head.extend(format!("\n[… {} bytes skipped …]\n", self.skipped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, timeout_ms: u64, silence_ms: u64) -> (End, String) {
        let (timeout, silence) = (Duration::from_millis(timeout_ms), Duration::from_millis(silence_ms));
        let watch = Watch { timeout, silence, cancel: &Cancel::default() };
        let mut output = HeadAndTail::default();
        let end = supervise(Command::new("sh").args(["-c", script]), "input".into(), &watch, |_, bytes| {
            output.push(bytes);
            true
        });
        (end.unwrap(), output.into_text())
    }

    #[test]
    fn a_child_ends_in_one_of_the_known_ways() {
        assert_eq!(run("cat; exit 3", 60_000, 60_000), (End::Exited(3), "input".into()));
        assert_eq!(run("kill -9 $$", 60_000, 60_000).0, End::Exited(137));
        assert_eq!(run("sleep 60", 60_000, 50).0, End::Silent);
        assert_eq!(run("trap '' TERM; yes", 50, 60_000).0, End::TimedOut);
    }

    #[test]
    fn long_output_keeps_its_head_and_tail() {
        let (_, output) = run("echo first; head -c 9000000 /dev/zero; echo last", 60_000, 60_000);
        assert!(output.starts_with("first") && output.ends_with("last\n") && output.len() < 140_000);
    }
}
