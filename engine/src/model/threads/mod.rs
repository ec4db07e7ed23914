//! The threads and which of them can run: all that a strategy sees.
//!
//! Each wait queue holds the first 16 threads as bits of a mask, which is all that most programs need. Later threads go
//! into the queue's overflow heap, ordered by priority, and the open queues that have overflow are in one more heap,
//! ordered by their best thread. The running thread is in no wait queue unless it blocks, so continuing it updates no
//! queue.

mod candidates;

use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

use super::event::Log;
use super::heap::{Entry, Heap};
use super::{NEVER, Thread, ThreadId};

/// The threads that wait for one condition. Opening the queue enables all of them in constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitQueue(u32);

impl WaitQueue {
    /// For an operation that cannot block.
    pub const OPEN: WaitQueue = WaitQueue(0);
    /// For a wait that only a timeout or an interruption ends.
    pub const CLOSED: WaitQueue = WaitQueue(1);
    /// Holds the threads whose timers may fire early.
    pub(super) const EARLY: WaitQueue = WaitQueue(2);
    /// The value of `queued_on` for the running thread and for finished threads.
    pub(super) const NOWHERE: WaitQueue = WaitQueue(u32::MAX);
}

const UNLISTED: u32 = u32::MAX;

/// A set of threads with ids below [`MASK_THREADS`].
type Mask = u16;
const MASK_THREADS: usize = Mask::BITS as usize;

#[inline(always)]
fn members(mut set: Mask) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = core::num::NonZero::new(set)?.trailing_zeros();
        set &= set - 1;
        Some(lowest as usize)
    })
}

#[derive(Clone, Debug)]
struct WaitQueueState {
    mask: Mask,
    overflow: Heap,
    /// The threads in `mask` and `overflow` together.
    queued: u32,
    open: bool,
    /// Threads that wait for this queue but are held in [`WaitQueue::EARLY`], because their timeout may fire.
    timing_out: u32,
    /// This queue's index in `Threads::open_overflows`.
    position: u32,
}

#[derive(Clone, Debug)]
pub struct Threads {
    all: Vec<Thread>,
    queues: Vec<WaitQueueState>,
    spare_queues: Vec<WaitQueue>,
    /// The union of the open queues' masks.
    mask: Mask,
    /// A copy of the priorities of the threads that fit in a mask.
    priorities: [u64; MASK_THREADS],
    /// The open wait queues whose overflow heap is not empty.
    open_overflows: Heap,
    /// The number of threads in open wait queues.
    queued: u32,
    /// Threads at [`WaitQueue::EARLY`] whose own wait queue is closed.
    early: u32,
    alive: u32,
    pub(super) joined: u32,
    current: ThreadId,
    /// Whether the current thread has announced an enabled operation, and so is a candidate without being queued.
    current_enabled: bool,
    slice_start: u64,
    /// Steps taken by all threads.
    pub steps: u64,
    pub time_slice: TimeSlice,
    pub log: Log,
    /// Whether some wait queue has closed (`[0]`) or opened (`[1]`) since a strategy last cleared this.
    pub toggled: [bool; 2],
    /// Whether a scheduling point was left out only because the other threads happened to have finished, since a
    /// strategy last cleared this.
    pub skipped_point: bool,
    pub probes: Probes,
    /// The wait queue that closed last while threads waited at it.
    last_contended: Option<WaitQueue>,
    /// The latest deadline to which the bound on delays lets the clock jump.
    pub(super) jump_horizon: u64,
    /// Set by a strategy that needs the candidates of release 0.1. Its picks must go through [`Threads::within_bound`].
    pub has_per_wait_candidates: bool,
}

/// The picks that the strategy grants to the current thread in advance. Those steps skip the call to the strategy.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeSlice {
    /// Every pick at which the current thread is the only candidate. Without this flag, `until` has no effect.
    pub while_alone: bool,
    /// Every pick before this step number.
    pub until: u64,
}

/// What only the library can see of the program.
#[derive(Clone, Copy, Debug)]
pub struct Probes {
    /// Changes whenever the program prints to its standard output.
    pub output: fn() -> u64,
    /// A hash of the stack and the registers that the current thread has announced its operation with.
    pub locals: fn() -> u64,
    /// The rest of what a round of a loop may change. Asking makes the current thread's next steps slow.
    pub deep_state: fn() -> DeepState,
    /// Whether the object at an address has that address in every schedule, as statics do and heap blocks do not.
    pub is_fixed: fn(u64) -> bool,
    /// The bytes that the library has taken to keep track of this run.
    pub run_bytes: fn() -> u64,
    /// The return address of the call that is being served, and how many bytes deep in its stack that call is.
    pub call_site: fn() -> [u64; 2],
}

/// Hashes that are compared between two rounds of one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeepState {
    /// The thread's own variables beyond [`Probes::locals`], such as its thread-local ones.
    pub other_locals: u64,
    /// The net effect of the thread's own steps on all other memory.
    pub memory_changes: u64,
}

impl Index<ThreadId> for Threads {
    type Output = Thread;

    #[inline]
    fn index(&self, id: ThreadId) -> &Thread {
        &self.all[id.index()]
    }
}

impl IndexMut<ThreadId> for Threads {
    #[inline]
    fn index_mut(&mut self, id: ThreadId) -> &mut Thread {
        &mut self.all[id.index()]
    }
}

/// Wait queues, for objects and for whatever else threads wait for.
impl Threads {
    pub fn new_wait_queue(&mut self, open: bool) -> WaitQueue {
        if let Some(queue) = self.spare_queues.pop() {
            self.queues[queue.0 as usize].open = open;
            return queue;
        }
        self.queues.push(WaitQueueState {
            mask: 0,
            overflow: Heap::default(),
            queued: 0,
            open,
            timing_out: 0,
            position: UNLISTED,
        });
        WaitQueue(self.queues.len() as u32 - 1)
    }

    /// Takes back a wait queue that no thread waits at.
    pub fn free_wait_queue(&mut self, queue: WaitQueue) {
        self.spare_queues.push(queue);
    }

    #[inline]
    pub fn is_open(&self, queue: WaitQueue) -> bool {
        self.queues[queue.0 as usize].open
    }

    pub fn is_awaited(&self, queue: WaitQueue) -> bool {
        self.queues[queue.0 as usize].queued + self.queues[queue.0 as usize].timing_out > 0
    }

    /// Opens or closes a wait queue, and says whether any thread waits at it.
    #[inline(always)]
    pub fn set_open(&mut self, queue: WaitQueue, open: bool) -> bool {
        let state = &mut self.queues[queue.0 as usize];
        let changed = core::mem::replace(&mut state.open, open) != open;
        self.toggled[usize::from(open)] |= changed;
        if state.queued == 0 && state.timing_out == 0 {
            return false;
        }
        if changed {
            self.last_contended = if open { self.last_contended } else { Some(queue) };
            self.mask ^= state.mask;
            self.queued = if open { self.queued + state.queued } else { self.queued - state.queued };
            if state.timing_out != 0 || !state.overflow.entries().is_empty() {
                self.propagate_toggle(queue);
            }
        }
        true
    }

    pub(super) fn take_last_contended(&mut self) -> Option<WaitQueue> {
        self.last_contended.take()
    }

    /// Whether the thread waits at `queue` with no deadline.
    pub(super) fn waits_untimed_at(&self, id: ThreadId, queue: Option<WaitQueue>) -> bool {
        Some(self[id].queued_on) == queue && self[id].deadline == NEVER
    }

    /// The threads that do so, if the queue is closed.
    pub(super) fn untimed_waiters(&self, queue: Option<WaitQueue>) -> impl Iterator<Item = ThreadId> + '_ {
        let state = queue.map(|queue| &self.queues[queue.0 as usize]).filter(|state| !state.open);
        let all = state.into_iter().flat_map(|state| {
            members(state.mask).map(|index| index as u32).chain(state.overflow.entries().iter().map(|entry| entry.id))
        });
        all.map(ThreadId).filter(move |&id| self.waits_untimed_at(id, queue))
    }

    /// Updates the count of early timers and the heap of open queues after `queue` has opened or closed.
    #[inline(never)]
    fn propagate_toggle(&mut self, queue: WaitQueue) {
        let WaitQueueState { open, timing_out, .. } = self.queues[queue.0 as usize];
        self.early = if open { self.early - timing_out } else { self.early + timing_out };
        self.update_open_overflows(queue);
    }

    /// Inserts, moves or removes `queue` in `open_overflows`.
    #[inline(never)]
    fn update_open_overflows(&mut self, queue: WaitQueue) {
        let state = &mut self.queues[queue.0 as usize];
        let best = state.overflow.entries().first().filter(|_| state.open);
        let entry = best.map(|best| Entry { key: best.key, id: queue.0 });
        let position = state.position;
        if entry.is_none() {
            state.position = UNLISTED;
        }
        let queues = &mut self.queues;
        let moved = |id: u32, at| queues[id as usize].position = at;
        match (entry, position) {
            (None, UNLISTED) => {}
            (None, _) => self.open_overflows.remove(position, moved),
            (Some(entry), UNLISTED) => self.open_overflows.push(entry, moved),
            (Some(entry), _) => self.open_overflows.replace(position, entry, moved),
        }
    }

    #[inline(never)]
    fn reorder(&mut self, id: ThreadId) {
        let Thread { queued_on, position, priority, .. } = self[id];
        if queued_on == WaitQueue::NOWHERE {
            return;
        }
        let all = &mut self.all;
        let moved = |id: u32, at| all[id as usize].position = at;
        self.queues[queued_on.0 as usize].overflow.replace(position, Entry { key: priority, id: id.0 }, moved);
        self.update_open_overflows(queued_on);
    }
}

/// Queue operations for the rest of the model.
impl Threads {
    pub(super) fn new() -> Threads {
        let mut threads = Threads {
            all: Vec::with_capacity(8),
            queues: Vec::with_capacity(8),
            spare_queues: Vec::new(),
            mask: 0,
            priorities: [0; MASK_THREADS],
            open_overflows: Heap::default(),
            queued: 0,
            early: 0,
            alive: 1,
            joined: 0,
            current: ThreadId::MAIN,
            current_enabled: false,
            slice_start: 0,
            steps: 0,
            time_slice: TimeSlice::default(),
            log: Log::default(),
            toggled: [false; 2],
            skipped_point: false,
            last_contended: None,
            jump_horizon: 0,
            has_per_wait_candidates: false,
            probes: Probes {
                output: || 0,
                locals: || 0,
                deep_state: DeepState::default,
                is_fixed: |_| false,
                run_bytes: || 0,
                call_site: || [0; 2],
            },
        };
        threads.all.push(Thread::new(ThreadId::MAIN, 0, 0, 0));
        for open in [true, false, true] {
            threads.new_wait_queue(open);
        }
        threads
    }

    pub(super) fn add(&mut self, thread: Thread) -> ThreadId {
        let id = ThreadId(self.all.len() as u32);
        self.all.push(thread);
        self.alive += 1;
        self.enqueue(id, WaitQueue::OPEN);
        id
    }

    pub(super) fn retire(&mut self, id: ThreadId) {
        self.dequeue(id);
        self[id].finished = true;
        self.alive -= 1;
    }

    /// Marks the current thread, which has announced an enabled operation, as a candidate.
    #[inline]
    pub(super) fn mark_current_enabled(&mut self) {
        self.current_enabled = true;
    }

    /// Moves a waiting thread to `queue`, from wherever it is.
    pub(super) fn move_to(&mut self, id: ThreadId, queue: WaitQueue) {
        self.dequeue(id);
        self.enqueue(id, queue);
    }

    #[inline(always)]
    pub(super) fn enqueue(&mut self, id: ThreadId, queue: WaitQueue) {
        self[id].queued_on = queue;
        let state = &mut self.queues[queue.0 as usize];
        state.queued += 1;
        self.queued += u32::from(state.open);
        if id.index() < MASK_THREADS {
            state.mask |= 1 << id.0;
            self.mask |= Mask::from(state.open) << id.0;
        } else {
            self.push_overflow(id, queue);
        }
        if queue == WaitQueue::EARLY {
            self.count_timing_out(id, 1);
        }
    }

    #[inline(always)]
    fn dequeue(&mut self, id: ThreadId) {
        let queued_on = core::mem::replace(&mut self[id].queued_on, WaitQueue::NOWHERE);
        let Some(state) = self.queues.get_mut(queued_on.0 as usize) else {
            self.current_enabled &= id != self.current;
            return;
        };
        state.queued -= 1;
        self.queued -= u32::from(state.open);
        if id.index() < MASK_THREADS {
            state.mask &= !(1 << id.0);
            self.mask &= !(1 << id.0);
        } else {
            self.remove_overflow(id, queued_on);
        }
        if queued_on == WaitQueue::EARLY {
            self.count_timing_out(id, -1);
        }
    }

    #[inline(never)]
    fn push_overflow(&mut self, id: ThreadId, queue: WaitQueue) {
        let (entry, all) = (Entry { key: self[id].priority, id: id.0 }, &mut self.all);
        self.queues[queue.0 as usize].overflow.push(entry, |id, at| all[id as usize].position = at);
        if self.is_open(queue) && self[id].position == 0 {
            self.update_open_overflows(queue);
        }
    }

    #[inline(never)]
    fn remove_overflow(&mut self, id: ThreadId, queue: WaitQueue) {
        let (position, all) = (self[id].position, &mut self.all);
        self.queues[queue.0 as usize].overflow.remove(position, |id, at| all[id as usize].position = at);
        if self.is_open(queue) && position == 0 {
            self.update_open_overflows(queue);
        }
    }

    #[inline(never)]
    fn count_timing_out(&mut self, id: ThreadId, change: i32) {
        let waits_on = self[id].waits_on;
        let state = &mut self.queues[waits_on.0 as usize];
        state.timing_out = state.timing_out.wrapping_add_signed(change);
        self.early = self.early.wrapping_add_signed(if state.open { 0 } else { change });
    }

    /// Whether the current thread has announced an operation that needs no wait.
    #[inline(always)]
    pub(super) fn is_current_enabled(&self) -> bool {
        self.current_enabled
    }

    /// Puts the current thread in its wait queue, so that queues may open and close before the pick.
    #[inline(always)]
    pub fn enqueue_current(&mut self) {
        if core::mem::take(&mut self.current_enabled) {
            self.enqueue(self.current, self[self.current].waits_on);
        }
    }

    /// Makes the candidate `id` the running thread.
    #[inline(always)]
    pub(super) fn switch_to(&mut self, id: ThreadId) {
        if id == self.current && core::mem::take(&mut self.current_enabled) {
            return;
        }
        self.dequeue(id);
        if id != self.current {
            self.enqueue_current();
            self.current = id;
            self.slice_start = self.steps;
        }
    }
}
