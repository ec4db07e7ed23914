//! Atomic objects under C11: which stores a load may see, and what it learns from them.
//!
//! This follows Lidbury and Donaldson, "Dynamic Race Detection for C++11" (POPL 2017), with C++20's rules
//! for seq_cst fences. Both the modification order and the seq_cst order are the order of execution, so
//! some legal outcomes never come (docs/memory.md); no illegal one does.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::hint::select_unpredictable;

use smallvec::SmallVec;

use super::clock::{Clock, Epoch, FirstEpochs};
use super::history::{History, Order};
use crate::model::ThreadId;

/// How many stores to one object a load can choose from.
pub const STORES_KEPT: usize = 16;
/// How often one thread can read one outdated store, so that a spinning reader sees the new value in the end.
pub const STALE_READS: usize = 2;
/// When more threads than this have seen a store on their own, or read it late, it is taken as seen by all.
const WITNESSES_KEPT: usize = 32;

#[derive(Clone, Debug)]
struct Store {
    value: u128,
    /// What an acquiring reader learns.
    released: Clock,
    /// The write and the reads of it, and the first fence after one that was seq_cst.
    /// No load that one of them happens before can see an older store.
    witnesses: FirstEpochs,
    overflow: Option<Box<Overflow>>,
}

/// Rarely needed data of a store, kept out of line.
#[derive(Clone, Debug, Default)]
struct Overflow {
    /// The epochs of threads that do not fit in [`FirstEpochs`].
    witnesses: SmallVec<[Epoch; 2]>,
    stale_readers: SmallVec<[ThreadId; 4]>,
}

impl Store {
    #[inline(always)]
    fn new(value: u128, released: Clock) -> Store {
        Store { value, released, witnesses: FirstEpochs::NONE, overflow: None }
    }

    #[inline(always)]
    fn is_known_to(&self, clock: &Clock) -> bool {
        let covers_any = |seen: &[Epoch]| seen.len() == WITNESSES_KEPT || seen.iter().any(|&one| clock.covers(one));
        clock.covers_any(&self.witnesses)
            || self.overflow.as_ref().is_some_and(|overflow| covers_any(&overflow.witnesses))
    }

    #[inline(always)]
    fn has_no_stale_reads_left(&self, thread: ThreadId) -> bool {
        self.overflow.as_ref().map(|overflow| &overflow.stale_readers).is_some_and(|readers| {
            readers.len() == WITNESSES_KEPT || readers.iter().filter(|&&reader| reader == thread).count() == STALE_READS
        })
    }

    #[inline(always)]
    fn witness(&mut self, history: &History, thread: ThreadId, order: Order) {
        let next_fence = history.fence_count().saturating_add(1);
        self.witnesses.add_fence(select_unpredictable(order == Order::SeqCst, next_fence, u32::MAX));
        if !self.witnesses.add(history.epoch(thread)) {
            self.witness_in_overflow(history, thread);
        }
    }

    #[inline(never)]
    fn witness_in_overflow(&mut self, history: &History, thread: ThreadId) {
        if !self.is_known_to(history.clock(thread)) {
            self.overflow.get_or_insert_default().witnesses.push(history.epoch(thread));
        }
    }
}

#[derive(Clone, Debug)]
pub struct Atomic {
    /// At least one, oldest first. Those too old to be seen go in batches.
    stores: Vec<Store>,
    /// A bit, by id modulo 64, for each thread that heads a release sequence that reaches the newest store.
    heads: u64,
    /// Whether to keep older stores at all.
    weak: bool,
}

impl Atomic {
    /// An object that holds `value`, whose readers learn `released`.
    #[inline]
    pub fn new(value: u128, released: Clock, weak: bool) -> Atomic {
        Atomic { stores: vec![Store::new(value, released)], heads: 0, weak }
    }

    #[inline(always)]
    fn newest(&self) -> &Store {
        &self.stores[self.stores.len() - 1]
    }

    #[inline(always)]
    pub fn value(&self) -> u128 {
        self.newest().value
    }

    /// How many stores, from the newest back, a load by `thread` may see.
    #[inline(always)]
    pub fn visible(&self, history: &History, thread: ThreadId, order: Order) -> u32 {
        let (clock, fenced) = (history.clock(thread), history.fenced_view(thread));
        let most = if order == Order::SeqCst { 1 } else { STORES_KEPT };
        let mut count = 1;
        for [older, later] in self.stores.array_windows().rev().take(most - 1) {
            if later.is_known_to(clock)
                || fenced.is_some_and(|view| later.is_known_to(view))
                || older.has_no_stale_reads_left(thread)
            {
                break;
            }
            count += 1;
        }
        count
    }

    /// Reads the store that `age` others have followed, which must be less than [`Atomic::visible`].
    #[inline(always)]
    pub fn load(&mut self, history: &mut History, thread: ThreadId, order: Order, age: u32) -> u128 {
        let index = self.stores.len() - 1 - age as usize;
        let store = &mut self.stores[index];
        if age != 0 {
            store.overflow.get_or_insert_default().stale_readers.push(thread);
        }
        history.threads[thread.index()].acquire_from(&store.released, order);
        if self.weak {
            store.witness(history, thread, order);
        }
        store.value
    }

    /// A store continues only its own thread's release sequence. C++20 dropped even that, but C11 has it.
    #[inline(always)]
    pub fn store(&mut self, history: &mut History, thread: ThreadId, order: Order, value: u128) {
        self.heads &= head_bit(thread);
        let carries_on = self.heads != 0 && !order.releases();
        let inherited = if carries_on { self.newest().released.clone() } else { Clock::default() };
        self.append(history, thread, order, Store::new(value, inherited));
    }

    /// The read of a read-modify-write, which is of the newest store.
    #[inline(always)]
    pub fn begin_update(&self, history: &mut History, thread: ThreadId, order: Order) {
        history.threads[thread.index()].acquire_from(&self.newest().released, order);
    }

    /// The write of a read-modify-write, which continues every release sequence.
    #[inline(always)]
    pub fn end_update(&mut self, history: &mut History, thread: ThreadId, order: Order, value: u128) {
        self.append(history, thread, order, Store::new(value, self.newest().released.clone()));
    }

    #[inline(always)]
    fn append(&mut self, history: &mut History, thread: ThreadId, order: Order, mut store: Store) {
        let me = &history.threads[thread.index()];
        store.released.join(select_unpredictable(order.releases(), &me.clock, &me.fenced));
        // While there is one thread, every later one starts with the newest store in view.
        if !self.weak || history.threads.len() == 1 {
            self.stores.clear();
        } else if self.stores.len() == self.stores.capacity() {
            self.make_room();
        }
        let store = self.stores.push_mut(store);
        if self.weak {
            store.witness(history, thread, order);
        }
        if order.releases() {
            self.heads |= head_bit(thread);
            history.tick(thread);
        }
    }

    #[inline(never)]
    fn make_room(&mut self) {
        match self.stores.len() {
            ..STORES_KEPT => self.stores.reserve_exact(self.stores.len() * 4),
            length => drop(self.stores.drain(..length + 1 - STORES_KEPT)),
        }
    }
}

#[inline]
fn head_bit(thread: ThreadId) -> u64 {
    1 << (thread.0 % 64)
}
