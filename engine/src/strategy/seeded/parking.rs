//! Threads whose priority is lowered for a while.

use alloc::vec::Vec;

use crate::model::{ThreadId, Threads};

#[derive(Debug, Default)]
pub struct Parking {
    /// Each with the priority to give back.
    parked: Vec<(ThreadId, u64)>,
    /// By thread: one more than its place in `parked`, or zero.
    positions: Vec<u32>,
}

impl Parking {
    #[inline]
    pub fn threads(&self) -> &[(ThreadId, u64)] {
        &self.parked
    }

    #[inline]
    pub fn contains(&self, id: ThreadId) -> bool {
        self.positions.get(id.index()).is_some_and(|&position| position != 0)
    }

    pub fn park(&mut self, threads: &mut Threads, id: ThreadId, priority: u64) {
        if !self.contains(id) {
            self.parked.push((id, threads[id].priority()));
            self.positions.resize(self.positions.len().max(id.index() + 1), 0);
            self.positions[id.index()] = self.parked.len() as u32;
        }
        threads.set_priority(id, priority);
    }

    #[inline]
    pub fn release(&mut self, threads: &mut Threads, id: ThreadId) {
        if self.contains(id) {
            let position = core::mem::take(&mut self.positions[id.index()]);
            let (_, priority) = self.parked.swap_remove(position as usize - 1);
            if let Some(&(moved, _)) = self.parked.get(position as usize - 1) {
                self.positions[moved.index()] = position;
            }
            threads.set_priority(id, priority);
        }
    }

    pub fn release_all(&mut self, threads: &mut Threads) {
        while let Some(&(id, _)) = self.parked.last() {
            self.release(threads, id);
        }
    }
}
