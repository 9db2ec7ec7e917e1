//! `cargo demo`: Soluna's main job on the real Codex, in a throwaway home, with a scripted model.

use std::time::Instant;

use clap::Parser;
use soluna_tests::prelude::*;
use soluna_tests::sample;

/// Installs Soluna into a real Codex, has it fix a small project, and uninstalls. Needs no account.
#[derive(Parser)]
#[command(name = "cargo demo", bin_name = "cargo demo")]
struct Options {
    /// Make the first worker take this long
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    hold: u32,
}

fn main() {
    let delay = Duration::from_secs(Options::parse().hold.into());
    println!("Codex, Soluna, the project and its tests are real. THE MODEL IS SCRIPTED: this shows");
    println!("how Soluna works, and nothing about how well a real model does the task.");

    heading(&format!("Install Soluna into Codex {}, in a throwaway home", hosts::CODEX));
    println!("The first run fetches Codex with npm and builds Soluna.");
    let lab = Lab::named("demo");
    let config = lab.codex_config();
    lab.install();

    heading("A project with failing tests");
    sample::stage(&lab, [hold(delay)]);
    print!("{}", sample::BROKEN);
    lab.command("node", &["--test"]).outcome().expect(1);

    heading("The commander calls `run` once, and sleeps");
    println!("Goal: {}\n", sample::task()["goal"].as_str().unwrap());
    lab.model.on(Commander, [call("mcp__soluna.run", sample::task()), say("Done.")]);
    watch(&lab, lab.commander(Sandbox::WorkspaceWrite).start(), delay);
    let requests = lab.model.requests_of(Commander);
    let result = requests.last().unwrap().tool_json();

    heading("What the commander reads");
    println!("{result:#}");
    assert_eq!(result["status"], "PASS");

    heading("The change");
    print!("{}", lab.project.git(&["diff"]));
    lab.command("node", &["--test"]).outcome().expect(0);

    heading("Uninstall");
    lab.installer(&["uninstall", "--yes"]).outcome().expect(0);
    assert_eq!(lab.home.read(".codex/config.toml"), config);
    println!("Codex's config.toml is back, byte for byte.");

    println!("\nCommander requests: {} (scripted model)", requests.len());
}

fn heading(title: &str) {
    println!("\n== {title}");
}

/// Narrates the model's requests as they arrive, until the commander ends.
fn watch(lab: &Lab, mut commander: Running, delay: Duration) {
    let started = Instant::now();
    let mut told = 0;
    let ended = holds_within(PATIENCE + delay, || {
        let ended = commander.has_ended();
        for request in lab.model.requests().iter().skip(told) {
            told += 1;
            if let Some(event) = describe(request) {
                let seconds = request.received.duration_since(started).as_secs_f64();
                println!("{seconds:6.1} s  {:<12} {event}", request.model);
            }
        }
        ended
    });
    assert!(ended, "the commander never woke");
    commander.wait().expect(0);
}

fn describe(request: &Request) -> Option<&'static str> {
    match (request.role, request.opens_conversation) {
        (Commander, true) => Some("The commander dispatches the task."),
        (Commander, false) => Some("The commander wakes."),
        (Executor, true) => Some("An executor starts. Its fix will be wrong."),
        (Fixer, true) => Some("Soluna's own run of the tests failed, so a fresh fixer gets their output."),
        (Reviewer, true) => Some("The tests pass. A fresh reviewer rules on each criterion."),
        _ => None,
    }
}
