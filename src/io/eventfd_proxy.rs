//! An eventfd that stands in for a timerfd or a signalfd, so that `poll` and `epoll` work on those as they are.

use core::ffi::c_int;

use super::table::{self, Kind};
use super::{kernel, probe};
use crate::cx::Cx;

/// `flags` are those that all three calls share.
pub fn create(cx: &mut Cx, flags: c_int, kind: Kind) -> isize {
    if flags & !(libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) != 0 {
        return crate::sys::syscall::failure(libc::EINVAL);
    }
    let fd = kernel::call(cx, libc::SYS_eventfd2, [0, flags as usize, 0, 0, 0, 0]);
    if fd >= 0 {
        table::add(cx, fd as c_int, kind);
    }
    fd
}

/// Makes `fd` readable, which is a new edge even if it was, or not readable.
pub fn set(cx: &mut Cx, fd: c_int, is_readable: bool) {
    let mut count = 1u64;
    if is_readable || probe::is_ready(fd, libc::POLLIN) {
        let number = if is_readable { libc::SYS_write } else { libc::SYS_read };
        kernel::call(cx, number, [fd as usize, &raw mut count as usize, size_of::<u64>(), 0, 0, 0]);
    }
}
