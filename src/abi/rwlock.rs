//! Read-write locks.

use core::ffi::c_int;

use libc::{CLOCK_REALTIME, clockid_t};
use unthread_engine::model::Access::{self, Read, Write};

use super::export::code;
use super::{Time, is_for_processes, is_waitable, until};
use crate::cx::Cx;
use crate::monitor::deadlock::Subject;
use crate::sched::{call_out, mappings};
use crate::sync::rwlock::{self, RwLock};
use crate::sync::{Timeout, shared};
use crate::sys::user::User;

fn subject(lock: RwLock) -> Subject {
    Subject::Object("rwlock", lock.key())
}

fn is_shared(cx: &mut Cx, lock: RwLock) -> bool {
    rwlock::looks_shared(lock) && mappings::is_shared(cx, lock.address())
}

fn lock_until(cx: &mut Cx, lock: RwLock, access: Access, clock: clockid_t, time: Time) -> c_int {
    if is_shared(cx, lock) {
        let function =
            if access == Read { real!(pthread_rwlock_clockrdlock) } else { real!(pthread_rwlock_clockwrlock) };
        return shared::call(cx, function, [lock.address(), clock as usize, time.address()]);
    }
    if is_waitable(clock) {
        code(rwlock::lock(cx, lock, access, until(cx, clock, time)), subject(lock))
    } else {
        libc::EINVAL
    }
}

fn try_lock(cx: &mut Cx, lock: RwLock, access: Access) -> c_int {
    if is_shared(cx, lock) {
        let function = if access == Read { real!(pthread_rwlock_tryrdlock) } else { real!(pthread_rwlock_trywrlock) };
        return shared::call(cx, function, [lock.address()]);
    }
    code(rwlock::lock(cx, lock, access, Timeout::Try), subject(lock))
}

export! {
    |cx|
    fn pthread_rwlock_init | __pthread_rwlock_init(lock: RwLock, attributes: User<libc::pthread_rwlockattr_t>) -> c_int {
        if is_for_processes(cx, lock.address(), attributes, libc::pthread_rwlockattr_getpshared) {
            return call_out(cx, real!(pthread_rwlock_init), [lock.address(), attributes.address()]) as c_int;
        }
        let mut kind = 0;
        if !attributes.is_null() {
            // SAFETY: the program's attributes, read by glibc's function for them.
            unsafe { libc::pthread_rwlockattr_getkind_np(attributes.as_ptr(), &raw mut kind) };
        }
        rwlock::initialise(cx, lock, kind);
        0
    }

    fn pthread_rwlock_destroy | __pthread_rwlock_destroy(lock: RwLock) -> c_int {
        if is_shared(cx, lock) { 0 } else { code(rwlock::destroy(cx, lock), subject(lock)) }
    }

    fn pthread_rwlock_unlock | __pthread_rwlock_unlock(lock: RwLock) -> c_int {
        if is_shared(cx, lock) {
            return shared::call(cx, real!(pthread_rwlock_unlock), [lock.address()]);
        }
        code(rwlock::unlock(cx, lock), subject(lock))
    }

    fn pthread_rwlock_rdlock | __pthread_rwlock_rdlock(lock: RwLock) -> c_int {
        lock_until(cx, lock, Read, CLOCK_REALTIME, Time::NULL)
    }

    fn pthread_rwlock_wrlock | __pthread_rwlock_wrlock(lock: RwLock) -> c_int {
        lock_until(cx, lock, Write, CLOCK_REALTIME, Time::NULL)
    }

    fn pthread_rwlock_tryrdlock | __pthread_rwlock_tryrdlock(lock: RwLock) -> c_int {
        try_lock(cx, lock, Read)
    }

    fn pthread_rwlock_trywrlock | __pthread_rwlock_trywrlock(lock: RwLock) -> c_int {
        try_lock(cx, lock, Write)
    }

    fn pthread_rwlock_timedrdlock(lock: RwLock, time: Time) -> c_int {
        lock_until(cx, lock, Read, CLOCK_REALTIME, time)
    }

    fn pthread_rwlock_timedwrlock(lock: RwLock, time: Time) -> c_int {
        lock_until(cx, lock, Write, CLOCK_REALTIME, time)
    }

    fn pthread_rwlock_clockrdlock(lock: RwLock, clock: clockid_t, time: Time) -> c_int {
        lock_until(cx, lock, Read, clock, time)
    }

    fn pthread_rwlock_clockwrlock(lock: RwLock, clock: clockid_t, time: Time) -> c_int {
        lock_until(cx, lock, Write, clock, time)
    }
}
