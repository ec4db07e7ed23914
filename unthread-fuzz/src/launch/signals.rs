//! Turns SIGINT, SIGTERM and SIGHUP into a flag, so that a search can end in good order.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::{error, fmt, mem, ptr};

use libc::c_int;

static RECEIVED: AtomicI32 = AtomicI32::new(0);

/// The error of whatever was given up because of a signal or a [`Cancel`](super::Cancel).
#[derive(Clone, Copy, Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("interrupted")
    }
}

impl error::Error for Interrupted {}

/// From now on, a request to stop only sets [`received`]. A second one ends this process at once.
pub fn catch_interruptions() {
    extern "C" fn note(signal: c_int) {
        // `timeout` sends its signal twice, so only a second Ctrl-C from the terminal forces an exit.
        if RECEIVED.swap(signal, Relaxed) == libc::SIGINT && signal == libc::SIGINT && is_foreground() {
            // SAFETY: `_exit` may be called in a signal handler.
            unsafe { libc::_exit(128 + signal) };
        }
    }
    handle(libc::SIGINT, note as *const () as usize);
    handle(libc::SIGTERM, note as *const () as usize);
    // `nohup` asks for this one to stay ignored.
    if !is_ignored(libc::SIGHUP) {
        handle(libc::SIGHUP, note as *const () as usize);
    }
}

/// The signal that asked us to stop.
pub fn received() -> Option<c_int> {
    Some(RECEIVED.load(Relaxed)).filter(|&signal| signal != 0)
}

/// Does `work` as if no request to stop had come yet. A new request interrupts it as usual.
pub fn postponed(work: impl FnOnce()) {
    let earlier = RECEIVED.swap(0, Relaxed);
    work();
    _ = RECEIVED.compare_exchange(0, earlier, Relaxed, Relaxed);
}

/// The exit status that a shell shows for that signal.
pub fn status() -> Option<u8> {
    received().map(|signal| 128 + signal as u8)
}

/// Resets inherited signal dispositions that would break waiting for children or writing files.
pub(super) fn prepare() {
    extern "C" fn nothing(_: c_int) {}
    handle(libc::SIGCHLD, libc::SIG_DFL);
    // A write past the limit on file size then fails like any other. Unlike ignoring, a handler is not inherited.
    if !is_ignored(libc::SIGXFSZ) {
        handle(libc::SIGXFSZ, nothing as *const () as usize);
    }
}

/// A shell has some jobs ignore these signals. A program that looks would take other steps in a replay than in the search.
pub(super) fn reset_job_control() {
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
        handle(signal, libc::SIG_DFL);
    }
}

pub(super) fn handle(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: every handler that we pass is a disposition or a function that is safe in a signal handler.
    unsafe { libc::signal(signal, handler) };
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn is_foreground() -> bool {
    // SAFETY: neither call touches memory, and both may be made in a signal handler.
    unsafe { libc::tcgetpgrp(libc::STDERR_FILENO) == libc::getpgrp() }
}

/// Dies of this signal, without a core file, so that our parent sees what the program's would have.
pub fn die_of(signal: c_int) {
    handle(signal, libc::SIG_DFL);
    // SAFETY: neither call touches memory.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::raise(signal);
    }
}
