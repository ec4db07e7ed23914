//! Semaphores. Named ones are in shared memory, so they are glibc's throughout.

use core::ffi::{c_int, c_uint};

use libc::clockid_t;
use unthread_engine::model::SyncError;

use super::export::{code, through_errno};
use super::{Time, is_waitable, until};
use crate::runtime::explain::Subject;
use crate::runtime::sync::Patience;
use crate::runtime::sync::semaphore::{self, Semaphore};
use crate::runtime::{call_out, cancel, shared};
use crate::sys::user::User;

fn finish(result: Result<(), SyncError>, semaphore: Semaphore) -> c_int {
    let result = result.map_err(|error| if error == SyncError::Busy { SyncError::TooMany } else { error });
    through_errno(code(result, Subject::Object("semaphore", semaphore.key())))
}

#[inline]
fn is_shared(semaphore: Semaphore) -> bool {
    semaphore::looks_shared(semaphore) && shared::is_shared(semaphore.address())
}

fn wait_until(semaphore: Semaphore, clock: clockid_t, time: Time) -> c_int {
    if is_shared(semaphore) {
        cancel::test();
        return shared::call(real!(sem_clockwait), [semaphore.address(), clock as usize, time.address()]);
    }
    let patience = if is_waitable(clock) { until(clock, time) } else { Patience::Malformed };
    finish(semaphore::wait(semaphore, patience), semaphore)
}

export! {
    fn sem_init(semaphore: Semaphore, for_processes: c_int, value: c_uint) -> c_int {
        if for_processes != 0 && shared::is_shared(semaphore.address()) {
            return call_out(real!(sem_init), [semaphore.address(), 1, value as usize]) as c_int;
        }
        if value > i32::MAX as c_uint {
            return through_errno(libc::EINVAL);
        }
        semaphore::initialise(semaphore, value);
        0
    }

    fn sem_destroy(semaphore: Semaphore) -> c_int {
        if is_shared(semaphore) { 0 } else { finish(semaphore::destroy(semaphore), semaphore) }
    }

    fn sem_post(semaphore: Semaphore) -> c_int {
        if is_shared(semaphore) {
            return shared::call(real!(sem_post), [semaphore.address()]);
        }
        finish(semaphore::post(semaphore), semaphore)
    }

    fn sem_wait(semaphore: Semaphore) -> c_int {
        if is_shared(semaphore) {
            cancel::test();
            return shared::call(real!(sem_wait), [semaphore.address()]);
        }
        finish(semaphore::wait(semaphore, Patience::ENDLESS), semaphore)
    }

    fn sem_trywait(semaphore: Semaphore) -> c_int {
        if is_shared(semaphore) {
            return shared::call(real!(sem_trywait), [semaphore.address()]);
        }
        finish(semaphore::wait(semaphore, Patience::None), semaphore)
    }

    fn sem_timedwait(semaphore: Semaphore, time: Time) -> c_int {
        wait_until(semaphore, libc::CLOCK_REALTIME, time)
    }

    fn sem_clockwait(semaphore: Semaphore, clock: clockid_t, time: Time) -> c_int {
        wait_until(semaphore, clock, time)
    }

    fn sem_getvalue(semaphore: Semaphore, value: User<c_uint>) -> c_int {
        if is_shared(semaphore) {
            return shared::call(real!(sem_getvalue), [semaphore.address(), value.address()]);
        }
        finish(semaphore::value(semaphore).map(|current| value.write(current)), semaphore)
    }
}
