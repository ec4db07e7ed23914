//! The states that a search has found, and the steps between them.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::store::{Numbering, Pile, Pool};
use crate::Set;
use crate::model::Fingerprint;
use crate::strategy::states::notes::{Identity, Traits};
use crate::strategy::states::{MAX_THREADS, Turn};

/// Not a state of the program: its edges are the ways to reach the first scheduling point.
pub const ROOT: u32 = 0;

/// For each state, what the analysis of loops allocates beside the graph.
const ANALYSIS_BYTES: u64 = 40;

/// A step with the answers to its choices, by its number in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub by: Move,
    pub to: u32,
}

struct Node {
    /// With `by`, the last edge of a shortest way here.
    parent: u32,
    by: Move,
    traits: u32,
    observed: u32,
    /// Where its edges end; they begin where those of the state before end.
    edges_end: u32,
}

/// States are numbered as they are found, and get their edges in the same order.
pub struct Graph {
    nodes: Pile<Node>,
    edges: Pile<Edge>,
    numbering: Numbering,
    observed: Set<u64>,
    /// These go into `observed` together, so that their cache misses overlap.
    uncounted: Vec<u64>,
    traits: Pool<Traits>,
    moves: Pool<Vec<Turn>>,
    /// States with a step that leads to no state: it failed or was dropped.
    leaky: Set<u32>,
    /// The states before this one have all their edges.
    expanded: u32,
}

impl Default for Graph {
    fn default() -> Graph {
        let mut graph = Graph {
            nodes: Pile::default(),
            edges: Pile::default(),
            numbering: Numbering::default(),
            observed: Set::default(),
            uncounted: Vec::new(),
            traits: Pool::default(),
            moves: Pool::default(),
            leaky: Set::default(),
            expanded: 0,
        };
        for slot in 0..MAX_THREADS as u8 {
            graph.moves.number(&vec![Turn::Pick(slot)]);
        }
        // A fair thread that never moves keeps every behaviour from staying here.
        let traits = graph.traits.number(&Traits { weak: 1, ..Traits::default() });
        graph.nodes.push(Node { parent: ROOT, by: Move(0), traits, observed: 0, edges_end: 0 });
        graph
    }
}

impl Graph {
    /// Every state, and the root.
    pub fn nodes(&self) -> Range<u32> {
        0..self.nodes.len()
    }

    pub fn edge_count(&self) -> u32 {
        self.edges.len()
    }

    pub fn observed_count(&self) -> usize {
        let new: Set<u64> = self.uncounted.iter().copied().filter(|value| !self.observed.contains(value)).collect();
        self.observed.len() + new.len()
    }

    pub fn bytes(&self) -> u64 {
        let sets = (self.observed.capacity() * 11 + self.leaky.capacity() * 6) as u64;
        let pools = self.traits.bytes() + self.moves.bytes();
        let analysis = u64::from(self.nodes.len()) * ANALYSIS_BYTES;
        self.nodes.bytes() + self.edges.bytes() + self.numbering.bytes() + sets + pools + analysis
    }

    #[inline]
    pub fn find(&self, fingerprint: Fingerprint) -> Option<u32> {
        self.numbering.find(fingerprint)
    }

    /// The state that is getting its edges.
    #[inline]
    pub fn open(&self) -> u32 {
        self.expanded
    }

    /// Adds a state that the open one leads to.
    #[inline]
    pub fn add_state(&mut self, by: Move, identity: &Identity, traits: &Traits) -> u32 {
        let state = self.nodes.len();
        let traits = self.traits.number(traits);
        self.nodes.push(Node { parent: self.expanded, by, traits, observed: identity.observed as u32, edges_end: 0 });
        self.numbering.add(identity.fingerprint, state);
        state
    }

    #[inline]
    pub fn count_observed(&mut self, observed: u64) {
        self.uncounted.push(observed);
        if self.uncounted.len() == 256 {
            self.observed.extend(self.uncounted.drain(..));
        }
    }

    #[inline]
    pub fn add_edge(&mut self, edge: Edge) {
        self.edges.push(edge);
    }

    pub fn mark_leaky(&mut self) {
        self.leaky.insert(self.expanded);
    }

    /// The open state has all its edges.
    #[inline]
    pub fn close(&mut self) {
        self.nodes[self.expanded].edges_end = self.edges.len();
        self.expanded += 1;
    }

    /// Whether the state's edges are all that can happen there.
    pub fn is_whole(&self, state: u32) -> bool {
        state < self.expanded && !self.leaky.contains(&state)
    }

    #[inline]
    pub fn edge_range(&self, state: u32) -> Range<u32> {
        if state >= self.expanded {
            return 0..0;
        }
        state.checked_sub(1).map_or(0, |before| self.nodes[before].edges_end)..self.nodes[state].edges_end
    }

    #[inline]
    pub fn edge(&self, index: u32) -> Edge {
        self.edges[index]
    }

    #[inline]
    pub fn edges(&self, state: u32) -> impl Iterator<Item = Edge> + '_ {
        self.edge_range(state).map(|index| self.edges[index])
    }

    #[inline]
    pub fn traits(&self, state: u32) -> &Traits {
        &self.traits.values[self.traits_number(state)]
    }

    /// The state's place in [`Graph::all_traits`].
    #[inline]
    pub fn traits_number(&self, state: u32) -> usize {
        self.nodes[state].traits as usize
    }

    #[inline]
    pub fn all_traits(&self) -> &[Traits] {
        &self.traits.values
    }

    /// A hash of the state's observed variables.
    pub fn observed(&self, state: u32) -> u32 {
        self.nodes[state].observed
    }

    #[inline]
    pub fn move_of(&mut self, turns: &Vec<Turn>) -> Move {
        match turns[..] {
            [Turn::Pick(slot)] => Move(slot.into()),
            _ => Move(self.moves.number(turns)),
        }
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

    /// Whether the search found the edge's end through this edge.
    pub fn is_first_way(&self, from: u32, edge: Edge) -> bool {
        (self.nodes[edge.to].parent, self.nodes[edge.to].by) == (from, edge.by)
    }

    /// A shortest way from the root.
    pub fn path_to(&self, mut state: u32) -> Vec<Edge> {
        let mut path = Vec::new();
        while state != ROOT {
            path.push(Edge { by: self.nodes[state].by, to: state });
            state = self.nodes[state].parent;
        }
        path.reverse();
        path
    }

    pub fn script(&self, path: &[Edge]) -> Vec<Turn> {
        path.iter().flat_map(|edge| self.turns(edge.by)).copied().collect()
    }
}
