//! Joins under symmetry. A loop that joins interchangeable threads in order would tell them apart,
//! so a join waits until all of its target's kind have finished. Then the order no longer matters.

use unthread_engine::model::{Joinability, OpKind, ThreadId};
use unthread_engine::strategy::states::notes::flag;

use super::identity;
use crate::cx::Cx;

/// The thread that `id` is about to join, under symmetry.
#[inline]
pub fn target(cx: &Cx, id: ThreadId) -> Option<ThreadId> {
    let thread = &cx.model.threads[id];
    (cx.guide.rules.symmetry && !thread.finished && thread.op.kind == OpKind::Join)
        .then_some(ThreadId(thread.op.object as u32))
}

/// For each thread of `target`'s kind that `joiner` could yet join, whether it has finished.
fn peers(cx: &Cx, joiner: ThreadId, target: ThreadId) -> impl Iterator<Item = bool> {
    let is_joinable = |id| matches!(cx.model.threads[id].joinability, Joinability::Joinable | Joinability::BeingJoined);
    let is_peer = move |&id: &ThreadId| {
        id != joiner && is_joinable(id) && identity::name_of(cx, id) == identity::name_of(cx, target)
    };
    identity::in_slots(cx).filter(is_peer).map(|id| cx.model.threads[id].finished)
}

#[inline]
pub fn must_wait(cx: &Cx, id: ThreadId) -> bool {
    target(cx, id).is_some_and(|target| peers(cx, id, target).any(|finished| !finished))
}

/// What the search has to know, to give up symmetry where that waiting hides something. `joined` is the last step's target.
pub fn flags(cx: &Cx, id: ThreadId, joined: Option<ThreadId>) -> u16 {
    match target(cx, id) {
        Some(target) if must_wait(cx, id) && peers(cx, id, target).any(|finished| finished) => flag::JOIN_WITHHELD,
        None if joined.is_some_and(|joined| peers(cx, id, joined).next().is_some()) => flag::LOPSIDED,
        _ => 0,
    }
}
