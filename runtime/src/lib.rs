//! Soluna's runtime: the controller that turns one task into a proven result.

pub mod caller;
pub mod cancel;
pub mod codex;
pub mod controller;
pub mod dirs;
pub mod domain;
pub mod env;
pub mod error;
pub mod mcp;
mod orphans;
pub mod policy;
pub mod process;
pub mod service;
pub mod setup;
pub mod store;
pub mod text;
pub mod tools;
pub mod view;
pub mod workspace;
