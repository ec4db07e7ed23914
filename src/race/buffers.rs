//! The memory that the program hands to `read`, `write` and the other functions that are just a system call.
//!
//! Input is read before the call releases anything, and output is written after the call has acquired.

use unthread_engine::memory::cell::Kind;

use crate::cx::Cx;
use crate::sched::entry;
use crate::sys::call::Call;
use crate::sys::syscalls::Access;

/// A length may be far more than the buffer has, in a call that is meant to fail or to be cut short.
pub(super) const LONGEST: usize = 4 << 20;

#[inline]
pub fn before(cx: &mut Cx, call: &Call) {
    if cx.race.observing().is_some() {
        check(cx, call, None, Kind::Read);
    }
}

#[inline]
pub fn after(cx: &mut Cx, call: &Call, result: isize) {
    // With these results a sleep has left its remainder alone, and a wait its status.
    let writes_nothing =
        || result == 0 && matches!(call.number, libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_wait4);
    if cx.race.observing().is_some() && result >= 0 && !writes_nothing() {
        check(cx, call, Some(result as usize), Kind::Write);
    }
}

fn check(cx: &mut Cx, call: &Call, result: Option<usize>, kind: Kind) {
    // The kernel reads a futex word atomically.
    let Some(state) = cx.race.observing().filter(|_| !call.is_trapped() && call.number != libc::SYS_futex) else {
        return;
    };
    let watcher = super::unordered::buffer_watcher();
    if watcher.is_none() && !state.is_called_directly() || state.running().ignoring != 0 {
        return;
    }
    let our_frames = state.running().stack.start..entry().stack as u64;
    call.describe().buffers(&call.args, result, |buffer| {
        // The kernel changes only a part of what it updates, such as the `revents` of a `pollfd`.
        let is_wanted = (buffer.access == Access::Write) == (kind == Kind::Write);
        let (address, size) = (buffer.address as u64, buffer.length.min(LONGEST) as u64);
        match (cx.race.observing().filter(|_| is_wanted && !our_frames.contains(&address)), watcher) {
            (None, _) => {}
            (Some(_), Some(watcher)) => watcher(cx, address, size, kind),
            (Some(state), None) => {
                let stack_id = state.stack_of_call();
                super::access::check(cx, address, size, kind, stack_id);
            }
        }
    });
}
