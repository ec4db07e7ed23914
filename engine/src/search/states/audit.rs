//! Checks the program's promise that a state decides its future, by real runs along ways that the search did not take.

use alloc::vec::Vec;

use super::graph::{Edge, Graph, ROOT};
use crate::job::Run;
use crate::mix;
use crate::strategy::states::notes;

const RANDOM_WALKS: u64 = 256;
/// Each kind of walk stops once it has taken so many steps, and so many more for each edge, up to a limit.
const BASE_BUDGET: usize = 10_000;
const BUDGET_PER_EDGE: usize = 64;
const MAX_BUDGET: usize = 200_000;
/// How far a walk goes on after it has come to a state by a second way.
const SEQUEL: u32 = 24;
/// A prime above any number of states, so that its multiples visit them all, far apart.
const STRIDE: u64 = 2_654_435_761;

/// Ways from the root.
pub fn walks(graph: &Graph) -> impl Iterator<Item = Vec<Edge>> {
    let count = graph.nodes().len() as u64;
    let states = move || (0..count).map(move |index| (index * STRIDE % count) as u32);
    // Some are long, to outlast a hidden counter.
    let random =
        (0..RANDOM_WALKS.min(32 + u64::from(graph.edge_count()))).zip(states().cycle()).map(move |(number, state)| {
            wander(graph, graph.path_to(state), number, 8 << (2 * number.trailing_ones()).min(9))
        });
    // The search went on from each state only as it first came to it.
    let second_ways = states().flat_map(move |state| {
        let merging = graph.edges(state).filter(move |&edge| graph.arrival(edge.to) != (state, edge.by));
        merging.map(move |edge| [graph.path_to(state), Vec::from([edge])].concat())
    });
    let merging = second_ways.zip(RANDOM_WALKS..).map(move |(way, number)| wander(graph, way, number, SEQUEL));
    affordable(graph, random).chain(affordable(graph, merging)).filter(|walk| !walk.is_empty())
}

fn affordable(graph: &Graph, walks: impl Iterator<Item = Vec<Edge>>) -> impl Iterator<Item = Vec<Edge>> {
    let budget = (BASE_BUDGET + BUDGET_PER_EDGE * graph.edge_count() as usize).min(MAX_BUDGET);
    let mut spent = 0;
    walks.take_while(move |walk| {
        let before = spent;
        spent += walk.len();
        before < budget
    })
}

/// Adds up to `length` random edges.
fn wander(graph: &Graph, mut walk: Vec<Edge>, seed: u64, length: u32) -> Vec<Edge> {
    let mut draws = (0..).map(|draw| mix(mix(seed, 1), draw));
    let mut below = |limit: usize| (draws.next().unwrap_or(0) % limit as u64) as usize;
    // A thread shows its hidden locals when it runs on alone.
    let persistence = 1 << below(8);
    for _ in 0..length {
        let (state, mover) = walk.last().map_or((ROOT, 0), |edge| (edge.to, graph.mover(edge.by)));
        let same = |edge: &Edge| graph.mover(edge.by) == mover;
        let persists = below(persistence) != 0 && graph.edges(state).any(|edge| same(&edge));
        let options = || graph.edges(state).filter(|edge| !persists || same(edge));
        match options().count() {
            0 => break,
            count => walk.extend(options().nth(below(count))),
        }
    }
    walk
}

/// How many edges of the walk the run took as the graph says.
pub fn agreement(graph: &Graph, walk: &[Edge], run: &Run<'_>) -> usize {
    let steps = walk.iter().zip(notes::states(run.events));
    steps.take_while(|(edge, (identity, _))| graph.find(identity.fingerprint.into()) == Ok(edge.to)).count()
}
