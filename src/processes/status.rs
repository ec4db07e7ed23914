//! What the kernel says of another process.

use alloc::ffi::CString;
use alloc::format;
use core::ffi::c_int;

use crate::sys::syscall::{self, check, failure, real_time};

/// An ending process may have to write a core file first.
const LONGEST_EXIT: u64 = 10_000_000_000;
const POLL_INTERVAL: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Alive,
    /// By a signal, and not by a debugger.
    Stopped,
    /// Its descriptors are closed, and its parent can wait for it.
    Ended,
}

pub fn of(pid: c_int) -> Status {
    let text = CString::new(format!("/proc/{pid}/stat")).ok().and_then(|path| syscall::read_file(&path, 1 << 12).ok());
    // SAFETY: no pointers.
    let is_gone = || unsafe { raw_syscall!(libc::SYS_kill, pid, 0) } == failure(libc::ESRCH);
    match text.as_deref().and_then(state) {
        Some(b'Z' | b'X') => Status::Ended,
        Some(b'T') => Status::Stopped,
        // The program may have used up its descriptors.
        None if is_gone() || is_waitable(pid) => Status::Ended,
        _ => Status::Alive,
    }
}

/// The letter that follows the name, which may have brackets of its own.
fn state(line: &[u8]) -> Option<u8> {
    line.get(line.iter().rposition(|&byte| byte == b')')? + 2).copied()
}

/// Waits until a process that is on its way out has ended.
pub fn await_end(pid: c_int) {
    // SAFETY: no pointers.
    match check(unsafe { raw_syscall!(libc::SYS_pidfd_open, pid, 0) }) {
        Ok(fd) => {
            let mut watched = [libc::pollfd { fd: fd as c_int, events: libc::POLLIN, revents: 0 }];
            while syscall::poll(&mut watched, LONGEST_EXIT) == Err(libc::EINTR) {}
            syscall::close(fd as c_int);
        }
        Err(libc::ESRCH) => {}
        // The program may have used up its descriptors.
        Err(_) => {
            let start = real_time();
            while of(pid) != Status::Ended && real_time() - start < LONGEST_EXIT && !is_waitable(pid) {
                let _ = syscall::poll(&mut [], POLL_INTERVAL);
            }
        }
    }
}

fn is_waitable(child: c_int) -> bool {
    let mut info = [0 as c_int; 32];
    peek_at_children(libc::P_PID, child, info.as_mut_ptr());
    info[0] != 0
}

fn peek_at_children(kind: libc::idtype_t, pid: c_int, info: *mut c_int) -> bool {
    const ANY: c_int = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: `info` is null or has room for a `siginfo_t`.
    unsafe { raw_syscall!(libc::SYS_waitid, kind, pid, info, ANY, 0) == 0 }
}

/// Whether there are children, if only ones that have ended.
///
/// A child shows as ended a moment before its `SIGCHLD` is sent. This call takes the kernel's lock for both, so the
/// signal has arrived when it returns.
pub fn has_children() -> bool {
    peek_at_children(libc::P_ALL, 0, core::ptr::null_mut())
}

/// The signal of which this process will die when its parent ends, or zero.
pub fn fatal_death_signal() -> c_int {
    use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    let (mut signal, mut action) = (0 as c_int, [0_usize; 4]);
    // SAFETY: the kernel writes one number.
    unsafe { raw_syscall!(libc::SYS_prctl, libc::PR_GET_PDEATHSIG, &raw mut signal) };
    if !matches!(signal, SIGHUP | SIGINT | SIGKILL | SIGQUIT | SIGTERM | SIGUSR1 | SIGUSR2) {
        return 0;
    }
    // SAFETY: the kernel writes its structure of four words, of which the first is the handler.
    unsafe { raw_syscall!(libc::SYS_rt_sigaction, signal, 0, action.as_mut_ptr(), 8) };
    if action[0] == libc::SIG_DFL { signal } else { 0 }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_does_not_hide_the_state() {
        assert_eq!(super::state(b"12 (a) R (b) T 1 12"), Some(b'T'));
        assert_eq!(super::state(b"12 (cut"), None);
    }
}
