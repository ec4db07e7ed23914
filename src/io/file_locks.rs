//! `flock` and the locks of `fcntl`. A wait for a lock that this process holds is part of the schedule, and can deadlock.

use alloc::ffi::CString;
use alloc::format;
use core::ffi::c_int;

use libc::EAGAIN;

use super::table::{self, WaitScope};
use super::waiting::{WaitOptions, WakeSource};
use super::{attempts, kernel, outside, probe};
use crate::cx::Cx;
use crate::processes::{self, relatives, turns};
use crate::sys::call::Call;
use crate::sys::syscall::{self, failure};

/// A holder that has its lock through a higher descriptor is not found, and so counts as outside the run.
const MOST_DESCRIPTORS: c_int = 256;

/// A lock that a thread waits for.
#[derive(Clone, Copy)]
pub struct Request {
    fd: c_int,
    owner: Owner,
    /// None for `flock`.
    range: Option<libc::flock>,
}

/// The three kinds of lock. The last two conflict with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owner {
    Flock,
    Description,
    Process,
}

pub fn lock(cx: &mut Cx, call: &Call) -> isize {
    let (owner, nonblocking) = match (call.number, call.int(1)) {
        (libc::SYS_flock, operation) => (Owner::Flock, operation | libc::LOCK_NB),
        (_, libc::F_SETLK | libc::F_SETLKW) => (Owner::Process, libc::F_SETLK),
        _ => (Owner::Description, libc::F_OFD_SETLK),
    };
    let request = Request { fd: call.int(0), owner, range: (owner != Owner::Flock).then(|| call.pointer(2).read()) };
    let (waits, try_lock) = (call.int(1) != nonblocking, call.with(1, nonblocking as usize));
    if let Some(description) = table::find(cx, request.fd).and_then(|id| cx.descriptors.get_mut(id)) {
        description.may_hold_lock = true;
    }
    let attempt = move |cx: &mut Cx| {
        let result = kernel::call(cx, try_lock.number, try_lock.args);
        if waits && result == failure(EAGAIN) {
            if request.is_record_lock()
                && request.holder(cx).is_some_and(|pid| turns::closes_record_lock_cycle(cx, pid))
            {
                return Some(failure(libc::EDEADLK));
            }
            // The lock may have passed to another process since the last attempt.
            outside::note_wait(request.scope(cx));
            return None;
        }
        Some(result)
    };
    let options = WaitOptions { cancellable: call.describe().is_cancellation_point(), ..WaitOptions::ENDLESS };
    let result = attempts::until(cx, call, "for a lock on a file", WakeSource::FileLock(request), options, attempt);
    if result == failure(EAGAIN) {
        super::found_nothing(cx, call, WaitScope::Inside);
    }
    result
}

impl Request {
    /// Finding the holder is slow, so among several processes that waits until none of them can go on.
    pub fn scope(&self, cx: &Cx) -> WaitScope {
        let is_ours = || self.is_blocked_by_us(cx) == Some(true);
        match (processes::has_others(cx), turns::stalled_for(cx)) {
            _ if relatives::has_uncontrolled(cx) => WaitScope::Outside,
            (false, _) if is_ours() => WaitScope::Inside,
            (true, None) => WaitScope::Open,
            (true, Some(_)) if self.holder(cx).is_some() || is_ours() => relatives::scope(cx),
            _ => WaitScope::Outside,
        }
    }

    pub fn is_record_lock(&self) -> bool {
        self.owner == Owner::Process
    }

    /// The process of the run that has taken a lock which is in the way.
    pub fn holder(&self, cx: &Cx) -> Option<c_int> {
        let is_member = |&pid: &c_int| processes::name_of(cx, pid).is_some();
        if let Some(pid) = self.conflict().map(|conflict| conflict.l_pid).filter(|&pid| pid > 0) {
            return Some(pid).filter(is_member);
        }
        turns::stalled_for(cx)?;
        let (_, inode) = probe::file_identity(self.fd)?;
        let mut members = processes::others(cx);
        members.find(|&pid| {
            let is_in_the_way = |line: &str| {
                let is_alike =
                    parse_lock(line).is_some_and(|(owner, _)| (owner == Owner::Flock) == self.range.is_none());
                is_alike && line.contains(&format!(":{inode} "))
            };
            (0..MOST_DESCRIPTORS).any(|fd| describe(pid, fd).lines().any(is_in_the_way))
        })
    }

    /// A lock of `fcntl` that is in the way.
    fn conflict(&self) -> Option<libc::flock> {
        let (mut range, query) = (self.range?, if self.is_record_lock() { libc::F_GETLK } else { libc::F_OFD_GETLK });
        // SAFETY: the kernel updates one `flock`.
        unsafe { raw_syscall!(libc::SYS_fcntl, self.fd, query, &raw mut range) };
        Some(range).filter(|range| c_int::from(range.l_type) != libc::F_UNLCK)
    }

    fn is_blocked_by_us(&self, cx: &Cx) -> Option<bool> {
        let (waiter, file) = (cx.descriptors.known(self.fd)?.id, probe::file_identity(self.fd)?);
        let conflict = self.conflict().map_or((0, None), |range| {
            (range.l_start, (range.l_len != 0).then(|| range.l_start.saturating_add(range.l_len - 1)))
        });
        let mut holders = cx.descriptors.all().filter(|it| it.may_hold_lock);
        Some(holders.any(|holder| {
            let is_in_the_way = |(owner, range): (Owner, Range)| {
                let is_own = owner == self.owner && (owner == Owner::Process || holder.id == waiter);
                !is_own && (owner == Owner::Flock) == (self.owner == Owner::Flock) && range == conflict
            };
            let fd = holder.descriptors[0];
            probe::file_identity(fd) == Some(file)
                && describe(syscall::process_id(), fd).lines().filter_map(parse_lock).any(is_in_the_way)
        }))
    }
}

/// The first and the last byte; None is the end of the file.
type Range = (i64, Option<i64>);

/// What the kernel says of a descriptor, which includes the locks that were taken through it.
fn describe(pid: c_int, fd: c_int) -> alloc::string::String {
    let path = CString::new(format!("/proc/{pid}/fdinfo/{fd}")).unwrap_or_default();
    alloc::string::String::from_utf8(syscall::read_file(&path, 1 << 20).unwrap_or_default()).unwrap_or_default()
}

fn parse_lock(line: &str) -> Option<(Owner, Range)> {
    let mut words = line.strip_prefix("lock:")?.split_ascii_whitespace();
    let owner = match words.nth(1)? {
        "FLOCK" => Owner::Flock,
        "OFDLCK" => Owner::Description,
        "POSIX" => Owner::Process,
        _ => return None,
    };
    let last = words.next_back()?.parse().ok();
    Some((owner, (words.next_back()?.parse().ok()?, last)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_kernels_lines() {
        assert_eq!(parse_lock("lock:\t1: FLOCK  ADVISORY  WRITE 77 08:01:5 0 EOF"), Some((Owner::Flock, (0, None))));
        assert_eq!(
            parse_lock("lock:\t2: OFDLCK ADVISORY  READ -1 08:01:5 4 9"),
            Some((Owner::Description, (4, Some(9))))
        );
        assert_eq!(parse_lock("lock:\t1: LEASE  ACTIVE    READ 77 08:01:5 0 EOF"), None);
        assert_eq!(parse_lock("pos:\t0"), None);
    }
}
