//! C11's `threads.h`. Its objects are laid out as the POSIX ones, and its keys are glibc's own.

use core::ffi::c_int;

use libc::pthread_t;

use super::export::{code, lock_code};
use super::{Time, attributes, cond as posix_cond, mutex as posix_mutex, thread as posix_thread, until};
use crate::cx::Cx;
use crate::runtime::thread::{self, Attributes};
use crate::sched::{time, unwind};
use crate::sync::Timeout;
use crate::sync::cond::{self, Cond};
use crate::sync::mutex::{self, Mutex};
use crate::sys::user::{Callback, User};

const MTX_RECURSIVE: c_int = 1;

/// An error number as a `thrd_` code.
fn translate(error: c_int) -> c_int {
    match error {
        0 => 0,
        libc::EBUSY => 1,
        libc::ENOMEM => 3,
        libc::ETIMEDOUT => 4,
        _ => 2,
    }
}

fn lock(cx: &mut Cx, mutex: Mutex, timeout: Timeout) -> c_int {
    translate(lock_code(mutex::lock(cx, mutex, timeout), posix_mutex::subject(mutex)))
}

export! {
    |cx|
    fn thrd_create(handle: User<pthread_t>, routine: Callback, argument: usize) -> c_int {
        let create = |defaults| thread::create(cx, handle, Attributes { returns_int: true, ..defaults }, routine, argument);
        translate(attributes::decode(User::NULL).and_then(create).err().unwrap_or(0))
    }

    fn thrd_exit(result: c_int) -> ! {
        unwind::exit_thread(cx, result as usize)
    }

    fn thrd_join(handle: pthread_t, result: User<c_int>) -> c_int {
        translate(posix_thread::join(cx, handle, Timeout::ENDLESS, result, |value| value as c_int))
    }

    fn thrd_detach(handle: pthread_t) -> c_int {
        translate(posix_thread::detach(cx, handle))
    }

    fn thrd_sleep(duration: Time, remaining: Time) -> c_int {
        match time::sleep(cx, libc::CLOCK_REALTIME, 0, duration.read(), remaining) {
            Ok(()) => 0,
            Err(libc::EINTR) => -1,
            Err(_) => -2,
        }
    }

    fn mtx_init(mutex: Mutex, kind: c_int) -> c_int {
        posix_mutex::initialise(cx, mutex, if kind & MTX_RECURSIVE == 0 { 0 } else { libc::PTHREAD_MUTEX_RECURSIVE }, 0);
        0
    }

    fn mtx_lock(mutex: Mutex) -> c_int {
        lock(cx, mutex, Timeout::ENDLESS)
    }

    fn mtx_trylock(mutex: Mutex) -> c_int {
        lock(cx, mutex, Timeout::Try)
    }

    fn mtx_timedlock(mutex: Mutex, time: Time) -> c_int {
        lock(cx, mutex, until(cx, libc::CLOCK_REALTIME, time))
    }

    fn mtx_unlock(mutex: Mutex) -> c_int {
        translate(code(mutex::unlock(cx, mutex), posix_mutex::subject(mutex)))
    }

    fn mtx_destroy(mutex: Mutex) {
        code(mutex::destroy(cx, mutex), posix_mutex::subject(mutex));
    }

    fn cnd_init(cond: Cond) -> c_int {
        cond::initialise(cx, cond, libc::CLOCK_REALTIME);
        0
    }

    fn cnd_signal(cond: Cond) -> c_int {
        translate(code(cond::signal(cx, cond), posix_cond::subject(cond)))
    }

    fn cnd_broadcast(cond: Cond) -> c_int {
        translate(code(cond::broadcast(cx, cond), posix_cond::subject(cond)))
    }

    fn cnd_wait(cond: Cond, mutex: Mutex) -> c_int {
        translate(posix_cond::wait(cx, cond, mutex, None, Time::NULL))
    }

    fn cnd_timedwait(cond: Cond, mutex: Mutex, time: Time) -> c_int {
        translate(posix_cond::wait(cx, cond, mutex, None, time))
    }

    fn cnd_destroy(cond: Cond) {
        code(cond::destroy(cx, cond), posix_cond::subject(cond));
    }
}
