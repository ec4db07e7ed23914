//! What strategies ask about the threads. A candidate is a thread that may take the next step.

use super::{Threads, WaitQueue, members};
use crate::model::heap::Entry;
use crate::model::{OpKind, ThreadId};

/// Steps in a row after which even a run without preemption moves on, so that polling loops end.
const QUANTUM: u64 = 10_000;

impl Threads {
    /// The thread that took the last step, and has now announced its next or finished.
    #[inline]
    pub fn current(&self) -> ThreadId {
        self.current
    }

    /// Every thread so far, finished ones too.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ThreadId> + ExactSizeIterator + use<> {
        (0..self.all.len() as u32).map(ThreadId)
    }

    #[inline]
    pub fn alive(&self) -> u32 {
        self.alive
    }

    /// Whether another thread is alive, or might be in an equivalent schedule, since nothing has joined it.
    #[inline]
    pub fn has_unjoined(&self) -> bool {
        self.all.len() as u32 - self.joined > 1
    }

    #[inline]
    pub fn candidate_count(&self) -> u32 {
        self.queued + u32::from(self.current_enabled)
    }

    /// The candidates that need no early timer.
    #[inline]
    pub fn runnable_count(&self) -> u32 {
        self.candidate_count() - self.early
    }

    #[inline]
    pub fn is_candidate(&self, id: ThreadId) -> bool {
        match self[id].queued_on {
            WaitQueue::NOWHERE => self.current_enabled && id == self.current,
            queued_on => self.is_open(queued_on),
        }
    }

    /// Whether picking this candidate makes the clock jump to its deadline.
    #[inline]
    pub fn is_early(&self, id: ThreadId) -> bool {
        self[id].queued_on == WaitQueue::EARLY && !self.is_open(self[id].waits_on)
    }

    #[inline]
    pub fn is_runnable(&self, id: ThreadId) -> bool {
        self.is_candidate(id) && !self.is_early(id)
    }

    /// The candidate `id`, or a runnable thread if that one's timeout would hold others back for too long.
    #[inline(always)]
    pub fn within_bound(&self, id: ThreadId) -> ThreadId {
        let is_too_early = self.early != 0 && self.is_early(id) && self[id].deadline > self.jump_horizon;
        if is_too_early { self.unpreempted() } else { id }
    }

    /// Whether the thread's pending operation could complete now.
    #[inline]
    pub fn is_ready(&self, id: ThreadId) -> bool {
        self.is_open(self[id].waits_on)
    }

    /// Whether a timer or an interruption makes the thread a candidate, whatever its wait queue does.
    #[inline]
    pub fn is_woken_early(&self, id: ThreadId) -> bool {
        self[id].queued_on != WaitQueue::NOWHERE && self[id].queued_on != self[id].waits_on
    }

    /// Whether the thread has announced an operation and is in a wait queue.
    #[inline]
    pub fn is_waiting(&self, id: ThreadId) -> bool {
        self[id].queued_on != WaitQueue::NOWHERE
    }

    #[inline]
    pub fn is_interrupted(&self, id: ThreadId) -> bool {
        self[id].interrupted
    }

    #[inline]
    pub fn holds_locks(&self, id: ThreadId) -> bool {
        self[id].locks_held > 0
    }

    /// The candidates, in an order that depends on the run so far and on priorities, never on addresses.
    #[inline]
    pub fn candidates(&self) -> impl Iterator<Item = ThreadId> + '_ {
        let overflow =
            self.open_overflows.entries().iter().flat_map(|queue| self.overflow_at(queue.id)).map(|entry| entry.id);
        let queued = members(self.mask).map(|index| index as u32).chain(overflow);
        self.current_enabled.then_some(self.current).into_iter().chain(queued.map(ThreadId))
    }

    /// `candidates().nth(rank)`, in time that grows with the open wait queues and not with their threads.
    #[inline]
    pub fn candidate(&self, rank: u32) -> ThreadId {
        let Some(mut rank) = (rank as usize).checked_sub(usize::from(self.current_enabled)) else {
            return self.current;
        };
        for index in members(self.mask) {
            let Some(next) = rank.checked_sub(1) else { return ThreadId(index as u32) };
            rank = next;
        }
        for queue in self.open_overflows.entries() {
            let queued = self.overflow_at(queue.id);
            match queued.get(rank) {
                Some(entry) => return ThreadId(entry.id),
                None => rank -= queued.len(),
            }
        }
        self.current
    }

    /// The candidate of highest priority; the current thread wins a tie.
    #[inline(always)]
    pub fn top(&self) -> ThreadId {
        let mut best = (self.current, self[self.current].priority);
        let mut is_vacant = !self.current_enabled;
        for index in members(self.mask) {
            let wins = core::mem::take(&mut is_vacant) | (self.priorities[index] > best.1);
            best = core::hint::select_unpredictable(wins, (ThreadId(index as u32), self.priorities[index]), best);
        }
        match self.open_overflows.entries().first() {
            Some(queue) if is_vacant || queue.key > best.1 => ThreadId(self.overflow_at(queue.id)[0].id),
            _ => best.0,
        }
    }

    #[inline(always)]
    pub fn set_priority(&mut self, id: ThreadId, priority: u64) {
        self[id].priority = priority;
        match self.priorities.get_mut(id.index()) {
            Some(copy) => *copy = priority,
            None => self.reorder(id),
        }
    }

    /// Whether the current thread gives way of its own accord, so that a switch is no preemption.
    #[inline]
    pub fn is_yielding(&self) -> bool {
        let thread = &self[self.current];
        thread.no_progress || matches!(thread.op.kind, OpKind::Yield | OpKind::Sleep)
    }

    /// Steps that the current thread has taken in a row.
    #[inline]
    pub fn steps_in_a_row(&self) -> u64 {
        self.steps - self.slice_start
    }

    /// Whether the current thread neither waits nor gives way.
    #[inline]
    pub fn could_go_on(&self) -> bool {
        self.is_runnable(self.current) && !self.is_yielding()
    }

    /// Whether the [`TimeSlice`] covers this pick, provided that the current thread could go on.
    #[inline(always)]
    pub fn is_in_time_slice(&self) -> bool {
        self.time_slice.while_alone && (self.steps < self.time_slice.until || self.candidate_count() == 1)
    }

    /// Whether picking another thread than the current one counts as a preemption.
    #[inline]
    pub fn would_preempt(&self) -> bool {
        self.could_go_on() && self.steps_in_a_row() < QUANTUM
    }

    /// The pick of a run without preemption: the current thread, or else the next runnable one in turn.
    #[inline]
    pub fn unpreempted(&self) -> ThreadId {
        if self.would_preempt() {
            return self.current;
        }
        let turn = |id: &ThreadId| id.0.wrapping_sub(self.current.0).wrapping_sub(1);
        // With many runnable threads, a scan from the current one finds the next sooner than a pass over all
        // candidates.
        let (count, all) = (self.runnable_count() as usize, self.all.len());
        if count * count > all {
            let mut in_turn = (self.current.index() + 1..all).chain(0..all).map(|index| ThreadId(index as u32));
            return in_turn.find(|&id| self.is_runnable(id)).unwrap_or(self.current);
        }
        self.candidates().filter(|&id| !self.is_early(id)).min_by_key(turn).unwrap_or(self.current)
    }

    #[inline]
    fn overflow_at(&self, queue: u32) -> &[Entry] {
        self.queues[queue as usize].overflow.entries()
    }
}
