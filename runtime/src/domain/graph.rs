//! The packets of a plan as a graph: what makes it invalid, and the order in which it runs.

use std::cmp::Reverse;
use std::collections::HashMap;

use petgraph::algo::{tarjan_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Walker};

use super::check::Check;
use super::glob::{Glob, Paths, TooComplex};
use super::problem::Problems;
use super::task::{MOST_PACKETS, Packet, WHOLE};
use crate::text;

/// More overlaps than this would bury the other problems.
const MOST_OVERLAPS: usize = 50;
const TOO_COMPLEX: &str = "has globs too intricate to compare; use fewer wildcards";

/// Packets by their position, with an edge from each to those that it depends on.
pub struct Graph(DiGraph<(), ()>);

impl Graph {
    pub fn new(packets: &[Packet]) -> Self {
        let mut graph = DiGraph::new();
        let nodes: HashMap<_, _> = packets.iter().map(|packet| (&packet.id, graph.add_node(()))).collect();
        for (index, packet) in packets.iter().enumerate() {
            for &dependency in packet.depends_on.iter().filter_map(|id| nodes.get(id)) {
                graph.add_edge(NodeIndex::new(index), dependency, ());
            }
        }
        Self(graph)
    }

    pub fn dependencies(&self, packet: usize) -> impl Iterator<Item = usize> {
        self.0.neighbors(NodeIndex::new(packet)).map(NodeIndex::index)
    }

    /// The order in which ready packets start: longest chain of dependants, priority, risk, id.
    pub fn order(&self, packets: &[Packet]) -> Vec<usize> {
        let mut chain = vec![1; packets.len()];
        for dependant in toposort(&self.0, None).unwrap_or_default() {
            for dependency in self.dependencies(dependant.index()) {
                chain[dependency] = chain[dependency].max(chain[dependant.index()] + 1);
            }
        }
        let mut order: Vec<_> = (0..packets.len()).collect();
        order.sort_by_key(|&index| {
            let packet = &packets[index];
            (Reverse((chain[index], packet.priority, packet.risk)), &packet.id)
        });
        order
    }

    /// For each packet, which packets must finish before it.
    fn earlier(&self) -> Vec<Vec<bool>> {
        let row = |start| {
            let mut row = vec![false; self.0.node_count()];
            Dfs::new(&self.0, start).iter(&self.0).for_each(|node: NodeIndex| row[node.index()] = true);
            row
        };
        self.0.node_indices().map(row).collect()
    }
}

/// Every reason why `packets` is no plan for a task that owns `scope`.
pub fn problems(packets: &[Packet], scope: &[Glob], programs: &[String]) -> Problems {
    let mut problems = Problems::default();
    if packets.len() > MOST_PACKETS {
        problems.add("packets", format!("has {} packets; the limit is {MOST_PACKETS}", packets.len()));
        return problems;
    }
    add_field_problems(packets, programs, &mut problems);
    let graph = Graph::new(packets);
    for mut cycle in tarjan_scc(&graph.0).into_iter().filter(|group| group.len() > 1) {
        cycle.sort();
        let names = text::list(cycle.iter().map(|node| &packets[node.index()].id), MOST_PACKETS);
        problems.add(format!("packets[{}].depends_on", cycle[0].index()), format!("a cycle joins {names}"));
    }
    let owned: Vec<_> = packets.iter().map(|packet| Paths::new(&packet.owns)).collect();
    add_widenings(&owned, scope, &mut problems);
    add_overlaps(packets, &owned, &graph, &mut problems);
    problems
}

fn add_field_problems(packets: &[Packet], programs: &[String], problems: &mut Problems) {
    let firsts: HashMap<_, _> = packets.iter().enumerate().rev().map(|(index, packet)| (&packet.id, index)).collect();
    for (index, packet) in packets.iter().enumerate() {
        let field = |name: &str| format!("packets[{index}].{name}");
        let id = &packet.id.0;
        let well_formed = id.chars().all(|character| character.is_alphanumeric() || "-_.".contains(character));
        if id.is_empty() || id.len() > 64 || !well_formed || id == WHOLE {
            problems.add(field("id"), format!("must be 1 to 64 letters, digits, `-`, `_` or `.`, and not `{WHOLE}`"));
        } else if firsts[&packet.id] != index {
            problems.add(field("id"), format!("`{id}` is a duplicate of packets[{}]", firsts[&packet.id]));
        }
        if packet.objective.trim().is_empty() {
            problems.add(field("objective"), "is empty");
        }
        if packet.owns.is_empty() {
            problems.add(field("owns"), "is empty; name what the packet may change, or `**` for everything");
        }
        problems.each(&field("owns"), &packet.owns, Glob::problem);
        problems.each(&field("depends_on"), &packet.depends_on, |dependency| {
            if *dependency == packet.id {
                Some(format!("`{id}` depends on itself"))
            } else {
                (!firsts.contains_key(dependency)).then(|| format!("`{dependency}` is missing: no packet has that id"))
            }
        });
        Check::add_problems(&packet.checks, &field("checks"), programs, problems);
    }
}

fn add_widenings(owned: &[Paths], scope: &[Glob], problems: &mut Problems) {
    if scope.iter().any(|glob| glob.is_everything() || glob.problem().is_some()) {
        return;
    }
    let scope = Paths::new(scope);
    for (index, paths) in owned.iter().enumerate() {
        let message = match paths.beyond(&scope) {
            Ok(None) => continue,
            Ok(Some(example)) => format!("is wider than the task's scope, for example at `{example}`"),
            Err(TooComplex) => TOO_COMPLEX.into(),
        };
        problems.add(format!("packets[{index}].owns"), message);
    }
}

fn add_overlaps(packets: &[Packet], owned: &[Paths], graph: &Graph, problems: &mut Problems) {
    let earlier = graph.earlier();
    let pairs = (0..packets.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
    let overlaps = pairs.filter(|&(a, b)| !earlier[a][b] && !earlier[b][a]).filter_map(|(a, b)| {
        let (first, second) = (&packets[a].id, &packets[b].id);
        let message = match owned[a].shared_with(&owned[b]) {
            Ok(example) => format!(
                "`{first}` and `{second}` could run together but overlap, for example at `{}`; \
                 narrow one, or make one depend on the other",
                example?
            ),
            Err(TooComplex) => format!("`{first}` or `{second}` {TOO_COMPLEX}"),
        };
        Some((b, message))
    });
    for (index, message) in overlaps.take(MOST_OVERLAPS) {
        problems.add(format!("packets[{index}].owns"), message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::task::Risk;
    use crate::domain::testing::packet;

    #[test]
    fn every_fault_of_a_plan_is_named_at_once() {
        let plan = [
            packet("a", "src/a/**", &["b"]),
            packet("b", "src/b/**", &["a"]),
            packet("c", "src/*/new.rs", &["c", "nobody", "b"]),
            packet("d", "docs/x.md", &["c"]),
            Packet { owns: vec![], ..packet("d", "", &[]) },
            packet("e", "src/z/*.rs", &[]),
        ];
        assert_eq!(
            problems(&plan, &[Glob::new("src")], &[]).to_string(),
            "packets[2].depends_on[0]: `c` depends on itself\n\
             packets[2].depends_on[1]: `nobody` is missing: no packet has that id\n\
             packets[4].id: `d` is a duplicate of packets[3]\n\
             packets[4].owns: is empty; name what the packet may change, or `**` for everything\n\
             packets[0].depends_on: a cycle joins a, b\n\
             packets[3].owns: is wider than the task's scope, for example at `docs/x.md`\n\
             packets[5].owns: `c` and `e` could run together but overlap, for example at `src/z/new.rs`; \
             narrow one, or make one depend on the other"
        );
    }

    #[test]
    fn the_order_is_critical_path_then_priority_then_risk_then_id() {
        let plan = [
            packet("b", "1", &[]),
            packet("a", "2", &["root"]),
            Packet { risk: Risk::High, ..packet("risky", "3", &[]) },
            Packet { priority: 1, ..packet("urgent", "4", &[]) },
            packet("root", "5", &[]),
        ];
        let order = Graph::new(&plan).order(&plan);
        assert_eq!(text::list(order.iter().map(|&index| &plan[index].id), 9), "root, urgent, risky, a, b");
    }
}
