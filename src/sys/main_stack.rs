//! The extent of the main thread's stack.

use core::ops::Range;

use super::PAGE;
use super::process_cell::ProcessCell;

static EXTENT: ProcessCell<(usize, usize)> = ProcessCell::new((0, 0));

/// Notes how far the main thread's stack may grow.
pub fn find() {
    unsafe extern "C" {
        static __libc_stack_end: usize;
    }
    // SAFETY: the loader has set the variable.
    let top = unsafe { __libc_stack_end };
    EXTENT.set((top.saturating_sub(limit()), top));
}

fn limit() -> usize {
    super::syscall::limit(libc::RLIMIT_STACK).min(1 << 36)
}

/// The pages that the frames may take under the present limit, which also covers the arguments and the environment.
pub fn within_limit() -> Range<usize> {
    let top = extent().end.next_multiple_of(PAGE);
    // SAFETY: no pointers. The kernel puts the program's name at the very end of the stack.
    let end = (unsafe { libc::getauxval(libc::AT_EXECFN) } as usize).next_multiple_of(PAGE).max(top);
    end.saturating_sub(limit()).next_multiple_of(PAGE).min(top)..top
}

/// Whether the program or a library has asked for stacks that can hold code.
pub fn is_executable() -> bool {
    let mappings = super::address_space::mappings().unwrap_or_default();
    mappings.iter().any(|it| it.range.contains(&extent().end) && it.protection & libc::PROT_EXEC != 0)
}

/// From the lowest address that the stack may grow to, up to its top.
pub fn extent() -> Range<usize> {
    let (bottom, top) = EXTENT.get();
    bottom..top
}
