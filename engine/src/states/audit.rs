//! Checks the program's promise that a state decides its future, by real runs along ways that the search did not take.

use alloc::vec::Vec;

use super::graph::{Edge, Graph, ROOT};
use super::notes;
use crate::job::Run;
use crate::mix;

const WALKS: u64 = 256;
/// The walks stop early once they have taken so many steps, and so many more for each edge, up to a limit.
const BASE_BUDGET: usize = 10_000;
const BUDGET_PER_EDGE: usize = 64;
const MAX_BUDGET: usize = 200_000;

/// Ways from the root, each to some state and then on at random. Some are long, to outlast a hidden counter.
pub fn walks(graph: &Graph) -> impl Iterator<Item = Vec<Edge>> {
    let budget = (BASE_BUDGET + BUDGET_PER_EDGE * graph.edge_count() as usize).min(MAX_BUDGET);
    let mut spent = 0;
    let walks = (0..WALKS).map(|number| {
        let mut draws = (0..).map(|draw| mix(mix(number, 1), draw));
        let mut below = |limit: usize| (draws.next().unwrap_or(0) % limit as u64) as u32;
        let mut walk = graph.path_to(below(graph.nodes().len()));
        // A thread shows its hidden locals when it runs on alone.
        let persistence = 1 << below(8);
        for _ in 0..8 << (2 * number.trailing_ones()).min(9) {
            let (state, mover) = walk.last().map_or((ROOT, 0), |edge| (edge.to, graph.mover(edge.by)));
            let same = |edge: &Edge| graph.mover(edge.by) == mover;
            let persists = below(persistence) != 0 && graph.edges(state).any(|edge| same(&edge));
            let options = || graph.edges(state).filter(|edge| !persists || same(edge));
            match options().count() {
                0 => break,
                count => walk.extend(options().nth(below(count) as usize)),
            }
        }
        walk
    });
    walks.take_while(move |walk| {
        let affordable = spent < budget;
        spent += walk.len();
        affordable
    })
}

/// How many edges of the walk the run took as the graph says.
pub fn agreement(graph: &Graph, walk: &[Edge], run: &Run<'_>) -> usize {
    let steps = walk.iter().zip(notes::states(run.events));
    steps.take_while(|(edge, (identity, _))| graph.find(identity.fingerprint) == Some(edge.to)).count()
}
