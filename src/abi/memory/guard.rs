//! The guards of C++ static locals. Instrumented code tests a guard in line, so we have to see it being set.
//! The bits are libstdc++'s, since a library with its own copy of that may share a guard with us.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use crate::cx::Cx;
use crate::race::{acquire, annotate, atomic, release};
use crate::runtime::syscall;
use crate::sys::arch;
use crate::sys::call::Call;
use crate::sys::user::User;

const DONE: u32 = 1;
const PENDING: u32 = 1 << 8;
const AWAITED: u32 = 1 << 16;

/// Waits while another thread initialises the variable, and says whether the caller has to.
pub fn begin(cx: &mut Cx, guard: &AtomicU32) -> bool {
    let found = loop {
        let found = guard.compare_exchange(0, PENDING, SeqCst, SeqCst).unwrap_or_else(|found| found);
        if found == 0 || found & DONE != 0 {
            break found;
        }
        if guard.compare_exchange(found, found | AWAITED, SeqCst, SeqCst).is_ok() {
            futex(cx, guard, libc::FUTEX_WAIT, found | AWAITED);
        }
    };
    annotate(cx, |cx| acquire(cx, guard.as_ptr() as u64));
    found == 0
}

pub fn end(cx: &mut Cx, guard: &AtomicU32, succeeded: bool) {
    let found = guard.swap(if succeeded { DONE } else { 0 }, SeqCst);
    if succeeded {
        // SAFETY: it is the program's guard.
        atomic::published(cx, unsafe { User::at(guard.as_ptr() as usize) }, DONE as u8);
    } else {
        annotate(cx, |cx| release(cx, guard.as_ptr() as u64));
    }
    if found & AWAITED != 0 {
        futex(cx, guard, libc::FUTEX_WAKE, i32::MAX as u32);
    }
}

fn futex(cx: &mut Cx, guard: &AtomicU32, operation: i32, value: u32) {
    let arguments = [guard.as_ptr() as usize, operation as usize, value as usize];
    if arch::is_controlled() {
        syscall::dispatch(cx, &Call::new(libc::SYS_futex, arguments));
    } else {
        // SAFETY: the word is valid, and there is no timeout.
        unsafe { raw_syscall!(libc::SYS_futex, arguments[0], arguments[1], arguments[2]) };
    }
}
