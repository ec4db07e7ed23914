//! Detects threads that can defeat each other for ever: each holds a lock, fails to take another, releases and retries.
//!
//! The search parks such threads, so it never runs the endless schedule, and its verdict has to say so. The sign is
//! a cycle in the order of locks, as for a deadlock, whose edges are failed tries of threads that loop.

use alloc::vec::Vec;

use smallvec::SmallVec;

use super::access_set::{acquires, releases};
use crate::model::{Op, OpKind, ThreadId, Threads};

/// Only this many of the latest back-offs are kept. Those of a loop recur.
const MAX_BACKOFFS: usize = 64;

#[derive(Clone, Copy)]
struct Attempt {
    thread: ThreadId,
    object: u64,
    /// False until the thread's next announcement shows whether the try failed.
    has_failed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Backoff {
    thread: ThreadId,
    wanted: u64,
    released: u64,
}

#[derive(Default)]
pub(super) struct Backoffs {
    attempts: SmallVec<[Attempt; 4]>,
    backoffs: Vec<Backoff>,
    /// The threads that were parked at some time, and so are known to loop.
    looping: SmallVec<[ThreadId; 4]>,
}

impl Backoffs {
    /// `thread` is about to do `op`.
    #[inline]
    pub fn picked(&mut self, thread: ThreadId, op: &Op, times_out: bool) {
        use OpKind::*;
        // The outcome of an atomic exchange is unknown here. A store right after it counts as backing off.
        let has_failed = op.kind == Update || (times_out && acquires(op.kind));
        if has_failed || matches!(op.kind, TryLock | TryReadLock | TryWriteLock | SemTryWait) {
            self.attempts.push(Attempt { thread, object: op.object, has_failed });
        }
    }

    /// The current thread has announced its next operation, and `is_parked` there.
    #[inline]
    pub fn announced(&mut self, threads: &Threads, is_parked: bool) {
        let thread = threads.current();
        if is_parked && !self.looping.contains(&thread) {
            self.looping.push(thread);
        }
        let Some(index) = self.attempts.iter().position(|attempt| attempt.thread == thread) else { return };
        let Attempt { object: wanted, has_failed, .. } = self.attempts.swap_remove(index);
        let next = &threads[thread];
        if next.finished || !(has_failed || next.no_progress) {
            return;
        }
        let backoff = Backoff { thread, wanted, released: next.op.object };
        let backs_off = releases(next.op.kind) || next.op.kind == OpKind::Store;
        if backs_off && wanted != backoff.released && !self.backoffs.contains(&backoff) {
            self.backoffs.drain(..self.backoffs.len() / MAX_BACKOFFS);
            self.backoffs.push(backoff);
        }
        if releases(next.op.kind) || matches!(next.op.kind, OpKind::Yield | OpKind::Sleep) {
            self.attempts.push(Attempt { thread, object: wanted, has_failed: true });
        }
    }

    /// Whether looping threads have backed off from each other's locks in a cycle.
    pub fn has_cycle(&mut self) -> bool {
        let edges = &mut self.backoffs;
        edges.retain(|edge| self.looping.contains(&edge.thread));
        let continues = |edge: &Backoff, next: &Backoff| next.released == edge.wanted && next.thread != edge.thread;
        while let Some(dead_end) = edges.iter().position(|edge| !edges.iter().any(|next| continues(edge, next))) {
            edges.swap_remove(dead_end);
        }
        !edges.is_empty()
    }
}
