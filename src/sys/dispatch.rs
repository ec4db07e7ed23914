//! Syscall user dispatch, which turns each system call from outside the library into a `SIGSYS`.

use super::arch;
use super::process_cell::ProcessCell;

const PR_SET_SYSCALL_USER_DISPATCH: usize = 59;

const DISPATCH_ON: usize = 1;

static TRAPPING: ProcessCell<bool> = ProcessCell::new(false);

/// Turns syscall user dispatch on, where the kernel allows it.
pub fn start_trapping() {
    let ours = arch::untrapped_code();
    // SAFETY: with no selector every call from outside `ours` is trapped, and `signal::start` has set the handler.
    TRAPPING.set(
        unsafe { raw_syscall!(libc::SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, DISPATCH_ON, ours.start, ours.len(), 0) }
            == 0,
    );
}

/// Until [`resume_trapping`].
pub fn suspend_trapping() {
    // SAFETY: no pointers.
    unsafe { raw_syscall!(libc::SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, 0, 0, 0, 0) };
}

/// A new process does not inherit it.
pub fn resume_trapping() {
    if is_trapping() {
        start_trapping();
    }
}

/// Whether we see every system call.
#[inline]
pub fn is_trapping() -> bool {
    TRAPPING.get()
}
