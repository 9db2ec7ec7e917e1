//! End-to-end tests, one module for each topic. They share a binary because linking is slow.

mod answer;
mod commander;
mod cycle;
mod dsh;
mod dsh_bundle;
mod native;
mod rig;
