//! Questions for the kernel that neither block nor change anything.

use core::ffi::{c_int, c_short};

use libc::pollfd;

use crate::sys::syscall::{self, check, real_time};
pub use crate::sys::syscall::{socket_option as option, status_flags};

pub fn watch(fd: c_int, events: c_short) -> pollfd {
    pollfd { fd, events, revents: 0 }
}

/// Whether a call that waits for `events` would return, if only with an error.
pub fn is_ready(fd: c_int, events: c_short) -> bool {
    becomes_ready(fd, events, 0)
}

/// Like [`is_ready`], but waits for up to `patience` nanoseconds of real time.
pub fn becomes_ready(fd: c_int, events: c_short, patience: u64) -> bool {
    let end = (patience > 0).then(|| real_time() + patience);
    loop {
        match syscall::poll(&mut [watch(fd, events)], end.map_or(0, |end| end.saturating_sub(real_time()))) {
            Err(libc::EINTR) => {}
            result => return result != Ok(0),
        }
    }
}

pub fn is_open_for_reading(fd: c_int) -> bool {
    status_flags(fd).is_some_and(|flags| flags & libc::O_ACCMODE != libc::O_WRONLY && flags & libc::O_PATH == 0)
}

pub fn is_open_for_writing(fd: c_int) -> bool {
    status_flags(fd).is_some_and(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY)
}

pub fn is_blocking(fd: c_int) -> bool {
    status_flags(fd).is_some_and(|flags| flags & libc::O_NONBLOCK == 0)
}

pub fn survives_exec(fd: c_int) -> bool {
    syscall::descriptor_flags(fd) == 0
}

/// The answer to an `ioctl` that counts queued bytes; zero if there is none.
pub fn queued(fd: c_int, request: libc::Ioctl) -> c_int {
    let mut count: c_int = 0;
    // SAFETY: these requests write one `int`.
    unsafe { raw_syscall!(libc::SYS_ioctl, fd, request, &raw mut count) };
    count
}

/// For a terminal whose reads return without input, which `poll` does not tell: after how many nanoseconds they do.
pub fn terminal_timeout(fd: c_int) -> Option<u64> {
    // SAFETY: zeros are a valid `termios`, and the kernel's is a prefix of glibc's.
    let settings = unsafe {
        let mut settings: libc::termios = core::mem::zeroed();
        check(raw_syscall!(libc::SYS_ioctl, fd, libc::TCGETS, &raw mut settings)).ok()?;
        settings
    };
    let returns_empty = settings.c_lflag & libc::ICANON == 0 && settings.c_cc[libc::VMIN] == 0;
    returns_empty.then(|| u64::from(settings.c_cc[libc::VTIME]) * 100_000_000)
}

/// None if `fd` is not open.
pub fn status(fd: c_int) -> Option<libc::stat> {
    // SAFETY: zeros are a valid `stat`, which the kernel fills in.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        (raw_syscall!(libc::SYS_fstat, fd, &raw mut status) == 0).then_some(status)
    }
}

/// The device and the inode.
pub fn file_identity(fd: c_int) -> Option<(u64, u64)> {
    status(fd).map(|status| (status.st_dev, status.st_ino))
}

/// Whether somebody has opened the FIFO `fd` for writing since we opened it for reading.
pub fn has_had_writer(fd: c_int) -> bool {
    let mut scratch = [0 as c_int; 2];
    // SAFETY: the kernel writes two descriptors, which are closed again.
    is_ready(fd, libc::POLLIN)
        || unsafe {
            if raw_syscall!(libc::SYS_pipe2, scratch.as_mut_ptr(), 0) != 0 {
                return true;
            }
            // Unlike a read, this takes nothing; it gives zero only if there is no writer.
            let copied = raw_syscall!(libc::SYS_tee, fd, scratch[1], 1, libc::SPLICE_F_NONBLOCK);
            scratch.into_iter().for_each(syscall::close);
            copied != 0
        }
}

/// A bound on the open descriptors, if `wanted` is more than a usual `fd_set` holds.
pub fn descriptor_room(wanted: usize) -> usize {
    let from_kernel = || {
        let status = syscall::read_file(c"/proc/self/status", 1 << 16).ok()?;
        let mut lines = core::str::from_utf8(&status).ok()?.lines();
        lines.find_map(|line| line.strip_prefix("FDSize:")?.trim().parse().ok())
    };
    (wanted > libc::FD_SETSIZE).then(from_kernel).flatten().unwrap_or(wanted)
}
