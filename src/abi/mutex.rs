//! Mutexes, spin locks and `pthread_once`.

use core::ffi::c_int;

use libc::{CLOCK_REALTIME, EINVAL, clockid_t};

use super::export::{code, lock_code};
use super::{Time, is_for_processes, is_waitable, until};
use crate::cx::Cx;
use crate::monitor::deadlock::Subject;
use crate::sched::{call_out, mappings, step};
use crate::sync::mutex::{self, Mutex, PRIORITY_INHERIT, PRIORITY_PROTECT, ROBUST, SHARED, Spin, TYPE_MASK};
use crate::sync::{Timeout, once, shared};
use crate::sys::user::{Callback, User};

const CEILINGS: core::ops::RangeInclusive<c_int> = 1..=99;

unsafe extern "C" {
    fn pthread_mutexattr_gettype(attributes: *const libc::pthread_mutexattr_t, kind: *mut c_int) -> c_int;
    fn pthread_mutexattr_getprioceiling(attributes: *const libc::pthread_mutexattr_t, ceiling: *mut c_int) -> c_int;
}

pub fn subject(mutex: Mutex) -> Subject {
    Subject::Object("mutex", mutex.key())
}

fn spin_subject(lock: Spin) -> Subject {
    Subject::Object("spin lock", lock.0.key())
}

#[inline]
pub fn is_shared(cx: &mut Cx, mutex: Mutex) -> bool {
    mutex::kind_word(mutex).read() & SHARED != 0 && mappings::is_shared(cx, mutex.address())
}

pub fn initialise(cx: &mut Cx, mutex: Mutex, kind: c_int, ceiling: c_int) {
    mutex.field(0).write([0u64; 5]);
    mutex::kind_word(mutex).write(kind);
    mutex::ceiling(mutex).write(ceiling);
    mutex::initialised(cx, mutex);
}

/// The kind and the priority ceiling.
fn decode(attributes: User<libc::pthread_mutexattr_t>) -> (c_int, c_int) {
    let read = |get: unsafe extern "C" fn(*const libc::pthread_mutexattr_t, *mut c_int) -> c_int| {
        let mut value = 0;
        // SAFETY: the program's attributes, read by one of glibc's functions for them.
        unsafe { get(attributes.as_ptr(), &raw mut value) };
        value
    };
    let robust = if read(libc::pthread_mutexattr_getrobust) == libc::PTHREAD_MUTEX_ROBUST { ROBUST } else { 0 };
    let kind = read(pthread_mutexattr_gettype) & TYPE_MASK | robust;
    match read(libc::pthread_mutexattr_getprotocol) {
        libc::PTHREAD_PRIO_INHERIT => (kind | PRIORITY_INHERIT, 0),
        libc::PTHREAD_PRIO_PROTECT => (kind | PRIORITY_PROTECT, read(pthread_mutexattr_getprioceiling)),
        _ => (kind, 0),
    }
}

/// Priority inheritance would have the kernel look for the owner among its own threads.
fn initialise_shared(cx: &mut Cx, mutex: Mutex, mut attributes: libc::pthread_mutexattr_t) -> c_int {
    // SAFETY: the local outlives the call.
    if decode(unsafe { User::at(&raw mut attributes as usize) }).0 & PRIORITY_INHERIT != 0 {
        // SAFETY: a copy of the program's attributes.
        unsafe { libc::pthread_mutexattr_setprotocol(&raw mut attributes, libc::PTHREAD_PRIO_NONE) };
    }
    call_out(cx, real!(pthread_mutex_init), [mutex.address(), &raw const attributes as usize]) as c_int
}

fn lock_until(cx: &mut Cx, mutex: Mutex, clock: clockid_t, time: Time) -> c_int {
    if is_shared(cx, mutex) {
        return shared::lock(cx, real!(pthread_mutex_clocklock), [mutex.address(), clock as usize, time.address()]);
    }
    if is_waitable(clock) { lock_code(mutex::lock(cx, mutex, until(cx, clock, time)), subject(mutex)) } else { EINVAL }
}

fn has_ceiling(mutex: Mutex) -> bool {
    let kind = mutex::kind_word(mutex).read();
    kind > 0 && kind & PRIORITY_PROTECT != 0
}

export! {
    |cx|
    fn pthread_mutex_init | __pthread_mutex_init(mutex: Mutex, attributes: User<libc::pthread_mutexattr_t>) -> c_int {
        if is_for_processes(cx, mutex.address(), attributes, libc::pthread_mutexattr_getpshared) {
            return initialise_shared(cx, mutex, attributes.read());
        }
        let (kind, ceiling) = if attributes.is_null() { (0, 0) } else { decode(attributes) };
        initialise(cx, mutex, kind, ceiling);
        0
    }

    fn pthread_mutex_destroy | __pthread_mutex_destroy(mutex: Mutex) -> c_int {
        if is_shared(cx, mutex) {
            return shared::destroy(cx, mutex).unwrap_or_else(|error| code(Err(error), subject(mutex)));
        }
        code(mutex::destroy(cx, mutex), subject(mutex))
    }

    fn pthread_mutex_lock | __pthread_mutex_lock(mutex: Mutex) -> c_int {
        if is_shared(cx, mutex) {
            return shared::lock(cx, real!(pthread_mutex_lock), [mutex.address()]);
        }
        lock_code(mutex::lock(cx, mutex, Timeout::ENDLESS), subject(mutex))
    }

    fn pthread_mutex_trylock | __pthread_mutex_trylock(mutex: Mutex) -> c_int {
        if is_shared(cx, mutex) {
            return shared::call(cx, real!(pthread_mutex_trylock), [mutex.address()]);
        }
        lock_code(mutex::lock(cx, mutex, Timeout::Try), subject(mutex))
    }

    fn pthread_mutex_timedlock(mutex: Mutex, time: Time) -> c_int {
        lock_until(cx, mutex, CLOCK_REALTIME, time)
    }

    fn pthread_mutex_clocklock(mutex: Mutex, clock: clockid_t, time: Time) -> c_int {
        lock_until(cx, mutex, clock, time)
    }

    fn pthread_mutex_unlock | __pthread_mutex_unlock(mutex: Mutex) -> c_int {
        if is_shared(cx, mutex) {
            return shared::unlock(cx, mutex).unwrap_or_else(|error| code(Err(error), subject(mutex)));
        }
        code(mutex::unlock(cx, mutex), subject(mutex))
    }

    fn pthread_mutex_consistent | pthread_mutex_consistent_np(mutex: Mutex) -> c_int {
        if is_shared(cx, mutex) {
            return shared::call(cx, real!(pthread_mutex_consistent), [mutex.address()]);
        }
        code(mutex::make_consistent(cx, mutex), subject(mutex))
    }

    fn pthread_mutex_getprioceiling(mutex: Mutex, ceiling: User<c_int>) -> c_int {
        if is_shared(cx, mutex) {
            return call_out(cx, real!(pthread_mutex_getprioceiling), [mutex.address(), ceiling.address()]) as c_int;
        }
        if !has_ceiling(mutex) {
            return EINVAL;
        }
        ceiling.write(mutex::ceiling(mutex).read());
        0
    }

    fn pthread_mutex_setprioceiling(mutex: Mutex, ceiling: c_int, old: User<c_int>) -> c_int {
        if is_shared(cx, mutex) {
            return shared::call(cx, real!(pthread_mutex_setprioceiling), [mutex.address(), ceiling as usize, old.address()]);
        }
        if !has_ceiling(mutex) || !CEILINGS.contains(&ceiling) {
            return EINVAL;
        }
        let locked = lock_code(mutex::lock(cx, mutex, Timeout::ENDLESS), subject(mutex));
        if locked != 0 {
            return locked;
        }
        old.write_if_given(mutex::ceiling(mutex).read());
        mutex::ceiling(mutex).write(ceiling);
        code(mutex::unlock(cx, mutex), subject(mutex))
    }

    fn pthread_spin_init(lock: Spin, sharing: c_int) -> c_int {
        if sharing == libc::PTHREAD_PROCESS_SHARED {
            shared::expect_spin_locks();
        }
        mutex::initialised(cx, lock);
        0
    }

    fn pthread_spin_destroy(lock: Spin) -> c_int {
        if shared::is_shared_spin_lock(cx, lock.0.address()) { 0 } else { code(mutex::destroy(cx, lock), spin_subject(lock)) }
    }

    fn pthread_spin_lock(lock: Spin) -> c_int {
        if !shared::is_shared_spin_lock(cx, lock.0.address()) {
            return lock_code(mutex::lock(cx, lock, Timeout::ENDLESS), spin_subject(lock));
        }
        while shared::call(cx, real!(pthread_spin_trylock), [lock.0.address()]) != 0 {
            step::give_way(cx);
        }
        0
    }

    fn pthread_spin_trylock(lock: Spin) -> c_int {
        if shared::is_shared_spin_lock(cx, lock.0.address()) {
            return shared::call(cx, real!(pthread_spin_trylock), [lock.0.address()]);
        }
        lock_code(mutex::lock(cx, lock, Timeout::Try), spin_subject(lock))
    }

    fn pthread_spin_unlock(lock: Spin) -> c_int {
        if shared::is_shared_spin_lock(cx, lock.0.address()) {
            return shared::call(cx, real!(pthread_spin_unlock), [lock.0.address()]);
        }
        code(mutex::unlock(cx, lock), spin_subject(lock))
    }

    fn pthread_once | __pthread_once | call_once(control: User<c_int>, routine: Callback) -> c_int {
        once::call(cx, control, routine);
        0
    }
}
