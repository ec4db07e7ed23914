//! The extent of the main thread's stack.

use core::ops::Range;

use super::process_cell::ProcessCell;

static EXTENT: ProcessCell<(usize, usize)> = ProcessCell::new((0, 0));

/// Notes how far the main thread's stack may grow.
pub fn find() {
    unsafe extern "C" {
        static __libc_stack_end: usize;
    }
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the kernel writes one `rlimit`, and the loader has set the variable.
    let top = unsafe {
        raw_syscall!(libc::SYS_getrlimit, libc::RLIMIT_STACK, &raw mut limit);
        __libc_stack_end
    };
    EXTENT.set((top.saturating_sub(limit.rlim_cur.min(1 << 36) as usize), top));
}

/// From the lowest address that the stack may grow to, up to its top.
pub fn extent() -> Range<usize> {
    let (bottom, top) = EXTENT.get();
    bottom..top
}
