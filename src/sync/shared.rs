//! Objects in memory that other processes see. The model cannot hold their state, so glibc works on
//! them, and what it waits for reaches us as trapped futex calls.

use unthread_engine::model::OpKind;

use super::robust;
use crate::cx::Cx;
use crate::race;
use crate::sched::{call_out, mappings, op, step};
use crate::sys::dispatch;
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::Callback;

static SPIN_LOCKS: ProcessCell<bool> = ProcessCell::new(false);

pub fn expect_spin_locks() {
    SPIN_LOCKS.set(true);
}

/// A spin lock has no room for a mark, so where calls are not trapped only one made here counts as shared.
pub fn is_shared_spin_lock(cx: &Cx, address: usize) -> bool {
    (dispatch::is_trapping() || SPIN_LOCKS.get()) && mappings::is_shared(cx, address)
}

/// Lets glibc's `function` act on the object that is its first argument, as one step.
pub fn call<const N: usize>(cx: &mut Cx, function: Callback, arguments: [usize; N]) -> core::ffi::c_int {
    call_with_lock(cx, arguments[0], function, arguments)
}

/// As [`call`], for a function that orders memory through the object at `lock`, as a condition wait does through its mutex.
pub fn call_with_lock<const N: usize>(
    cx: &mut Cx,
    lock: usize,
    function: Callback,
    arguments: [usize; N],
) -> core::ffi::c_int {
    step::point(cx, op(OpKind::Shared, arguments[0] as u64));
    robust::prepare(cx);
    let key = race::shared_key(cx, lock);
    race::release(cx, key);
    let result = call_out(cx, function, arguments) as core::ffi::c_int;
    race::acquire(cx, key);
    if result != 0 {
        cx.model.mark_no_progress();
    }
    result
}
