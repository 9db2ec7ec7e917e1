//! The receipt, the money budget and `usage`, against sums worked out by hand.

use soluna_tests::prelude::*;

use crate::answer::{self, fix, wrong_fix};
use crate::views_scenes::{assert_in_order, passing};

#[track_caller]
fn assert_usd(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 1e-9, "{value} is not {expected}");
}

/// Writes `answer`, and spends these tokens in its last reply: any earlier, they would make Codex compact.
fn writer(answer: &str, input: u64, cached: u64, output: u64) -> [Step; 4] {
    let [write, done] = wrong_fix(answer);
    [usage(0, 0, 0), write, usage(input, cached, output), done]
}

fn show(lab: &Lab, run: &Value) -> (String, Value) {
    let id = run["run_id"].as_str().unwrap();
    let json = lab.soluna(&["status", id, "--json"]).outcome().json();
    (lab.soluna(&["status", id]).outcome().stdout, json["receipt"].clone())
}

#[test]
fn a_receipt_equals_the_hand_computation() {
    let lab = answer::lab();
    lab.model
        .on(Executor, writer("43", 1_000_000, 600_000, 20_000))
        .on(Fixer, writer("44", 500_000, 100_000, 10_000))
        .on(Fixer, writer("42", 200_000, 150_000, 5_000))
        .on(Reviewer, [usage(100_000, 0, 2_000), review_pass()]);

    let result = lab.run(&answer::task()).expect(0).json();

    // Luna costs 0.10, 0.01 and 0.50 a million, and Sol 2, 0.10 and 10.
    //   executor  0.4 × 0.10 + 0.6 × 0.01 + 0.02 × 0.50 = 0.056
    //   fixer     0.4 × 0.10 + 0.1 × 0.01 + 0.01 × 0.50 = 0.046
    //   Sol fixer 0.05 × 2 + 0.15 × 0.10 + 0.005 × 10   = 0.165
    //   reviewer  0.1 × 0.10 + 0.002 × 0.50             = 0.011
    //   all at Sol's price: 0.95 × 2 + 0.85 × 0.10 + 0.037 × 10 = 2.355
    let (text, receipt) = show(&lab, &result);
    assert_usd(&result["usage"]["usd"], 0.278);
    assert_usd(&receipt["total"]["usd"], 0.278);
    assert_usd(&receipt["total"]["usd_at_sol"], 2.355);
    let table = "\
ROLE      MODEL             WORKERS      INPUT   CACHED  OUTPUT     COST
executor  gpt-6-luna max          1  1,000,000  600,000  20,000  $0.0560
fixer     gpt-6-luna max          1    500,000  100,000  10,000  $0.0460
fixer     gpt-6.2-sol high        1    200,000  150,000   5,000  $0.1650
reviewer  gpt-6-luna max          1    100,000        0   2,000  $0.0110
total                             4  1,800,000  850,000  37,000  $0.2780
";
    assert_in_order(
        &text,
        &["moved to gpt-6.2-sol", "Estimate: the same tokens at gpt-6.2-sol's price are $2.3", table, "late 2026"],
    );
    lab.soluna(&["evidence", "--section", "routes"])
        .outcome()
        .says("requested gpt-6.2-sol high (escalated) · observed unknown");
}

#[test]
fn a_killed_worker_makes_the_total_a_lower_bound() {
    let (lab, gate) = (answer::lab(), Gate::new());
    lab.policy("[prices.gpt-6-luna]\ninput = 1000\ncached = 0\noutput = 0");
    lab.model.on(Executor, wrong_fix("43")).on(Fixer, [gate.hold()]);
    let running = lab.run_command(&answer::task()).start();
    gate.wait_for(1);
    running.signal(Signal::TERM);

    // Two requests, each with 600 tokens that were not cached.
    let (text, receipt) = show(&lab, &running.wait().expect(130).json());
    assert_usd(&receipt["total"]["usd"], 1.2);
    assert_in_order(&text, &["At least $1.20", "1 worker reported no usage", "≥$1.20", "from your policy"]);
    lab.soluna(&["usage"]).outcome().says("1 run cost at least $1.20");
}

#[test]
fn a_model_without_a_price_is_never_free() {
    let lab = passing([]);
    lab.policy("lanes.luna.model = 'gpt-6.3-astra'\nlanes.luna.effort = 'low'");
    let (text, receipt) = show(&lab, &lab.run(&answer::task()).expect(0).json());
    assert_eq!((&receipt["lines"][0]["usd"], &receipt["total"]["lower_bound"]), (&Value::Null, &json!(true)));
    assert_in_order(&text, &["no price for gpt-6.3-astra", "unpriced"]);

    lab.policy("lanes.luna.model = 'gpt-6.3-astra'\nlimits.max_usd = 1");
    lab.run(&answer::task()).expect(23).says("has no price");
}

#[test]
fn the_money_budget_stops_a_run_between_workers_and_resuming_grants_it_again() {
    let lab = answer::lab();
    lab.policy("limits.max_usd = 0.05");
    lab.model.on(Executor, writer("42", 600_000, 0, 0)).on(Reviewer, [review_pass()]);

    lab.run(&answer::task()).expect(21).says("The budget of $0.05 is used up");
    assert_eq!(lab.model.roles(), [Executor]);

    lab.soluna(&["resume"]).outcome().expect(0);
    assert_eq!(lab.model.roles(), [Executor, Reviewer]);
}

#[test]
fn usage_tells_whether_an_effort_pays() {
    let lab = answer::lab();
    lab.model.on(Executor, fix()).on(Executor, wrong_fix("43")).on(Fixer, fix()).on(Reviewer, [review_pass()]);
    lab.run(&answer::task()).expect(0);
    lab.project.write("answer.txt", "41\n");
    lab.run_command(&answer::task()).args(["--reasoning-effort", "low"]).outcome().expect(0);
    let usage = |flags: &[&str]| lab.soluna(&["usage", "--json"]).args(flags).outcome().json();

    // A request costs 600 × 0.10 + 400 × 0.01 + 50 × 0.50 = 89 millionths. The runs made three and five.
    let totals = usage(&[]);
    let (max, low) = (&totals["by_executor"]["gpt-6-luna max"], &totals["by_executor"]["gpt-6-luna low"]);
    assert_eq!([&max["first_pass"], &low["first_pass"], &low["passed"], &totals["all"]["judged"]], [1, 0, 1, 2]);
    assert_usd(&max["usd"], 3.0 * 89e-6);
    assert_usd(&totals["by_model"]["gpt-6-luna low"]["usd"], 5.0 * 89e-6);
    assert_usd(&totals["by_workspace"][lab.project.root.to_str().unwrap()]["usd"], 8.0 * 89e-6);
    let days = totals["by_day"].as_object().unwrap();
    assert_eq!(days.values().map(|day| day["runs"].as_u64().unwrap()).sum::<u64>(), 2);
    assert_eq!(usage(&["--since", days.keys().next().unwrap()])["all"]["runs"], 2);
    assert_eq!(usage(&["--since", "9999-01-01"])["all"]["runs"], 0);
    assert_eq!(usage(&["--workspace", "../home"])["all"]["runs"], 0);
    assert_in_order(
        &lab.soluna(&["usage"]).outcome().stdout,
        &["WORKSPACE", "50% of 2", "low", "0% of 1", "max", "100% of 1"],
    );
}
