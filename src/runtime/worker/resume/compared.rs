//! The lines that are compared with their copies after every step.
//!
//! Each sort of line is in one flat list, whatever its page, so a comparison is three loops with no branch that depends on
//! the data. Lines that steps keep changing are compared one by one. The others are compared all at once, in groups, and
//! a group that does differ is broken up.

use alloc::vec::Vec;

use crate::sys::arch::{Line, Vectors, bits};

/// A line of memory, and its copy.
#[derive(Clone, Copy)]
pub struct Place {
    pub memory: *mut Line,
    pub copy: *mut Line,
    /// What deltas call the line.
    pub number: u32,
    pub was_restored: bool,
}

impl Place {
    #[inline(always)]
    pub fn after(self, lines: usize) -> Place {
        let (memory, copy) = (self.memory.wrapping_add(lines), self.copy.wrapping_add(lines));
        Place { memory, copy, number: self.number + lines as u32, was_restored: false }
    }
}

/// Groups of `LINES` adjacent lines. If `IS_ZERO`, their copies are zero and so need not be read.
#[derive(Default)]
struct Groups<const LINES: usize, const IS_ZERO: bool>(Vec<Place>);

impl<const LINES: usize, const IS_ZERO: bool> Groups<LINES, IS_ZERO> {
    /// Adds as many groups as fit in `lines` of the page, and gives the lines that are left.
    fn add(&mut self, page: Place, mut lines: u64) -> u64 {
        while let Some(first) = bits((1..LINES).fold(lines, |firsts, shift| firsts & lines >> shift)).next() {
            self.0.push(page.after(first));
            lines &= !(((1 << LINES) - 1) << first);
        }
        lines
    }

    /// # Safety
    /// As for [`ComparedLines::compare`].
    #[inline(always)]
    unsafe fn difference(group: &Place) -> Line {
        let mut difference = Line::default();
        for line in 0..LINES {
            // SAFETY: the caller's promise.
            let (memory, copy) = unsafe { (&*group.memory.add(line), &*group.copy.add(line)) };
            difference = difference | if IS_ZERO { *memory } else { *memory ^ *copy };
        }
        difference
    }

    /// Moves the lines of each group that differs to `singles`.
    ///
    /// # Safety
    /// As for [`ComparedLines::compare`].
    #[inline(always)]
    unsafe fn compare(&mut self, vectors: Vectors, is_backwards: bool, singles: &mut Vec<Place>) {
        let mut difference = Line::default();
        let (start, stride) = if is_backwards { (self.0.len().wrapping_sub(1), usize::MAX) } else { (0, 1) };
        for count in 0..self.0.len() {
            // SAFETY: the caller's promise, and the index runs over the list from one end or the other.
            let group =
                unsafe { Self::difference(self.0.get_unchecked(start.wrapping_add(count.wrapping_mul(stride)))) };
            difference = difference | group;
        }
        if vectors.differing_words(&difference, &Line::default()) != 0 {
            core::hint::cold_path();
            for index in (0..self.0.len()).rev() {
                // SAFETY: the caller's promise.
                if vectors.differing_words(&unsafe { Self::difference(&self.0[index]) }, &Line::default()) != 0 {
                    let group = self.0.swap_remove(index);
                    singles.extend((0..LINES).map(|line| group.after(line)));
                }
            }
        }
    }
}

#[derive(Default)]
pub struct ComparedLines {
    zeros: Groups<4, true>,
    quiet: Groups<2, false>,
    singles: Vec<Place>,
    /// The indexes of the singles that differed in the latest comparison.
    changed: Vec<u32>,
    /// The lines that were read last are still in the processor's cache, so the next comparison starts with those.
    is_backwards: bool,
}

impl ComparedLines {
    pub fn clear(&mut self) {
        self.zeros.0.clear();
        self.quiet.0.clear();
        self.singles.clear();
        self.changed.clear();
    }

    pub fn bytes(&self) -> usize {
        (self.zeros.0.len() + self.quiet.0.len() + self.singles.len()) * size_of::<Place>()
    }

    /// Adds the `live` lines of a page. The `active` ones are expected to change, and the copies of the `zero` ones are
    /// zero for as long as the lines are listed.
    pub fn add_page(&mut self, page: Place, live: u64, active: u64, zero: u64) {
        let quiet = live & !active;
        let ungrouped = self.zeros.add(page, quiet & zero) | quiet & !zero;
        let singles = self.quiet.add(page, ungrouped) | live & active;
        self.singles.extend(bits(singles).map(|line| page.after(line)));
    }

    /// Finds the lines that differ from their copies.
    ///
    /// # Safety
    /// All the lines and their copies must be readable, and nothing may write them meanwhile.
    #[inline(always)]
    pub unsafe fn compare(&mut self, vectors: Vectors) {
        self.is_backwards = !self.is_backwards;
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_backwards {
                self.quiet.compare(vectors, true, &mut self.singles);
            }
            self.zeros.compare(vectors, self.is_backwards, &mut self.singles);
            if !self.is_backwards {
                self.quiet.compare(vectors, false, &mut self.singles);
            }
        }
        self.changed.clear();
        // The loop over lines stores nothing, since a load may have to wait for each store before it.
        for (lines, first) in self.singles.chunks(u64::BITS as usize).zip((0..).step_by(u64::BITS as usize)) {
            let mut differing = 0;
            for line in lines.iter().rev() {
                // SAFETY: the caller's promise.
                let words = unsafe { vectors.differing_words(&*line.memory, &*line.copy) };
                differing = differing << 1 | u64::from(words != 0);
            }
            bits(differing).for_each(|index| self.changed.push(first + index as u32));
        }
    }

    /// The lines that differed in the latest comparison.
    #[inline(always)]
    pub fn changed(&self) -> impl ExactSizeIterator<Item = Place> {
        self.changed.iter().map(|&index| self.singles[index as usize])
    }

    /// Makes those lines equal to their copies.
    ///
    /// # Safety
    /// As for [`ComparedLines::compare`], and the lines must be writable.
    #[inline(always)]
    pub unsafe fn restore(&mut self) {
        for index in self.changed.drain(..) {
            let line = &mut self.singles[index as usize];
            // SAFETY: the caller's promise.
            unsafe { *line.memory = *line.copy };
            line.was_restored = true;
        }
    }

    /// The numbers of the lines that have been restored since they were listed.
    pub fn restored_lines(&self) -> impl Iterator<Item = u32> {
        self.singles.iter().filter(|line| line.was_restored).map(|line| line.number)
    }
}
