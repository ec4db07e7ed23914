//! What passes through the kernel orders threads, as a lock does; the race detector has to know.

use core::ffi::c_int;

use super::table::{Description, WaitScope};
use crate::cx::Cx;
use crate::race;
use crate::sys::call::{Call, Origin};
use crate::sys::syscalls::{Effect, Family};

/// Stands for all that the kernel carries. No address has the top bit.
const ANYTHING: u64 = 1 << 63;

/// Stand for the names in the file system, and for what a new process knows. No channel has so high a number.
const NAMES: u64 = u64::MAX;
const CHILDREN: u64 = NAMES - 1;

fn key(description: &Description) -> u64 {
    ANYTHING + 1 + u64::from(description.channel().0)
}

#[inline]
fn release(cx: &mut Cx, key: u64) {
    if !race::unordered::is_unseen_call(cx) {
        race::release(cx, key);
    }
}

#[inline]
fn acquire(cx: &mut Cx, key: u64) {
    if !race::unordered::is_unseen_call(cx) {
        race::acquire(cx, key);
    }
}

/// Before a call whose effect another thread can see.
pub fn publish(cx: &mut Cx) {
    release(cx, ANYTHING);
}

/// After a call that may have seen anybody's effect.
pub fn observe(cx: &mut Cx) {
    acquire(cx, ANYTHING);
}

/// Printing must not hide races, so the standard streams order nothing.
pub fn publish_to(cx: &mut Cx, fd: c_int) {
    if let Some(key) = cx.descriptors.known(fd).filter(|description| !description.standard).map(key) {
        release(cx, key);
        publish(cx);
    }
}

pub fn observe_from(cx: &mut Cx, fd: c_int) {
    let is_private =
        |description: &&Description| description.peer.is_some() && description.scope(cx) == WaitScope::Inside;
    let key = cx.descriptors.known(fd).filter(is_private).map_or(ANYTHING, key);
    acquire(cx, key);
    if race::is_instrumented() && cx.descriptors.known(fd).is_some_and(|description| description.is_shared) {
        acquire(cx, CHILDREN);
    }
}

/// Before a call that has no handler here, and whose effect another thread can see.
#[cold]
#[allow(non_upper_case_globals)]
pub fn publish_call(cx: &mut Cx, call: &Call) {
    use libc::*;
    let row = call.describe();
    let key = match call.number {
        SYS_fork | SYS_vfork | SYS_clone | SYS_clone3 => CHILDREN,
        _ if row.family != Family::Kernel => return,
        SYS_semctl | SYS_msgctl | SYS_ftruncate | SYS_inotify_rm_watch | SYS_io_submit | SYS_io_uring_enter => ANYTHING,
        _ if row.effect == Effect::Lasting && row.path(&call.args).is_some() => NAMES,
        _ => return,
    };
    release(cx, key);
    publish(cx);
}

/// After such a call, if the program can poll for another thread's effect with it.
#[cold]
#[allow(non_upper_case_globals)]
pub fn observe_call(cx: &mut Cx, call: &Call) {
    use libc::*;
    let row = call.describe();
    match call.number {
        SYS_wait4 | SYS_waitid | SYS_semctl | SYS_msgctl | SYS_io_getevents | SYS_io_uring_enter => observe(cx),
        SYS_ioctl if call.args[1] as u32 as Ioctl == FIONREAD => observe_from(cx, call.int(0)),
        // Not stdio's own call, which it makes to choose the size of a buffer.
        SYS_fstat if matches!(call.origin, Origin::Symbol | Origin::Trapped(0)) => observe(cx),
        _ if row.family == Family::Kernel && row.path(&call.args).is_some() => acquire(cx, NAMES),
        _ => {}
    }
}
