//! The runs that the views are tried on, and a real terminal to see them in.

use soluna_tests::binaries;
use soluna_tests::prelude::*;

use crate::answer;

/// A project whose run ends `BLOCKED`, asking whether to keep a stray file.
pub fn stray() -> Lab {
    let lab = answer::lab();
    lab.model
        .on(Executor, [shell("echo stray > notes.md")].into_iter().chain(answer::fix()))
        .on(Reviewer, [review_pass()]);
    lab
}

/// A project whose run passes at the first attempt, after `opening`.
pub fn passing(opening: impl IntoIterator<Item = Step>) -> Lab {
    let lab = answer::lab();
    lab.model.on(Executor, opening.into_iter().chain(answer::fix())).on(Reviewer, [review_pass()]);
    lab
}

/// Three packets, of which `b` needs a repair, and a first review that fails.
pub fn packets() -> (Lab, Value) {
    let lab = Lab::new();
    lab.project.write("README", "").commit();
    let packet = |id: &str, depends_on: &[&str]| {
        let file = format!("{id}.txt");
        let good = [write(&file, "good"), done(&[&file])];
        lab.model.on_packet(Fixer, id, good.clone());
        lab.model.on_packet(Executor, id, if id == "b" { [write(&file, "bad"), done(&[&file])] } else { good });
        let checks = json!([{"argv": ["grep", "good", file]}]);
        json!({"id": id, "objective": format!("Write {file}"), "owns": [file], "depends_on": depends_on, "checks": checks})
    };
    let packets = [packet("a", &[]), packet("b", &["a"]), packet("c", &["a", "b"])];
    lab.model
        .on(Reviewer, [review_fail("c is terse")])
        .on_packet(Fixer, "task", [write("c.txt", "good\nand long"), done(&["c.txt"])])
        .on(Reviewer, [review_pass()]);
    let task =
        json!({"goal": "Write three files", "acceptance_criteria": ["All are good"], "checks": [], "packets": packets});
    (lab, task)
}

/// A shell in a tmux server of the lab's own, which ends with the lab.
pub struct Terminal<'a>(&'a Lab);

impl<'a> Terminal<'a> {
    pub fn open(lab: &'a Lab, columns: usize) -> Self {
        lab.add_program("soluna", &binaries::soluna());
        let terminal = Self(lab);
        terminal.tmux(&["new-session", "-d", "-x", &columns.to_string(), "-y", "60", "env PS1='ready> ' sh"]);
        terminal.wait_for("ready>");
        terminal
    }

    /// Starts `command` on a cleared screen. Its exit code will appear as `exit=N`.
    pub fn start(&self, command: &str) -> &Self {
        self.0.scratch.write("command", format!("trap : INT\n{command}\necho exit=$?\n"));
        self.tmux(&["send-keys", "-R", ";", "clear-history"]);
        self.enter("sh ../command")
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.tmux(&["send-keys", "-l", &format!("{line}\r")]);
        self
    }

    pub fn interrupt(&self) -> &Self {
        self.tmux(&["send-keys", "C-c"]);
        self
    }

    /// The screen, once it shows `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let mut screen = String::new();
        let shows = holds_within(PATIENCE, || {
            std::thread::sleep(Duration::from_millis(50));
            screen = self.tmux(&["capture-pane", "-p"]);
            screen.contains(text) || screen.contains("exit=")
        });
        assert!(shows && screen.contains(text), "expected {text:?} on:\n{screen}");
        screen
    }

    pub fn has_colour(&self) -> bool {
        self.tmux(&["capture-pane", "-p", "-e"]).contains('\x1b')
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.command("tmux", &["-u", "-f", "/dev/null", "-S"]);
        tmux.arg(self.0.scratch.path("tmux")).args(arguments).outcome().expect(0).stdout.clone()
    }
}

/// Asserts that `text` has each of `parts`, in that order.
#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, later)) => later,
        None => panic!("expected {part:?}, in order, in:\n{text}"),
    });
}
