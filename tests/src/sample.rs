//! A small Node project with failing tests, and workers that mend it at the second attempt.

use serde_json::Value;

use crate::lab::Lab;
use crate::model::Role::{Executor, Fixer, Reviewer};
use crate::model::Step;
use crate::model::steps::{done, review_pass, write};

/// The file that the task owns.
pub const FILE: &str = "median.mjs";
pub const BROKEN: &str = include_str!("../sample/project/median.mjs");
/// Passes one of the two tests.
pub const HALF_FIXED: &str = include_str!("../sample/fixes/half.mjs");
pub const FIXED: &str = include_str!("../sample/fixes/whole.mjs");
const TESTS: &str = include_str!("../sample/project/median.test.mjs");

pub fn task() -> Value {
    serde_json::from_str(include_str!("../sample/task.json")).unwrap()
}

/// Commits the broken project, and scripts an executor that begins with `opening` and fixes half,
/// a fixer that finishes the job, and a reviewer that passes it.
pub fn stage(lab: &Lab, opening: impl IntoIterator<Item = Step>) {
    lab.project.write(FILE, BROKEN).write("median.test.mjs", TESTS).commit();
    lab.model
        .on(Executor, opening.into_iter().chain([write(FILE, HALF_FIXED), done(&[FILE])]))
        .on(Fixer, [write(FILE, FIXED), done(&[FILE])])
        .on(Reviewer, [review_pass()]);
}
