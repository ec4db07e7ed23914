//! The real descriptor behind a timerfd or a signalfd of ours, so that `poll` and `epoll` work on those as they are.
//!
//! It is a timerfd, which like both is never writable. To make it readable, we have it expire.

use core::ffi::c_int;

use super::table::{self, Kind};
use super::{kernel, probe};
use crate::cx::Cx;
use crate::snapshot;
use crate::sys::syscall::timespec;

/// The kernel's timer fires within microseconds. This only bounds the wait for it.
const LONGEST_DELAY: u64 = 5_000_000_000;

/// `flags` have the same values for both kinds.
pub fn create(cx: &mut Cx, flags: c_int, kind: Kind) -> isize {
    let fd = kernel::call(cx, libc::SYS_timerfd_create, [libc::CLOCK_MONOTONIC as usize, flags as usize, 0, 0, 0, 0]);
    if fd >= 0 {
        table::add(cx, fd as c_int, kind);
    }
    fd
}

/// Makes `fd` readable, which is a new edge even if it was, or not readable.
pub fn set_readable(cx: &mut Cx, fd: c_int, is_readable: bool) {
    // A worker sets up the descriptors from before its snapshot again for each run, and would not wait for the expiry.
    if is_readable {
        snapshot::before_first_choice(cx);
    }
    // The first nanosecond of the clock is long past, and zero stops the timer.
    let setting = [timespec(0), timespec(is_readable.into())];
    let args = [fd as usize, libc::TFD_TIMER_ABSTIME as usize, setting.as_ptr() as usize, 0, 0, 0];
    if kernel::call(cx, libc::SYS_timerfd_settime, args) == 0 && is_readable {
        probe::becomes_ready(fd, libc::POLLIN, LONGEST_DELAY);
    }
}
