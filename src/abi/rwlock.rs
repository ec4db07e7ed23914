//! Read-write locks.

use core::ffi::c_int;

use libc::{CLOCK_REALTIME, clockid_t};
use unthread_engine::model::Access::{self, Read, Write};

use super::export::code;
use super::{Time, is_for_processes, is_waitable, until};
use crate::runtime::explain::Subject;
use crate::runtime::sync::Patience;
use crate::runtime::sync::rwlock::{self, RwLock};
use crate::runtime::{call_out, shared};
use crate::sys::user::User;

fn subject(lock: RwLock) -> Subject {
    Subject::Object("rwlock", lock.key())
}

fn is_shared(lock: RwLock) -> bool {
    rwlock::looks_shared(lock) && shared::is_shared(lock.address())
}

fn lock_until(lock: RwLock, access: Access, clock: clockid_t, time: Time) -> c_int {
    if is_shared(lock) {
        let function =
            if access == Read { real!(pthread_rwlock_clockrdlock) } else { real!(pthread_rwlock_clockwrlock) };
        return shared::call(function, [lock.address(), clock as usize, time.address()]);
    }
    if is_waitable(clock) { code(rwlock::lock(lock, access, until(clock, time)), subject(lock)) } else { libc::EINVAL }
}

fn try_lock(lock: RwLock, access: Access) -> c_int {
    if is_shared(lock) {
        let function = if access == Read { real!(pthread_rwlock_tryrdlock) } else { real!(pthread_rwlock_trywrlock) };
        return shared::call(function, [lock.address()]);
    }
    code(rwlock::lock(lock, access, Patience::None), subject(lock))
}

export! {
    fn pthread_rwlock_init | __pthread_rwlock_init(lock: RwLock, attributes: User<libc::pthread_rwlockattr_t>) -> c_int {
        if is_for_processes(lock.address(), attributes, libc::pthread_rwlockattr_getpshared) {
            return call_out(real!(pthread_rwlock_init), [lock.address(), attributes.address()]) as c_int;
        }
        let mut kind = 0;
        if !attributes.is_null() {
            // SAFETY: the program's attributes, read by glibc's function for them.
            unsafe { libc::pthread_rwlockattr_getkind_np(attributes.as_ptr(), &raw mut kind) };
        }
        rwlock::initialise(lock, kind);
        0
    }

    fn pthread_rwlock_destroy | __pthread_rwlock_destroy(lock: RwLock) -> c_int {
        if is_shared(lock) { 0 } else { code(rwlock::destroy(lock), subject(lock)) }
    }

    fn pthread_rwlock_unlock | __pthread_rwlock_unlock(lock: RwLock) -> c_int {
        if is_shared(lock) {
            return shared::call(real!(pthread_rwlock_unlock), [lock.address()]);
        }
        code(rwlock::unlock(lock), subject(lock))
    }

    fn pthread_rwlock_rdlock | __pthread_rwlock_rdlock(lock: RwLock) -> c_int {
        lock_until(lock, Read, CLOCK_REALTIME, Time::NULL)
    }

    fn pthread_rwlock_wrlock | __pthread_rwlock_wrlock(lock: RwLock) -> c_int {
        lock_until(lock, Write, CLOCK_REALTIME, Time::NULL)
    }

    fn pthread_rwlock_tryrdlock | __pthread_rwlock_tryrdlock(lock: RwLock) -> c_int {
        try_lock(lock, Read)
    }

    fn pthread_rwlock_trywrlock | __pthread_rwlock_trywrlock(lock: RwLock) -> c_int {
        try_lock(lock, Write)
    }

    fn pthread_rwlock_timedrdlock(lock: RwLock, time: Time) -> c_int {
        lock_until(lock, Read, CLOCK_REALTIME, time)
    }

    fn pthread_rwlock_timedwrlock(lock: RwLock, time: Time) -> c_int {
        lock_until(lock, Write, CLOCK_REALTIME, time)
    }

    fn pthread_rwlock_clockrdlock(lock: RwLock, clock: clockid_t, time: Time) -> c_int {
        lock_until(lock, Read, clock, time)
    }

    fn pthread_rwlock_clockwrlock(lock: RwLock, clock: clockid_t, time: Time) -> c_int {
        lock_until(lock, Write, clock, time)
    }
}
