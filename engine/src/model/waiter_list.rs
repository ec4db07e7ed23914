//! Threads that sleep until another wakes them: condition variables, futexes and barriers.
//!
//! Each waiter has a private wait queue, which stays open once the waiter is woken. A wake-up is therefore not lost
//! while the waiter runs a signal handler, even a handler that waits for something else.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::{Illegal, Model, MutexId, SyncError, ThreadId, WaitQueue, WaiterListId};

/// The mask that matches every waiter.
pub const ANY_WAITER: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub thread: ThreadId,
    pub private_queue: WaitQueue,
    mask: u32,
}

#[derive(Clone, Debug, Default)]
pub struct WaiterList {
    waiters: VecDeque<Waiter>,
    /// The mutex that a condition variable's waiters gave up.
    mutex: Option<MutexId>,
    /// Whether any waiter ever had a futex bitset, so that counting the matching waiters needs a scan.
    selective: bool,
}

impl Model {
    #[inline]
    pub fn waiter_list(&mut self, address: u64) -> WaiterListId {
        self.waiter_lists.find_or_add(address, WaiterList::default)
    }

    /// Adds the current thread, which then waits on the returned queue and passes it to [`Model::remove_waiter`].
    pub fn add_waiter(&mut self, id: WaiterListId, mask: u32) -> WaitQueue {
        let private_queue = self.threads.new_wait_queue(false);
        let list = &mut self.waiter_lists[id];
        list.selective |= mask != ANY_WAITER;
        list.waiters.push_back(Waiter { thread: self.threads.current(), private_queue, mask });
        private_queue
    }

    /// Ends a wait, and says whether it was woken.
    pub fn remove_waiter(&mut self, id: WaiterListId, private_queue: WaitQueue) -> bool {
        let woken = self.threads.is_open(private_queue);
        if !woken {
            // A futex's waiter may have been moved to another list.
            let _ = [id].into_iter().chain(self.waiter_lists.ids()).any(|id| {
                let waiters = &mut self.waiter_lists[id].waiters;
                let position = waiters.iter().position(|waiter| waiter.private_queue == private_queue);
                position.and_then(|position| waiters.remove(position)).is_some()
            });
        }
        self.threads.free_wait_queue(private_queue);
        woken
    }

    /// The waiters, longest waiting first.
    pub fn waiters(&self, id: WaiterListId) -> impl Iterator<Item = &Waiter> {
        self.waiter_lists[id].waiters.iter()
    }

    #[inline]
    pub fn waiter_count(&self, id: WaiterListId, mask: u32) -> u32 {
        let list = &self.waiter_lists[id];
        if !list.selective {
            return list.waiters.len() as u32;
        }
        list.waiters.iter().filter(|waiter| waiter.mask & mask != 0).count() as u32
    }

    /// Wakes the `rank`th of the waiters that match `mask`.
    pub fn wake(&mut self, id: WaiterListId, mask: u32, rank: u32) -> Option<ThreadId> {
        let list = &mut self.waiter_lists[id];
        let position = if list.selective {
            let matching = list.waiters.iter().enumerate().filter(|(_, waiter)| waiter.mask & mask != 0);
            matching.map(|(position, _)| position).nth(rank as usize)?
        } else {
            rank as usize
        };
        let waiter = list.waiters.remove(position)?;
        self.threads.set_open(waiter.private_queue, true);
        self.note_wake(waiter.thread);
        Some(waiter.thread)
    }

    /// Moves up to `limit` waiters to another list, and says how many.
    pub fn requeue(&mut self, from: WaiterListId, to: WaiterListId, limit: u32) -> u32 {
        let count = self.waiter_lists[from].waiters.len().min(limit as usize);
        let moved: Vec<Waiter> = self.waiter_lists[from].waiters.drain(..count).collect();
        self.waiter_lists[to].selective |= self.waiter_lists[from].selective;
        self.waiter_lists[to].waiters.extend(moved);
        count as u32
    }

    /// Joins a condition variable's waiters and unlocks `mutex`, as one step.
    pub fn begin_cond_wait(&mut self, id: WaiterListId, mutex: MutexId) -> Result<WaitQueue, SyncError> {
        self.check_owner(mutex, Illegal::WaitWithoutMutex)?;
        let list = &self.waiter_lists[id];
        if !list.waiters.is_empty() && list.mutex != Some(mutex) {
            self.tolerate(Illegal::WaitWithTwoMutexes)?;
        }
        self.unlock(mutex)?;
        self.waiter_lists[id].mutex = Some(mutex);
        self.mutexes[mutex].cond_waiters += 1;
        Ok(self.add_waiter(id, ANY_WAITER))
    }

    /// Records that a condition wait has locked `mutex` again.
    pub fn end_cond_wait(&mut self, mutex: MutexId) {
        self.mutexes[mutex].cond_waiters = self.mutexes[mutex].cond_waiters.saturating_sub(1);
    }

    /// Checks that a condition variable or a barrier may be destroyed.
    pub fn destroy_waiter_list(&self, id: WaiterListId) -> Result<(), SyncError> {
        if self.waiter_lists[id].waiters.is_empty() {
            Ok(())
        } else {
            Err(self.illegal(Illegal::DestroyInUse, SyncError::Busy))
        }
    }

    /// Forgets the waiters of an earlier object at `address`; nothing can wake them any more.
    pub fn reset_waiter_list(&mut self, address: u64) {
        if let Some(id) = self.waiter_lists.find(address) {
            self.waiter_lists[id].waiters.clear();
        }
    }

    pub(super) fn forget_waiters(&mut self) {
        for id in self.waiter_lists.ids() {
            self.waiter_lists[id].waiters.clear();
        }
        for id in self.mutexes.ids() {
            self.mutexes[id].cond_waiters = 0;
        }
    }
}
