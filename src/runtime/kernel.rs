//! The program's calls that really go to the kernel, and trapping those that pass no symbol.

use core::ffi::c_long;

use super::{memory, shared, signal, watchdog};
use crate::sys::arch;
use crate::sys::global::Global;
use crate::sys::syscall::{check, failure};
use crate::worker;

const PR_SET_SYSCALL_USER_DISPATCH: usize = 59;
const DISPATCH_ON: usize = 1;

static TRAPPING: Global<bool> = Global::new(false);
static SHARED_MAPPINGS: Global<bool> = Global::new(false);

/// Turns syscall user dispatch on, where the kernel allows it.
pub fn start_trapping() {
    let ours = arch::untrapped_code();
    // SAFETY: with no selector every call from outside `ours` is trapped, and `signal::start` has set the handler.
    *TRAPPING.get() =
        unsafe { raw_syscall!(libc::SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, DISPATCH_ON, ours.start, ours.len(), 0) }
            == 0;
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
    *TRAPPING.get()
}

/// Whether the program has been seen to map memory that others may share.
#[inline]
pub fn has_shared_mappings() -> bool {
    *SHARED_MAPPINGS.get()
}

/// Makes a call for the program. It gives `EINTR` only if a signal has come for the program.
pub fn call(number: c_long, args: [usize; 6]) -> isize {
    if let Some(result) = worker::admit(number, &args) {
        return result;
    }
    let result = watchdog::while_in_kernel(number, || {
        loop {
            // SAFETY: the program has asked for exactly this call.
            let result = unsafe { arch::syscall(number, args) };
            if result != failure(libc::EINTR) || signal::has_arrivals() || number == libc::SYS_close {
                break result;
            }
        }
    });
    worker::completed(number, &args, result);
    if let Ok(address) = check(result) {
        note_mapping(number, &args, address);
    }
    result
}

fn note_mapping(number: c_long, args: &[usize; 6], result: usize) {
    match number {
        libc::SYS_mmap => memory::remapped(result..result + args[1]),
        libc::SYS_munmap => memory::remapped(args[0]..args[0] + args[1]),
        libc::SYS_mremap => memory::remapped(result..result + args[2]),
        libc::SYS_shmat | libc::SYS_shmdt => {}
        _ => return,
    }
    *SHARED_MAPPINGS.get() |=
        number == libc::SYS_shmat || (number == libc::SYS_mmap && args[3] & libc::MAP_SHARED as usize != 0);
    shared::mappings_changed();
}
