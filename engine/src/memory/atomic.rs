//! Atomic objects under C11: which stores a load may see, and what it learns from them.
//!
//! This follows Lidbury and Donaldson, "Dynamic Race Detection for C++11" (POPL 2017), with C++20's rules
//! for seq_cst fences. Both the modification order and the seq_cst order are the order of execution, so
//! some legal outcomes never come (docs/memory.md); no illegal one does.

use alloc::collections::VecDeque;

use smallvec::SmallVec;

use super::clock::{Clock, Epoch};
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
    /// The write and the reads of it. No load that one of them happens before can see an older store.
    witnesses: SmallVec<[Epoch; 2]>,
    stale_readers: SmallVec<[ThreadId; 4]>,
    /// How many seq_cst fences came before its first seq_cst write or read. Later fences see it.
    ordered_at: u32,
}

impl Store {
    #[inline]
    fn new(value: u128, released: Clock) -> Store {
        Store { value, released, witnesses: SmallVec::new(), stale_readers: SmallVec::new(), ordered_at: u32::MAX }
    }

    #[inline]
    fn is_known_to(&self, clock: &Clock) -> bool {
        self.witnesses.iter().any(|&witness| clock.covers(witness))
    }

    #[inline]
    fn witness(&mut self, history: &History, thread: ThreadId, order: Order) {
        if order == Order::SeqCst {
            self.ordered_at = self.ordered_at.min(history.fence_count());
        }
        if self.witnesses.len() < WITNESSES_KEPT && !self.is_known_to(history.clock(thread)) {
            self.witnesses.push(history.epoch(thread));
        }
    }
}

#[derive(Clone, Debug)]
pub struct Atomic {
    newest: Store,
    /// The stores before it, latest first.
    older: VecDeque<Store>,
    /// A bit, by id modulo 64, for each thread that heads a release sequence that reaches the newest store.
    heads: u64,
    /// Whether to keep older stores at all.
    weak: bool,
}

impl Atomic {
    /// An object that holds `value`, whose readers learn `released`.
    #[inline]
    pub fn new(value: u128, released: Clock, weak: bool) -> Atomic {
        Atomic { newest: Store::new(value, released), older: VecDeque::new(), heads: 0, weak }
    }

    #[inline]
    pub fn value(&self) -> u128 {
        self.newest.value
    }

    /// How many stores, from the newest back, a load by `thread` may see.
    #[inline]
    pub fn visible(&self, history: &History, thread: ThreadId, order: Order) -> u32 {
        if order == Order::SeqCst {
            return 1;
        }
        let (clock, fenced) = (history.clock(thread), history.fenced_view(thread));
        let hides_older = |store: &Store| {
            store.is_known_to(clock)
                || store.ordered_at < clock.fence()
                || store.witnesses.len() == WITNESSES_KEPT
                || fenced.is_some_and(|view| store.is_known_to(view))
        };
        let is_worn_out = |store: &Store| {
            let readers = &store.stale_readers;
            readers.len() == WITNESSES_KEPT || readers.iter().filter(|&&reader| reader == thread).count() == STALE_READS
        };
        let (mut count, mut later) = (1, &self.newest);
        for store in &self.older {
            if hides_older(later) || is_worn_out(store) {
                break;
            }
            (count, later) = (count + 1, store);
        }
        count
    }

    /// Reads the store that `age` others have followed, which must be less than [`Atomic::visible`].
    #[inline]
    pub fn load(&mut self, history: &mut History, thread: ThreadId, order: Order, age: u32) -> u128 {
        let store = match age.checked_sub(1) {
            None => &mut self.newest,
            Some(index) => {
                let store = &mut self.older[index as usize];
                store.stale_readers.push(thread);
                store
            }
        };
        let me = &mut history.threads[thread.index()];
        if order.acquires() { &mut me.clock } else { &mut me.unfenced }.join(&store.released);
        if self.weak {
            store.witness(history, thread, order);
        }
        store.value
    }

    /// A store continues only its own thread's release sequence. C++20 dropped even that, but C11 has it.
    #[inline]
    pub fn store(&mut self, history: &mut History, thread: ThreadId, order: Order, value: u128) {
        self.heads &= head_bit(thread);
        let carries_on = self.heads != 0 && !order.releases();
        let inherited = if carries_on { self.newest.released.clone() } else { Clock::default() };
        self.append(history, thread, order, Store::new(value, inherited));
    }

    /// The read of a read-modify-write, which is of the newest store.
    #[inline]
    pub fn begin_update(&self, history: &mut History, thread: ThreadId, order: Order) {
        let me = &mut history.threads[thread.index()];
        if order.acquires() { &mut me.clock } else { &mut me.unfenced }.join(&self.newest.released);
    }

    /// The write of a read-modify-write, which continues every release sequence.
    #[inline]
    pub fn end_update(&mut self, history: &mut History, thread: ThreadId, order: Order, value: u128) {
        self.append(history, thread, order, Store::new(value, self.newest.released.clone()));
    }

    #[inline]
    fn append(&mut self, history: &mut History, thread: ThreadId, order: Order, mut store: Store) {
        let me = &history.threads[thread.index()];
        store.released.join(if order.releases() { &me.clock } else { &me.fenced });
        if self.weak {
            store.witness(history, thread, order);
        }
        let previous = core::mem::replace(&mut self.newest, store);
        // While there is one thread, every later one starts with the newest store in view.
        if self.weak && history.threads.len() > 1 {
            self.older.truncate(STORES_KEPT - 2);
            self.older.push_front(previous);
        }
        if order.releases() {
            self.heads |= head_bit(thread);
            history.tick(thread);
        }
    }
}

#[inline]
fn head_bit(thread: ThreadId) -> u64 {
    1 << (thread.0 % 64)
}
