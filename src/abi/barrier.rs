//! Barriers.

use core::ffi::{c_int, c_uint};

use super::export::{code, errno_of};
use super::is_for_processes;
use crate::cx::Cx;
use crate::monitor::deadlock::Subject;
use crate::sched::{call_out, mappings};
use crate::sync::barrier::{self, Barrier};
use crate::sync::shared;
use crate::sys::user::User;

/// glibc's limit.
const TOO_MANY: c_uint = c_uint::MAX / 2;

fn subject(barrier: Barrier) -> Subject {
    Subject::Object("barrier", barrier.key())
}

fn is_shared(cx: &mut Cx, barrier: Barrier) -> bool {
    barrier::looks_shared(barrier) && mappings::is_shared(cx, barrier.address())
}

export! {
    |cx|
    fn pthread_barrier_init(barrier: Barrier, attributes: User<libc::pthread_barrierattr_t>, count: c_uint) -> c_int {
        if is_for_processes(cx, barrier.address(), attributes, libc::pthread_barrierattr_getpshared) {
            return call_out(cx, real!(pthread_barrier_init), [barrier.address(), attributes.address(), count as usize]) as c_int;
        }
        if !(1..TOO_MANY).contains(&count) {
            return libc::EINVAL;
        }
        barrier::initialise(cx, barrier, count);
        0
    }

    fn pthread_barrier_wait(barrier: Barrier) -> c_int {
        if is_shared(cx, barrier) {
            return shared::call(cx, real!(pthread_barrier_wait), [barrier.address()]);
        }
        match barrier::wait(cx, barrier) {
            Ok(true) => libc::PTHREAD_BARRIER_SERIAL_THREAD,
            Ok(false) => 0,
            Err(refusal) => errno_of(refusal, subject(barrier)),
        }
    }

    fn pthread_barrier_destroy(barrier: Barrier) -> c_int {
        if is_shared(cx, barrier) {
            return shared::call(cx, real!(pthread_barrier_destroy), [barrier.address()]);
        }
        code(barrier::destroy(cx, barrier), subject(barrier))
    }
}
