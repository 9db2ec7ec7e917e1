//! The zero-wake cycle from the command line, to each of its endings.

use soluna_tests::prelude::*;

use crate::answer::{self, fix, wrong_fix};

#[test]
fn a_failed_check_and_a_failed_review_each_get_a_fresh_fixer() {
    let lab = answer::lab();
    lab.model
        .on(Executor, wrong_fix("43"))
        .on(Fixer, fix())
        .on(Fixer, [write("answer.txt", "42\nexplained"), done(&["answer.txt"])])
        .on(Reviewer, [review_fail("it is not explained")])
        .on(Reviewer, [review_pass()]);

    let result = lab.run(&answer::task()).expect(0).json();

    assert_eq!(lab.model.roles(), [Executor, Fixer, Reviewer, Fixer, Reviewer]);
    assert_eq!((&result["status"], &result["cycles"]), (&json!("PASS"), &json!(3)));
    assert_eq!(result["proof"], "a check went from red to green");
    assert_eq!(result["changed_files"], json!(["answer.txt"]));
    assert_eq!(result["review"]["criteria"][0]["criterion"], "It is 42");
    assert_eq!(result["usage"]["input_tokens"], 8000);
    let workers = lab.model.conversations();
    for (worker, expected) in
        workers.iter().zip(["found 41", "found 43", "-41\n+42", "it is not explained", "it is not explained"])
    {
        assert!(worker.prompt.contains(expected), "{}", worker.prompt);
    }
    assert_eq!(lab.project.git(&["status", "--porcelain", "--ignored"]).trim(), "M answer.txt");
    assert!(!lab.project.exists(".codex"));
}
