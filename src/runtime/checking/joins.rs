//! Joins under symmetry. A loop that joins interchangeable threads in order would tell them apart,
//! so a join waits until all of its target's kind have finished. Then the order no longer matters.

use unthread_engine::model::{Joinability, OpKind, ThreadId};
use unthread_engine::strategy::states::notes::flag;

use super::{guide, identity};
use crate::runtime::model;

/// The thread that `id` is about to join, under symmetry.
#[inline]
pub fn target(id: ThreadId) -> Option<ThreadId> {
    let thread = &model().threads[id];
    (guide::rules().symmetry && !thread.finished && thread.op.kind == OpKind::Join)
        .then_some(ThreadId(thread.op.object as u32))
}

/// For each thread of `target`'s kind that `joiner` could yet join, whether it has finished.
fn peers(joiner: ThreadId, target: ThreadId) -> impl Iterator<Item = bool> {
    let is_joinable = |id| matches!(model().threads[id].joinability, Joinability::Joinable | Joinability::BeingJoined);
    let is_peer =
        move |&id: &ThreadId| id != joiner && is_joinable(id) && identity::name_of(id) == identity::name_of(target);
    identity::seated().filter(is_peer).map(|id| model().threads[id].finished)
}

#[inline]
pub fn must_wait(id: ThreadId) -> bool {
    target(id).is_some_and(|target| peers(id, target).any(|finished| !finished))
}

/// What the search has to know, to give up symmetry where that waiting hides something. `joined` is the last step's target.
pub fn flags(id: ThreadId, joined: Option<ThreadId>) -> u16 {
    match target(id) {
        Some(target) if must_wait(id) && peers(id, target).any(|finished| finished) => flag::JOIN_WITHHELD,
        None if joined.is_some_and(|joined| peers(id, joined).next().is_some()) => flag::LOPSIDED,
        _ => 0,
    }
}
