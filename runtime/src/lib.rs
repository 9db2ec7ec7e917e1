//! Soluna's runtime: the controller that turns one task into a proven result.

pub mod cancel;
pub mod codex;
pub mod dirs;
pub mod domain;
pub mod env;
pub mod error;
pub mod policy;
pub mod process;
pub mod text;
