//! Rust's allocator, on top of [`heap`].

use core::alloc::{GlobalAlloc, Layout};

use crate::sched::end;
use crate::snapshot;
use crate::sys::heap;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

#[inline]
fn class_of(layout: Layout) -> usize {
    heap::class_of(layout.size().max(layout.align()))
}

/// A block, and whether it is known to be zero.
#[inline]
fn take(class: usize, align: usize) -> (*mut u8, bool) {
    // SAFETY: one kernel thread allocates, and never from an asynchronous handler, so this is the only reference.
    (unsafe { &mut *heap::active() }).take(class, align).unwrap_or_else(|| end::out_of_memory())
}

// SAFETY: blocks are disjoint, as large as their class, and aligned to it up to 64 bytes, or as asked when carved.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        take(class_of(layout), layout.align()).0
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let (block, zero) = take(class_of(layout), layout.align());
        if !zero {
            // SAFETY: the block has this size.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the heap as in `take`, and the caller gives up a block that came from it.
        unsafe { (*heap::active()).give(block, class_of(layout), snapshot::is_tracked) };
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let class = heap::class_of(size.max(layout.align()));
        if class == class_of(layout) {
            return block;
        }
        let moved = take(class, layout.align()).0;
        // SAFETY: the blocks are distinct and at least this long, and the old one is the caller's to give up.
        unsafe {
            moved.copy_from_nonoverlapping(block, layout.size().min(size));
            self.dealloc(block, layout);
        }
        moved
    }
}
