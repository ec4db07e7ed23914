//! The buffers that instrumented code hands to `read`, `write` and their kin.
//!
//! One that is sent is read before the call releases, and one that is filled is written after it has acquired.

use unthread_engine::memory::cell::Kind;

use crate::cx::Cx;
use crate::sys::call::Call;
use crate::sys::syscalls::Access;

/// A length may be far more than there is, in a call that is meant to fail or to be cut short.
const LONGEST: usize = 4 << 20;

#[inline]
pub fn before(cx: &mut Cx, call: &Call) {
    if cx.race.observing().is_some() {
        check(cx, call, None, Access::Read, Kind::Read);
    }
}

#[inline]
pub fn after(cx: &mut Cx, call: &Call, result: isize) {
    if cx.race.observing().is_some() && result > 0 {
        check(cx, call, Some(result as usize), Access::Write, Kind::Write);
    }
}

fn check(cx: &mut Cx, call: &Call, result: Option<usize>, access: Access, kind: Kind) {
    let Some(state) = cx.race.observing().filter(|_| !call.is_trapped()) else { return };
    if !state.is_called_directly() || state.running().ignoring != 0 {
        return;
    }
    call.describe().buffers(&call.args, result, |buffer| {
        if let Some(state) = cx.race.observing().filter(|_| buffer.is_data && buffer.access == access) {
            let stack_id = state.place_of_call();
            super::access::check(cx, buffer.address as u64, buffer.length.min(LONGEST) as u64, kind, stack_id);
        }
    });
}
