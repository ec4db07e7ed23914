//! The buffers that instrumented code hands to `read`, `write` and their kin.
//!
//! One that is sent is read before the call releases, and one that is filled is written after it has acquired.

use unthread_engine::memory::cell::Kind;

use crate::cx::Cx;
use crate::sys::call::Call;

/// A length may be far more than there is, in a call that is meant to fail or to be cut short.
const LONGEST: usize = 4 << 20;

#[inline]
pub fn before(cx: &mut Cx, call: &Call) {
    if matches!(call.number, libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_sendto) {
        check(cx, call, call.args[2], Kind::Read);
    }
}

#[inline]
pub fn after(cx: &mut Cx, call: &Call, result: isize) {
    if matches!(call.number, libc::SYS_read | libc::SYS_pread64 | libc::SYS_recvfrom) && result > 0 {
        check(cx, call, call.args[2].min(result as usize), Kind::Write);
    }
}

fn check(cx: &mut Cx, call: &Call, length: usize, kind: Kind) {
    let Some(state) = cx.race.observing().filter(|_| length != 0 && !call.is_trapped()) else { return };
    if state.is_called_directly() && state.running().ignoring == 0 {
        let stack_id = state.place_of_call();
        super::access::check(cx, call.args[1] as u64, length.min(LONGEST) as u64, kind, stack_id);
    }
}
