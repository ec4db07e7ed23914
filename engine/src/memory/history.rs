//! Happens-before: what each thread knows of the others, and the edges that add to it.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::clock::{Clock, Epoch};
use crate::Map;
use crate::model::ThreadId;

/// How many recent seq_cst fences are kept. A thread that is behind all of them is treated as having seen the oldest.
const FENCES_KEPT: usize = 64;

/// A C11 memory order. Consume counts as acquire, as it does in every compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

impl Order {
    /// Decodes `__ATOMIC_*`. The high bits are hints for lock elision, or mark a `__sync` builtin.
    #[inline]
    pub fn from_code(code: u32) -> Order {
        use Order::*;
        [Relaxed, Acquire, Acquire, Release, AcqRel, SeqCst][(code & 0x7fff).min(5) as usize]
    }

    #[inline]
    pub fn acquires(self) -> bool {
        !matches!(self, Order::Relaxed | Order::Release)
    }

    #[inline]
    pub fn releases(self) -> bool {
        !matches!(self, Order::Relaxed | Order::Acquire)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct ThreadClocks {
    pub clock: Clock,
    /// The thread's own entry in `clock`.
    time: u32,
    /// The clock at the latest release fence, which relaxed stores carry.
    pub fenced: Clock,
    /// What relaxed loads have read, which the next acquire fence takes.
    pub unfenced: Clock,
}

impl ThreadClocks {
    /// Takes in what a load with this order has read.
    #[inline(always)]
    pub fn acquire_from(&mut self, released: &Clock, order: Order) {
        core::hint::select_unpredictable(order.acquires(), &mut self.clock, &mut self.unfenced).join(released);
    }
}

#[derive(Clone, Debug)]
pub struct History {
    pub(super) threads: Vec<ThreadClocks>,
    objects: Map<u64, Clock>,
    /// For each recent seq_cst fence, all that happened before it or an earlier one.
    fences: VecDeque<Clock>,
}

impl Default for History {
    fn default() -> History {
        let mut history = History { threads: Vec::with_capacity(4), objects: Map::default(), fences: VecDeque::new() };
        history.admit(ThreadId::MAIN);
        history
    }
}

impl History {
    /// Makes room for the threads up to `last`, which know nothing yet.
    pub fn admit(&mut self, last: ThreadId) {
        for index in self.threads.len()..=last.index() {
            self.threads.push(ThreadClocks::default());
            self.tick(ThreadId(index as u32));
        }
    }

    #[inline]
    pub fn clock(&self, thread: ThreadId) -> &Clock {
        &self.threads[thread.index()].clock
    }

    #[inline]
    pub fn epoch(&self, thread: ThreadId) -> Epoch {
        Epoch { thread, time: self.threads[thread.index()].time }
    }

    /// Starts a new epoch. The counter saturates, which can hide a race but not invent one.
    #[inline(always)]
    pub(super) fn tick(&mut self, thread: ThreadId) {
        let me = &mut self.threads[thread.index()];
        me.time = me.time.saturating_add(1);
        me.clock.set(thread, me.time);
    }

    /// All that `earlier` has done happens before what `later` does next: a creation or a join.
    pub fn order(&mut self, earlier: ThreadId, later: ThreadId) {
        self.admit(earlier.max(later));
        if let Ok([from, to]) = self.threads.get_disjoint_mut([earlier.index(), later.index()]) {
            to.clock.join(&from.clock);
            self.tick(earlier);
        }
    }

    #[inline]
    pub fn release(&mut self, thread: ThreadId, object: u64) {
        self.objects.entry(object).or_default().join(&self.threads[thread.index()].clock);
        self.tick(thread);
    }

    #[inline]
    pub fn acquire(&mut self, thread: ThreadId, object: u64) {
        if let Some(released) = self.objects.get(&object) {
            self.threads[thread.index()].clock.join(released);
        }
    }

    /// All that has been released under `object`.
    pub fn released(&self, object: u64) -> Clock {
        self.objects.get(&object).cloned().unwrap_or_default()
    }

    /// A new object takes the place of whatever was at `object`.
    pub fn forget(&mut self, object: u64) {
        self.objects.remove(&object);
    }

    pub fn fence(&mut self, thread: ThreadId, order: Order) {
        let number = self.fence_count().saturating_add(1);
        let me = &mut self.threads[thread.index()];
        if order.acquires() {
            me.clock.join(&me.unfenced);
        }
        if order == Order::SeqCst {
            me.clock.set_fence(number);
            let mut view = self.fences.back().cloned().unwrap_or_default();
            view.join(&me.clock);
            if self.fences.len() == FENCES_KEPT {
                self.fences.pop_front();
            }
            self.fences.push_back(view);
        }
        if order.releases() {
            me.fenced = me.clock.clone();
            self.tick(thread);
        }
    }

    #[inline]
    pub(super) fn fence_count(&self) -> u32 {
        self.fences.back().map_or(0, Clock::fence)
    }

    /// What the seq_cst fences that happened before `thread` oblige it to see.
    #[inline]
    pub(super) fn fenced_view(&self, thread: ThreadId) -> Option<&Clock> {
        let number = self.clock(thread).fence();
        if number == 0 {
            return None;
        }
        let age = (self.fence_count() - number) as usize;
        self.fences.get(self.fences.len().saturating_sub(age + 1))
    }

    /// All that any thread has done so far: the most that an unseen release can have published.
    pub fn everything(&mut self) -> Clock {
        let mut all = Clock::default();
        all.set_fence(self.fence_count());
        for thread in (0..self.threads.len() as u32).map(ThreadId) {
            all.set(thread, self.epoch(thread).time);
            self.tick(thread);
        }
        all
    }

    /// All that any thread has done so far happens before what any does next.
    pub fn fence_everywhere(&mut self) {
        let all = self.everything();
        self.threads.iter_mut().for_each(|thread| thread.clock.join(&all));
    }

    /// All that any thread has done so far happens before what `thread` does next.
    pub fn acquire_everything(&mut self, thread: ThreadId) {
        let all = self.everything();
        self.threads[thread.index()].clock.join(&all);
    }
}
