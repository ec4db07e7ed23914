//! Semaphores. Named ones are in shared memory, so they are glibc's throughout.

use core::ffi::{c_int, c_uint};

use libc::clockid_t;
use unthread_engine::model::SyncError;

use super::export::{code, through_errno};
use super::{Time, is_waitable, until};
use crate::cx::Cx;
use crate::monitor::deadlock::Subject;
use crate::sched::{call_out, cancel, mappings};
use crate::sync::semaphore::{self, Semaphore};
use crate::sync::{Timeout, shared};
use crate::sys::user::User;

fn finish(result: Result<(), SyncError>, semaphore: Semaphore) -> c_int {
    let result = result.map_err(|error| if error == SyncError::Busy { SyncError::TooMany } else { error });
    through_errno(code(result, Subject::Object("semaphore", semaphore.key())))
}

#[inline]
fn is_shared(cx: &mut Cx, semaphore: Semaphore) -> bool {
    semaphore::looks_shared(semaphore) && mappings::is_shared(cx, semaphore.address())
}

fn wait_until(cx: &mut Cx, semaphore: Semaphore, clock: clockid_t, time: Time) -> c_int {
    if is_shared(cx, semaphore) {
        cancel::test(cx);
        return shared::call(cx, real!(sem_clockwait), [semaphore.address(), clock as usize, time.address()]);
    }
    let timeout = if is_waitable(clock) { until(cx, clock, time) } else { Timeout::Malformed };
    finish(semaphore::wait(cx, semaphore, timeout), semaphore)
}

export! {
    |cx|
    fn sem_init(semaphore: Semaphore, for_processes: c_int, value: c_uint) -> c_int {
        if for_processes != 0 && mappings::is_shared(cx, semaphore.address()) {
            return call_out(cx, real!(sem_init), [semaphore.address(), 1, value as usize]) as c_int;
        }
        if value > i32::MAX as c_uint {
            return through_errno(libc::EINVAL);
        }
        semaphore::initialise(cx, semaphore, value);
        0
    }

    fn sem_destroy(semaphore: Semaphore) -> c_int {
        if is_shared(cx, semaphore) { 0 } else { finish(semaphore::destroy(cx, semaphore), semaphore) }
    }

    fn sem_post(semaphore: Semaphore) -> c_int {
        if is_shared(cx, semaphore) {
            return shared::call(cx, real!(sem_post), [semaphore.address()]);
        }
        finish(semaphore::post(cx, semaphore), semaphore)
    }

    fn sem_wait(semaphore: Semaphore) -> c_int {
        if is_shared(cx, semaphore) {
            cancel::test(cx);
            return shared::call(cx, real!(sem_wait), [semaphore.address()]);
        }
        finish(semaphore::wait(cx, semaphore, Timeout::ENDLESS), semaphore)
    }

    fn sem_trywait(semaphore: Semaphore) -> c_int {
        if is_shared(cx, semaphore) {
            return shared::call(cx, real!(sem_trywait), [semaphore.address()]);
        }
        finish(semaphore::wait(cx, semaphore, Timeout::Try), semaphore)
    }

    fn sem_timedwait(semaphore: Semaphore, time: Time) -> c_int {
        wait_until(cx, semaphore, libc::CLOCK_REALTIME, time)
    }

    fn sem_clockwait(semaphore: Semaphore, clock: clockid_t, time: Time) -> c_int {
        wait_until(cx, semaphore, clock, time)
    }

    fn sem_getvalue(semaphore: Semaphore, value: User<c_uint>) -> c_int {
        if is_shared(cx, semaphore) {
            return shared::call(cx, real!(sem_getvalue), [semaphore.address(), value.address()]);
        }
        finish(semaphore::value(cx, semaphore).map(|current| value.write(current)), semaphore)
    }
}
