//! The threads that wait on futexes in shared memory. None of them waits in the kernel, so a wake has to find them here.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use unthread_engine::model::processes::{Slot, State};

use super::{MEMBER, is_member, member, own_slot, turns};
use crate::cx::Cx;

const CAPACITY: usize = 4096;

/// The fields are atomics only so that a wait can end without the key to the table.
#[repr(C)]
pub struct Waiters {
    /// How many entries have ever been used.
    used: AtomicU32,
    waits: AtomicU64,
    entries: [Entry; CAPACITY],
}

#[repr(C)]
struct Entry {
    /// The rank of the wait among all, from 1. Zero in a free entry.
    rank: AtomicU64,
    /// The file and the offset of the word, as a hash.
    key: AtomicU64,
    slot: AtomicU32,
    /// The process's id in the table, since its slot may have passed to another.
    process: AtomicU32,
    is_woken: AtomicBool,
}

/// A wait, for as long as it lasts.
pub struct Registration {
    entry: &'static Entry,
    slot: Slot,
}

impl Waiters {
    fn entries(&self) -> &[Entry] {
        &self.entries[..self.used.load(Relaxed) as usize]
    }
}

impl Entry {
    fn slot(&self) -> Slot {
        Slot(self.slot.load(Relaxed) as u16)
    }

    /// A process that is killed leaves its entries behind.
    fn is_live(&self, cx: &Cx) -> bool {
        let process = &cx.tree.processes[self.slot()];
        self.rank.load(Relaxed) != 0 && process.state != State::Vacant && process.id == self.process.load(Relaxed)
    }
}

impl Registration {
    /// None while there are no other processes, or if there is no room.
    pub fn new(cx: &Cx, key: u64) -> Option<Registration> {
        let waiters = &MEMBER.get()?.shared.futexes;
        let free = waiters.entries().iter().find(|entry| !entry.is_live(cx));
        let entry = free.or_else(|| {
            waiters.entries.get(waiters.entries().len()).inspect(|_| _ = waiters.used.fetch_add(1, Relaxed))
        })?;
        entry.rank.store(waiters.waits.fetch_add(1, Relaxed) + 1, Relaxed);
        entry.key.store(key, Relaxed);
        entry.slot.store(own_slot().0.into(), Relaxed);
        entry.process.store(cx.tree.processes[own_slot()].id, Relaxed);
        entry.is_woken.store(false, Relaxed);
        Some(Registration { entry, slot: own_slot() })
    }

    pub fn is_woken(&self) -> bool {
        self.entry.is_woken.load(Relaxed)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // The child of a `fork` drops its copies of its parent's waits.
        if is_member() && own_slot() == self.slot {
            self.entry.rank.store(0, Relaxed);
        }
    }
}

/// Ends up to `limit` waits of other processes, the oldest first, and says how many.
pub fn wake(cx: &mut Cx, key: u64, limit: usize) -> usize {
    if !is_member() {
        return 0;
    }
    let is_waiting = |entry: &&Entry| {
        entry.key.load(Relaxed) == key
            && entry.slot() != own_slot()
            && entry.is_live(cx)
            && !entry.is_woken.load(Relaxed)
    };
    let mut woken: Vec<&Entry> = member().shared.futexes.entries().iter().filter(is_waiting).collect();
    woken.sort_unstable_by_key(|entry| entry.rank.load(Relaxed));
    woken.truncate(limit);
    turns::publish(cx);
    for entry in &woken {
        entry.is_woken.store(true, Relaxed);
        cx.tree.processes.notify(entry.slot());
    }
    turns::update_hook(cx);
    woken.len()
}
