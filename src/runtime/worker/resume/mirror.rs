//! A copy of every page that a run has written, as it is in the open state and in the latest one queued.
//!
//! Most cache lines are the same in all states. The others are active, and only those are copied at each step.

use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::{Map, mix};

use super::queue::Queue;
use crate::sys::PAGE;
use crate::sys::arch::{differing_words, vectorised};

const LINE: usize = 64;
const LINES: usize = PAGE / LINE;

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Line(pub [u32; 16]);

impl Line {
    #[inline(always)]
    fn differs(&self, other: &Line) -> bool {
        differing_words(&self.0, &other.0) != 0
    }
}

/// # Safety
/// The address must be in a page of the mirror, and no run may be under way.
#[inline(always)]
unsafe fn line_at<'memory>(address: usize) -> &'memory mut Line {
    // SAFETY: the caller's promise. Such pages stay mapped, and a write to a protected one is absorbed.
    unsafe { &mut *(address as *mut Line) }
}

/// The masks have a bit for each line.
struct Page {
    address: usize,
    active: u64,
    /// These stay active.
    pinned: u64,
    /// Stack that no state has had in use, whose contents do not matter.
    dead: u64,
    /// These have changed since [`StateCache::watch`].
    changed: u64,
}

/// What to do about inactive lines that a step has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UntrackedWrites {
    Activate,
    PutBack,
}

/// The active lines, side by side. In their pages they would compete for the same few places in the cache.
#[derive(Default)]
struct Active {
    addresses: Vec<usize>,
    numbers: Vec<u32>,
    open: Vec<Line>,
    queued: Vec<Line>,
    /// By a line's number: where it is in the above, if it is active.
    places: Vec<u32>,
}

impl Active {
    fn add(&mut self, address: usize, number: usize, open: Line, queued: Line) {
        self.places[number] = self.addresses.len() as u32;
        self.addresses.push(address);
        self.numbers.push(number as u32);
        self.open.push(open);
        self.queued.push(queued);
    }

    #[cold]
    fn add_of_page(&mut self, page: &mut Page, index: usize, mask: u64, resting: &[Line]) {
        for line in lines_in(mask & !page.active) {
            let number = index * LINES + line;
            self.add(page.address + line * LINE, number, resting[number], resting[number]);
        }
        page.active |= mask;
    }
}

/// A line that is neither active nor dead holds its resting value between steps.
#[derive(Default)]
pub struct StateCache {
    pages: Vec<Page>,
    numbers: Map<usize, usize>,
    resting: Vec<Line>,
    active: Active,
    /// For each stack, the part below its lowest stack pointer, and its top.
    stacks: Vec<(Range<usize>, usize)>,
    queue: Queue,
}

/// The lines of the page at `address` that `range` touches.
fn mask_of(address: usize, range: &Range<usize>) -> u64 {
    let below = |end: usize| u64::MAX.checked_shr((LINES - end.min(LINES)) as u32).unwrap_or(0);
    below(range.end.saturating_sub(address).div_ceil(LINE)) & !below(range.start.saturating_sub(address) / LINE)
}

fn lines_in(mut mask: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let line = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        line
    })
}

impl StateCache {
    pub fn bytes(&self) -> usize {
        self.pages.len() * PAGE + self.active.open.len() * 2 * LINE + self.queue.bytes()
    }

    /// Adds a page unless it is there. So far it has held `original` in every state, or else zeros.
    pub fn add_page(&mut self, address: usize, original: Option<usize>) {
        if self.numbers.try_insert(address, self.pages.len()).is_err() {
            return;
        }
        // SAFETY: an original is a whole page.
        let line =
            |line: usize| original.map_or(Line::default(), |page| unsafe { *((page + line * LINE) as *const Line) });
        self.resting.extend((0..LINES).map(line));
        self.active.places.resize(self.resting.len(), 0);
        let dead = self.stacks.iter().fold(0, |dead, (unused, _)| dead | mask_of(address, unused));
        self.pages.push(Page { address, active: 0, pinned: 0, dead, changed: 0 });
    }

    /// Keeps what the mirror has of `range` active for good.
    pub fn pin(&mut self, range: Range<usize>) {
        for address in (range.start & !(PAGE - 1)..range.end).step_by(PAGE) {
            if let Some(&number) = self.numbers.get(&address) {
                let mask = mask_of(address, &range);
                self.pages[number].pinned |= mask;
                self.pages[number].dead &= !mask;
                self.active.add_of_page(&mut self.pages[number], number, mask, &self.resting);
            }
        }
    }

    /// Whether no state so far has had this much of its stack in use.
    #[inline]
    pub fn is_deeper(&self, pointer: usize) -> bool {
        !self.stacks.iter().any(|(unused, top)| (unused.end..*top).contains(&pointer))
    }

    /// A thread has stopped at `pointer`, in `stack` unless that is known already.
    pub fn use_stack(&mut self, pointer: usize, stack: Range<usize>) {
        let lowest = pointer & !(LINE - 1);
        let top = match self.stacks.iter_mut().find(|(unused, top)| (unused.start..*top).contains(&pointer)) {
            Some((unused, top)) => {
                unused.end = unused.end.min(lowest);
                *top
            }
            None if stack.contains(&pointer) => {
                let unused = stack.start.next_multiple_of(LINE)..lowest;
                self.pages.iter_mut().for_each(|page| page.dead |= mask_of(page.address, &unused));
                self.stacks.push((unused, stack.end));
                stack.end
            }
            None => return,
        };
        self.pin(lowest..top);
    }

    /// Compares every line with the open state. Gives a hash of which inactive ones had changed, if any had.
    pub fn scan(&mut self, strays: UntrackedWrites) -> Option<u64> {
        let mut found = None;
        for (index, page) in self.pages.iter_mut().enumerate() {
            let (address, resting) = (page.address, &self.resting[index * LINES..][..LINES]);
            // SAFETY: a page of the mirror, between runs.
            let line = |line: usize| unsafe { line_at(address + line * LINE) };
            let inactive = !(page.active | page.dead);
            let changed = vectorised(
                #[inline(always)]
                || {
                    let mut changed = 0;
                    for at in lines_in(inactive) {
                        if line(at).differs(&resting[at]) {
                            changed |= 1 << at;
                        }
                    }
                    changed
                },
            );
            if changed != 0 && strays == UntrackedWrites::PutBack {
                lines_in(changed).for_each(|at| *line(at) = resting[at]);
            } else if changed != 0 {
                self.active.add_of_page(page, index, changed, &self.resting);
            }
            if changed != 0 {
                found = Some(mix(found.unwrap_or(0) ^ address as u64, changed));
            }
        }
        if strays == UntrackedWrites::Activate {
            let Active { addresses, numbers, open, .. } = &self.active;
            for ((&address, &number), open) in addresses.iter().zip(numbers).zip(open) {
                // SAFETY: a line of the mirror, between runs.
                let changed = unsafe { line_at(address) }.differs(open);
                self.pages[number as usize / LINES].changed |= u64::from(changed) << (number as usize % LINES);
            }
        }
        found
    }

    /// Starts to note which lines [`StateCache::scan`] finds changed.
    pub fn watch(&mut self) {
        self.pages.iter_mut().for_each(|page| page.changed = 0);
    }

    /// Deactivates the lines that have not changed since [`StateCache::watch`].
    pub fn relax(&mut self) {
        self.put_back();
        let Active { addresses, numbers, open, queued, places } = core::mem::take(&mut self.active);
        self.active.places = places;
        for (place, number) in numbers.into_iter().map(|number| number as usize).enumerate() {
            let (page, bit) = (&mut self.pages[number / LINES], 1 << (number % LINES));
            if (page.changed | page.pinned) & bit != 0 || open[place].differs(&queued[place]) {
                self.active.add(addresses[place], number, open[place], queued[place]);
            } else {
                page.active &= !bit;
                self.resting[number] = open[place];
            }
        }
    }

    /// Undoes a step that has changed only active lines.
    #[inline]
    pub fn put_back(&mut self) {
        let Active { addresses, open, .. } = &self.active;
        vectorised(
            #[inline(always)]
            || {
                for (&address, open) in addresses.iter().zip(open) {
                    // SAFETY: a line of the mirror, between runs.
                    *unsafe { line_at(address) } = *open;
                }
            },
        );
    }

    /// Queues the state that is in memory.
    #[inline]
    pub fn keep(&mut self) {
        let StateCache { active: Active { addresses, numbers, queued, .. }, queue, .. } = self;
        let mut image = queue.begin_image(addresses.len());
        let length = vectorised(
            #[inline(always)]
            move || {
                for ((&address, &number), queued) in addresses.iter().zip(&*numbers).zip(queued) {
                    // SAFETY: a line of the mirror, between runs.
                    let line = unsafe { line_at(address) };
                    let mask = differing_words(&line.0, &queued.0);
                    if mask != 0 {
                        image.add_line(number, mask, line);
                        *queued = *line;
                    }
                }
                image.end()
            },
        );
        queue.push(length);
    }

    /// Opens the oldest state in the queue.
    #[inline]
    pub fn open_next(&mut self) {
        let StateCache { pages, resting, active, queue, .. } = self;
        let mut image = queue.take_image();
        while let Some(number) = image.next_line() {
            let (index, bit) = (number / LINES, 1 << (number % LINES));
            if pages[index].active & bit == 0 {
                active.add_of_page(&mut pages[index], index, bit, resting);
            }
            image.apply(&mut active.open[active.places[number] as usize]);
        }
    }
}
