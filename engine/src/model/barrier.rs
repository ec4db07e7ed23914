//! Barriers: a waiter list that the last arrival empties.

use super::{ANY_WAITER, Model, WaitQueue, WaiterListId};

impl Model {
    /// Arrives at a barrier for `parties` threads. All but the last get a private wait queue.
    pub fn arrive(&mut self, id: WaiterListId, parties: u32) -> Option<WaitQueue> {
        if self.waiter_count(id, ANY_WAITER) + 1 < parties {
            return Some(self.add_waiter(id, ANY_WAITER));
        }
        while self.wake(id, ANY_WAITER, 0).is_some() {}
        None
    }
}
