//! Counting semaphores.

use super::{Illegal, Model, SemaphoreId, SyncError, WaitQueue};

const VALUE_MAX: u32 = i32::MAX as u32;

#[derive(Clone, Debug)]
pub struct Semaphore {
    wait_queue: WaitQueue,
    pub(super) value: u32,
}

impl Model {
    /// The semaphore at `address`, whose memory holds `value`.
    pub fn semaphore(&mut self, address: u64, value: u32) -> SemaphoreId {
        let id = self
            .semaphores
            .find_or_add(address, || Semaphore { wait_queue: self.threads.new_wait_queue(value > 0), value });
        self.set_semaphore(id, value);
        id
    }

    fn set_semaphore(&mut self, id: SemaphoreId, value: u32) -> bool {
        self.semaphores[id].value = value;
        self.threads.set_open(self.semaphores[id].wait_queue, value > 0)
    }

    pub fn semaphore_wait_queue(&self, id: SemaphoreId) -> WaitQueue {
        self.semaphores[id].wait_queue
    }

    /// Decrements the semaphore unless it is zero, and returns the new value.
    pub fn take_semaphore(&mut self, id: SemaphoreId) -> Result<u32, SyncError> {
        let value = self.semaphores[id].value.checked_sub(1).ok_or(SyncError::Busy)?;
        self.set_semaphore(id, value);
        Ok(value)
    }

    /// Increments the semaphore, and returns the new value.
    pub fn post_semaphore(&mut self, id: SemaphoreId) -> Result<u32, SyncError> {
        let value = self.semaphores[id].value;
        if value >= VALUE_MAX {
            return Err(SyncError::Overflow);
        }
        self.woke |= self.set_semaphore(id, value + 1);
        Ok(value + 1)
    }

    pub fn destroy_semaphore(&self, id: SemaphoreId) -> Result<(), SyncError> {
        if self.semaphores[id].value == 0 && self.threads.is_awaited(self.semaphores[id].wait_queue) {
            return self.tolerate(Illegal::DestroyInUse);
        }
        Ok(())
    }
}
