//! Small constructors for the tests of this module.

use proptest::test_runner::{Config, RngSeed};

use super::digest::Digest;
use super::files::{Entry, Kind};
use super::glob::Glob;
use super::task::{Packet, PacketId};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn packet(id: &str, owns: &str, depends_on: &[&str]) -> Packet {
    Packet {
        id: PacketId(id.into()),
        objective: format!("do {id}"),
        owns: vec![Glob::new(owns)],
        depends_on: depends_on.iter().map(|id| PacketId((*id).into())).collect(),
        ..Packet::default()
    }
}

pub fn entry(content: &str) -> Entry {
    Entry { kind: Kind::File, mode: 0o644, digest: Digest::of(content) }
}
