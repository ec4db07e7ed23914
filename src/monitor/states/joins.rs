//! Joins under symmetry.
//!
//! The handles that a program holds are not observed, so a merged state does not say which of several interchangeable
//! threads a handle names. The search therefore lets each join choose any of them that is yet to be joined. That
//! includes the program's own order, so a proof holds for the program. A failure counts only if an ordinary run, which
//! joins as the program says, repeats it.

use alloc::vec::Vec;
use core::ops::Range;

use smallvec::SmallVec;
use unthread_engine::model::{Joinability, OpKind, ThreadId};

use super::{guide, identity, observed, unobserved};
use crate::cx::Cx;
use crate::sched::{me, task};

/// By thread id: the thread that its handle stands for. Ids beyond the end stand for themselves.
pub type Aliases = Vec<ThreadId>;

/// The thread to join, when the program joins the handle of `named`.
#[inline]
pub fn join_target(cx: &mut Cx, named: ThreadId) -> ThreadId {
    if cx.guide.rules.symmetry { choose_target(cx, named) } else { named }
}

#[cold]
fn choose_target(cx: &mut Cx, named: ThreadId) -> ThreadId {
    let meant = cx.guide.aliases.get(named.index()).copied().unwrap_or(named);
    let is_peer = |&id: &ThreadId| {
        id != me() && cx.model.threads[id].joinability == Joinability::Joinable && is_like(cx, id, meant)
    };
    let peers: SmallVec<[ThreadId; 8]> = identity::in_order(cx).filter(is_peer).collect();
    if peers.len() < 2 || !peers.contains(&meant) {
        return meant;
    }
    let chosen = peers[guide::answer(cx, peers.len() as u32) as usize];
    if !guide::is_searching(cx) {
        return meant;
    }
    let aliases = &mut cx.guide.aliases;
    aliases.extend(cx.model.threads.ids().skip(aliases.len()));
    if let Some(other) = aliases.iter().position(|&id| id == chosen) {
        aliases.swap(named.index(), other);
    }
    chosen
}

fn is_like(cx: &Cx, one: ThreadId, other: ThreadId) -> bool {
    identity::name_of(cx, one) == identity::name_of(cx, other)
}

/// Whether the pending operation of `id` singles out one of several interchangeable threads, other than by a join.
#[inline]
pub fn breaks_symmetry(cx: &Cx, id: ThreadId) -> bool {
    let threads = &cx.model.threads;
    let (kind, target) = (threads[id].op.kind, ThreadId(threads[id].op.object as u32));
    let peers = || threads.ids().filter(|&other| other != target && is_like(cx, other, target));
    match kind {
        OpKind::Kill => true,
        OpKind::Join | OpKind::TryJoin => is_like(cx, id, target),
        OpKind::Cancel => target != id && peers().next().is_some(),
        OpKind::Detach => target != id && peers().any(|peer| threads[peer].joinability != Joinability::Detached),
        _ => false,
    }
}

/// Whether the state tells one of several interchangeable threads from the others by an address: something that is not
/// that thread's own holds its handle or points into its stack.
pub fn names_a_peer(cx: &Cx) -> bool {
    let has_peer = |&id: &ThreadId| identity::in_order(cx).any(|other| other != id && is_like(cx, id, other));
    let area = |id| (id, task::stack_bounds(cx, id).start..cx.tasks[id].descriptor.area().end);
    let with_stacks = identity::in_order(cx).filter(|&id| cx.tasks[id].stack.is_some());
    let areas: SmallVec<[(ThreadId, Range<usize>); 8]> = with_stacks.filter(has_peer).map(area).collect();
    let is_named = |(holder, word): (Option<ThreadId>, u64)| {
        areas.iter().any(|(id, area)| area.contains(&(word as usize)) && holder != Some(*id))
    };
    let threads = &cx.model.threads;
    let running = identity::in_order(cx).filter(|&id| !threads[id].finished);
    let operands = running.flat_map(|id| [threads[id].op.object, threads[id].op.second].map(|word| (Some(id), word)));
    !areas.is_empty() && operands.chain(observed::words(cx)).chain(unobserved::words(cx)).any(is_named)
}
