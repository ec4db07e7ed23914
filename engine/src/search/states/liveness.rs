//! Where a fair behaviour can stay for ever, and which such places violate a property.
//!
//! Strong fairness is decided as by Emerson and Lei: drop the states in which a
//! thread that never moves is enabled, and split what is left again.

use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;

use super::components::{Component, Components};
use super::graph::{Edge, Graph, ROOT};
use super::lasso::{Lasso, close_loop};
use crate::strategy::states::notes::{Traits, flag};
use crate::strategy::states::{Kind, Monitor, Truth};

/// Marks a state that is in no place of interest.
const NOWHERE: u32 = 0;

/// A shortest way into a fair loop that violates the property, if there is one.
pub fn violation(graph: &Graph, kind: Kind, truth: impl Fn(&Traits) -> Option<Truth>) -> Option<Lasso> {
    let truths: Vec<Option<Truth>> = graph.all_traits().iter().map(truth).collect();
    let watcher =
        Watcher { graph, after: |monitor: Monitor, state| monitor.after(kind, truths[graph.traits_number(state)]) };

    let mut owing = vec![false; graph.nodes().len()];
    watcher.search(
        |_, _| {},
        |state, monitor| {
            owing[state as usize] |= monitor == Monitor::Owing;
            false
        },
    );
    let owes = |state: u32| owing[state as usize];
    let places = if kind.fails_once_a_loop() {
        fair_places(graph, graph.nodes(), owes, |_| u64::MAX)
    } else {
        fair_places(graph, graph.nodes().filter(|&state| owes(state)), |_| true, |_| u64::MAX)
    }?;
    let prefix = watcher.shortest(|state, monitor| monitor == Monitor::Owing && places[state as usize] != NOWHERE)?;
    Some(close_loop(graph, prefix, &places, false))
}

fn polls(traits: &Traits) -> bool {
    traits.flags & (flag::POLLING | flag::LABELLED) == flag::POLLING
}

/// A shortest way into a trap in which threads only poll, and no observed variable changes.
pub fn livelock(graph: &Graph) -> Option<Lasso> {
    if !graph.all_traits().iter().any(polls) {
        return None;
    }
    let mut places = vec![NOWHERE; graph.nodes().len()];
    let unlabelled = graph.nodes().filter(|&state| graph.traits(state).flags & flag::LABELLED == 0);
    Components::new(graph).split(unlabelled, |component| {
        let trapped = |&state: &u32| {
            let stays = |edge| !graph.is_visible(edge) && component.contains(graph.target(edge));
            graph.is_whole(state) && graph.edge_ids(state).all(stays)
        };
        if component.states.iter().all(trapped) && component.states.iter().any(|&state| polls(graph.traits(state))) {
            component.states.iter().for_each(|&state| places[state as usize] = component.number);
        }
    });
    let nearest = places.iter().position(|&place| place != NOWHERE)?;
    Some(close_loop(graph, graph.path_to(nearest as u32), &places, true))
}

/// Whether several threads can poll for ever without a visible change, although every thread that can move does.
/// Unlike a [`livelock`], such a loop has a way out.
pub fn has_retry_loop(graph: &Graph) -> bool {
    if !graph.all_traits().iter().any(polls) {
        return false;
    }
    let mut found = false;
    let unlabelled = graph.nodes().filter(|&state| graph.traits(state).flags & flag::LABELLED == 0);
    Components::invisible(graph).split(unlabelled, |component| {
        let (mut moved, mut enabled, mut has_poll, mut has_way_out) = (0u64, 0, false, false);
        for &state in component.states {
            for edge in graph.edge_ids(state) {
                let stays = !graph.is_visible(edge) && component.contains(graph.target(edge));
                moved |= if stays { graph.mover(graph.edge(edge).by) } else { 0 };
                has_way_out |= !stays;
            }
            enabled |= graph.traits(state).enabled;
            has_poll |= polls(graph.traits(state));
        }
        found |= has_poll && has_way_out && moved.count_ones() > 1 && enabled & !moved == 0;
    });
    found
}

/// Whether threads can go on fairly for ever through states with this flag, which says that an expiry is withheld.
pub fn withholds_for_ever(graph: &Graph, flag: u16) -> bool {
    let withholds = |traits: &Traits| traits.flags & flag != 0;
    if !graph.all_traits().iter().any(withholds) {
        return false;
    }
    let region = graph.nodes().filter(|&state| withholds(graph.traits(state)));
    fair_places(graph, region, |_| true, |traits| traits.enabled).is_some()
}

/// Numbers the states of each largest part of `region` that holds a fair loop through a `wanted` state.
/// Fairness is owed only to the threads that are `entitled`.
fn fair_places(
    graph: &Graph,
    region: impl Iterator<Item = u32> + Clone,
    wanted: impl Fn(u32) -> bool,
    entitled: impl Fn(&Traits) -> u64,
) -> Option<Vec<u32>> {
    let mut places = Vec::new();
    let mut components = Components::new(graph);
    let mut judge = |component: &Component<'_>, unsettled: &mut Vec<Vec<u32>>| {
        let (mut moved, mut always_weak, mut sometimes_strong) = (0, u64::MAX, 0);
        for &state in component.states {
            let inner = graph.edges(state).filter(|edge| component.contains(edge.to));
            moved = inner.fold(moved, |moved, edge| moved | graph.mover(edge.by));
            let traits = graph.traits(state);
            always_weak &= traits.weak & entitled(traits);
            sometimes_strong |= traits.strong & entitled(traits);
        }
        if always_weak & !moved != 0 || !component.states.iter().any(|&state| wanted(state)) {
            return;
        }
        let starved = sometimes_strong & !moved;
        if starved == 0 {
            places.resize(graph.nodes().len(), NOWHERE);
            component.states.iter().for_each(|&state| places[state as usize] = component.number);
        } else if component.states.len() > 1 {
            let harmless = |&state: &u32| graph.traits(state).strong & entitled(graph.traits(state)) & starved == 0;
            unsettled.push(component.states.iter().copied().filter(harmless).collect());
        }
    };
    let mut unsettled = Vec::new();
    components.split(region, |component| judge(component, &mut unsettled));
    while let Some(rest) = unsettled.pop() {
        components.split(rest.iter().copied(), |component| judge(component, &mut unsettled));
    }
    (!places.is_empty()).then_some(places)
}

/// The graph with a property's monitor running beside it.
struct Watcher<'graph, After> {
    graph: &'graph Graph,
    after: After,
}

/// A state and a monitor in one number.
type Pair = usize;

fn pair(state: u32, monitor: Monitor) -> Pair {
    state as usize * 2 + usize::from(monitor == Monitor::Owing)
}

impl<After: Fn(Monitor, u32) -> Monitor> Watcher<'_, After> {
    /// Breadth first, until `stop`. Tells `arrived` the pairs before and after each first visit.
    fn search(&self, mut arrived: impl FnMut(Pair, Pair), mut stop: impl FnMut(u32, Monitor) -> bool) -> Option<Pair> {
        let mut seen = vec![false; self.graph.nodes().len() * 2];
        let mut queue = VecDeque::from([(ROOT, Monitor::Content)]);
        while let Some((state, monitor)) = queue.pop_front() {
            for edge in self.graph.edges(state) {
                let next = (self.after)(monitor, edge.to);
                if next == Monitor::Settled || core::mem::replace(&mut seen[pair(edge.to, next)], true) {
                    continue;
                }
                arrived(pair(state, monitor), pair(edge.to, next));
                if stop(edge.to, next) {
                    return Some(pair(edge.to, next));
                }
                queue.push_back((edge.to, next));
            }
        }
        None
    }

    fn shortest(&self, goal: impl Fn(u32, Monitor) -> bool) -> Option<Vec<Edge>> {
        let mut parents = vec![0; self.graph.nodes().len() * 2];
        let mut here = self.search(|from, to| parents[to] = from as u32, goal)?;
        let mut path = Vec::new();
        while here != pair(ROOT, Monitor::Content) {
            let parent = parents[here] as Pair;
            path.extend(self.graph.edges((parent / 2) as u32).find(|edge| edge.to as usize == here / 2));
            here = parent;
        }
        path.reverse();
        Some(path)
    }
}
