//! A copy of the open state: of every page that a run has written, as it is in that state.
//!
//! No write escapes it. A page is either *hot*, and compared with its copy after every step, or write-protected, so
//! that the first write makes it hot. Only the part of a thread's stack that no state has had in use is left out.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::Map;

use super::delta::{self, Writer};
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
    copy: Box<[Line; LINES]>,
    /// A bit for each line in which memory differs from the copy.
    changed: u64,
    /// The lines that matter: all but stack that no state has had in use.
    live: u64,
    /// The lines that have changed since the last review, and those since the review before. They are compared one by
    /// one, and the others all at once.
    recent: u64,
    active: u64,
    /// Lines outside `active` whose copy is zero, and so need not be read.
    zero: u64,
    is_frozen: bool,
    /// Reviews since the page last changed.
    idle: u8,
    /// How many idle reviews freeze it. A page that is written without a change would otherwise fault again and again.
    patience: u8,
    frozen_at: u32,
}

impl Page {
    /// # Safety
    /// No run may be under way, and nothing else may use the page meanwhile.
    #[inline(always)]
    unsafe fn memory<'memory>(&self) -> &'memory mut [Line; LINES] {
        // SAFETY: the caller's promise. The page stays mapped, and a write to a protected one is absorbed.
        unsafe { &mut *(self.address as *mut [Line; LINES]) }
    }

    /// Sets `changed`.
    #[inline(always)]
    fn compare(&mut self, vectors: Vectors) {
        // SAFETY: the cache is used only between runs.
        let (memory, copy) = (unsafe { self.memory() }, &*self.copy);
        let (quiet, mut difference) = (self.live & !self.active, Line::default());
        // Each round of these loops waits for the one before, so each takes several lines.
        let zero_fours = whole_groups::<4>(quiet & self.zero);
        for first in lines_in(zero_fours) {
            let lines = &memory.as_chunks::<4>().0[first / 4];
            difference = difference | (lines[0] | lines[1] | (lines[2] | lines[3]));
        }
        let pairs = whole_groups::<2>(quiet & !(zero_fours * 0b1111));
        for first in lines_in(pairs) {
            let (lines, copies) = (&memory.as_chunks::<2>().0[first / 2], &copy.as_chunks::<2>().0[first / 2]);
            difference = difference | ((lines[0] ^ copies[0]) | (lines[1] ^ copies[1]));
        }
        let is_quiet = vectors.differing_words(&difference, &Line::default()) == 0;
        let known_equal = if is_quiet { (zero_fours * 0b1111) | (pairs * 0b11) } else { 0 };
        let mut changed = 0;
        for line in lines_in(self.live & !known_equal) {
            changed |= u64::from(vectors.differing_words(&memory[line], &copy[line]) != 0) << line;
        }
        self.changed = 0;
        self.note_changes(changed);
    }

    #[inline(always)]
    fn note_changes(&mut self, lines: u64) {
        self.changed |= lines;
        self.recent |= lines;
        self.active |= lines;
    }

    fn review(&mut self) {
        for line in lines_in(self.active & !self.recent) {
            self.zero = self.zero & !(1 << line) | u64::from(self.copy[line].0 == [0; 16]) << line;
        }
        self.active = core::mem::take(&mut self.recent);
        self.idle = if self.active == 0 { self.idle.saturating_add(1) } else { 0 };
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
    stacks: Vec<Stack>,
    /// The stack below the pointer of the thread that took the latest step. Deltas leave it out.
    unused_stack: Range<usize>,
    steps: u32,
}

#[inline(always)]
fn lines_in(mut mask: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let line = (mask != 0).then(|| mask.trailing_zeros() as usize % LINES);
        mask &= mask.wrapping_sub(1);
        line
    })
}

/// The first bit of each aligned group of `SIZE` bits that are all set.
#[inline(always)]
fn whole_groups<const SIZE: u32>(mask: u64) -> u64 {
    (1..SIZE).fold(mask & (u64::MAX / ((1 << SIZE) - 1)), |firsts, shift| firsts & mask >> shift)
}

impl StateCache {
    pub fn bytes(&self) -> usize {
        self.pages.len() * (PAGE + size_of::<Page>())
    }

    pub fn addresses(&self) -> impl Iterator<Item = usize> {
        self.pages.iter().map(|page| page.address)
    }

    /// Adds a writable page, unless it is there. So far it has held `original` in every state.
    pub fn add_page(&mut self, address: usize, original: &[Line; LINES]) {
        if self.indexes.try_insert(address, self.pages.len() as u32).is_ok() {
            self.hot.push(self.pages.len() as u32);
            self.pages.push(Page {
                address,
                copy: Box::new(*original),
                changed: 0,
                live: self.stacks.iter().find_map(|stack| stack.live_lines(address)).unwrap_or(u64::MAX),
                recent: 0,
                active: u64::MAX,
                zero: 0,
                is_frozen: false,
                idle: 0,
                patience: 1,
                frozen_at: 0,
            });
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
        for &index in &self.hot {
            self.pages[index as usize].compare(vectors);
        }
        // The pages that were read last are still in the processor's cache, so the next pass starts with those.
        self.hot.reverse();
    }

    /// Puts the open state into memory.
    #[inline(always)]
    pub fn restore(&mut self, tracker: &Pages) {
        self.take_thawed(tracker);
        for &index in &self.hot {
            let page = &mut self.pages[index as usize];
            // SAFETY: the cache is used only between runs.
            let memory = unsafe { page.memory() };
            for line in lines_in(core::mem::take(&mut page.changed)) {
                memory[line] = page.copy[line];
            }
        }
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(STEPS_BETWEEN_REVIEWS) {
            self.freeze_idle(tracker);
        }
    }

    #[cold]
    fn freeze_idle(&mut self, tracker: &Pages) {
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
        let mut writer = Writer::new(out);
        for &index in &self.hot {
            let page = &self.pages[index as usize];
            // SAFETY: the cache is used only between runs.
            let memory = unsafe { page.memory() };
            let unused =
                if self.unused_stack.contains(&page.address) { self.unused_stack.end - page.address } else { 0 };
            for line in lines_in(page.changed) {
                let unused_words = (unused.saturating_sub(line * LINE) / size_of::<u32>()).min(u16::BITS as usize);
                let words =
                    vectors.differing_words(&memory[line], &page.copy[line]) & (u32::MAX << unused_words) as u16;
                writer.line(vectors, index * LINES as u32 + line as u32, &(memory[line] ^ page.copy[line]), words);
            }
        }
        writer.end();
    }

    /// Changes the open state by the delta that `words` begins with, and returns the length of that delta.
    #[inline(always)]
    pub fn apply(&mut self, vectors: Vectors, words: &[u32], tracker: &Pages) -> usize {
        delta::read(
            vectors,
            words,
            #[inline(always)]
            |number, difference| {
                let (page, line) = (&mut self.pages[number as usize / LINES], number as usize % LINES);
                page.copy[line] = page.copy[line] ^ difference;
                page.note_changes(1 << line);
                if page.is_frozen {
                    tracker.thaw(page.address);
                }
            },
        )
    }
}
