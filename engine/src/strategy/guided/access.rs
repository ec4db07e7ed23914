//! Names for operations that are stable from run to run, and the pairs in which one access follows another.

use serde::{Deserialize, Serialize};

use crate::Map;
use crate::mix;
use crate::model::{Thread, ThreadId, Threads};
use crate::strategy::seeded::contested_object;

/// Objects after this many are not followed.
const MAX_OBJECTS: usize = 1 << 16;
/// A thread's first steps each have a position of their own. Later steps are bucketed on a log scale.
const EXACT_POSITIONS: u64 = 24;
/// Randomising addresses moves whole pages, so these bits of a code address stay.
const WITHIN_PAGE: u64 = 0xfff;

/// An operation by its place in the code and how far its thread has come, so threads that do the same share it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access(u32);

impl Access {
    /// Stands for the write that gave an object its first value.
    pub const INITIAL: Access = Access(0);
    const POSITION: u32 = 0x7f;
    const READS: u32 = 0x80;

    #[inline]
    pub fn of(thread: &Thread) -> Access {
        let op = &thread.op;
        let place = mix(thread.routine & WITHIN_PAGE, op.site & WITHIN_PAGE | (op.kind as u64) << 12) as u32;
        let position = match thread.steps {
            steps @ ..EXACT_POSITIONS => steps as u32 + 1,
            steps => EXACT_POSITIONS as u32 + steps.ilog2(),
        };
        Access(place << 8 | if op.kind.only_reads() { Access::READS } else { 0 } | position)
    }

    pub const fn from_bits(bits: u32) -> Access {
        Access(bits)
    }

    pub const fn bits(self) -> u32 {
        self.0
    }

    /// The same place at any position.
    #[inline]
    pub const fn anywhere(self) -> Access {
        Access(self.0 & !Access::POSITION)
    }

    #[inline]
    pub fn covers(self, other: Access) -> bool {
        self == other || self == other.anywhere()
    }

    pub const fn only_reads(self) -> bool {
        self.0 & Access::READS != 0
    }
}

/// An access and the write, or the taking of a lock, that came before it on its object.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub from: Access,
    pub to: Access,
    pub crosses_threads: bool,
    /// The object's rank in this run's order of first use.
    pub object: u32,
}

impl Pair {
    /// The same for pairs that differ only in their object.
    #[inline]
    pub fn key(self) -> u64 {
        (u64::from(self.from.0) << 32 | u64::from(self.to.0)) ^ u64::from(self.crosses_threads) << 63
    }
}

#[derive(Clone, Copy, Debug)]
struct Latest {
    write: Access,
    thread: ThreadId,
    object: u32,
}

#[derive(Debug, Default)]
pub struct Accesses(Map<u64, Latest>);

impl Accesses {
    pub fn roomy() -> Accesses {
        Accesses(Map::with_capacity_and_hasher(14, Default::default()))
    }

    /// `id` is about to take its step.
    #[inline]
    pub fn record(&mut self, threads: &Threads, id: ThreadId) -> Option<Pair> {
        let address = contested_object(&threads[id].op)?;
        let known = self.0.len();
        let latest = if known < MAX_OBJECTS {
            self.0.entry(address).or_insert(Latest { write: Access::INITIAL, thread: id, object: known as u32 })
        } else {
            self.0.get_mut(&address)?
        };
        let to = Access::of(&threads[id]);
        let pair = Pair { from: latest.write, to, crosses_threads: latest.thread != id, object: latest.object };
        if !to.only_reads() {
            (latest.write, latest.thread) = (to, id);
        }
        Some(pair)
    }
}
