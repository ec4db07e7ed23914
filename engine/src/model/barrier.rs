//! Barriers: a queue that the last arrival empties.

use super::{ANY_WAITER, Gate, QueueId, World};

impl World {
    /// Arrives at a barrier for `parties` threads. All but the last get a ticket to wait at.
    pub fn arrive(&mut self, id: QueueId, parties: u32) -> Option<Gate> {
        if self.waiter_count(id, ANY_WAITER) + 1 < parties {
            return Some(self.enqueue(id, ANY_WAITER));
        }
        while self.wake(id, ANY_WAITER, 0).is_some() {}
        None
    }
}
