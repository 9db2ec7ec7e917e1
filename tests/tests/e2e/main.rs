//! End-to-end tests, one module for each topic. They share a binary because linking is slow.

mod commander;
mod dsh;
mod dsh_bundle;
mod native;
mod rig;
