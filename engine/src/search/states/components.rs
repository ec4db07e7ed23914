//! Strongly connected components, after Pearce's one-array form of Tarjan's algorithm, without recursion.

use alloc::vec;
use alloc::vec::Vec;

use super::graph::{EdgeId, Graph};

const UNVISITED: u32 = 0;
/// Ranks start at 1 and components count down from here, so the least of a rank and either is the rank.
const OUTSIDE: u32 = u32::MAX;

struct Frame {
    state: u32,
    rank: u32,
    next_edge: Option<EdgeId>,
}

pub struct Components<'graph> {
    graph: &'graph Graph,
    /// While a state is being visited, the lowest rank that it reaches; afterwards its component.
    marks: Vec<u32>,
    last_component: u32,
    /// Whether to leave out the edges that are visible to properties.
    only_invisible: bool,
}

/// A set of states in which each reaches all. One state is such a set, with or without an edge.
pub struct Component<'split> {
    pub states: &'split [u32],
    pub number: u32,
    marks: &'split [u32],
}

impl Component<'_> {
    #[inline]
    pub fn contains(&self, state: u32) -> bool {
        self.marks[state as usize] == self.number
    }
}

impl<'graph> Components<'graph> {
    pub fn new(graph: &'graph Graph) -> Self {
        Components { graph, marks: vec![OUTSIDE; graph.nodes().len()], last_component: OUTSIDE, only_invisible: false }
    }

    /// Components whose states reach each other without a change that properties can see.
    pub fn invisible(graph: &'graph Graph) -> Self {
        Components { only_invisible: true, ..Components::new(graph) }
    }

    /// Splits the part of the graph that lies within `region`.
    pub fn split(&mut self, region: impl Iterator<Item = u32> + Clone, mut found: impl FnMut(&Component<'_>)) {
        let Components { graph, marks, last_component, only_invisible } = self;
        region.clone().for_each(|state| marks[state as usize] = UNVISITED);
        let mut frames: Vec<Frame> = Vec::new();
        let mut unfinished = Vec::new();
        for start in region {
            let mut next = (marks[start as usize] == UNVISITED).then_some(start);
            loop {
                if let Some(state) = next.take() {
                    unfinished.push(state);
                    marks[state as usize] = unfinished.len() as u32;
                    frames.push(Frame { state, rank: unfinished.len() as u32, next_edge: graph.first_edge(state) });
                }
                let Some(frame) = frames.last_mut() else { break };
                let state = frame.state as usize;
                if let Some(edge) = frame.next_edge {
                    frame.next_edge = graph.next_edge(edge);
                    let to = graph.target(edge);
                    match marks[to as usize] {
                        _ if *only_invisible && graph.is_visible(edge) => {}
                        UNVISITED => next = Some(to),
                        mark => marks[state] = marks[state].min(mark),
                    }
                    continue;
                }
                if marks[state] == frame.rank {
                    let first = frame.rank as usize - 1;
                    *last_component -= 1;
                    unfinished[first..].iter().for_each(|&member| marks[member as usize] = *last_component);
                    found(&Component { states: &unfinished[first..], number: *last_component, marks });
                    unfinished.truncate(first);
                }
                frames.pop();
                if let Some(caller) = frames.last() {
                    marks[caller.state as usize] = marks[caller.state as usize].min(marks[state]);
                }
            }
        }
    }
}
