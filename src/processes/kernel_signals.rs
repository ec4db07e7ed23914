//! Signals that the kernel sends to one process because of a call by another: those of a pseudo-terminal, `SIGIO`, and
//! the notices of leases and message queues.
//!
//! No call names the target of such a signal. So once a run has asked for any, each call that could cause one waits for
//! every other process to take its signals. Otherwise the clock could jump before the target has woken or died.

use core::ffi::{c_int, c_long};

use super::{has_others, is_member, lifetime};
use crate::cx::Cx;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::{self, check};

/// Whether this process has asked for such signals, perhaps before there was a table.
pub(super) static ARE_WANTED: ProcessCell<bool> = ProcessCell::new(false);

#[allow(non_upper_case_globals)]
fn asks_for_signals(number: c_long, request: c_int) -> bool {
    use libc::*;
    const F_SETOWN_EX: c_int = 15;
    match number {
        SYS_fcntl => matches!(request, F_SETOWN | F_SETOWN_EX | F_SETLEASE | F_NOTIFY),
        // Every new pseudo-terminal is unlocked.
        SYS_ioctl => matches!(request as u32 as Ioctl, TIOCSPTLCK | TIOCSCTTY | FIOASYNC),
        _ => number == SYS_mq_notify,
    }
}

/// Comes after each call of the program that the kernel has carried out.
#[inline]
pub fn note_request(cx: &mut Cx, number: c_long, args: &[usize; 6]) {
    if asks_for_signals(number, args[1] as c_int) {
        ARE_WANTED.set(true);
        if is_member() {
            cx.tree.has_kernel_signals = true;
        }
    }
}

/// Waits until the signals that a call on `fd` has caused have taken effect.
#[allow(non_upper_case_globals)]
pub fn await_effects(cx: &mut Cx, number: c_long, fd: c_int) {
    use libc::*;
    if !cx.tree.has_kernel_signals || !has_others(cx) {
        return;
    }
    match number {
        SYS_write | SYS_writev | SYS_pwritev2 => process_terminal_input(fd),
        SYS_sendto | SYS_sendmsg | SYS_mq_timedsend | SYS_connect | SYS_shutdown | SYS_ioctl => {}
        SYS_openat | SYS_close | SYS_close_range => {}
        _ => return,
    }
    lifetime::after_signal(cx, None);
}

/// A kernel thread turns a Ctrl-C that is written to a master into a signal. A poll of the slave waits for that thread.
fn process_terminal_input(master: c_int) {
    let mut group: libc::pid_t = 0;
    // SAFETY: the kernel writes one number.
    unsafe { raw_syscall!(libc::SYS_ioctl, master, libc::TIOCGPGRP, &raw mut group) };
    // Without a foreground group there is nobody to signal, and closing the only slave would hang the master up.
    if group <= 0 {
        return;
    }
    // SAFETY: no pointers.
    let opened = unsafe { raw_syscall!(libc::SYS_ioctl, master, libc::TIOCGPTPEER, libc::O_RDONLY | libc::O_NOCTTY) };
    if let Ok(slave) = check(opened) {
        let _ = syscall::poll(&mut [libc::pollfd { fd: slave as c_int, events: libc::POLLIN, revents: 0 }], 0);
        syscall::close(slave as c_int);
    }
}
