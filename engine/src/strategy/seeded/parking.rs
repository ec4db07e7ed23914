//! Threads whose priority is lowered for a while.

use alloc::vec::Vec;

use crate::model::{ThreadId, Threads};

#[derive(Debug, Default)]
pub struct Parking {
    /// Each with the priority to give back.
    parked: Vec<(ThreadId, u64)>,
    /// By thread: one more than its place in `parked`, or zero.
    places: Vec<u32>,
}

impl Parking {
    #[inline]
    pub fn threads(&self) -> &[(ThreadId, u64)] {
        &self.parked
    }

    #[inline]
    pub fn contains(&self, id: ThreadId) -> bool {
        self.places.get(id.index()).is_some_and(|&place| place != 0)
    }

    pub fn park(&mut self, threads: &mut Threads, id: ThreadId, priority: u64) {
        if !self.contains(id) {
            self.parked.push((id, threads[id].priority()));
            self.places.resize(self.places.len().max(id.index() + 1), 0);
            self.places[id.index()] = self.parked.len() as u32;
        }
        threads.set_priority(id, priority);
    }

    #[inline]
    pub fn release(&mut self, threads: &mut Threads, id: ThreadId) {
        if self.contains(id) {
            let place = core::mem::take(&mut self.places[id.index()]);
            let (_, priority) = self.parked.swap_remove(place as usize - 1);
            if let Some(&(moved, _)) = self.parked.get(place as usize - 1) {
                self.places[moved.index()] = place;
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
