//! The packet graph, laid out from left to right with a column for each wave.

use std::collections::HashMap;

use crate::domain::run::Run;
use crate::domain::schedule::PacketStatus;
use crate::domain::task::Packet;
use crate::domain::worker::Role;
use crate::text;
use crate::view::operations::waves;

pub const NODE_WIDTH: usize = 132;
pub const NODE_HEIGHT: usize = 40;
const COLUMN: usize = NODE_WIDTH + 56;
const ROW: usize = NODE_HEIGHT + 12;

pub struct Drawing<'a> {
    pub width: usize,
    pub height: usize,
    pub nodes: Vec<Node<'a>>,
    /// SVG paths.
    pub edges: Vec<String>,
}

pub struct Node<'a> {
    pub x: usize,
    pub y: usize,
    pub packet: &'a Packet,
    pub label: String,
    pub status: PacketStatus,
    pub repairs: usize,
}

impl<'a> Drawing<'a> {
    /// `None` for a run without packets.
    pub fn of(run: &'a Run) -> Option<Self> {
        let waves = waves(run.packets());
        let tallest = waves.iter().map(Vec::len).max()?;
        let statuses: HashMap<_, _> = run.packet_statuses().into_iter().collect();
        let fixers = run.workers.iter().map(|worker| &worker.job).filter(|job| job.role == Role::Fixer);
        let mut nodes = Vec::new();
        for (column, wave) in waves.iter().enumerate() {
            nodes.extend(wave.iter().enumerate().map(|(row, &packet)| Node {
                x: column * COLUMN,
                y: row * ROW + (tallest - wave.len()) * ROW / 2,
                packet,
                label: text::headline(&packet.id.0, 14),
                status: statuses[&packet.id],
                repairs: fixers.clone().filter(|job| job.packet.as_ref() == Some(&packet.id)).count(),
            }));
        }
        let by_id: HashMap<_, _> = nodes.iter().map(|node| (&node.packet.id, node)).collect();
        let edges = nodes.iter().flat_map(|to| to.packet.depends_on.iter().map(|id| edge(by_id[id], to))).collect();
        Some(Self {
            width: (waves.len() - 1) * COLUMN + NODE_WIDTH,
            height: (tallest - 1) * ROW + NODE_HEIGHT,
            nodes,
            edges,
        })
    }
}

fn edge(from: &Node<'_>, to: &Node<'_>) -> String {
    let (left, right) = (from.x + NODE_WIDTH, to.x);
    let (start, end, middle) = (from.y + NODE_HEIGHT / 2, to.y + NODE_HEIGHT / 2, left.midpoint(right));
    format!("M{left} {start}C{middle} {start} {middle} {end} {right} {end}")
}
