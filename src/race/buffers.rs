//! The memory that the program hands to `read`, `write` and the other functions that are just a system call.
//!
//! Input is read before the call releases anything, and output is written after the call has acquired.

use unthread_engine::memory::cell::Kind;

use super::unordered::{self, WATCHES_ACCESSES};
use crate::cx::Cx;
use crate::sched::{entry, task};
use crate::sys::call::Call;
use crate::sys::syscalls::Access;

/// A length may be far more than the buffer has, in a call that is meant to fail or to be cut short.
pub(super) const LONGEST: usize = 4 << 20;

#[inline]
pub fn before(cx: &mut Cx, call: &Call) {
    if is_checked(cx) {
        check(cx, call, None, Kind::Read);
    }
}

#[inline]
pub fn after(cx: &mut Cx, call: &Call, result: isize) {
    // With these results a sleep has left its remainder alone, and a wait its status.
    let writes_nothing =
        || result == 0 && matches!(call.number, libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_wait4);
    if is_checked(cx) && result >= 0 && !writes_nothing() {
        check(cx, call, Some(result as usize), Kind::Write);
    }
}

#[inline]
fn is_checked(cx: &mut Cx) -> bool {
    WATCHES_ACCESSES.get() || cx.race.observing().is_some()
}

fn check(cx: &mut Cx, call: &Call, result: Option<usize>, kind: Kind) {
    // The kernel reads a futex word atomically.
    if call.is_trapped() || call.number == libc::SYS_futex {
        return;
    }
    let watcher = unordered::buffer_watcher();
    let is_ignored =
        |state: &mut super::State| watcher.is_none() && !state.is_called_directly() || state.running().ignoring != 0;
    if cx.race.observing().is_some_and(is_ignored) {
        return;
    }
    let stack_start =
        cx.race.observing().map_or_else(|| task::running_stack().start as u64, |state| state.running().stack.start);
    let our_frames = stack_start..entry().stack as u64;
    call.describe().buffers(&call.args, result, |buffer| {
        // The kernel changes only a part of what it updates, such as the `revents` of a `pollfd`.
        let is_wanted = (buffer.access == Access::Write) == (kind == Kind::Write);
        let (address, size) = (buffer.address as u64, buffer.length.min(LONGEST) as u64);
        if !is_wanted || our_frames.contains(&address) {
            return;
        }
        if let Some(watcher) = watcher {
            (watcher.record)(cx, address, size, kind);
        } else if let Some(state) = cx.race.observing() {
            let stack_id = state.stack_of_call();
            super::access::check(cx, address, size, kind, stack_id);
        }
    });
}
