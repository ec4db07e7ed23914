//! The latest accesses to one atomic object.
//!
//! Atomic accesses cannot race with each other, yet in a cell each would have to meet all the others.
//! So the cell holds one placeholder for them, and only a plain access that meets it looks here.

use super::cell::{Access, Stamp};
use super::clock::NEAR_THREADS;

/// A read and a write for each of the first threads. The others' accesses go into the cell.
const SLOTS: usize = 2 * NEAR_THREADS;

#[derive(Clone, Debug, Default)]
pub(super) struct AtomicAccesses {
    pub latest: [Access; SLOTS],
    /// A bit for each slot whose access was checked after the latest plain one. A thread's clock
    /// only grows, so its later accesses of that kind need no check.
    pub checked: u16,
    /// False once a plain write has replaced the object's stores.
    pub is_alive: bool,
    /// The shadow memory's `clear_count` when the placeholder was last seen in its cell.
    pub seen_at: u64,
}

impl AtomicAccesses {
    #[inline(always)]
    pub fn slot(stamp: Stamp) -> Option<usize> {
        Some(2 * stamp.epoch().thread.index() + usize::from(stamp.writes())).filter(|&slot| slot < SLOTS)
    }
}
