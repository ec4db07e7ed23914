//! The library's allocator, which never calls the program's `malloc` and never locks.
//!
//! A general allocator keeps headers among its blocks. This one has only its free lists and a bump
//! pointer, so putting those back frees all that a run allocated without touching it.

use core::ops::Range;
use core::ptr::null_mut;

use super::PAGE;
use super::address_space::{self, READ_WRITE, RUN_HEAP};
use super::process_cell::ProcessCell;

const SMALLEST_SHIFT: u32 = 4;
const CLASSES: usize = 36;
/// The region is mapped in pieces of at least this size, so that a limit on address space counts only what is used.
const GROWTH: usize = 16 << 20;
/// Freed blocks of this size give their pages back.
const RETURNED: usize = 4 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// What outlives a snapshot's restore: the first page of the region.
struct Extent {
    mapped_until: usize,
    /// Memory from here on has never been handed out, and is zero.
    fresh_from: usize,
}

pub struct Heap {
    next: usize,
    start: usize,
    free: [*mut u8; CLASSES],
}

#[unsafe(link_section = ".data.unthread_hot")]
static RUN: ProcessCell<Heap> = ProcessCell::new(Heap::new());
/// Null stands for [`RUN`].
#[unsafe(link_section = ".data.unthread_hot")]
static ACTIVE: ProcessCell<*mut Heap> = ProcessCell::new(null_mut());

impl Heap {
    pub const fn new() -> Heap {
        Heap { next: 0, start: 0, free: [null_mut(); CLASSES] }
    }

    /// Maps the first piece, at `wanted` if that is free.
    pub fn place(&mut self, wanted: usize) -> Option<()> {
        self.start = address_space::map(wanted, GROWTH, READ_WRITE)?;
        self.next = self.start + PAGE;
        *self.extent() = Extent { mapped_until: self.start + GROWTH, fresh_from: self.next };
        Some(())
    }

    #[inline]
    fn extent(&mut self) -> &mut Extent {
        // SAFETY: `place` mapped the first page for this alone.
        unsafe { &mut *(self.start as *mut Extent) }
    }

    /// A block, and whether it is known to be zero. None if memory has run out.
    #[inline]
    pub fn take(&mut self, class: usize, align: usize) -> Option<(*mut u8, bool)> {
        match *self.free.get(class)? {
            block if !block.is_null() && align <= 64 => {
                // SAFETY: a free block holds the next one's address.
                self.free[class] = unsafe { block.cast::<*mut u8>().read() };
                Some((block, false))
            }
            _ => self.carve(size_of_class(class), align),
        }
    }

    #[inline]
    fn carve(&mut self, size: usize, align: usize) -> Option<(*mut u8, bool)> {
        if self.start == 0 {
            self.place(RUN_HEAP.start)?;
        }
        let align = if size >= RETURNED { PAGE } else { size.min(64) }.max(align);
        let block = (self.next + align - 1) & !(align - 1);
        if block + size > self.extent().mapped_until {
            return self.grow(size + align).and_then(|()| self.carve_again(size, align));
        }
        self.next = block + size;
        if size >= RETURNED && !ACTIVE.get().is_null() {
            // A search's large tables are read at random, which small pages make slow. A list may use only its start.
            // SAFETY: the block is new.
            unsafe { raw_syscall!(libc::SYS_madvise, block + HUGE_PAGE, size - HUGE_PAGE, libc::MADV_HUGEPAGE) };
        }
        let fresh_from = &mut self.extent().fresh_from;
        let fresh = block >= *fresh_from;
        *fresh_from = (*fresh_from).max(block + size);
        Some((block as *mut u8, fresh))
    }

    #[inline(never)]
    fn carve_again(&mut self, size: usize, align: usize) -> Option<(*mut u8, bool)> {
        self.carve(size, align)
    }

    #[cold]
    fn grow(&mut self, at_least: usize) -> Option<()> {
        let length = at_least.max(GROWTH).next_multiple_of(PAGE);
        let wanted = self.extent().mapped_until;
        let piece = address_space::map(wanted, length, READ_WRITE)?;
        // Only where the fixed addresses are refused, as under valgrind, which rules out snapshots anyway.
        if piece != wanted {
            self.next = piece;
            self.extent().fresh_from = piece;
        }
        self.extent().mapped_until = piece + length;
        Some(())
    }

    /// Frees a block. A large one gives its pages back, unless `must_stay` says that a snapshot holds them.
    ///
    /// # Safety
    /// The block must be of this class and from this heap, and must not be used again.
    #[inline]
    pub unsafe fn give(&mut self, block: *mut u8, class: usize, must_stay: impl FnOnce(usize) -> bool) {
        if size_of_class(class) >= RETURNED && !must_stay(block as usize) {
            // SAFETY: the block is free, and starts a page.
            unsafe { raw_syscall!(libc::SYS_madvise, block, size_of_class(class), libc::MADV_DONTNEED) };
        }
        // SAFETY: the block is ours again, and has room and alignment for a pointer.
        unsafe { block.cast::<*mut u8>().write(self.free[class]) };
        self.free[class] = block;
    }
}

/// The part of the run's heap that is in use, after which later blocks start on a new page.
pub fn seal_run_heap() -> Range<usize> {
    // SAFETY: nothing is being allocated, so this is the only reference.
    let heap = unsafe { &*RUN.as_ptr() };
    let used = heap.start + PAGE..heap.next;
    // A run that took a free block would have to restore its page; new blocks need no restore.
    begin_run_heap_page();
    used
}

/// Has the run heap's next blocks share a page, where they fit in one.
pub fn begin_run_heap_page() {
    // SAFETY: as in `seal_run_heap`.
    let heap = unsafe { &mut *RUN.as_ptr() };
    (heap.next, heap.free) = (heap.next.next_multiple_of(PAGE), [null_mut(); CLASSES]);
}

/// Has the kernel provide the run heap's next `length` bytes at once, which is faster than a fault for each page.
pub fn prefault_run_heap(length: usize) {
    // SAFETY: as in `seal_run_heap`, and the call changes no contents. Kernels before 5.14 refuse it.
    unsafe { raw_syscall!(libc::SYS_madvise, (*RUN.as_ptr()).next & !(PAGE - 1), length, libc::MADV_POPULATE_WRITE) };
}

/// How much address space this run's blocks take, whether free or in use.
pub fn run_heap_size() -> usize {
    // SAFETY: as in `seal_run_heap`.
    let heap = unsafe { &*RUN.as_ptr() };
    heap.next.saturating_sub(heap.start)
}

/// The end of all that any run has allocated.
#[inline]
pub fn run_heap_extent() -> usize {
    // SAFETY: as in `seal_run_heap`.
    (unsafe { &mut *RUN.as_ptr() }).extent().fresh_from
}

/// Sends allocations to `heap`, or with null to the run's.
///
/// # Safety
/// The heap must stay valid, and each block must be freed to the heap that it came from.
#[inline]
pub unsafe fn use_heap(heap: *mut Heap) {
    ACTIVE.set(heap);
}

/// The heap that allocations go to now.
#[inline]
pub fn active() -> *mut Heap {
    if ACTIVE.get().is_null() { RUN.as_ptr() } else { ACTIVE.get() }
}

#[inline]
pub fn class_of(size: usize) -> usize {
    (usize::BITS - ((size.max(1) - 1) >> SMALLEST_SHIFT).leading_zeros()) as usize
}

#[inline]
fn size_of_class(class: usize) -> usize {
    1 << (class as u32 + SMALLEST_SHIFT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_gets_the_smallest_class_that_holds_it() {
        for size in (0..5000).chain([1 << 30, (1 << 30) + 1]) {
            let class = class_of(size);
            assert!(size_of_class(class) >= size && (class == 0 || size_of_class(class - 1) < size), "{size}");
        }
    }
}
