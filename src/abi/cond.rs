//! Condition variables.

use core::ffi::c_int;

use libc::{EINVAL, clockid_t};
use unthread_engine::model::{Illegal, SyncError};

use super::export::{code, errno_of, lock_code};
use super::{Time, is_for_processes, is_waitable, mutex, until};
use crate::runtime::explain::Subject;
use crate::runtime::sync::Patience;
use crate::runtime::sync::cond::{self, Cond};
use crate::runtime::sync::mutex::{Lock, Mutex};
use crate::runtime::{call_out, end, shared};
use crate::sys::user::User;

pub fn subject(cond: Cond) -> Subject {
    Subject::Object("condition variable", cond.key())
}

#[inline]
fn is_shared(cond: Cond) -> bool {
    cond::looks_foreign(cond) && shared::is_shared(cond.address())
}

/// With no clock it is the condition variable's own.
pub fn wait(cond: Cond, mutex: Mutex, clock: Option<clockid_t>, time: Time) -> c_int {
    if is_shared(cond) {
        if !mutex::is_shared(mutex) {
            end::unsupported("pthread_cond_wait on a condition variable that processes share, with a private mutex");
        }
        let (cond, mutex, time) = (cond.address(), mutex.address(), time.address());
        return match clock {
            Some(clock) => shared::call(real!(pthread_cond_clockwait), [cond, mutex, clock as usize, time]),
            None if time == 0 => shared::call(real!(pthread_cond_wait), [cond, mutex]),
            None => shared::call(real!(pthread_cond_timedwait), [cond, mutex, time]),
        };
    }
    let clock = clock.unwrap_or_else(|| cond::clock(cond));
    let Patience::Until(deadline) = until(clock, time) else { return EINVAL };
    if !is_waitable(clock) {
        return EINVAL;
    }
    if mutex::is_shared(mutex) {
        return cond::wait_with_shared(cond, mutex, deadline).unwrap_or_else(|error| errno_of(error, subject(cond)));
    }
    let result = cond::wait(cond, mutex, deadline);
    let about_mutex = result == Err(SyncError::Illegal(Illegal::UseAfterDestroy)) && mutex.kind().is_none();
    lock_code(result, if about_mutex { mutex::subject(mutex) } else { subject(cond) })
}

export! {
    fn pthread_cond_init(cond: Cond, attributes: User<libc::pthread_condattr_t>) -> c_int {
        if is_for_processes(cond.address(), attributes, libc::pthread_condattr_getpshared) {
            return call_out(real!(pthread_cond_init), [cond.address(), attributes.address()]) as c_int;
        }
        let mut clock = libc::CLOCK_REALTIME;
        if !attributes.is_null() {
            // SAFETY: the program's attributes, read by glibc's function for them.
            unsafe { libc::pthread_condattr_getclock(attributes.as_ptr(), &raw mut clock) };
        }
        cond::initialise(cond, clock);
        0
    }

    fn pthread_cond_destroy(cond: Cond) -> c_int {
        if is_shared(cond) {
            return shared::call(real!(pthread_cond_destroy), [cond.address()]);
        }
        code(cond::destroy(cond), subject(cond))
    }

    fn pthread_cond_signal(cond: Cond) -> c_int {
        if is_shared(cond) {
            return shared::call(real!(pthread_cond_signal), [cond.address()]);
        }
        code(cond::signal(cond), subject(cond))
    }

    fn pthread_cond_broadcast(cond: Cond) -> c_int {
        if is_shared(cond) {
            return shared::call(real!(pthread_cond_broadcast), [cond.address()]);
        }
        code(cond::broadcast(cond), subject(cond))
    }

    fn pthread_cond_wait(cond: Cond, mutex: Mutex) -> c_int {
        wait(cond, mutex, None, Time::NULL)
    }

    fn pthread_cond_timedwait(cond: Cond, mutex: Mutex, time: Time) -> c_int {
        wait(cond, mutex, None, time)
    }

    fn pthread_cond_clockwait(cond: Cond, mutex: Mutex, clock: clockid_t, time: Time) -> c_int {
        wait(cond, mutex, Some(clock), time)
    }
}
