//! Hashes the state of the synchronisation objects, for the search of states.

use super::{Fingerprint, Model, NEVER, ThreadId};

impl Model {
    /// Whether only its timeout lets this thread go on.
    #[inline]
    pub fn needs_timeout(&self, id: ThreadId) -> bool {
        self.threads[id].deadline != NEVER && !self.threads.is_open(self.threads[id].waits_on)
    }

    /// Calls `part` with a hash of each fact about a synchronisation object, and the thread that the fact concerns. An
    /// object with no holder or waiter adds nothing, so it does not matter whether it was ever used.
    #[inline]
    pub fn identify_objects(&self, mut part: impl FnMut(Option<ThreadId>, Fingerprint)) {
        let fact = |sort: u64, address: u64, value: u64| Fingerprint::START.and(sort).and(address).and(value);
        for id in self.mutexes.ids() {
            let mutex = &self.mutexes[id];
            if mutex.owner.is_some() || mutex.health as u64 != 0 {
                part(mutex.owner, fact(0, self.mutexes.address(id), u64::from(mutex.depth) << 2 | mutex.health as u64));
            }
        }
        for id in self.rwlocks.ids() {
            let (lock, address) = (&self.rwlocks[id], self.rwlocks.address(id));
            lock.holds.iter().for_each(|hold| part(Some(hold.thread), fact(1, address, lock.written.into())));
            lock.arrived.iter().for_each(|&writer| part(Some(writer), fact(2, address, 0)));
        }
        for id in self.semaphores.ids() {
            part(None, fact(3, self.semaphores.address(id), self.semaphores[id].value.into()));
        }
        for id in self.onces.ids() {
            let (once, address) = (&self.onces[id], self.onces.address(id));
            part(once.runner, fact(4, address, 0));
            once.passed.iter().for_each(|&thread| part(Some(thread), fact(5, address, 0)));
        }
        for id in self.waiter_lists.ids() {
            for (waiter, rank) in self.waiters(id).zip(0..) {
                part(Some(waiter.thread), fact(6, self.waiter_lists.address(id), rank));
            }
        }
    }
}
