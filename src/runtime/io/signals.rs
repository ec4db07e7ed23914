//! signalfd, over the pending sets that `signal` keeps.

use core::ffi::c_int;

use libc::signalfd_siginfo;

use super::table::{self, Description, Kind};
use super::{beacon, waiting};
use crate::runtime::model;
use crate::runtime::signal::{self, Info};
use crate::runtime::syscall::Call;
use crate::sys::syscall::failure;
use crate::sys::user::User;

pub fn create(call: &Call) -> isize {
    let Some(set) = call.pointer::<u64>(1).read_if_given() else { return failure(libc::EFAULT) };
    let set = set & !signal::UNBLOCKABLE;
    let flags = if call.number == libc::SYS_signalfd { 0 } else { call.int(3) };
    let fd = if call.int(0) == -1 { beacon::create(flags, Kind::Signals(set)) } else { call.int(0) as isize };
    match table::find(fd as c_int).map(|description| &mut description.kind) {
        Some(Kind::Signals(old)) => *old = set,
        Some(_) => return failure(libc::EINVAL),
        None if call.int(0) == -1 => return fd,
        None => return failure(libc::EBADF),
    }
    beacon::set(fd as c_int, signal::pending() & set != 0);
    waiting::changed(waiting::Change::Anything);
    fd
}

/// Fills `buffer` with pending signals, and says how many bytes they take.
pub fn read(description: &mut Description, buffer: &mut [u8]) -> usize {
    let Kind::Signals(set) = description.kind else { return 0 };
    let records = buffer.chunks_exact_mut(size_of::<signalfd_siginfo>()).zip(core::iter::from_fn(|| signal::take(set)));
    let count = records.map(|(record, info)| User::at(record.as_mut_ptr() as usize).write(encode(&info))).count();
    beacon::set(description.descriptors[0], signal::pending() & set != 0);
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

/// The signal `number` has become pending.
pub fn signal_pending() {
    let wants =
        |description: &&mut Description| matches!(description.kind, Kind::Signals(set) if set & signal::pending() != 0);
    if table::all().filter(wants).map(|description| beacon::set(description.descriptors[0], true)).count() > 0 {
        model().threads.enqueue_current();
        waiting::changed(waiting::Change::Anything);
    }
}
