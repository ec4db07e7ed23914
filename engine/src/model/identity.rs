//! What the search of states asks of the model: a hash of the synchronisation objects, and which steps commute.

use super::{Fingerprint, Joinability, Model, NEVER, OpKind, ThreadId};

impl Model {
    /// Whether only its timeout lets this thread go on.
    #[inline]
    pub fn needs_timeout(&self, id: ThreadId) -> bool {
        self.threads[id].deadline != NEVER && !self.threads.is_open(self.threads[id].waits_on)
    }

    /// Whether the pending step of `id` runs none of the program's code, and can be moved before any steps of other
    /// threads that [`Model::commutes_with_inert`]. Such a step alone is an ample set (Peled, CAV 1993). The step that
    /// follows it in its thread is never inert, so no loop consists of inert steps.
    ///
    /// A thread that is alone skips some scheduling points. So unless `any_end` allows it, a thread's end is inert only
    /// while another waits to join it.
    pub fn is_inert(&self, id: ThreadId, any_end: bool) -> bool {
        let thread = &self.threads[id];
        let is_ready = self.threads.is_candidate(id) && self.threads.is_ready(id) && !thread.interrupted;
        is_ready
            && match thread.op.kind {
                // The thread has been signalled, and only goes on to announce that it locks the mutex.
                OpKind::CondWake => true,
                // With a thread waiting for the mutex, the code after the call is a step of its own.
                OpKind::Unlock => self.mutexes.find(thread.op.object).is_some_and(|mutex| {
                    let mutex = &self.mutexes[mutex];
                    self.strict
                        && (mutex.owner, mutex.depth) == (Some(id), 1)
                        && self.threads.is_awaited(mutex.wait_queue)
                }),
                OpKind::Finish => thread.locks_held == 0 && (any_end || thread.joinability == Joinability::BeingJoined),
                _ => false,
            }
    }

    /// Whether the pending operation of `id` has the same result before and after any inert step of another thread.
    pub fn commutes_with_inert(&self, id: ThreadId) -> bool {
        use OpKind::*;
        let thread = &self.threads[id];
        thread.deadline == NEVER
            && match thread.op.kind {
                // After that, whichever thread ends last runs the exit handlers.
                Finish => id != ThreadId::MAIN,
                Start | Create | Resume | Join | Detach | Exit | Step | Await | Io => true,
                Lock | Unlock | CondWait | CondWake | Signal | Broadcast | Once | OnceDone | SemWait | SemPost => true,
                ReadLock | ReadUnlock | WriterArrive | WriteLock | WriteUnlock | BarrierArrive | BarrierLeave => true,
                _ => false,
            }
    }

    /// Calls `part` with each fact about a synchronisation object: the thread that it concerns, the object's address,
    /// and a hash of the rest. An object with no holder or waiter adds nothing, so it does not matter whether it was ever used.
    #[inline]
    pub fn identify_objects(&self, mut part: impl FnMut(Option<ThreadId>, u64, Fingerprint)) {
        let fact = |sort: u64, value: u64| Fingerprint::START.and(value << 3 | sort);
        for id in self.mutexes.ids() {
            let mutex = &self.mutexes[id];
            if mutex.owner.is_some() || mutex.health as u64 != 0 {
                part(mutex.owner, self.mutexes.address(id), fact(0, u64::from(mutex.depth) << 2 | mutex.health as u64));
            }
        }
        for id in self.rwlocks.ids() {
            let (lock, address) = (&self.rwlocks[id], self.rwlocks.address(id));
            lock.holds.iter().for_each(|hold| part(Some(hold.thread), address, fact(1, lock.written.into())));
            lock.arrived.iter().for_each(|&writer| part(Some(writer), address, fact(2, 0)));
        }
        for id in self.semaphores.ids() {
            part(None, self.semaphores.address(id), fact(3, self.semaphores[id].value.into()));
        }
        for id in self.onces.ids() {
            let (once, address) = (&self.onces[id], self.onces.address(id));
            part(once.runner, address, fact(4, 0));
            once.passed.iter().for_each(|&thread| part(Some(thread), address, fact(5, 0)));
        }
        for id in self.waiter_lists.ids() {
            for (waiter, rank) in self.waiters(id).zip(0..) {
                part(Some(waiter.thread), self.waiter_lists.address(id), fact(6, rank));
            }
        }
    }
}
