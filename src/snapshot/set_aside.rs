//! Memory of the snapshot that a run unmaps, as `free` does with a large block. It is moved away, and later back.

use alloc::vec::Vec;
use core::ops::Range;

use crate::sys::PAGE;
use crate::sys::address_space::SET_ASIDE;

#[derive(Default)]
pub struct SetAside {
    /// The pieces lie end to end in `SET_ASIDE`, in this order.
    pieces: Vec<Range<usize>>,
    length: usize,
}

fn relocate(from: usize, to: usize, length: usize) -> bool {
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: one of the two places is kept for this, and the other has been unmapped by the program.
    unsafe { raw_syscall!(libc::SYS_mremap, from, length, length, flags, to) as usize == to }
}

impl SetAside {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Unmaps whole pages, as far as the program can tell. False if some of them are not mapped.
    pub fn take(&mut self, range: Range<usize>) -> bool {
        let fits = range.len() <= SET_ASIDE.len() - self.length;
        if fits && relocate(range.start, SET_ASIDE.start + self.length, range.len()) {
            self.length += range.len();
            self.pieces.push(range);
            return true;
        }
        // The kernel moves one mapping at a time, and each page that runs write is a mapping of its own.
        let middle = range.start + range.len() / PAGE / 2 * PAGE;
        fits && middle > range.start && self.take(range.start..middle) && self.take(middle..range.end)
    }

    /// Once the run's own mappings are gone.
    #[inline]
    pub fn put_back(&mut self) {
        while let Some(piece) = self.pieces.pop() {
            self.length -= piece.len();
            assert!(relocate(SET_ASIDE.start + self.length, piece.start, piece.len()), "memory cannot be moved back");
        }
    }
}
