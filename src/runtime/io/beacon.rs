//! An eventfd that stands in for a timerfd or a signalfd, so that `poll` and `epoll` work on those as they are.

use core::ffi::c_int;

use super::probe;
use super::table::{self, Kind};
use crate::runtime::kernel;

/// `flags` are those that all three calls share.
pub fn create(flags: c_int, kind: Kind) -> isize {
    if flags & !(libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) != 0 {
        return crate::sys::syscall::failure(libc::EINVAL);
    }
    let fd = kernel::call(libc::SYS_eventfd2, [0, flags as usize, 0, 0, 0, 0]);
    if fd >= 0 {
        table::add(fd as c_int, kind);
    }
    fd
}

/// Makes `fd` readable, which is a new edge even if it was, or not readable.
pub fn set(fd: c_int, lit: bool) {
    let mut count = 1u64;
    if lit || probe::is_ready(fd, libc::POLLIN) {
        let number = if lit { libc::SYS_write } else { libc::SYS_read };
        kernel::call(number, [fd as usize, &raw mut count as usize, size_of::<u64>(), 0, 0, 0]);
    }
}
