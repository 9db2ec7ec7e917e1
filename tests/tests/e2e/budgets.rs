//! What Soluna adds to a model's input, counted on the requests that real Codex sends.

use soluna_tests::budget::{self, tokens};
use soluna_tests::prelude::*;

#[test]
fn a_task_with_five_criteria_stays_within_every_budget() {
    let lab = Lab::new();
    let task = budget::stage_five_criteria(lab.install());
    lab.model.on(Commander, [call("mcp__soluna.run", task), say("Done.")]);

    lab.commander(Sandbox::WorkspaceWrite).outcome().expect(0);

    let [dispatch, wake] = &lab.model.requests_of(Commander)[..] else { panic!("the commander was woken") };
    let definitions = budget::definitions(dispatch);
    assert_eq!(definitions["tools"].as_array().unwrap().len(), 10);
    let count = tokens(&definitions.to_string());
    assert!(count <= budget::TOOLS, "{count} tokens: {definitions}");

    let result = wake.tool_json();
    assert_eq!(result["status"], "PASS", "{result}");
    assert_eq!(result["criteria"].as_array().unwrap().len(), 5);
    let changed = result["changed_files"].as_array().unwrap();
    assert_eq!(changed[0], "docs/reference/configuration/rate-limiting.md");
    assert_eq!(changed[changed.len() - 1], format!("and {} more", 9 - changed.len()));
    let count = tokens(wake.tool_output());
    assert!(count <= budget::RESULT, "{count} tokens: {}", wake.tool_output());

    let worker = &lab.model.requests_of(Executor)[0];
    assert!(worker.model.ends_with("luna"), "{worker:?}");
    assert!(worker.bytes <= budget::FIRST_REQUEST, "{} bytes", worker.bytes);
}
