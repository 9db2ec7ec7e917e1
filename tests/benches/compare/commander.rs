//! What the models are sent: requests, tokens and bytes. The machine's speed plays no part.

use soluna_tests::prelude::*;
use soluna_tests::{binaries, budget};

use crate::Scale;
use crate::stage::{BOTH, Contender, Stage, fix, side_by_side};
use crate::table::{Row, Unit};

const RUN: &str = "mcp__soluna.run";
const PEER_TOOLS: &str = "mcp__sol_luna_orchestrator";

pub fn requests(scale: Scale) -> Vec<Row> {
    let wait = Duration::from_secs(scale.of(150) as u64);
    let counts = side_by_side(|who| {
        let stage = Stage::new(who, 1);
        stage.script(|part| vec![hold(wait), fix(part)]);
        // Each is called in the one way that Codex offers it to the model.
        let dispatch = match who {
            Contender::Peer => javascript(&format!("text(await tools.{PEER_TOOLS}__{}({}))", stage.tool(), stage.task)),
            Contender::Soluna => call(RUN, stage.task.clone()),
        };
        let requests = command(&stage.lab, [dispatch]);
        let direct = requests[0].tools().iter().any(|tool| tool.starts_with("mcp__"));
        assert_eq!(direct, who == Contender::Soluna, "{:?}", requests[0].tools());
        stage.verify(requests.last().unwrap().tool_output().split_once("Output:").unwrap().1);
        requests.len() as f64
    });
    vec![Row::pair(format!("Commander requests for a {} s task", wait.as_secs()), Unit::Count, counts).at_most(2.0)]
}

pub fn tools(_: Scale) -> Vec<Row> {
    let stages = BOTH.map(|who| Stage::new(who, 1));
    let listed = stages.each_ref().map(|stage| {
        let mut server = stage.serve();
        let definition = |tool: Value| {
            json!({"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]})
        };
        tokens(&Value::from_iter(server.tools().into_iter().map(definition))) + tokens(&server.greeting["instructions"])
    });
    let bare = tokens(&command(&Contender::lab(), [])[0].body["input"]);
    let requests = stages.each_ref().map(|stage| command(&stage.lab, []).remove(0));
    assert!(requests[0].mentions(PEER_TOOLS));
    let added = requests.each_ref().map(|request| tokens(&request.body["input"]) - bare);
    let sent = tokens(budget::definitions(&requests[1]));
    let limit = budget::TOOLS as f64;
    vec![
        Row::pair("Tokens of tool definitions and instructions, as listed", Unit::Count, listed).at_most(limit),
        Row::new("The same, as Codex sends them", Unit::Count, sent).at_most(limit),
        Row::pair("All tokens that installing adds to a commander's request", Unit::Count, added),
    ]
}

pub fn result(_: Scale) -> Vec<Row> {
    let lab = Contender::lab();
    let task = budget::stage_five_criteria(lab.install());
    let wake = command(&lab, [call(RUN, task)]).pop().unwrap();
    assert_eq!(wake.tool_json()["status"], "PASS", "{wake:?}");
    let count = budget::tokens(wake.tool_output()) as f64;
    vec![Row::new("Tokens of a PASS with five criteria", Unit::Count, count).at_most(budget::RESULT as f64)]
}

pub fn skill(_: Scale) -> Vec<Row> {
    let count = budget::tokens(&Project::at(binaries::checkout()).read("skills/soluna/SKILL.md")) as f64;
    vec![Row::new("Tokens of `SKILL.md`", Unit::Count, count).at_most(budget::SKILL as f64)]
}

pub fn worker(_: Scale) -> Vec<Row> {
    let bytes = BOTH.map(|who| {
        let stage = Stage::new(who, 1);
        stage.call(&mut stage.serve());
        stage.lab.model.requests()[0].bytes as f64
    });
    vec![Row::pair("A Luna worker's first request", Unit::Bytes, bytes).at_most(budget::FIRST_REQUEST as f64)]
}

/// Has a real Codex session take `steps`, and returns its own requests.
fn command(lab: &Lab, steps: impl IntoIterator<Item = Step>) -> Vec<Request> {
    lab.model.on(Commander, steps.into_iter().chain([say("Done.")]));
    lab.commander(Sandbox::WorkspaceWrite).outcome().expect(0);
    lab.model.requests().into_iter().filter(|request| request.packet.is_none()).collect()
}

fn tokens(json: &Value) -> f64 {
    budget::tokens(&json.to_string()) as f64
}
