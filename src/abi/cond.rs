//! Condition variables.

use core::ffi::c_int;

use libc::{EINVAL, clockid_t};
use unthread_engine::model::{Illegal, SyncError};

use super::export::{code, errno_of, lock_code};
use super::{Time, is_for_processes, is_waitable, mutex, until};
use crate::cx::Cx;
use crate::monitor::deadlock::Subject;
use crate::sched::{call_out, end, mappings};
use crate::sync::cond::{self, Cond};
use crate::sync::mutex::{Lock, Mutex};
use crate::sync::{Timeout, shared};
use crate::sys::user::User;

pub fn subject(cond: Cond) -> Subject {
    Subject::Object("condition variable", cond.key())
}

#[inline]
fn is_shared(cx: &mut Cx, cond: Cond) -> bool {
    cond::looks_foreign(cond) && mappings::is_shared(cx, cond.address())
}

/// With no clock it is the condition variable's own.
pub fn wait(cx: &mut Cx, cond: Cond, mutex: Mutex, clock: Option<clockid_t>, time: Time) -> c_int {
    if is_shared(cx, cond) {
        if !mutex::is_shared(cx, mutex) {
            end::unsupported(
                cx,
                "pthread_cond_wait on a condition variable that processes share, with a private mutex",
            );
        }
        let (cond, mutex, time) = (cond.address(), mutex.address(), time.address());
        return match clock {
            Some(clock) => {
                shared::call_with_lock(cx, mutex, real!(pthread_cond_clockwait), [cond, mutex, clock as usize, time])
            }
            None if time == 0 => shared::call_with_lock(cx, mutex, real!(pthread_cond_wait), [cond, mutex]),
            None => shared::call_with_lock(cx, mutex, real!(pthread_cond_timedwait), [cond, mutex, time]),
        };
    }
    let clock = clock.unwrap_or_else(|| cond::clock(cond));
    let Timeout::Until(deadline) = until(cx, clock, time) else { return EINVAL };
    if !is_waitable(clock) {
        return EINVAL;
    }
    if mutex::is_shared(cx, mutex) {
        return cond::wait_with_shared(cx, cond, mutex, deadline)
            .unwrap_or_else(|error| errno_of(error, subject(cond)));
    }
    let result = cond::wait(cx, cond, mutex, deadline);
    let about_mutex = result == Err(SyncError::Illegal(Illegal::UseAfterDestroy)) && mutex.kind().is_none();
    lock_code(result, if about_mutex { mutex::subject(mutex) } else { subject(cond) })
}

export! {
    |cx|
    fn pthread_cond_init(cond: Cond, attributes: User<libc::pthread_condattr_t>) -> c_int {
        if is_for_processes(cx, cond.address(), attributes, libc::pthread_condattr_getpshared) {
            return call_out(cx, real!(pthread_cond_init), [cond.address(), attributes.address()]) as c_int;
        }
        let mut clock = libc::CLOCK_REALTIME;
        if !attributes.is_null() {
            // SAFETY: the program's attributes, read by glibc's function for them.
            unsafe { libc::pthread_condattr_getclock(attributes.as_ptr(), &raw mut clock) };
        }
        cond::initialise(cx, cond, clock);
        0
    }

    fn pthread_cond_destroy(cond: Cond) -> c_int {
        if is_shared(cx, cond) {
            return shared::call(cx, real!(pthread_cond_destroy), [cond.address()]);
        }
        code(cond::destroy(cx, cond), subject(cond))
    }

    fn pthread_cond_signal(cond: Cond) -> c_int {
        if is_shared(cx, cond) {
            return shared::call(cx, real!(pthread_cond_signal), [cond.address()]);
        }
        code(cond::signal(cx, cond), subject(cond))
    }

    fn pthread_cond_broadcast(cond: Cond) -> c_int {
        if is_shared(cx, cond) {
            return shared::call(cx, real!(pthread_cond_broadcast), [cond.address()]);
        }
        code(cond::broadcast(cx, cond), subject(cond))
    }

    fn pthread_cond_wait(cond: Cond, mutex: Mutex) -> c_int {
        wait(cx, cond, mutex, None, Time::NULL)
    }

    fn pthread_cond_timedwait(cond: Cond, mutex: Mutex, time: Time) -> c_int {
        wait(cx, cond, mutex, None, time)
    }

    fn pthread_cond_clockwait(cond: Cond, mutex: Mutex, clock: clockid_t, time: Time) -> c_int {
        wait(cx, cond, mutex, Some(clock), time)
    }
}
