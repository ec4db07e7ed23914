//! signalfd, over the pending sets that `signal` keeps.

use alloc::vec::Vec;
use core::ffi::c_int;

use libc::signalfd_siginfo;

use super::table::{self, Description, Id, Kind};
use super::{eventfd_proxy, waiting};
use crate::cx::Cx;
use crate::signal;
use crate::sys::call::Call;
use crate::sys::signal::Info;
use crate::sys::syscall::failure;
use crate::sys::user::User;

pub fn create(cx: &mut Cx, call: &Call) -> isize {
    let Some(set) = call.pointer::<u64>(1).read_if_given() else { return failure(libc::EFAULT) };
    let set = set & !signal::UNBLOCKABLE;
    let flags = if call.number == libc::SYS_signalfd { 0 } else { call.int(3) };
    let fd =
        if call.int(0) == -1 { eventfd_proxy::create(cx, flags, Kind::Signals(set)) } else { call.int(0) as isize };
    match table::find(cx, fd as c_int)
        .and_then(|id| cx.descriptors.get_mut(id))
        .map(|description| &mut description.kind)
    {
        Some(Kind::Signals(old)) => *old = set,
        Some(_) => return failure(libc::EINVAL),
        None if call.int(0) == -1 => return fd,
        None => return failure(libc::EBADF),
    }
    eventfd_proxy::set(cx, fd as c_int, signal::pending(cx) & set != 0);
    waiting::changed(cx, waiting::Change::Anything);
    fd
}

/// Fills `buffer` with pending signals, and says how many bytes they take.
pub fn read(cx: &mut Cx, id: Id, buffer: &mut [u8]) -> usize {
    let Kind::Signals(set) = cx.descriptors[id].kind else { return 0 };
    let records =
        buffer.chunks_exact_mut(size_of::<signalfd_siginfo>()).zip(core::iter::from_fn(|| signal::take(cx, set)));
    // SAFETY: the chunk has the size of a record.
    let count =
        records.map(|(record, info)| unsafe { User::at(record.as_mut_ptr() as usize) }.write(encode(&info))).count();
    eventfd_proxy::set(cx, cx.descriptors[id].descriptors[0], signal::pending(cx) & set != 0);
    count * size_of::<signalfd_siginfo>()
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

/// A signal has become pending.
pub fn signal_pending(cx: &mut Cx) {
    let wants =
        |description: &&Description| matches!(description.kind, Kind::Signals(set) if set & signal::pending(cx) != 0);
    let ready: Vec<c_int> = cx.descriptors.all().filter(wants).map(|description| description.descriptors[0]).collect();
    ready.iter().for_each(|&fd| eventfd_proxy::set(cx, fd, true));
    if !ready.is_empty() {
        cx.model.threads.enqueue_current();
        waiting::changed(cx, waiting::Change::Anything);
    }
}
