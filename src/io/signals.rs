//! signalfd, over the pending sets that `signal` keeps.
//!
//! Whether one is readable depends on the thread that asks, so [`show_to`] comes before each question to the kernel.

use alloc::vec::Vec;
use core::ffi::c_int;

use libc::signalfd_siginfo;
use unthread_engine::model::ThreadId;

use super::table::{self, Id, Kind};
use super::{probe, proxy, waiting};
use crate::cx::Cx;
use crate::sched::task;
use crate::signal;
use crate::sys::call::Call;
use crate::sys::signal::Info;
use crate::sys::syscall::failure;

pub fn create(cx: &mut Cx, call: &Call) -> isize {
    if call.args[2] != size_of::<u64>() {
        return failure(libc::EINVAL);
    }
    let set = call.pointer::<u64>(1).read() & !signal::UNBLOCKABLE;
    let flags = if call.number == libc::SYS_signalfd { 0 } else { call.int(3) };
    let fd = if call.int(0) == -1 { proxy::create(cx, flags, Kind::Signals(set)) } else { call.int(0) as isize };
    match table::find(cx, fd as c_int)
        .and_then(|id| cx.descriptors.get_mut(id))
        .map(|description| &mut description.kind)
    {
        Some(Kind::Signals(old)) => *old = set,
        Some(_) => return failure(libc::EINVAL),
        None if call.int(0) == -1 => return fd,
        None => return failure(libc::EBADF),
    }
    waiting::changed(cx, waiting::Change::Anything);
    fd
}

/// Takes up to `limit` of the running thread's pending signals, as records.
pub fn take(cx: &mut Cx, id: Id, limit: usize) -> Vec<u8> {
    let Kind::Signals(set) = cx.descriptors[id].kind else { return Vec::new() };
    let records = core::iter::from_fn(|| signal::take(cx, set)).take(limit).map(|info| encode(&info));
    // SAFETY: a record is plain numbers, and its padding is named and zeroed.
    records.flat_map(|record| unsafe { core::mem::transmute::<signalfd_siginfo, [u8; 128]>(record) }).collect()
}

fn encode(info: &Info) -> signalfd_siginfo {
    // SAFETY: the record is plain numbers.
    let mut record: signalfd_siginfo = unsafe { core::mem::zeroed() };
    (record.ssi_signo, record.ssi_errno, record.ssi_code) = (info.number as u32, info.errno, info.code);
    let [first, second] = info.origin.map(|word| word as u32);
    if info.code == libc::SI_TIMER {
        (record.ssi_tid, record.ssi_overrun) = (first, second);
    } else {
        (record.ssi_pid, record.ssi_uid) = (first, second);
    }
    if info.number == libc::SIGCHLD && info.code > 0 {
        record.ssi_status = info.value as c_int;
    } else {
        (record.ssi_int, record.ssi_ptr) = (info.value as c_int, info.value as u64);
    }
    record
}

/// The descriptor of each signalfd, and whether its set has any of `signals`.
fn matching(cx: &Cx, signals: u64) -> Vec<(c_int, bool)> {
    let all = cx.descriptors.signalfds.iter().map(|&id| &cx.descriptors[id]);
    all.map(|it| (it.descriptors[0], matches!(it.kind, Kind::Signals(set) if set & signals != 0))).collect()
}

/// Makes each signalfd readable just if `thread` could read a signal from it.
#[inline]
pub fn show_to(cx: &mut Cx, thread: ThreadId) {
    if cx.descriptors.signalfds.is_empty() {
        return;
    }
    for (fd, is_readable) in matching(cx, signal::pending_for(cx, thread)) {
        if probe::is_ready(fd, libc::POLLIN) != is_readable {
            proxy::set_readable(cx, fd, is_readable);
        }
    }
}

/// A signal has become pending for some thread.
pub fn signal_pending(cx: &mut Cx) {
    if cx.descriptors.signalfds.is_empty() {
        return;
    }
    let pending = task::living(cx).into_iter().fold(0, |set, id| set | signal::pending_for(cx, id));
    let ready: Vec<c_int> = matching(cx, pending).into_iter().filter_map(|(fd, has)| has.then_some(fd)).collect();
    // Each signal is a new edge for `epoll`.
    ready.iter().for_each(|&fd| proxy::set_readable(cx, fd, true));
    if !ready.is_empty() {
        cx.model.threads.enqueue_current();
        waiting::changed(cx, waiting::Change::Anything);
    }
}
