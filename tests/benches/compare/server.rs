//! The MCP server's own footprint: at its start, while it waits, and under a flood of output.

use std::thread;

use soluna_tests::mcp::McpClient;
use soluna_tests::prelude::*;

use crate::Scale;
use crate::stage::{BOTH, Contender, Stage, fix, side_by_side};
use crate::system::{TICK, cpu_time, peak_memory, timed};
use crate::table::{Row, Unit, median};

/// The growth that still counts as flat: a hundredth of the usual flood.
const FLAT: f64 = 10e6;

pub fn start(scale: Scale) -> Vec<Row> {
    let samples = BOTH.map(|who| {
        let stage = Stage::new(who, 1);
        scale.samples(11, || {
            let mut command = stage.server_command();
            let (seconds, (tools, server)) = timed(|| {
                let mut server = McpClient::start(&mut command, Sandbox::WorkspaceWrite);
                (server.tools(), server)
            });
            assert!(tools.iter().any(|tool| tool["name"] == stage.tool()));
            [seconds, peak_memory(&server.server), (stage.lab.processes().len() - 1) as f64]
        })
    });
    let column = |index: usize| samples.each_ref().map(|samples| median(samples.iter().map(|sample| sample[index])));
    vec![
        Row::pair("MCP server: start to tool list", Unit::Seconds, column(0)).better_by(20.0),
        Row::pair("MCP server: memory", Unit::Bytes, column(1)).better_by(5.0),
        Row::pair("MCP server: child processes", Unit::Count, column(2)).at_most(0.0),
    ]
}

pub fn idle(scale: Scale) -> Vec<Row> {
    let wait = Duration::from_secs(scale.of(10) as u64);
    let seconds = side_by_side(|who| {
        let (stage, gate) = (Stage::new(who, 1), Gate::new());
        stage.script(|part| vec![gate.hold(), fix(part)]);
        let mut server = stage.serve();
        let call = server.begin(stage.tool(), stage.task.clone());
        gate.wait_for(1);
        let before = cpu_time(&server.server);
        thread::sleep(wait);
        let used = cpu_time(&server.server) - before;
        gate.open();
        stage.verify(&server.finish(call));
        (used / TICK).round() * TICK
    });
    let measure = format!("CPU time while waiting {} s on a worker", wait.as_secs());
    vec![Row::pair(measure, Unit::Seconds, seconds).at_most(TICK)]
}

pub fn flood(scale: Scale) -> Vec<Row> {
    growth_under(scale.of(1_000_000_000))
}

pub fn deluge(scale: Scale) -> Vec<Row> {
    growth_under(scale.of(10_000_000_000))
}

fn growth_under(bytes: usize) -> Vec<Row> {
    let growth = |source: &str, make_loud: &dyn Fn(&mut Stage)| {
        let mut stage = Stage::new(Contender::Soluna, 1);
        let quiet = peak_memory(&stage.warm_server().server);
        make_loud(&mut stage);
        let loud = peak_memory(&stage.warm_server().server);
        assert!(stage.lab.project.exists("poured") || stage.lab.scratch.exists("poured"), "the flood was cut short");
        let measure = format!("More memory under {} of output from each {source}", Unit::Bytes.show(bytes as f64));
        Row::new(measure, Unit::Bytes, (loud - quiet).max(0.0)).at_most(FLAT)
    };
    let event =
        json!({"type": "item.completed", "item": {"id": "item", "type": "reasoning", "text": "Hmm. ".repeat(200)}});
    let lines = bytes.div_ceil(event.to_string().len());
    let pour =
        |proof: &Project| format!("yes '{event}' | head -n {lines} && touch '{}'", proof.path("poured").display());
    vec![
        growth("check", &|stage| {
            let project = &stage.lab.project;
            project.write(".gitignore", "poured\n").script("loud.sh", &pour(project)).commit();
            stage.task["checks"].as_array_mut().unwrap().push(json!({"argv": ["./loud.sh"]}));
        }),
        // Codex shortens the output of a worker's commands, so a script pours events in front of the real one.
        growth("worker", &|stage| {
            let (pour, codex) = (pour(&stage.lab.scratch), hosts::native_codex(hosts::CODEX));
            stage.lab.fake_program("codex", &format!("[ \"$1\" = exec ] && {pour}\nexec '{}' \"$@\"", codex.display()));
        }),
    ]
}
