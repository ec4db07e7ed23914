//! Finds the accesses of uninstrumented code that nothing orders, for a search that makes those scheduling points.

use alloc::vec::Vec;

use unthread_engine::memory::cell::Kind;
use unthread_engine::memory::stack_depot::StackId;

use super::State;
use crate::cx::Cx;

/// Keeps track of the order between threads from here on. No race is reported.
pub fn start(cx: &mut Cx) {
    cx.race.0 = Some(State::of_threads(cx));
}

/// Records an access by the instruction at `site`. Gives the sites of the earlier ones that race with it.
#[inline]
pub fn record(cx: &mut Cx, address: u64, size: u64, kind: Kind, site: u64) -> Vec<u64> {
    let Some(state) = cx.race.observing().filter(|_| size != 0) else { return Vec::new() };
    let stack_id = state.stacks.extend(StackId::default(), site);
    if !state.record(address, size, kind, stack_id) {
        return Vec::new();
    }
    let conflicts = state.shadow.take_conflicts();
    conflicts.iter().filter_map(|conflict| state.stacks.stack(conflict.earlier.stack_id).next()).collect()
}
