//! The states that a search has found, and the steps between them.

use alloc::collections::TryReserveError;
use alloc::vec::Vec;
use core::hint::black_box;
use core::ops::Range;

use super::messages::{Key, Step};
use super::store::{ByteNumbers, ChunkedVec, Interner, ShortNumbers, WordTable};
use crate::Set;
use crate::strategy::states::Turn;
use crate::strategy::states::notes::Traits;

/// Not a state of the program: its edges are the ways to reach the first scheduling point.
pub const ROOT: u32 = 0;
/// An edge keeps its target and two flags in 32 bits.
pub const MAX_STATES: u32 = 1 << 29;
pub const MAX_EDGES: u32 = NO_EDGES - 1;

/// The most steps that [`Graph::prefetch`] takes.
pub const PREFETCHED_STEPS: usize = 128;

/// Values of `Node::first_edge`.
const UNEXPANDED: u32 = u32::MAX;
const NO_EDGES: u32 = u32::MAX - 1;
/// Flags beside the target of an edge.
const LAST_EDGE: u32 = 1 << 31;
const VISIBLE_EDGE: u32 = 1 << 30;

/// A step with the answers to its choices, by its number in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub by: Move,
    pub to: u32,
}

/// An edge's index in the graph.
#[derive(Clone, Copy)]
pub struct EdgeId(u32);

#[derive(Clone, Copy)]
struct Node {
    /// The part of the state's key that is not in the table.
    check: u64,
    /// The state before this one on a shortest path.
    parent: u32,
    first_edge: u32,
}

/// States are numbered as they are found, so in order of their distance from the root.
pub struct Graph {
    nodes: ChunkedVec<Node>,
    /// For each state, the move from its parent.
    arrivals: ByteNumbers,
    /// For each state, the number of its traits.
    state_traits: ShortNumbers,
    /// The edges of one state are adjacent.
    targets: ChunkedVec<u32>,
    edge_moves: ByteNumbers,
    /// The tag of each state's key, above its number.
    table: WordTable,
    observed: WordTable,
    traits: Interner<Traits>,
    moves: Interner<Vec<Turn>>,
    /// States with a step that has no edge: it failed, was dropped, or was never tried.
    partial: Set<u32>,
}

impl Default for Graph {
    fn default() -> Graph {
        let mut graph = Graph {
            nodes: ChunkedVec::default(),
            arrivals: ByteNumbers::default(),
            state_traits: ShortNumbers::default(),
            targets: ChunkedVec::default(),
            edge_moves: ByteNumbers::default(),
            table: WordTable::default(),
            observed: WordTable::default(),
            traits: Interner::default(),
            moves: Interner::default(),
            partial: Set::default(),
        };
        // A fair thread that never moves keeps every behaviour from staying at the root.
        let traits = graph.traits.number(&Traits { weak: 1, ..Traits::default() });
        graph.nodes.push(Node { check: 0, parent: ROOT, first_edge: UNEXPANDED });
        graph.state_traits.push(traits);
        graph.arrivals.push(0);
        graph
    }
}

#[inline]
fn table_word(tag: u32, state: u32) -> u64 {
    u64::from(tag) << 32 | u64::from(state)
}

/// Building the graph.
impl Graph {
    /// The bytes that the graph takes once it has room for `more` states.
    pub fn bytes(&self, more: usize) -> u64 {
        let nodes = self.nodes.bytes() + self.arrivals.bytes() + self.state_traits.bytes();
        let tables = self.table.bytes(more) + self.observed.bytes(more);
        let edges = self.targets.bytes() + self.edge_moves.bytes();
        nodes + tables + edges + self.traits.bytes() + self.moves.bytes() + self.partial.capacity() as u64 * 6
    }

    /// Makes room in the tables for `more` states.
    pub fn reserve(&mut self, more: usize) -> Result<(), TryReserveError> {
        self.table.reserve(more)?;
        self.observed.reserve(more)
    }

    /// Loads what looking up these steps will read, so that the cache misses overlap.
    #[inline]
    pub fn prefetch(&self, steps: &[Step]) {
        black_box(steps.iter().fold(0, |sum, step| sum ^ self.table.first_probe(table_word(step.tag, 0))));
        let mut loads = [(ROOT, 0); PREFETCHED_STEPS];
        for (step, load) in steps.iter().zip(&mut loads) {
            *load = match self.table.find(table_word(step.tag, 0), |_| true) {
                Ok(word) => (word as u32, 0),
                Err(_) => (ROOT, step.observed),
            };
        }
        let load = |sum, &(state, observed): &(u32, u64)| sum ^ self.check(state) ^ self.observed.first_probe(observed);
        black_box(loads[..steps.len()].iter().fold(0, load));
    }

    /// The state with this key, or else its position in the table for [`Graph::add_state`].
    #[inline]
    pub fn find(&self, key: Key) -> Result<u32, usize> {
        let found = self.table.find(table_word(key.tag, 0), |word| self.check(word as u32) == key.check);
        found.map(|word| word as u32)
    }

    /// Adds the state that `step` reached from `parent`.
    #[inline]
    pub fn add_state(&mut self, position: usize, step: &Step, parent: u32, by: Move, traits: u32) -> u32 {
        let state = self.nodes.len();
        let first_edge = if self.traits.values[traits as usize].enabled == 0 { NO_EDGES } else { UNEXPANDED };
        self.nodes.push(Node { check: step.check, parent, first_edge });
        self.state_traits.push(traits);
        self.arrivals.push(by.0);
        self.table.fill(position, table_word(step.tag, state));
        let observed = step.observed.max(1);
        if let Err(position) = self.observed.find(observed, |word| word == observed) {
            self.observed.fill(position, observed);
        }
        state
    }

    /// Gives a state its edges, each with whether it is visible to properties.
    #[inline]
    pub fn set_edges(&mut self, state: u32, edges: &[(Edge, bool)]) {
        self.nodes[state].first_edge = if edges.is_empty() { NO_EDGES } else { self.targets.len() };
        for (index, &(Edge { by, to }, is_visible)) in edges.iter().enumerate() {
            let flags = (u32::from(is_visible) * VISIBLE_EDGE) | (u32::from(index + 1 == edges.len()) * LAST_EDGE);
            self.targets.push(to | flags);
            self.edge_moves.push(by.0);
        }
    }

    pub fn mark_partial(&mut self, state: u32) {
        self.partial.insert(state);
    }

    pub fn intern_traits(&mut self, traits: &Traits) -> u32 {
        self.traits.number(traits)
    }

    pub fn intern_move(&mut self, turns: &Vec<Turn>) -> Move {
        Move(self.moves.number(turns))
    }
}

/// Reading the graph.
impl Graph {
    /// Every state, and the root.
    pub fn nodes(&self) -> Range<u32> {
        0..self.nodes.len()
    }

    pub fn edge_count(&self) -> u32 {
        self.targets.len()
    }

    pub fn observed_count(&self) -> usize {
        self.observed.len()
    }

    /// Whether the state's edges are all that can happen there.
    pub fn is_whole(&self, state: u32) -> bool {
        self.nodes[state].first_edge != UNEXPANDED && !self.partial.contains(&state)
    }

    #[inline]
    pub fn first_edge(&self, state: u32) -> Option<EdgeId> {
        Some(self.nodes[state].first_edge).filter(|&index| index < NO_EDGES).map(EdgeId)
    }

    #[inline]
    pub fn next_edge(&self, edge: EdgeId) -> Option<EdgeId> {
        (self.targets[edge.0] & LAST_EDGE == 0).then_some(EdgeId(edge.0 + 1))
    }

    #[inline]
    pub fn target(&self, edge: EdgeId) -> u32 {
        self.targets[edge.0] % MAX_STATES
    }

    /// Whether the edge changes an observed variable or the truth of a property.
    #[inline]
    pub fn is_visible(&self, edge: EdgeId) -> bool {
        self.targets[edge.0] & VISIBLE_EDGE != 0
    }

    #[inline]
    pub fn edge(&self, edge: EdgeId) -> Edge {
        Edge { by: Move(self.edge_moves.get(edge.0)), to: self.target(edge) }
    }

    #[inline]
    pub fn edge_ids(&self, state: u32) -> impl Iterator<Item = EdgeId> + '_ {
        core::iter::successors(self.first_edge(state), |&edge| self.next_edge(edge))
    }

    #[inline]
    pub fn edges(&self, state: u32) -> impl Iterator<Item = Edge> + '_ {
        self.edge_ids(state).map(|edge| self.edge(edge))
    }

    #[inline]
    pub fn check(&self, state: u32) -> u64 {
        self.nodes[state].check
    }

    #[inline]
    pub fn traits(&self, state: u32) -> &Traits {
        &self.traits.values[self.traits_number(state)]
    }

    /// The state's index in [`Graph::all_traits`].
    #[inline]
    pub fn traits_number(&self, state: u32) -> usize {
        self.state_traits.get(state) as usize
    }

    #[inline]
    pub fn all_traits(&self) -> &[Traits] {
        &self.traits.values
    }

    pub fn turns(&self, by: Move) -> &[Turn] {
        &self.moves.values[by.0 as usize]
    }

    /// The bit of the thread that moves; the root's edges have none.
    #[inline]
    pub fn mover(&self, by: Move) -> u64 {
        match self.turns(by).first() {
            Some(&Turn::Pick(slot)) => 1 << slot,
            _ => 0,
        }
    }

    /// The state from which the search first reached `state`, and the move that it made.
    #[inline]
    pub fn arrival(&self, state: u32) -> (u32, Move) {
        (self.nodes[state].parent, Move(self.arrivals.get(state)))
    }

    /// A shortest path from the root.
    pub fn path_to(&self, mut state: u32) -> Vec<Edge> {
        let mut path = Vec::new();
        while state != ROOT {
            let (parent, by) = self.arrival(state);
            path.push(Edge { by, to: state });
            state = parent;
        }
        path.reverse();
        path
    }

    pub fn script(&self, path: &[Edge]) -> Vec<Turn> {
        path.iter().flat_map(|edge| self.turns(edge.by)).copied().collect()
    }
}
