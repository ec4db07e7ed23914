//! Threads: creating, ending, joining, cancelling, and what each has of its own.

use core::convert::identity;
use core::ffi::c_int;

use libc::{EINVAL, ERANGE, ESRCH, clockid_t, pthread_t, sched_param};
use unthread_engine::model::{OpKind, ThreadId};

use super::export::code;
use super::machine::affinity_code;
use super::{Time, attributes, is_waitable, until};
use crate::cx::Cx;
use crate::monitor::deadlock::Subject;
use crate::patch::library_calls;
use crate::race;
use crate::runtime::{syscall, thread};
use crate::sched::time::{self, Clock};
use crate::sched::{call_out, cancel, me, op, step, task, unwind, virtual_inputs};
use crate::sync::Timeout;
use crate::sys::user::{Callback, User};

const NAME_SIZE: usize = 16;
/// Where `__pthread_unwind_buf_t` and `_pthread_cleanup_buffer` keep the type of cancellation to go back to.
const UNWIND_BUFFER_TYPE: usize = 88;
const CLEANUP_BUFFER_TYPE: usize = 16;

#[inline]
pub fn with_thread(cx: &mut Cx, handle: pthread_t, body: impl FnOnce(&mut Cx, ThreadId) -> c_int) -> c_int {
    cx.tasks.find(handle).map_or(ESRCH, |id| body(cx, id))
}

/// Like [`with_thread`], for what glibc asks the kernel, which knows no thread that has finished.
fn with_living(cx: &mut Cx, handle: pthread_t, body: impl FnOnce(&mut Cx, ThreadId) -> Result<(), c_int>) -> c_int {
    if step::needs_point(cx) {
        step::point(cx, op(OpKind::Shared, handle));
    }
    time::spend(cx, syscall::COST);
    with_thread(
        cx,
        handle,
        |cx, id| if cx.model.threads[id].finished { ESRCH } else { body(cx, id).err().unwrap_or(0) },
    )
}

#[inline]
pub fn join<T: Copy>(
    cx: &mut Cx,
    handle: pthread_t,
    timeout: Timeout,
    result: User<T>,
    convert: impl FnOnce(usize) -> T,
) -> c_int {
    with_thread(cx, handle, |cx, id| {
        let joined = thread::join(cx, id, timeout).map(|value| {
            library_calls::before_result(cx, result.address(), size_of::<T>());
            result.write_if_given(convert(value));
        });
        code(joined, Subject::Thread(id))
    })
}

pub fn detach(cx: &mut Cx, handle: pthread_t) -> c_int {
    with_thread(cx, handle, |cx, id| code(thread::detach(cx, id), Subject::Thread(id)))
}

/// The two cancellation settings are each 0 or 1.
fn exchange_setting(new: c_int, old: User<c_int>, exchange: impl FnOnce(bool) -> bool) -> c_int {
    if !matches!(new, 0 | 1) {
        return EINVAL;
    }
    old.write_if_given(exchange(new == 1).into());
    0
}

export! {
    |cx|
    fn pthread_create(handle: User<pthread_t>, given: User<libc::pthread_attr_t>, routine: Callback, argument: usize) -> c_int {
        attributes::decode(given).and_then(|attributes| thread::create(cx, handle, attributes, routine, argument)).err().unwrap_or(0)
    }

    fn pthread_exit(result: usize) -> ! {
        unwind::exit_thread(cx, result)
    }

    fn pthread_join(handle: pthread_t, result: User<usize>) -> c_int {
        join(cx, handle, Timeout::ENDLESS, result, identity)
    }

    fn pthread_tryjoin_np(handle: pthread_t, result: User<usize>) -> c_int {
        join(cx, handle, Timeout::Try, result, identity)
    }

    fn pthread_timedjoin_np(handle: pthread_t, result: User<usize>, time: Time) -> c_int {
        join(cx, handle, until(cx, libc::CLOCK_REALTIME, time), result, identity)
    }

    fn pthread_clockjoin_np(handle: pthread_t, result: User<usize>, clock: clockid_t, time: Time) -> c_int {
        if is_waitable(clock) { join(cx, handle, until(cx, clock, time), result, identity) } else { EINVAL }
    }

    fn pthread_detach(handle: pthread_t) -> c_int {
        detach(cx, handle)
    }

    fn pthread_cancel(handle: pthread_t) -> c_int {
        let Some(target) = cx.tasks.find(handle) else { return ESRCH };
        // The cleanup handlers come after the request.
        race::hand_to(&mut cx.race, core::iter::once(target).filter(|&target| target != me()));
        cancel::request(cx, target);
        0
    }

    fn pthread_testcancel() {
        cancel::poll(cx);
    }

    fn pthread_setcancelstate(state: c_int, old: User<c_int>) -> c_int {
        exchange_setting(state, old, |disabled| !cancel::set_enabled(cx, !disabled))
    }

    fn pthread_setcanceltype(kind: c_int, old: User<c_int>) -> c_int {
        exchange_setting(kind, old, |it| cancel::set_asynchronous(cx, it))
    }

    fn __pthread_register_cancel_defer(buffer: User<u8>) {
        buffer.field(UNWIND_BUFFER_TYPE).write(c_int::from(cancel::set_asynchronous(cx, false)));
        call_out(cx, real!(__pthread_register_cancel), [buffer.address()]);
    }

    fn __pthread_unregister_cancel_restore(buffer: User<u8>) {
        call_out(cx, real!(__pthread_unregister_cancel), [buffer.address()]);
        cancel::set_asynchronous(cx, buffer.field::<c_int>(UNWIND_BUFFER_TYPE).read() != 0);
    }

    fn _pthread_cleanup_push_defer(buffer: User<u8>, routine: Callback, argument: usize) {
        call_out(cx, real!(_pthread_cleanup_push), [buffer.address(), routine.address(), argument]);
        buffer.field(CLEANUP_BUFFER_TYPE).write(c_int::from(cancel::set_asynchronous(cx, false)));
    }

    fn _pthread_cleanup_pop_restore(buffer: User<u8>, execute: usize) {
        call_out(cx, real!(_pthread_cleanup_pop), [buffer.address(), execute]);
        cancel::set_asynchronous(cx, buffer.field::<c_int>(CLEANUP_BUFFER_TYPE).read() != 0);
    }

    fn pthread_setname_np(handle: pthread_t, name: User<u8>) -> c_int {
        if name.text().len() >= NAME_SIZE {
            return ERANGE;
        }
        cx.tasks.find(handle).map(|id| task::set_name(cx, id, name.text())).map_or(ESRCH, |()| 0)
    }

    fn pthread_getname_np(handle: pthread_t, name: User<[u8; NAME_SIZE]>, size: usize) -> c_int {
        if size < NAME_SIZE {
            return ERANGE;
        }
        cx.tasks.find(handle).map(|id| name.write(virtual_inputs::name(cx, id))).map_or(ESRCH, |()| 0)
    }

    fn pthread_getcpuclockid(handle: pthread_t, clock: User<clockid_t>) -> c_int {
        with_living(cx, handle, |cx, id| {
            clock.write(Clock::id_of(cx, id));
            Ok(())
        })
    }

    fn pthread_getschedparam(handle: pthread_t, policy: User<c_int>, parameters: User<sched_param>) -> c_int {
        with_living(cx, handle, |cx, id| {
            policy.write(cx.tasks[id].policy);
            parameters.write(sched_param { sched_priority: cx.tasks[id].priority });
            Ok(())
        })
    }

    fn pthread_setschedparam(handle: pthread_t, policy: c_int, parameters: User<sched_param>) -> c_int {
        with_living(cx, handle, |cx, id| task::set_scheduling(cx, id, policy, parameters.read().sched_priority))
    }

    fn pthread_setschedprio(handle: pthread_t, priority: c_int) -> c_int {
        with_living(cx, handle, |cx, id| task::set_scheduling(cx, id, cx.tasks[id].policy, priority))
    }

    fn pthread_getaffinity_np(handle: pthread_t, size: usize, set: User<u8>) -> c_int {
        with_thread(cx, handle, |cx, id| affinity_code(virtual_inputs::get_affinity(cx, id, size, set), size, set))
    }

    fn pthread_setaffinity_np(handle: pthread_t, size: usize, set: User<u8>) -> c_int {
        with_thread(cx, handle, |cx, id| virtual_inputs::set_affinity(cx, id, set.bytes(size)).err().unwrap_or(0))
    }
}
