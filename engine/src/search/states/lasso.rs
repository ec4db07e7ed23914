//! Builds a short fair loop inside a component that has one.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::graph::{Edge, Graph, ROOT};
use crate::Map;

/// A way from the root, and a way from its end back to its end. An empty loop stutters.
#[derive(Debug)]
pub struct Lasso {
    pub prefix: Vec<Edge>,
    pub cycle: Vec<Edge>,
}

/// Stays among the states that have the same number in `places` as the end of the prefix.
/// A `busy` loop also has a step of every thread that is enabled somewhere in it.
pub fn close_loop(graph: &Graph, prefix: Vec<Edge>, places: &[u32], busy: bool) -> Lasso {
    let entry = prefix.last().map_or(ROOT, |edge| edge.to);
    let inside = |state: u32| places[state as usize] == places[entry as usize];
    let mut outward: Vec<Edge> = Vec::new();
    let mut cycle: Vec<Edge> = Vec::new();
    loop {
        let moved = cycle.iter().fold(0, |moved, edge| moved | graph.mover(edge.by));
        let visited = || cycle.iter().map(|edge| edge.to).chain([entry]).map(|state| graph.traits(state));
        let weak = visited().fold(u64::MAX, |all, traits| all & traits.weak) & !moved;
        let strong = visited().fold(0, |any, traits| any | if busy { traits.enabled } else { traits.strong }) & !moved;
        // Each round does justice to one more thread, for good.
        let just = |edge: Edge| graph.mover(edge.by) & (weak | strong) != 0 || weak & !graph.traits(edge.to).weak != 0;
        let here = outward.last().map_or(entry, |edge| edge.to);
        let Some(detour) = (weak | strong != 0).then(|| nearest(graph, here, inside, just)).flatten() else {
            return Lasso { prefix, cycle };
        };
        outward.extend(detour);
        cycle.clone_from(&outward);
        if let Some(end) = outward.last().filter(|end| end.to != entry) {
            cycle.extend(nearest(graph, end.to, inside, |edge| edge.to == entry).unwrap_or_default());
        }
    }
}

/// A shortest way from `start` whose last edge is a `goal`.
fn nearest(graph: &Graph, start: u32, inside: impl Fn(u32) -> bool, goal: impl Fn(Edge) -> bool) -> Option<Vec<Edge>> {
    let mut arrivals: Map<u32, (u32, Edge)> = Map::default();
    let mut queue = VecDeque::from([start]);
    while let Some(mut state) = queue.pop_front() {
        for edge in graph.edges(state).filter(|edge| inside(edge.to)) {
            if goal(edge) {
                let mut way = Vec::from([edge]);
                while let Some(&(before, edge)) = arrivals.get(&state) {
                    way.push(edge);
                    state = before;
                }
                way.reverse();
                return Some(way);
            }
            if edge.to != start && arrivals.try_insert(edge.to, (state, edge)).is_ok() {
                queue.push_back(edge.to);
            }
        }
    }
    None
}
