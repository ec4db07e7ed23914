//! Threads that sleep until another wakes them: condition variables, futexes and barriers.
//!
//! Each waiter has a gate of its own, its ticket. So a wake-up is not lost while
//! the waiter runs a signal handler, even one that waits for something else.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::{Gate, Illegal, MutexId, QueueId, Refusal, ThreadId, World};

/// The mask that matches every waiter.
pub const ANY_WAITER: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub thread: ThreadId,
    pub ticket: Gate,
    mask: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    waiters: VecDeque<Waiter>,
    /// The mutex that a condition variable's waiters gave up.
    mutex: Option<MutexId>,
    /// Whether any waiter ever had a mask, so that waiters have to be looked at to be counted.
    selective: bool,
}

impl World {
    #[inline]
    pub fn queue(&mut self, address: u64) -> QueueId {
        self.queues.find_or_add(address, Queue::default)
    }

    /// Adds the current thread, which then waits at the ticket and hands it to [`World::leave_queue`].
    pub fn enqueue(&mut self, id: QueueId, mask: u32) -> Gate {
        let ticket = self.board.new_gate(false);
        let queue = &mut self.queues[id];
        queue.selective |= mask != ANY_WAITER;
        queue.waiters.push_back(Waiter { thread: self.board.current(), ticket, mask });
        ticket
    }

    /// Ends a wait, and says whether it was woken.
    pub fn leave_queue(&mut self, id: QueueId, ticket: Gate) -> bool {
        let woken = self.board.is_open(ticket);
        if !woken {
            // A futex's waiter may have been moved to another queue.
            let _ = [id].into_iter().chain(self.queues.ids()).any(|id| {
                let waiters = &mut self.queues[id].waiters;
                let position = waiters.iter().position(|waiter| waiter.ticket == ticket);
                position.and_then(|position| waiters.remove(position)).is_some()
            });
        }
        self.board.free_gate(ticket);
        woken
    }

    /// The waiters, longest waiting first.
    pub fn waiters(&self, id: QueueId) -> impl Iterator<Item = &Waiter> {
        self.queues[id].waiters.iter()
    }

    #[inline]
    pub fn waiter_count(&self, id: QueueId, mask: u32) -> u32 {
        let queue = &self.queues[id];
        if !queue.selective {
            return queue.waiters.len() as u32;
        }
        queue.waiters.iter().filter(|waiter| waiter.mask & mask != 0).count() as u32
    }

    /// Wakes the `rank`th of the waiters that match `mask`.
    pub fn wake(&mut self, id: QueueId, mask: u32, rank: u32) -> Option<ThreadId> {
        let queue = &mut self.queues[id];
        let position = if queue.selective {
            let matching = queue.waiters.iter().enumerate().filter(|(_, waiter)| waiter.mask & mask != 0);
            matching.map(|(position, _)| position).nth(rank as usize)?
        } else {
            rank as usize
        };
        let waiter = queue.waiters.remove(position)?;
        self.board.set_open(waiter.ticket, true);
        self.note_wake(waiter.thread);
        Some(waiter.thread)
    }

    /// Moves up to `limit` waiters to another queue, and says how many.
    pub fn requeue(&mut self, from: QueueId, to: QueueId, limit: u32) -> u32 {
        let count = self.queues[from].waiters.len().min(limit as usize);
        let moved: Vec<Waiter> = self.queues[from].waiters.drain(..count).collect();
        self.queues[to].selective |= self.queues[from].selective;
        self.queues[to].waiters.extend(moved);
        count as u32
    }

    /// Joins a condition variable's waiters and unlocks `mutex`, as one step.
    pub fn begin_cond_wait(&mut self, id: QueueId, mutex: MutexId) -> Result<Gate, Refusal> {
        self.check_owner(mutex, Illegal::WaitWithoutMutex)?;
        let queue = &self.queues[id];
        if !queue.waiters.is_empty() && queue.mutex != Some(mutex) {
            self.tolerate(Illegal::WaitWithTwoMutexes)?;
        }
        self.unlock(mutex)?;
        self.queues[id].mutex = Some(mutex);
        self.mutexes[mutex].lent += 1;
        Ok(self.enqueue(id, ANY_WAITER))
    }

    /// A condition wait has its mutex back.
    pub fn end_cond_wait(&mut self, mutex: MutexId) {
        self.mutexes[mutex].lent = self.mutexes[mutex].lent.saturating_sub(1);
    }

    /// Checks that a condition variable or a barrier may be destroyed.
    pub fn destroy_queue(&self, id: QueueId) -> Result<(), Refusal> {
        if self.queues[id].waiters.is_empty() {
            Ok(())
        } else {
            Err(self.illegal(Illegal::DestroyInUse, Refusal::Busy))
        }
    }

    /// Forgets the waiters of an earlier object at `address`; nothing can wake them any more.
    pub fn reset_queue(&mut self, address: u64) {
        if let Some(id) = self.queues.find(address) {
            self.queues[id].waiters.clear();
        }
    }

    pub(super) fn forget_waiters(&mut self) {
        for id in self.queues.ids() {
            self.queues[id].waiters.clear();
        }
        for id in self.mutexes.ids() {
            self.mutexes[id].lent = 0;
        }
    }
}
