//! Counting semaphores.

use super::{Gate, Illegal, Refusal, SemaphoreId, World};

const VALUE_MAX: u32 = i32::MAX as u32;

#[derive(Clone, Debug)]
pub struct Semaphore {
    gate: Gate,
    pub(super) value: u32,
}

impl World {
    /// The semaphore at `address`, whose memory holds `value`.
    pub fn semaphore(&mut self, address: u64, value: u32) -> SemaphoreId {
        let id = self.semaphores.find_or_add(address, || Semaphore { gate: self.board.new_gate(value > 0), value });
        self.set_semaphore(id, value);
        id
    }

    fn set_semaphore(&mut self, id: SemaphoreId, value: u32) -> bool {
        self.semaphores[id].value = value;
        self.board.set_open(self.semaphores[id].gate, value > 0)
    }

    pub fn semaphore_gate(&self, id: SemaphoreId) -> Gate {
        self.semaphores[id].gate
    }

    /// Takes one if there is one, and gives the new value.
    pub fn take_semaphore(&mut self, id: SemaphoreId) -> Result<u32, Refusal> {
        let value = self.semaphores[id].value.checked_sub(1).ok_or(Refusal::Busy)?;
        self.set_semaphore(id, value);
        Ok(value)
    }

    /// Adds one, and gives the new value.
    pub fn post_semaphore(&mut self, id: SemaphoreId) -> Result<u32, Refusal> {
        let value = self.semaphores[id].value;
        if value >= VALUE_MAX {
            return Err(Refusal::Overflow);
        }
        self.woke |= self.set_semaphore(id, value + 1);
        Ok(value + 1)
    }

    pub fn destroy_semaphore(&self, id: SemaphoreId) -> Result<(), Refusal> {
        if self.semaphores[id].value == 0 && self.board.is_awaited(self.semaphores[id].gate) {
            return self.tolerate(Illegal::DestroyInUse);
        }
        Ok(())
    }
}
