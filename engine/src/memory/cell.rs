//! The race rules, for eight bytes of memory.
//!
//! As in FastTrack (Flanagan and Freund, PLDI 2009), an access is forgotten once a later one would reveal every race
//! that it would. Bytes are told apart, and each access keeps its own stack.

use alloc::vec::Vec;

use super::atomic_accesses::AtomicAccesses;
use super::clock::{Clock, Epoch};
use super::stack_depot::StackId;
use crate::model::ThreadId;

/// How many threads a run can have before their accesses can no longer be told apart.
pub const MAX_THREADS: u32 = (1 << 21) - 1;
/// How many unordered accesses to eight bytes are kept. Beyond that the oldest read or atomic access goes.
const ACCESSES_KEPT: usize = 32;
/// How many conflicts of one access are kept.
const CONFLICTS_KEPT: usize = 16;

const BYTES: u64 = 0xff;
const WRITES: u64 = 1 << 8;
const ATOMIC: u64 = 1 << 9;
const FREES: u64 = 1 << 10;
const THREAD_SHIFT: u32 = 11;
/// Marks a cell's second slot as a reference to an overflow list, whose index is then in `stack_id`.
const SPILLED: u64 = FREES;
/// The stamp of a placeholder: an atomic write by no thread, which nothing is ordered after. Its `stack_id` is the
/// index of an [`AtomicAccesses`].
const PLACEHOLDER: u64 = u64::MAX << THREAD_SHIFT | ATOMIC | WRITES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Kind {
    Read = 0,
    Write = WRITES,
    AtomicRead = ATOMIC,
    AtomicWrite = ATOMIC | WRITES,
    /// Conflicts with every later access, ordered or not.
    Free = FREES | WRITES,
}

/// An epoch, a kind and a set of bytes, in a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    #[inline]
    pub fn new(epoch: Epoch, kind: Kind) -> Stamp {
        Stamp(u64::from(epoch.time) << 32 | u64::from(epoch.thread.0) << THREAD_SHIFT | kind as u64)
    }

    #[inline]
    pub(super) fn on(self, bytes: u8) -> Stamp {
        Stamp(self.0 | u64::from(bytes))
    }

    #[inline]
    pub fn epoch(self) -> Epoch {
        Epoch { thread: ThreadId(self.0 as u32 >> THREAD_SHIFT), time: (self.0 >> 32) as u32 }
    }

    pub fn kind(self) -> Kind {
        match (self.has(FREES), self.has(ATOMIC), self.has(WRITES)) {
            (true, ..) => Kind::Free,
            (_, true, true) => Kind::AtomicWrite,
            (_, true, false) => Kind::AtomicRead,
            (_, false, true) => Kind::Write,
            (_, false, false) => Kind::Read,
        }
    }

    #[inline]
    fn has(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    #[inline]
    pub(super) fn writes(self) -> bool {
        self.has(WRITES)
    }

    /// Whether this access races with `later`, whose thread has this clock, or has freed its memory.
    #[inline(always)]
    fn conflicts_with(self, later: Stamp, clock: &Clock) -> bool {
        let (either, both) = (self.0 | later.0, self.0 & later.0);
        both & BYTES != 0 && either & WRITES != 0 && both & ATOMIC == 0 && !self.is_before(clock)
    }

    #[inline(always)]
    fn is_before(self, clock: &Clock) -> bool {
        !self.has(FREES) && clock.covers(self.epoch())
    }

    #[inline]
    pub(super) fn replaces_all(self) -> bool {
        self.0 & (WRITES | ATOMIC) == WRITES
    }

    /// Whether this access, of the same epoch, leaves nothing for `later` to add.
    #[inline]
    fn includes(self, later: Stamp) -> bool {
        self.0 & !((BYTES | WRITES) & !later.0) == later.0 && !later.has(FREES)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Access {
    pub stamp: Stamp,
    pub stack_id: StackId,
}

impl Access {
    pub(super) fn placeholder(accesses: usize, bytes: u8) -> Access {
        Access { stamp: Stamp(PLACEHOLDER).on(bytes), stack_id: StackId(accesses as u32) }
    }

    /// The [`AtomicAccesses`] that this stands in for, if any.
    #[inline]
    pub(super) fn accesses(self) -> Option<usize> {
        (self.stamp.0 & !BYTES == PLACEHOLDER).then_some({ self.stack_id }.0 as usize)
    }
}

/// An earlier access that the current one races with, or that freed its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub address: u64,
    pub earlier: Access,
}

/// Two accesses, or the latest and a list of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cell([Access; 2]);

impl Cell {
    #[inline]
    pub fn includes(&self, stamp: Stamp) -> bool {
        self.0[0].stamp.includes(stamp) || self.0[1].stamp.includes(stamp)
    }

    #[inline]
    pub fn list(&self) -> Option<usize> {
        let Access { stamp, stack_id } = self.0[1];
        (stamp.0 == SPILLED).then_some(stack_id.0 as usize)
    }
}

/// The overflow lists of all cells, and the conflicts that have been found.
#[derive(Clone, Debug, Default)]
pub(super) struct CellStore {
    lists: Vec<Vec<Access>>,
    spare: Vec<u32>,
    pub findings: Findings,
}

/// The conflicts that accesses have found, and the atomic objects that may hold more.
#[derive(Clone, Debug, Default)]
pub(super) struct Findings {
    pub conflicts: Vec<Conflict>,
    pub atomics: Vec<AtomicAccesses>,
}

impl CellStore {
    /// Checks `new` against the cell for `address`, and adds it.
    #[inline]
    pub fn record(&mut self, cell: &mut Cell, address: u64, new: Access, clock: &Clock) {
        if let Some(list) = cell.list() {
            return self.record_spilled(cell, list, address, new, clock);
        }
        let [mut first, mut second] = cell.0;
        let mut new = new;
        let stamp = new.stamp;
        let keeps_first = check_against(&mut first, stamp, &mut new, address, clock, &mut self.findings);
        let keeps_second = check_against(&mut second, stamp, &mut new, address, clock, &mut self.findings);
        cell.0 = match (keeps_first, keeps_second) {
            (false, false) => [new, Access::default()],
            (true, false) => [new, first],
            (false, true) => [new, second],
            (true, true) => [new, self.spill(&[second, first])],
        };
    }

    fn record_spilled(&mut self, cell: &mut Cell, index: usize, address: u64, mut new: Access, clock: &Clock) {
        let (list, stamp) = (&mut self.lists[index], new.stamp);
        if list.iter().any(|old| old.stamp.includes(stamp)) {
            return;
        }
        list.push(cell.0[0]);
        list.retain_mut(|old| check_against(old, stamp, &mut new, address, clock, &mut self.findings));
        cell.0[0] = new;
        if list.len() <= 1 {
            cell.0[1] = list.pop().unwrap_or_default();
            self.spare.push(index as u32);
        } else if list.len() >= ACCESSES_KEPT {
            list.remove(list.iter().position(|old| !old.stamp.replaces_all() && old.accesses().is_none()).unwrap_or(0));
        }
    }

    /// Checks `stamp` against the cell for `address`, and leaves that as it is.
    #[inline]
    pub fn check(&mut self, cell: &Cell, address: u64, stamp: Stamp, clock: &Clock) {
        let listed = cell.list().map_or(&[][..], |index| &self.lists[index]);
        for &old in cell.0.iter().chain(listed) {
            if old.stamp.conflicts_with(stamp, clock) {
                self.findings.note(address, old, stamp, clock);
            }
        }
    }

    /// Puts `new` into the cell, unless it is there, with no check.
    pub fn add(&mut self, cell: &mut Cell, new: Access) {
        if self.accesses(cell).any(|&old| old == new) {
            return;
        }
        let [first, second] = cell.0;
        cell.0[0] = new;
        match cell.list() {
            Some(index) => self.lists[index].push(first),
            None if second.stamp.has(BYTES) => cell.0[1] = self.spill(&[second, first]),
            None => cell.0[1] = first,
        }
    }

    fn spill(&mut self, accesses: &[Access]) -> Access {
        let index = self.spare.pop().unwrap_or_else(|| {
            self.lists.push(Vec::with_capacity(5));
            self.lists.len() as u32 - 1
        });
        self.lists[index as usize].extend_from_slice(accesses);
        Access { stamp: Stamp(SPILLED), stack_id: StackId(index) }
    }

    #[inline]
    pub fn accesses<'a>(&'a self, cell: &'a Cell) -> impl Iterator<Item = &'a Access> {
        let listed = cell.list().map_or(&[][..], |index| &self.lists[index]);
        cell.0.iter().chain(listed).filter(|access| access.stamp.has(BYTES))
    }

    /// Whether an atomic access to any of `bytes` is on record.
    #[inline]
    pub fn has_atomic(&self, cell: &Cell, bytes: u8) -> bool {
        self.accesses(cell).any(|access| access.stamp.has(ATOMIC) && access.stamp.has(bytes.into()))
    }

    pub fn duplicate(&mut self, cell: &Cell) -> Cell {
        match cell.list() {
            Some(index) => Cell([cell.0[0], self.spill(&self.lists[index].clone())]),
            None => *cell,
        }
    }

    #[inline]
    pub fn clear(&mut self, cell: &mut Cell) {
        if let Some(index) = cell.list() {
            self.lists[index].clear();
            self.spare.push(index as u32);
        }
        *cell = Cell::default();
    }
}

/// Compares `old` with the access `stamp`, which will be recorded as `new`. Says whether `old` is still needed.
#[inline(always)]
fn check_against(
    old: &mut Access,
    stamp: Stamp,
    new: &mut Access,
    address: u64,
    clock: &Clock,
    found: &mut Findings,
) -> bool {
    let mut before = old.stamp;
    let (either, both) = (before.0 | stamp.0, before.0 & stamp.0);
    if both & BYTES != 0 {
        let ordered = before.is_before(clock);
        if !ordered && either & WRITES != 0 && both & ATOMIC == 0 {
            found.note(address, *old, stamp, clock);
        }
        // A plain read leaves an atomic one, which is the sign that the memory has held an atomic object.
        let as_strong = (before.0 ^ stamp.0) & ATOMIC == 0 && (stamp.has(WRITES) || !before.has(WRITES));
        if stamp.replaces_all() || ordered && as_strong {
            before.0 &= !(stamp.0 & BYTES);
            old.stamp = before;
        }
    }
    if (before.0 ^ stamp.0) & !BYTES == 0 && { old.stack_id } == { new.stack_id } {
        new.stamp = Stamp(new.stamp.0 | before.0);
        return false;
    }
    before.has(BYTES)
}

impl Findings {
    /// The access `stamp`, to the cell for `address`, conflicts with `earlier`.
    #[cold]
    fn note(&mut self, address: u64, earlier: Access, stamp: Stamp, clock: &Clock) {
        let Some(accesses) = earlier.accesses().map(|index| &mut self.atomics[index]) else {
            return add_conflict(&mut self.conflicts, address, earlier, stamp);
        };
        accesses.checked = 0;
        accesses.is_alive &= !stamp.replaces_all();
        // Other bytes of the object may have been overwritten since.
        let stamp = Stamp(stamp.0 & (earlier.stamp.0 | !BYTES));
        for &access in accesses.latest.iter().filter(|access| access.stamp.conflicts_with(stamp, clock)) {
            add_conflict(&mut self.conflicts, address, access, stamp);
        }
    }
}

fn add_conflict(found: &mut Vec<Conflict>, address: u64, earlier: Access, stamp: Stamp) {
    let identity = |access: Access| (access.stack_id, access.stamp.kind());
    if found.len() < CONFLICTS_KEPT && !found.iter().any(|known| identity(known.earlier) == identity(earlier)) {
        found.push(Conflict { address: address + u64::from((earlier.stamp.0 & stamp.0).trailing_zeros()), earlier });
    }
}
