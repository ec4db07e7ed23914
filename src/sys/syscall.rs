//! The library's own system calls. They pass no symbol of ours, are never trapped, and leave `errno` alone.

use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicU32;

/// Makes a system call and gives the kernel's result, which is minus the error number on failure.
/// Unsafe, as the arguments may be pointers.
macro_rules! raw_syscall {
    ($number:expr $(, $argument:expr)* $(,)?) => {
        $crate::sys::arch::syscall($number, $crate::sys::syscall::padded([$($argument as usize),*]))
    };
}

#[inline]
pub fn padded<const N: usize>(given: [usize; N]) -> [usize; 6] {
    core::array::from_fn(|index| given.get(index).copied().unwrap_or(0))
}

/// The kernel's way of returning the error `number`.
#[inline]
pub const fn failure(number: c_int) -> isize {
    -(number as isize)
}

#[inline]
pub const fn check(result: isize) -> Result<usize, c_int> {
    if result < 0 && result > -4096 { Err(-result as c_int) } else { Ok(result as usize) }
}

fn uninterrupted(mut call: impl FnMut() -> isize) -> Result<usize, c_int> {
    loop {
        match check(call()) {
            Err(libc::EINTR) => {}
            result => return result,
        }
    }
}

pub fn open(path: &CStr, flags: c_int) -> Result<c_int, c_int> {
    // SAFETY: the path is terminated.
    uninterrupted(|| unsafe { raw_syscall!(libc::SYS_open, path.as_ptr(), flags | libc::O_CLOEXEC) })
        .map(|fd| fd as c_int)
}

pub fn close(fd: c_int) {
    // SAFETY: no pointers.
    unsafe { raw_syscall!(libc::SYS_close, fd) };
}

/// `FD_CLOEXEC` or zero.
pub fn descriptor_flags(fd: c_int) -> c_int {
    // SAFETY: no pointers.
    unsafe { raw_syscall!(libc::SYS_fcntl, fd, libc::F_GETFD) }.max(0) as c_int
}

/// The access mode and the status flags; None if `fd` is not open.
pub fn status_flags(fd: c_int) -> Option<c_int> {
    // SAFETY: no pointers.
    check(unsafe { raw_syscall!(libc::SYS_fcntl, fd, libc::F_GETFL) }).ok().map(|flags| flags as c_int)
}

/// A socket option that is made of `N` integers; zeros if there is none.
pub fn socket_option<const N: usize>(fd: c_int, level: c_int, name: c_int) -> [c_int; N] {
    let mut value = [0; N];
    let mut length = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes.
    unsafe { raw_syscall!(libc::SYS_getsockopt, fd, level, name, value.as_mut_ptr(), &raw mut length) };
    value
}

/// Makes `target` another descriptor for `fd`, with these [`descriptor_flags`].
pub fn duplicate_onto(fd: c_int, target: c_int, flags: c_int) -> Result<(), c_int> {
    let flags = if flags & libc::FD_CLOEXEC == 0 { 0 } else { libc::O_CLOEXEC };
    // SAFETY: no pointers.
    check(unsafe { raw_syscall!(libc::SYS_dup3, fd, target, flags) }).map(drop)
}

/// Has a TCP connection end at once when `fd` is closed. Otherwise the kernel keeps its port for a minute.
pub fn reset_at_close(fd: c_int) {
    let linger = libc::linger { l_onoff: 1, l_linger: 0 };
    // SAFETY: the kernel reads one `linger`.
    unsafe {
        raw_syscall!(
            libc::SYS_setsockopt,
            fd,
            libc::SOL_SOCKET,
            libc::SO_LINGER,
            &raw const linger,
            size_of_val(&linger)
        )
    };
}

pub fn read(fd: c_int, buffer: &mut [u8]) -> Result<usize, c_int> {
    // SAFETY: the kernel writes within the buffer.
    uninterrupted(|| unsafe { raw_syscall!(libc::SYS_read, fd, buffer.as_mut_ptr(), buffer.len()) })
}

pub fn write_all(fd: c_int, mut bytes: &[u8]) -> Result<(), c_int> {
    while !bytes.is_empty() {
        // SAFETY: the kernel reads within the slice.
        bytes = &bytes[uninterrupted(|| unsafe { raw_syscall!(libc::SYS_write, fd, bytes.as_ptr(), bytes.len()) })?..];
    }
    Ok(())
}

/// Reads a whole file; one longer than `limit` gives `EFBIG`.
pub fn read_file(path: &CStr, limit: usize) -> Result<Vec<u8>, c_int> {
    let fd = open(path, libc::O_RDONLY)?;
    let mut contents = Vec::new();
    let result = loop {
        let length = contents.len();
        contents.resize(length + length.max(4096), 0);
        let got = read(fd, &mut contents[length..]);
        contents.truncate(length + got.unwrap_or(0));
        match got {
            _ if contents.len() > limit => break Err(libc::EFBIG),
            Ok(0) => break Ok(contents),
            Ok(_) => {}
            Err(error) => break Err(error),
        }
    };
    close(fd);
    result
}

/// The `S_IFMT` bits of what `fd` is open on.
pub fn file_type(fd: c_int) -> Option<u32> {
    let mut status = core::mem::MaybeUninit::<libc::stat>::zeroed();
    // SAFETY: the kernel writes one `stat`, for which zeros are valid too.
    unsafe {
        check(raw_syscall!(libc::SYS_fstat, fd, status.as_mut_ptr())).ok()?;
        Some(status.assume_init().st_mode & libc::S_IFMT)
    }
}

pub fn is_terminal(fd: c_int) -> bool {
    let mut settings = [0u8; 64];
    // SAFETY: the kernel's `termios` is smaller than the buffer.
    unsafe { raw_syscall!(libc::SYS_ioctl, fd, libc::TCGETS, settings.as_mut_ptr()) == 0 }
}

/// The soft limit on a resource, such as `RLIMIT_STACK`.
pub fn limit(resource: libc::__rlimit_resource_t) -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the kernel writes one `rlimit`.
    unsafe { raw_syscall!(libc::SYS_getrlimit, resource, &raw mut limit) };
    limit.rlim_cur as usize
}

pub fn process_id() -> c_int {
    // SAFETY: no pointers.
    unsafe { raw_syscall!(libc::SYS_getpid) as c_int }
}

pub fn kill(pid: c_int, signal: c_int) {
    // SAFETY: no pointers.
    unsafe { raw_syscall!(libc::SYS_kill, pid, signal) };
}

pub fn exit(status: u8) -> ! {
    loop {
        // SAFETY: no pointers.
        unsafe { raw_syscall!(libc::SYS_exit_group, status) };
    }
}

/// The kernel's monotonic clock, in nanoseconds.
pub fn real_time() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one `timespec`.
    unsafe { raw_syscall!(libc::SYS_clock_gettime, libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub const fn timespec(nanoseconds: u64) -> libc::timespec {
    libc::timespec { tv_sec: (nanoseconds / 1_000_000_000) as i64, tv_nsec: (nanoseconds % 1_000_000_000) as i64 }
}

/// Waits for descriptors, for a signal, or for `timeout` nanoseconds of real time.
pub fn poll(descriptors: &mut [libc::pollfd], timeout: u64) -> Result<usize, c_int> {
    let mut timeout = timespec(timeout);
    // SAFETY: the kernel writes within the slice and the `timespec`.
    check(unsafe { raw_syscall!(libc::SYS_ppoll, descriptors.as_mut_ptr(), descriptors.len(), &raw mut timeout) })
}

/// Waits for up to `limit` nanoseconds while a word that processes share is as `expected`.
pub fn wait_on_futex(word: &AtomicU32, expected: u32, limit: u64) -> isize {
    let limit = timespec(limit);
    // SAFETY: the kernel only reads the word and the time.
    unsafe { raw_syscall!(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, expected, &raw const limit) }
}

pub fn wake_futex(word: &AtomicU32) {
    // SAFETY: the kernel only uses the address.
    unsafe { raw_syscall!(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, 1) };
}

/// Copies memory that may not be mapped, and says how many bytes were.
pub fn peek(address: usize, buffer: &mut [u8]) -> usize {
    let local = [buffer.as_mut_ptr() as usize, buffer.len()];
    let first = (super::PAGE - address % super::PAGE).min(buffer.len());
    let remote = [address, first, address.wrapping_add(first), buffer.len() - first];
    // SAFETY: the kernel writes within the buffer, and checks the other addresses.
    let copied =
        unsafe { raw_syscall!(libc::SYS_process_vm_readv, process_id(), local.as_ptr(), 1, remote.as_ptr(), 2) };
    check(copied).unwrap_or(0)
}

/// What glibc calls an error number.
pub fn describe(error: c_int) -> &'static str {
    unsafe extern "C" {
        safe fn strerrordesc_np(error: c_int) -> *const core::ffi::c_char;
    }
    let text = strerrordesc_np(error);
    // SAFETY: glibc returns null or a static string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str().ok()).flatten().unwrap_or("unknown error")
}
