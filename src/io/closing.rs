//! Closing and duplicating descriptors.
//!
//! Closing a descriptor does not wake a thread that is blocked on it: on Linux that thread's call keeps the file open,
//! and goes on. We give such a call a copy of the descriptor, which is closed when the call ends.

use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::model::ThreadId;

use super::kernel::{self, to_kernel};
use super::waiting::{self, Change};
use super::{loopback, order, table};
use crate::cx::Cx;
use crate::sched::{entry, me, task};
use crate::sys::call::Call;
use crate::sys::syscall::failure;

/// Copies get numbers from here on where the limit allows, so that they do not take those that the program expects next.
const FIRST_COPY: usize = 768;

/// A copy of a descriptor that was closed under a blocked call.
#[derive(Clone, Copy)]
pub struct Kept {
    thread: ThreadId,
    /// The stack pointer at the call, which tells it from a call in a signal handler.
    frame: usize,
    closed: c_int,
    copy: c_int,
}

impl Kept {
    fn is_for_this_call(&self) -> bool {
        self.thread == me() && self.frame == entry().stack
    }
}

/// Comes before `fd` is closed.
fn keep_for_waiters(cx: &mut Cx, fd: c_int) {
    for thread in waiting::others_watching(cx, fd) {
        let copy_from = |cx: &mut Cx, lowest| {
            kernel::call(cx, libc::SYS_fcntl, [fd as usize, libc::F_DUPFD_CLOEXEC as usize, lowest, 0, 0, 0])
        };
        let copy = match copy_from(cx, FIRST_COPY) {
            ..0 => copy_from(cx, 3),
            copy => copy,
        } as c_int;
        if copy >= 0 {
            table::duplicate(cx, fd, copy);
            waiting::watch_instead(cx, thread, fd, copy);
            let frame = task::entry_of(cx, thread).unwrap_or_default().stack;
            cx.kept.push(Kept { thread, frame, closed: fd, copy });
        }
    }
}

/// The call that is being served, on the copy if its descriptor has been closed while it waited.
#[inline]
pub fn resumed(cx: &Cx, call: &Call) -> Call {
    let kept = cx.kept.iter().find(|kept| kept.closed == call.int(0) && kept.is_for_this_call());
    kept.map_or(*call, |kept| call.with(0, kept.copy as usize))
}

/// The program's number for `fd`, if that is a copy.
pub fn closed_as(cx: &Cx, fd: c_int) -> Option<c_int> {
    cx.kept.iter().find(|kept| kept.copy == fd).map(|kept| kept.closed)
}

/// The call that is being served has ended.
#[inline]
pub fn release(cx: &mut Cx) {
    if !cx.kept.is_empty() {
        close_copies(cx, Kept::is_for_this_call);
    }
}

/// The child of a `fork` has none of the other threads' calls.
pub fn after_fork(cx: &mut Cx) {
    close_copies(cx, |kept| kept.thread != me());
}

#[cold]
fn close_copies(cx: &mut Cx, is_meant: impl Fn(&Kept) -> bool) {
    for kept in cx.kept.extract_if(.., |kept| is_meant(kept)).collect::<Vec<_>>() {
        kernel::call(cx, libc::SYS_close, [kept.copy as usize, 0, 0, 0, 0, 0]);
        closed(cx, &[kept.copy]);
    }
}

/// Carries out a call that closes `descriptors`.
pub fn close(cx: &mut Cx, call: &Call, descriptors: &[c_int]) -> isize {
    descriptors.iter().for_each(|&fd| keep_for_waiters(cx, fd));
    descriptors.iter().for_each(|&fd| loopback::before_close(cx, fd));
    let result = to_kernel(cx, call);
    if result != failure(libc::EINVAL) {
        closed(cx, descriptors);
    }
    result
}

fn closed(cx: &mut Cx, descriptors: &[c_int]) {
    for &fd in descriptors {
        let Some(description) = cx.descriptors.known(fd) else { continue };
        let (change, peer) = (super::change_to(description), description.peer);
        order::publish_to(cx, fd);
        table::forget(cx, fd);
        peer.into_iter().for_each(|it| loopback::deliver(cx, it));
        waiting::changed(cx, change);
    }
    // A descriptor that we have not met may have held a lock.
    if !waiting::is_empty(cx) {
        order::publish(cx);
        waiting::changed(cx, Change::Conditions);
    }
}

/// `dup`, `dup2`, `dup3` and `F_DUPFD`.
pub fn duplicate(cx: &mut Cx, call: &Call) -> isize {
    if matches!(call.number, libc::SYS_dup2 | libc::SYS_dup3) && call.int(0) != call.int(1) {
        keep_for_waiters(cx, call.int(1));
    }
    order::publish(cx);
    let result = to_kernel(cx, call);
    if result >= 0 {
        let replaced = cx.descriptors.known(result as c_int).is_some();
        order::publish_to(cx, result as c_int);
        table::duplicate(cx, call.int(0), result as c_int);
        if replaced {
            waiting::changed(cx, Change::Anything);
        }
    }
    result
}
