//! Objects in memory that other processes see. The model cannot hold their state, so glibc works on
//! them, and what it waits for reaches us as trapped futex calls.

use unthread_engine::model::{Illegal, OpKind, SyncError};

use super::mutex::{self, Mutex, ROBUST, TYPE_MASK};
use super::robust;
use crate::cx::Cx;
use crate::sched::{call_out, mappings, me, op, step, virtual_inputs};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::Callback;
use crate::sys::{dispatch, glibc};
use crate::{io, race};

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

/// As [`call`], for a function that locks the mutex which is its first argument.
pub fn lock<const N: usize>(cx: &mut Cx, function: Callback, arguments: [usize; N]) -> core::ffi::c_int {
    io::while_locking(cx, arguments[0], |cx| call(cx, function, arguments))
}

/// Unlocks a mutex. glibc checks the owner only of those kinds for which POSIX names an error.
pub fn unlock(cx: &mut Cx, mutex: Mutex) -> Result<core::ffi::c_int, SyncError> {
    let kind = mutex::kind_word(mutex).read();
    let is_checked = kind & ROBUST != 0
        || matches!(kind & TYPE_MASK, libc::PTHREAD_MUTEX_RECURSIVE | libc::PTHREAD_MUTEX_ERRORCHECK);
    if !is_checked && glibc::mutex_owner(mutex) != virtual_inputs::tid(cx, me()) {
        cx.model.tolerate(Illegal::UnlockNotHeld)?;
    }
    Ok(call(cx, real!(pthread_mutex_unlock), [mutex.address()]))
}

pub fn destroy(cx: &mut Cx, mutex: Mutex) -> Result<core::ffi::c_int, SyncError> {
    let result = call(cx, real!(pthread_mutex_destroy), [mutex.address()]);
    if result == libc::EBUSY {
        cx.model.tolerate(Illegal::DestroyInUse)?;
    }
    Ok(result)
}

/// As [`call`], for a function that orders memory through the object at `lock`, as a condition wait does through its mutex.
pub fn call_with_lock<const N: usize>(
    cx: &mut Cx,
    lock: usize,
    function: Callback,
    arguments: [usize; N],
) -> core::ffi::c_int {
    step::point(cx, op(OpKind::Shared, arguments[0] as u64));
    // glibc marks a lock with the id in the descriptor, which after the fork runner's fork is still the worker's.
    glibc::Descriptor::running().set_tid(virtual_inputs::tid(cx, me()));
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
