//! Who waits for whom.

use alloc::vec;
use alloc::vec::Vec;

use smallvec::SmallVec;

use super::{Joinability, Model, NEVER, OpKind, ThreadId, WaitQueue};
use crate::Set;

/// A thread that has to act before another can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub thread: ThreadId,
    /// Where it took the lock in choice; 0 if it holds none.
    pub taken_at: u64,
}

impl Model {
    /// The threads that hold the mutex or the read-write lock at `address`.
    pub fn holders(&self, address: u64) -> impl Iterator<Item = Blocker> + '_ {
        let mutex = self.mutexes.find(address).map(|id| &self.mutexes[id]);
        let owner = mutex.and_then(|mutex| Some(Blocker { thread: mutex.owner?, taken_at: mutex.taken_at }));
        let holds = self.rwlocks.find(address).into_iter().flat_map(|id| &self.rwlocks[id].holds);
        owner.into_iter().chain(holds.map(|hold| Blocker { thread: hold.thread, taken_at: hold.taken_at }))
    }

    /// The threads that `id` waits for, if its operation names any.
    pub fn blockers(&self, id: ThreadId) -> SmallVec<[Blocker; 2]> {
        let op = self.threads[id].op;
        let bare = |thread| Blocker { thread, taken_at: 0 };
        let mut blockers = SmallVec::new();
        match op.kind {
            OpKind::Join => blockers.push(bare(ThreadId(op.object as u32))),
            OpKind::Once => blockers.extend(self.onces.find(op.object).and_then(|id| self.onces[id].runner).map(bare)),
            OpKind::Lock => {
                if let Some(mutex) = self.mutexes.find(op.object).map(|id| &self.mutexes[id]) {
                    blockers.extend(mutex.owner.map(|thread| Blocker { thread, taken_at: mutex.taken_at }));
                }
            }
            OpKind::ReadLock | OpKind::WriteLock => {
                let Some(lock) = self.rwlocks.find(op.object).map(|id| &self.rwlocks[id]) else {
                    return blockers;
                };
                if lock.written || op.kind == OpKind::WriteLock {
                    blockers
                        .extend(lock.holds.iter().map(|hold| Blocker { thread: hold.thread, taken_at: hold.taken_at }));
                } else {
                    blockers.extend(lock.arrived.iter().copied().map(bare));
                }
            }
            _ => {}
        }
        blockers
    }

    #[inline]
    fn waits_for_good(&self, id: ThreadId) -> bool {
        let thread = &self.threads[id];
        thread.queued_on != WaitQueue::NOWHERE
            && !self.threads.is_open(thread.queued_on)
            && thread.deadline == NEVER
            && !thread.cancellable_anywhere
    }

    /// The cycle of untimed waits that the current thread has just closed, starting with it.
    #[inline]
    pub fn closed_cycle(&self) -> Option<Vec<ThreadId>> {
        let me = self.threads.current();
        let thread = &self.threads[me];
        let waited_for = thread.locks_held > 0
            || thread.joinability == Joinability::BeingJoined
            || thread.op.kind == OpKind::WriteLock;
        if !waited_for || !self.waits_for_good(me) {
            return None;
        }
        self.find_cycle(me)
    }

    fn find_cycle(&self, start: ThreadId) -> Option<Vec<ThreadId>> {
        let first = self.blockers(start);
        if !first.iter().any(|blocker| self.waits_for_good(blocker.thread)) {
            return None;
        }
        let mut seen = Set::default();
        let mut path = vec![(start, first)];
        while let Some((_, untried)) = path.last_mut() {
            match untried.pop().map(|blocker| blocker.thread) {
                // A lenient run lets one thread unlock another's mutex, so relocking a mutex may be a way to wait for
                // that.
                Some(next) if next == start && (self.strict || path.len() > 1) => {
                    return Some(path.into_iter().map(|(thread, _)| thread).collect());
                }
                Some(next) if next != start && self.waits_for_good(next) && seen.insert(next) => {
                    path.push((next, self.blockers(next)));
                }
                Some(_) => {}
                None => drop(path.pop()),
            }
        }
        None
    }
}
