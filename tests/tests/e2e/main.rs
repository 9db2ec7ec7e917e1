//! End-to-end tests, one module for each topic. They share a binary because linking is slow.

mod answer;
mod authority;
mod auto;
mod battery;
mod budgets;
mod by_products;
mod cases;
mod commander;
mod crashes;
mod cycle;
mod dsh;
mod dsh_bundle;
mod failures;
mod intake;
mod native;
mod pulsar;
mod rig;
mod stopping;
mod stored;
mod toolchains;
mod user_work;
mod views;
mod views_cost;
mod views_report;
mod views_scenes;
mod views_terminal;
