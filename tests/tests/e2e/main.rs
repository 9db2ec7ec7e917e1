//! End-to-end tests, one module for each topic. They share a binary because linking is slow.

mod answer;
mod auto;
mod commander;
mod cycle;
mod dsh;
mod dsh_bundle;
mod intake;
mod native;
mod pulsar;
mod rig;
mod views;
mod views_cost;
mod views_report;
mod views_scenes;
mod views_terminal;
