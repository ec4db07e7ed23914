//! Two copies of every page that a run has written: as it is in the open state, and in the latest one queued.
//!
//! Most cache lines are the same in all states. The others are active, and only those are copied at each step.

use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::Map;

use super::queue::Queue;
use crate::sys::PAGE;

const LINE: usize = 64;
const LINES: usize = PAGE / LINE;

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Line(pub [u64; 8]);

impl Line {
    #[inline(always)]
    fn minus(&self, other: &Line) -> Line {
        Line(core::array::from_fn(|index| self.0[index] ^ other.0[index]))
    }

    #[inline(always)]
    fn differs(&self, other: &Line) -> bool {
        self.minus(other).0.iter().fold(0, |any, word| any | word) != 0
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
    /// These have changed since [`Mirror::watch`].
    changed: u64,
}

/// What to do about inactive lines that a step has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strays {
    Activate,
    PutBack,
}

/// A line that is neither active nor dead is the same in memory and in both copies, between steps.
#[derive(Default)]
pub struct Mirror {
    pages: Vec<Page>,
    numbers: Map<usize, usize>,
    open: Vec<Line>,
    queued: Vec<Line>,
    /// The address and the number of each active line.
    active: Vec<(usize, u32)>,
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

impl Mirror {
    pub fn bytes(&self) -> usize {
        self.pages.len() * 2 * PAGE + self.queue.bytes()
    }

    /// Adds a page unless it is there. So far it has held `original` in every state, or else zeros.
    pub fn add_page(&mut self, address: usize, original: Option<usize>) {
        if self.numbers.try_insert(address, self.pages.len()).is_err() {
            return;
        }
        // SAFETY: an original is a whole page.
        let line =
            |line: usize| original.map_or(Line::default(), |page| unsafe { *((page + line * LINE) as *const Line) });
        self.open.extend((0..LINES).map(line));
        self.queued.extend((0..LINES).map(line));
        let dead = self.stacks.iter().fold(0, |dead, (unused, _)| dead | mask_of(address, unused));
        self.pages.push(Page { address, active: 0, pinned: 0, dead, changed: 0 });
    }

    #[inline]
    fn activate(&mut self, number: usize, mask: u64) {
        let page = &mut self.pages[number];
        let added =
            lines_in(mask & !page.active).map(|line| (page.address + line * LINE, (number * LINES + line) as u32));
        self.active.extend(added);
        page.active |= mask;
    }

    /// Keeps what the mirror has of `range` active for good.
    pub fn pin(&mut self, range: Range<usize>) {
        for address in (range.start & !(PAGE - 1)..range.end).step_by(PAGE) {
            if let Some(&number) = self.numbers.get(&address) {
                let mask = mask_of(address, &range);
                self.pages[number].pinned |= mask;
                self.pages[number].dead &= !mask;
                self.activate(number, mask);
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

    /// Compares every line with the open state. Says whether an inactive one had changed.
    pub fn scan(&mut self, strays: Strays) -> bool {
        let mut any = false;
        for number in 0..self.pages.len() {
            let Page { address, active, dead, .. } = self.pages[number];
            let open = &self.open[number * LINES..][..LINES];
            // SAFETY: a page of the mirror, between runs.
            let line = |line: usize| unsafe { line_at(address + line * LINE) };
            let changed = lines_in(!dead).filter(|&at| line(at).differs(&open[at])).fold(0, |mask, at| mask | 1 << at);
            any |= changed & !active != 0;
            if strays == Strays::PutBack {
                lines_in(changed & !active).for_each(|at| *line(at) = open[at]);
            } else {
                self.pages[number].changed |= changed;
                self.activate(number, changed);
            }
        }
        any
    }

    /// Starts to note which lines [`Mirror::scan`] finds changed.
    pub fn watch(&mut self) {
        self.pages.iter_mut().for_each(|page| page.changed = 0);
    }

    /// Deactivates the lines that have not changed since [`Mirror::watch`].
    pub fn relax(&mut self) {
        self.put_back();
        let Mirror { pages, open, queued, active, .. } = self;
        active.retain(|&(_, number)| {
            let (number, page) = (number as usize, &mut pages[number as usize / LINES]);
            let bit = 1 << (number % LINES);
            let stays = (page.changed | page.pinned) & bit != 0 || open[number].differs(&queued[number]);
            page.active &= if stays { !0 } else { !bit };
            stays
        });
        active.sort_unstable();
    }

    /// Undoes a step that has changed only active lines.
    #[inline]
    pub fn put_back(&mut self) {
        for &(address, number) in &self.active {
            // SAFETY: a line of the mirror, between runs.
            *unsafe { line_at(address) } = self.open[number as usize];
        }
    }

    /// Queues the state that is in memory.
    #[inline]
    pub fn keep(&mut self) {
        for &(address, number) in &self.active {
            // SAFETY: a line of the mirror, between runs.
            let (line, queued) = (unsafe { line_at(address) }, &mut self.queued[number as usize]);
            if line.differs(queued) {
                self.queue.add_line(number, &line.minus(queued));
                *queued = *line;
            }
        }
        self.queue.end_image();
    }

    /// Opens the oldest state in the queue.
    #[inline]
    pub fn open_next(&mut self) {
        let Mirror { pages, open, active, queue, .. } = self;
        queue.take_image(|number, word, difference| {
            let (page, line) = (&mut pages[number as usize / LINES], number as usize % LINES);
            if page.active & 1 << line == 0 {
                page.active |= 1 << line;
                active.push((page.address + line * LINE, number));
            }
            open[number as usize].0[word] ^= difference;
        });
    }
}
