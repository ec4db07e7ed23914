//! A copy of the open state: of every page that a run has written, as it is in that state.
//!
//! No write escapes it. A page is either *hot*, and compared with its copy after every step, or write-protected, so
//! that the first write makes it hot. Only the part of a thread's stack that no state has had in use is left out.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::ops::Range;

use unthread_engine::Map;

use super::compared::{ComparedLines, Place};
use super::delta::{self, Writer};
use super::dictionary::Dictionary;
use crate::snapshot::Pages;
use crate::sys::PAGE;
use crate::sys::arch::{Line, Vectors};

const LINE: usize = size_of::<Line>();
const LINES: usize = PAGE / LINE;
/// Freezing a page and taking its fault cost about as much as comparing it this many times.
const STEPS_BETWEEN_REVIEWS: u32 = 128;
const MAX_PATIENCE: u8 = 128;

struct Page {
    address: usize,
    copy: Box<UnsafeCell<[Line; LINES]>>,
    /// The lines that matter: all but stack that no state has had in use.
    live: u64,
    /// The lines that steps changed between the last two reviews.
    active: u64,
    /// Lines that have been zero in every open state.
    zero: u64,
    /// Whether a move to another state has changed it since the last review.
    has_moved: bool,
    is_frozen: bool,
    /// Reviews since the page last changed.
    idle: u8,
    /// How many idle reviews freeze it. A page that is written without a change would otherwise fault again and again.
    patience: u8,
    frozen_at: u32,
}

impl Page {
    #[inline(always)]
    fn place(&self, index: u32) -> Place {
        Place {
            memory: self.address as *mut Line,
            copy: self.copy.get().cast(),
            number: index * LINES as u32,
            was_restored: false,
        }
    }

    fn list(&self, index: u32, compared: &mut ComparedLines) {
        compared.add_page(self.place(index), self.live, self.active, self.zero);
    }

    fn review(&mut self) {
        let has_changed = core::mem::take(&mut self.has_moved) || self.active != 0;
        self.idle = if has_changed { 0 } else { self.idle.saturating_add(1) };
    }
}

/// A thread's stack.
struct Stack {
    bounds: Range<usize>,
    /// The lowest stack pointer in any state.
    lowest: usize,
}

impl Stack {
    /// The lines of the page that some state has had in use, if the page is in this stack.
    fn live_lines(&self, page: usize) -> Option<u64> {
        let dead = (self.lowest.saturating_sub(page) / LINE).min(LINES) as u32;
        self.bounds.contains(&page).then(|| u64::MAX.checked_shl(dead).unwrap_or(0))
    }
}

#[derive(Default)]
pub struct StateCache {
    pages: Vec<Page>,
    indexes: Map<usize, u32>,
    /// The pages that are not frozen.
    hot: Vec<u32>,
    /// The lines of those pages, and whether they have to be listed afresh before the next comparison.
    compared: ComparedLines,
    needs_listing: bool,
    stacks: Vec<Stack>,
    /// The stack below the pointer of the thread that took the latest step. Deltas leave it out.
    unused_stack: Range<usize>,
    steps: u32,
}

impl StateCache {
    pub fn bytes(&self) -> usize {
        self.pages.len() * (PAGE + size_of::<Page>()) + self.compared.bytes()
    }

    pub fn addresses(&self) -> impl Iterator<Item = usize> {
        self.pages.iter().map(|page| page.address)
    }

    /// Adds a writable page, unless it is there. So far it has held `original` in every state.
    pub fn add_page(&mut self, address: usize, original: &[Line; LINES]) {
        let index = self.pages.len() as u32;
        if self.indexes.try_insert(address, index).is_ok() {
            self.hot.push(index);
            let page = self.pages.push_mut(Page {
                address,
                copy: Box::new(UnsafeCell::new(*original)),
                live: self.stacks.iter().find_map(|stack| stack.live_lines(address)).unwrap_or(u64::MAX),
                active: 0,
                zero: original.iter().rfold(0, |lines, line| lines << 1 | u64::from(line.0 == [0; 16])),
                has_moved: false,
                is_frozen: false,
                idle: 0,
                patience: 1,
                frozen_at: 0,
            });
            page.list(index, &mut self.compared);
        }
    }

    /// A thread with the stack `bounds` has stopped at `pointer`. If that is on another stack, as in a coroutine of the
    /// program's own, any of the thread's stack may be in use.
    #[inline]
    pub fn use_stack(&mut self, pointer: usize, bounds: Range<usize>) {
        let lowest = if bounds.contains(&pointer) { pointer } else { bounds.start };
        self.unused_stack = bounds.start..lowest;
        if !self.stacks.iter().any(|stack| stack.bounds.start == bounds.start && stack.lowest <= lowest) {
            self.deepen_stack(Stack { bounds, lowest });
        }
    }

    #[cold]
    fn deepen_stack(&mut self, stack: Stack) {
        for page in self.pages.iter_mut().filter(|page| !page.is_frozen) {
            page.live = stack.live_lines(page.address).unwrap_or(page.live);
        }
        self.stacks.retain(|known| known.bounds.start != stack.bounds.start);
        self.stacks.push(stack);
        self.needs_listing = true;
    }

    /// Makes the pages hot that have been written since they were frozen.
    #[inline]
    fn take_thawed(&mut self, tracker: &Pages) {
        while let Some(address) = tracker.frozen.take_thawed() {
            let index = self.indexes[&address];
            let page = &mut self.pages[index as usize];
            let was_brief = self.steps.wrapping_sub(page.frozen_at) <= STEPS_BETWEEN_REVIEWS;
            page.patience = if was_brief { page.patience.saturating_mul(2).min(MAX_PATIENCE) } else { 1 };
            (page.is_frozen, page.idle) = (false, 0);
            page.list(index, &mut self.compared);
            self.hot.push(index);
        }
    }

    /// Makes every page hot. That is needed before anything changes memory without a fault.
    pub fn thaw_all(&mut self, tracker: &Pages) {
        self.take_thawed(tracker);
        for page in self.pages.iter_mut().filter(|page| page.is_frozen) {
            page.frozen_at = self.steps.wrapping_sub(2 * STEPS_BETWEEN_REVIEWS);
            tracker.thaw(page.address);
        }
        self.take_thawed(tracker);
    }

    /// Finds the lines in which memory differs from the open state.
    #[inline(always)]
    pub fn compare(&mut self, vectors: Vectors, tracker: &Pages) {
        self.take_thawed(tracker);
        if self.needs_listing {
            self.list_hot_pages();
        }
        // SAFETY: the cache is used only between runs, its pages stay mapped, and their copies stay in place.
        unsafe { self.compared.compare(vectors) };
    }

    #[cold]
    fn list_hot_pages(&mut self) {
        self.compared.clear();
        self.hot.iter().for_each(|&index| self.pages[index as usize].list(index, &mut self.compared));
        self.needs_listing = false;
    }

    /// Puts the open state into memory, which has been compared.
    #[inline(always)]
    pub fn restore(&mut self, tracker: &Pages) {
        // SAFETY: as in `compare`.
        unsafe { self.compared.restore() };
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(STEPS_BETWEEN_REVIEWS) {
            self.freeze_idle(tracker);
        }
    }

    #[cold]
    fn freeze_idle(&mut self, tracker: &Pages) {
        self.take_thawed(tracker);
        self.needs_listing = true;
        self.hot.iter().for_each(|&index| self.pages[index as usize].active = 0);
        for number in self.compared.restored_lines() {
            self.pages[number as usize / LINES].active |= 1 << (number as usize % LINES);
        }
        self.hot.retain(|&index| {
            let page = &mut self.pages[index as usize];
            page.review();
            // Dead lines are not restored, and could come to life in a page that is frozen.
            page.is_frozen = page.idle >= page.patience && page.live == u64::MAX && tracker.freeze(page.address);
            page.frozen_at = self.steps;
            !page.is_frozen
        });
    }

    /// Appends the delta from the open state to the state in memory, which has been compared.
    #[inline(always)]
    pub fn write_delta(&self, vectors: Vectors, out: &mut Vec<u32>) {
        let mut writer = Writer::new(out, self.compared.changed().len());
        for Place { memory, copy, number, .. } in self.compared.changed() {
            let unused = self.unused_stack.end.wrapping_sub(memory as usize);
            let unused = core::hint::select_unpredictable(unused.wrapping_sub(1) < self.unused_stack.len(), unused, 0);
            let unused_words = (unused / size_of::<u32>()).min(u16::BITS as usize);
            // SAFETY: as in `compare`.
            let (memory, copy) = unsafe { (&*memory, &*copy) };
            let words = vectors.differing_words(memory, copy) & (u32::MAX << unused_words) as u16;
            writer.line(vectors, number, &(*memory ^ *copy), words);
        }
        writer.end();
    }

    /// Changes the open state by the delta that `words` begins with, and returns the length of that delta. Memory
    /// follows if it `holds_state`; otherwise the next comparison finds the difference.
    #[inline(always)]
    pub fn apply(
        &mut self,
        vectors: Vectors,
        words: &[u32],
        dictionary: &Dictionary,
        holds_state: bool,
        tracker: &Pages,
    ) -> usize {
        delta::read(
            vectors,
            words,
            dictionary,
            #[inline(always)]
            |number, difference| {
                let (page, line) = (&mut self.pages[number as usize / LINES], number as usize % LINES);
                if page.is_frozen || page.zero & 1 << line != 0 {
                    core::hint::cold_path();
                    self.needs_listing |= page.zero & 1 << line != 0;
                    page.zero &= !(1 << line);
                    tracker.thaw(page.address);
                }
                page.has_moved = true;
                let Place { memory, copy, .. } = page.place(0).after(line);
                // SAFETY: as in `compare`.
                unsafe {
                    let value = *copy ^ difference;
                    *copy = value;
                    if holds_state {
                        *memory = value;
                    }
                }
            },
        )
    }
}
