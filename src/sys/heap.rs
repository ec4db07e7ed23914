//! The library's allocator, which never calls the program's `malloc` and never locks.
//!
//! A general allocator keeps headers among its blocks. This one has only its free lists and a bump
//! pointer, so putting those back frees all that a run allocated without touching it.

use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use core::ptr::null_mut;

use super::PAGE;
use super::address_space::{self, READ_WRITE, RUN_HEAP};
use super::global::Global;

const SMALLEST_SHIFT: u32 = 4;
const CLASSES: usize = 36;
/// The region is mapped in pieces of at least this size, so that a limit on address space counts only what is used.
const GROWTH: usize = 16 << 20;
/// Freed blocks of this size give their pages back.
const RETURNED: usize = 4 << 20;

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
static RUN: Global<Heap> = Global::new(Heap::new());
/// Null stands for [`RUN`].
#[unsafe(link_section = ".data.unthread_hot")]
static ACTIVE: Global<*mut Heap> = Global::new(null_mut());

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

    /// A block, and whether it is known to be zero.
    #[inline]
    fn take(&mut self, class: usize, align: usize) -> (*mut u8, bool) {
        match self.free.get(class) {
            Some(&block) if !block.is_null() && align <= 64 => {
                // SAFETY: a free block holds the next one's address.
                self.free[class] = unsafe { block.cast::<*mut u8>().read() };
                (block, false)
            }
            Some(_) => self.carve(size_of_class(class), align).unwrap_or_else(|| crate::runtime::end::out_of_memory()),
            None => crate::runtime::end::out_of_memory(),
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
            // SAFETY: the block is new. A search's large tables are read at random, which small pages make slow.
            unsafe { raw_syscall!(libc::SYS_madvise, block, size, libc::MADV_HUGEPAGE) };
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

    #[inline]
    fn give(&mut self, block: *mut u8, class: usize) {
        if size_of_class(class) >= RETURNED && !crate::worker::is_tracked(block as usize) {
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
    let heap = RUN.get();
    let used = heap.start + PAGE..heap.next;
    heap.next = heap.next.next_multiple_of(PAGE);
    used
}

/// The end of all that any run has allocated.
#[inline]
pub fn run_heap_extent() -> usize {
    RUN.get().extent().fresh_from
}

/// Sends allocations to `heap`, or with null to the run's.
///
/// # Safety
/// The heap must stay valid, and each block must be freed to the heap that it came from.
#[inline]
pub unsafe fn use_heap(heap: *mut Heap) {
    *ACTIVE.get() = heap;
}

#[inline]
fn active() -> &'static mut Heap {
    // SAFETY: the promise made to `use_heap`.
    unsafe { ACTIVE.get().as_mut() }.unwrap_or_else(|| RUN.get())
}

#[inline]
fn class_of(size: usize) -> usize {
    (usize::BITS - ((size.max(1) - 1) >> SMALLEST_SHIFT).leading_zeros()) as usize
}

#[inline]
fn size_of_class(class: usize) -> usize {
    1 << (class as u32 + SMALLEST_SHIFT)
}

pub struct Allocator;

// SAFETY: blocks are disjoint, as large as their class, and aligned to it up to 64 bytes, or as asked when carved.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        active().take(class_of(layout.size().max(layout.align())), layout.align()).0
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let (block, zero) = active().take(class_of(layout.size().max(layout.align())), layout.align());
        if !zero {
            // SAFETY: the block has this size.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        active().give(block, class_of(layout.size().max(layout.align())));
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let class = class_of(size.max(layout.align()));
        if class == class_of(layout.size().max(layout.align())) {
            return block;
        }
        let moved = active().take(class, layout.align()).0;
        // SAFETY: the blocks are distinct and at least this long, and the old one is the caller's to give up.
        unsafe {
            moved.copy_from_nonoverlapping(block, layout.size().min(size));
            self.dealloc(block, layout);
        }
        moved
    }
}
