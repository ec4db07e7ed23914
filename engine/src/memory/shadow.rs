//! A cell for every eight bytes that instrumented code has touched.
//!
//! Cells are made a few at a time, so that a small program's fit in a page or two. A line that has only
//! been accessed whole has one cell for all of it, so that copying or freeing a large block is cheap.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

use super::atomic_accesses::AtomicAccesses;
use super::cell::{Access, Cell, CellStore, Conflict, Kind, Stamp};
use super::clock::Clock;
use crate::Map;

const CELL: u64 = 8;
const LINE: u64 = 256;
const PAGE: u64 = 2048;
const CELLS_IN_LINE: usize = (LINE / CELL) as usize;
const LINES_IN_PAGE: usize = (PAGE / LINE) as usize;
const RECENT: usize = 128;

#[derive(Clone, Debug, Default)]
struct Line {
    cells: Option<Box<[Cell; CELLS_IN_LINE]>>,
    /// Stands for every cell while there are none.
    whole: Cell,
}

#[derive(Clone, Debug)]
struct Page {
    number: u64,
    lines: [Line; LINES_IN_PAGE],
}

#[derive(Clone, Debug)]
pub struct Shadow {
    pages: Vec<Page>,
    /// A guess at a page's index, by the low bits of its number.
    recent: [u32; RECENT],
    /// The index of each page.
    directory: Map<u64, u32>,
    store: CellStore,
    /// How often cells have been cleared.
    clear_count: u64,
}

impl Default for Shadow {
    fn default() -> Shadow {
        let directory = Map::with_capacity_and_hasher(14, Default::default());
        Shadow {
            pages: Vec::with_capacity(8),
            recent: [0; RECENT],
            directory,
            store: CellStore::default(),
            clear_count: 0,
        }
    }
}

impl Shadow {
    /// Whether an access of at most eight bytes is known to add nothing. False is no proof that it does.
    #[inline(always)]
    pub fn includes(&self, address: u64, size: u64, stamp: Stamp) -> bool {
        let Some(page) = self.guess(address / PAGE).filter(|_| address % CELL + size <= CELL) else {
            return false;
        };
        self.pages[page].lines[line_index(address)].cell(address).includes(stamp.on(bytes(address, size)))
    }

    /// Checks an access against the earlier ones, and remembers it. `clock` is its thread's.
    #[inline]
    pub fn record(&mut self, address: u64, size: u64, access: Access, clock: &Clock) {
        if size == 0 || size > CELL - address % CELL {
            return self.record_range(address, address.saturating_add(size), access, clock);
        }
        let page = self.page(address / PAGE);
        let cell = &mut self.pages[page].lines[line_index(address)].split(&mut self.store)[cell_index(address)];
        let stamp = access.stamp.on(bytes(address, size));
        if !cell.includes(stamp) {
            self.store.record(cell, address & !(CELL - 1), Access { stamp, ..access }, clock);
        }
    }

    /// Makes the atomic object with this number, which is the next or was at this address before, a current one.
    pub fn open_atomic(&mut self, object: usize, address: u64, size: u64) {
        let is_current = object < self.store.findings.atomics.len() && self.is_current(object, address);
        let atomics = &mut self.store.findings.atomics;
        atomics.resize_with(atomics.len().max(object + 1), AtomicAccesses::default);
        let latest = if is_current { atomics[object].latest } else { Default::default() };
        atomics[object] = AtomicAccesses { latest, checked: 0, is_alive: true, seen_at: self.clear_count };
        let page = self.page(address / PAGE);
        let cell = &mut self.pages[page].lines[line_index(address)].split(&mut self.store)[cell_index(address)];
        self.store.add(cell, Access::placeholder(object, bytes(address, size.min(CELL))));
    }

    /// Whether an atomic object has had no plain write, and its memory has not been reused, since it was opened.
    #[inline(always)]
    pub fn is_current(&mut self, object: usize, address: u64) -> bool {
        if self.store.findings.atomics[object].seen_at != self.clear_count {
            self.look_for_placeholder(object, address);
        }
        self.store.findings.atomics[object].is_alive
    }

    #[inline(never)]
    fn look_for_placeholder(&mut self, object: usize, address: u64) {
        let is_there = self.entries(address).any(|access| access.accesses() == Some(object));
        let accesses = &mut self.store.findings.atomics[object];
        (accesses.is_alive, accesses.seen_at) = (accesses.is_alive && is_there, self.clear_count);
    }

    /// [`Shadow::record`] for an atomic access to a current object.
    #[inline(always)]
    pub fn record_atomic(&mut self, object: usize, address: u64, size: u64, access: Access, clock: &Clock) {
        let Some(slot) = AtomicAccesses::slot(access.stamp).filter(|_| size <= CELL - address % CELL) else {
            return self.record_in_cells(address, size, access, clock);
        };
        let (accesses, stamp) = (&mut self.store.findings.atomics[object], access.stamp.on(bytes(address, size)));
        accesses.latest[slot] = Access { stamp, ..access };
        if accesses.checked & 1 << slot == 0 {
            accesses.checked |= 1 << slot;
            self.check(address, stamp, clock);
        }
    }

    #[inline(never)]
    fn record_in_cells(&mut self, address: u64, size: u64, access: Access, clock: &Clock) {
        self.record(address, size, access, clock);
    }

    #[inline(never)]
    fn check(&mut self, address: u64, stamp: Stamp, clock: &Clock) {
        let page = self.page(address / PAGE);
        let cell = self.pages[page].lines[line_index(address)].cell(address);
        self.store.check(cell, address & !(CELL - 1), stamp, clock);
    }

    fn record_range(&mut self, start: u64, end: u64, access: Access, clock: &Clock) {
        for (start, end) in pieces(start, end, LINE) {
            let page = self.page(start / PAGE);
            self.pages[page].lines[line_index(start)].record(start, end, access, clock, &mut self.store);
        }
    }

    #[inline]
    pub fn has_conflicts(&self) -> bool {
        !self.store.findings.conflicts.is_empty()
    }

    /// The conflicts of the accesses since the last call.
    pub fn take_conflicts(&mut self) -> Vec<Conflict> {
        core::mem::take(&mut self.store.findings.conflicts)
    }

    /// The accesses on record for the eight bytes around `address`.
    #[inline]
    pub fn accesses(&self, address: u64) -> impl Iterator<Item = &Access> {
        self.entries(address).flat_map(|entry| {
            let accesses = entry.accesses().map(|index| &self.store.findings.atomics[index].latest[..]);
            accesses.unwrap_or(core::slice::from_ref(entry)).iter().filter(|&&access| access != Access::default())
        })
    }

    /// Whether any of the eight bytes around `address` has been freed.
    #[inline]
    pub fn is_freed(&self, address: u64) -> bool {
        self.entries(address).any(|access| access.stamp.kind() == Kind::Free)
    }

    #[inline]
    fn entries(&self, address: u64) -> impl Iterator<Item = &Access> {
        self.cell(address).into_iter().flat_map(|cell| self.store.accesses(cell))
    }

    /// Whether the byte at `address` has had an atomic access, and no plain write since.
    #[inline]
    pub fn is_atomic(&self, address: u64) -> bool {
        self.cell(address).is_some_and(|cell| self.store.has_atomic(cell, bytes(address, 1)))
    }

    /// The parts of `range` that have cells.
    pub fn used_parts(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let starts = self.pages.iter().map(|page| page.number * PAGE);
        let parts = starts.map(move |start| start.max(range.start)..start.saturating_add(PAGE).min(range.end));
        parts.filter(|part| !part.is_empty())
    }

    /// Forgets the accesses to memory that is about to be reused, and to the rest of the cells at its ends.
    pub fn forget(&mut self, start: u64, size: u64) {
        let end = start.saturating_add(size);
        if size / PAGE > self.pages.len() as u64 {
            // Backwards, as a page that goes is replaced by the last.
            for index in (0..self.pages.len()).rev() {
                let base = self.pages[index].number * PAGE;
                if base < end && start < base + PAGE {
                    self.forget_in(index, start.max(base), end.min(base + PAGE));
                }
            }
            return;
        }
        for (start, end) in pieces(start, end, PAGE) {
            if let Some(index) = self.find(start / PAGE) {
                self.forget_in(index, start, end);
            }
        }
    }

    fn forget_in(&mut self, index: usize, start: u64, end: u64) {
        self.clear_count += 1;
        for (start, end) in pieces(start, end, LINE) {
            self.pages[index].lines[line_index(start)].forget(start, end, &mut self.store);
        }
        if end - start == PAGE {
            self.directory.remove(&self.pages.swap_remove(index).number);
            if let Some(moved) = self.pages.get(index) {
                self.directory.insert(moved.number, index as u32);
            }
        }
    }

    #[inline]
    fn cell(&self, address: u64) -> Option<&Cell> {
        Some(self.pages[self.find(address / PAGE)?].lines[line_index(address)].cell(address))
    }

    #[inline(always)]
    fn guess(&self, number: u64) -> Option<usize> {
        let index = self.recent[recent_index(number)] as usize;
        (self.pages.get(index)?.number == number).then_some(index)
    }

    #[inline]
    fn find(&self, number: u64) -> Option<usize> {
        self.guess(number).or_else(|| self.directory.get(&number).map(|&index| index as usize))
    }

    #[inline]
    fn page(&mut self, number: u64) -> usize {
        self.guess(number).unwrap_or_else(|| self.find_or_add(number))
    }

    fn find_or_add(&mut self, number: u64) -> usize {
        let index = *self.directory.entry(number).or_insert_with(|| {
            self.pages.push(Page { number, lines: Default::default() });
            self.pages.len() as u32 - 1
        });
        self.recent[recent_index(number)] = index;
        index as usize
    }
}

impl Line {
    #[inline(always)]
    fn cell(&self, address: u64) -> &Cell {
        self.cells.as_ref().map_or(&self.whole, |cells| &cells[cell_index(address)])
    }

    #[inline]
    fn split(&mut self, store: &mut CellStore) -> &mut [Cell; CELLS_IN_LINE] {
        self.cells.get_or_insert_with(|| spread(&mut self.whole, store))
    }

    fn record(&mut self, start: u64, end: u64, access: Access, clock: &Clock, store: &mut CellStore) {
        let is_whole = end - start == LINE;
        if is_whole && self.cells.is_none() {
            return store.record(&mut self.whole, start, Access { stamp: access.stamp.on(0xff), ..access }, clock);
        }
        let cells = self.split(store);
        // Neighbouring cells usually hold the same accesses, so the result for one is reused for the next.
        let mut latest = None;
        for (start, end) in pieces(start, end, CELL) {
            let (cell, stamp) = (&mut cells[cell_index(start)], access.stamp.on(bytes(start, end - start)));
            match latest {
                Some((before, after)) if before == (*cell, stamp) => *cell = after,
                _ => {
                    let before = (*cell, stamp);
                    store.record(cell, start & !(CELL - 1), Access { stamp, ..access }, clock);
                    latest = cell.list().is_none().then_some((before, *cell));
                }
            }
        }
        if is_whole && access.stamp.replaces_all() {
            self.whole = cells[0];
            self.cells = None;
        }
    }

    fn forget(&mut self, start: u64, end: u64, store: &mut CellStore) {
        if end - start == LINE {
            store.clear(&mut self.whole);
            if let Some(mut cells) = self.cells.take() {
                cells.iter_mut().filter(|cell| cell.list().is_some()).for_each(|cell| store.clear(cell));
            }
        } else if self.cells.is_some() || self.whole != Cell::default() {
            let cells = &mut self.split(store)[cell_index(start)..=cell_index(end - 1)];
            cells.iter_mut().for_each(|cell| store.clear(cell));
        }
    }
}

#[inline(never)]
fn spread(whole: &mut Cell, store: &mut CellStore) -> Box<[Cell; CELLS_IN_LINE]> {
    if *whole == Cell::default() {
        return Box::default();
    }
    let cells = Box::new(core::array::from_fn(|_| store.duplicate(whole)));
    store.clear(whole);
    cells
}

/// Cuts a range at the multiples of `unit`, a power of two.
#[inline]
fn pieces(mut start: u64, end: u64, unit: u64) -> impl Iterator<Item = (u64, u64)> {
    core::iter::from_fn(move || {
        let piece = (start, end.min((start | (unit - 1)).saturating_add(1)));
        start = piece.1;
        (piece.0 < end).then_some(piece)
    })
}

#[inline(always)]
fn bytes(address: u64, size: u64) -> u8 {
    (((1u32 << size) - 1) << (address % CELL)) as u8
}

#[inline(always)]
fn cell_index(address: u64) -> usize {
    (address / CELL) as usize % CELLS_IN_LINE
}

#[inline(always)]
fn line_index(address: u64) -> usize {
    (address / LINE) as usize % LINES_IN_PAGE
}

/// Mixes in high bits, since stacks and large arrays lie at multiples of large powers of two.
#[inline(always)]
fn recent_index(number: u64) -> usize {
    ((number as u32).wrapping_mul(0x9e37_79b1) >> (32 - RECENT.ilog2())) as usize
}
