//! However a run is stopped, and whatever it was doing, nothing of it lives on.

use std::sync::Arc;

use soluna_tests::prelude::*;

use crate::answer::{self, fix};
use crate::cases::cases;

/// Until told otherwise, leaves grandchildren that ignore signals and keep writing, one in a session of its own.
const STUBBORN: &str = r#"[ -e ~/calm ] && exit
trap '' TERM INT HUP
beat='while :; do echo >> $TMPDIR/$0; sleep 0.05; done'
sh -c "$beat" near &
${1-setsid} sh -c "$beat" far &
wait"#;

#[derive(Clone, Copy, PartialEq)]
enum During {
    Worker,
    Check,
    UnsandboxedWorker,
}

#[derive(Clone, Copy)]
enum By {
    Signal(Signal),
    Command,
    McpCancellation,
    HostDeath,
}

cases! { expect_a_clean_stop:
    ctrl_c_during_a_worker: During::Worker, By::Signal(Signal::INT);
    ctrl_c_during_a_check: During::Check, By::Signal(Signal::INT);
    ctrl_c_without_a_sandbox: During::UnsandboxedWorker, By::Signal(Signal::INT);
    closed_terminal: During::Worker, By::Signal(Signal::HUP);
    sigterm: During::Check, By::Signal(Signal::TERM);
    cancel_from_another_process: During::Worker, By::Command;
    mcp_cancellation: During::Worker, By::McpCancellation;
    death_of_the_host: During::Worker, By::HostDeath;
    sigkill_during_a_worker: During::Worker, By::Signal(Signal::KILL);
    sigkill_during_a_check: During::Check, By::Signal(Signal::KILL);
    sigkill_without_a_sandbox: During::UnsandboxedWorker, By::Signal(Signal::KILL);
}

fn expect_a_clean_stop(during: During, by: By) {
    // Under nohup a child would inherit an ignored SIGHUP. It does not inherit a handler.
    signal_hook::flag::register_conditional_default(signal_hook::consts::SIGHUP, Arc::new(true.into())).unwrap();
    let lab = answer::lab();
    let check = if during == During::Check { "./stubborn.sh; grep 42 answer.txt" } else { "grep 42 answer.txt" };
    lab.project.script("stubborn.sh", STUBBORN).script("check.sh", check).commit();
    // With neither a sandbox nor a controller, nothing can follow a process into another session.
    let was_killed = matches!(by, By::Signal(Signal::KILL));
    let command = if during == During::UnsandboxedWorker && was_killed { "./stubborn.sh env" } else { "./stubborn.sh" };
    lab.model.on(Executor, [shell(command)].into_iter().chain(fix())).on(Reviewer, [review_pass()]);
    let (task, before) = (answer::task_with(json!({"mode": "cycle"})), lab.project.tree());
    let wait_for_grandchildren =
        || wait_until("both write", || ["tmp/near", "tmp/far"].iter().all(|file| lab.scratch.exists(file)));

    if let By::McpCancellation | By::HostDeath = by {
        let mut host = lab.mcp(Sandbox::FullAccess);
        let call = host.begin("run", task);
        wait_for_grandchildren();
        if let By::McpCancellation = by {
            host.cancel(call);
            wait_until("the run ends", || answer::log(&lab, "lifecycle").contains("\"ended\""));
            assert!(!host.tools().is_empty(), "the server lives on");
        }
        host.hang_up();
        lab.expect_no_processes();
    } else {
        let sandbox = if during == During::UnsandboxedWorker { "danger-full-access" } else { "workspace-write" };
        let run = lab.run_command(&task).args(["--executor-sandbox", sandbox]).start();
        wait_for_grandchildren();
        match by {
            By::Signal(signal) => run.signal(signal),
            _ => drop(lab.soluna(&["cancel"]).outcome().expect(0)),
        }
        run.wait().expect(if was_killed { 137 } else { 130 });
        lab.expect_no_processes();
        if was_killed {
            lab.soluna(&["cancel"]).outcome().expect(0);
        }
    }

    assert!(answer::log(&lab, "lifecycle").contains(r#""ended":{"status":"CANCELLED""#));
    assert_eq!(lab.project.tree(), before);
    assert!(!lab.model.roles().contains(&Reviewer));
    lab.home.write("calm", "");
    assert_eq!(lab.soluna(&["resume"]).outcome().expect(0).json()["cycles"], 1);
}

#[test]
fn a_process_that_a_worker_leaves_behind_dies_with_it() {
    let lab = answer::lab();
    lab.project.script("stubborn.sh", STUBBORN).commit();
    let leave =
        format!("text(await tools.exec_command({}) && 'left')", json!({"cmd": "./stubborn.sh", "yield_time_ms": 250}));
    let far = lab.scratch.path("tmp/far");
    let started = meanwhile(move || wait_until("it writes", || far.exists()));
    lab.model.on(Executor, [javascript(&leave), started].into_iter().chain(fix())).on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(0);

    lab.expect_no_processes();
    assert!(!lab.project.exists(".codex"));
}
