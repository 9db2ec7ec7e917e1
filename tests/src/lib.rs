//! The rig for end-to-end tests: real hosts, real binaries, and a scripted model on loopback.
//!
//! A test makes a [`Lab`], tells its [`Model`](model::Model) what each fresh worker does, runs
//! something, and asserts on the outcome, the files and the recorded requests.
//!
//! ```no_run
//! use soluna_tests::prelude::*;
//!
//! let lab = Lab::new();
//! lab.project.write("answer.txt", "41").commit();
//! lab.model
//!     .on(Executor, [write("answer.txt", "42"), done(&["answer.txt"])])
//!     .on(Reviewer, [review_pass()]);
//!
//! let outcome = lab.run(&json!({"goal": "Fix the answer", "acceptance_criteria": ["It is 42"]}));
//!
//! assert_eq!(outcome.expect(0).json()["status"], "PASS");
//! assert_eq!(lab.model.roles(), [Executor, Reviewer]);
//! ```
//!
//! | Variable | Effect |
//! |---|---|
//! | `SOLUNA_TEST_HOSTS` | Where fetched hosts are kept, in place of `target/hosts` |
//! | `SOLUNA_TEST_HOLD` | The seconds that the slow worker takes in the test of the main job |
//! | `SOLUNA_TEST_KEEP` | Leaves each lab on disk, and prints where |
//!
//! The rig panics on any failure, since a test has nothing better to do with one.

pub mod binaries;
pub mod budget;
pub mod deepseek;
pub mod dsh_web;
pub mod fault;
pub mod hosts;
pub mod http;
pub mod lab;
pub mod mcp;
pub mod model;
pub mod process;
pub mod project;
pub mod sample;

pub use lab::Lab;

/// What nearly every test needs.
pub mod prelude {
    pub use std::time::Duration;

    pub use serde_json::{Value, json};

    pub use crate::fault::{Fault, Shim};
    pub use crate::hosts;
    pub use crate::lab::{Lab, Sandbox};
    pub use crate::model::Role::{self, *};
    pub use crate::model::steps::*;
    pub use crate::model::{Gate, Request, Step};
    pub use crate::process::{Launch, Outcome, PATIENCE, Running, Signal, holds_within, wait_until};
    pub use crate::project::Project;
}
