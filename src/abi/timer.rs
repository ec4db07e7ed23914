//! Timers. A `timer_t` is the id that the system calls use.

use alloc::boxed::Box;
use core::ffi::c_int;

use unthread_engine::model::{NEVER, OpKind, WaitQueue};

use super::aio::decode_notice;
use super::attributes;
use super::export::{system_call, through_errno};
use crate::cx::Cx;
use crate::runtime::aio::Notice;
use crate::runtime::thread;
use crate::sched::{op, step};
use crate::signal::timers::{self, Notify};
use crate::sys::user::User;

/// What a timer's own thread needs in order to start a thread at each expiry, as glibc's helper does.
struct Notifier {
    timer: c_int,
    expired: WaitQueue,
    notice: Notice,
}

fn notify(cx: &mut Cx, notifier: &Notifier) {
    loop {
        step::wait(cx, op(OpKind::Sleep, 0), notifier.expired, NEVER);
        cx.model.threads.set_open(notifier.expired, false);
        if !timers::accept_expiry(cx, notifier.timer) {
            return;
        }
        notifier.notice.give(cx);
    }
}

callback!(notifier_routine => |cx, notifier: Box<Notifier>| notify(cx, &notifier));

fn create_for_threads(cx: &mut Cx, clock: libc::clockid_t, event: User<libc::sigevent>) -> Result<c_int, c_int> {
    let (notice, stack_size) = (decode_notice(event)?, attributes::decode(User::NULL)?.stack_size);
    let expired = cx.model.threads.new_wait_queue(false);
    let timer = timers::create(cx, clock, |_, _| Ok(Notify::WaitQueue(expired)))?;
    let notifier = Box::into_raw(Box::new(Notifier { timer, expired, notice }));
    thread::start_helper(cx, stack_size, notifier_routine(), notifier as usize)?;
    Ok(timer)
}

export! {
    |cx|
    fn alarm(seconds: usize) -> isize {
        system_call(cx, libc::SYS_alarm, [seconds])
    }

    fn ualarm(value: u32, interval: u32) -> isize {
        let time = |microseconds: u32| libc::timeval { tv_sec: 0, tv_usec: microseconds.into() };
        let (new, mut old) = ([time(interval), time(value)], [time(0); 2]);
        match system_call(cx, libc::SYS_setitimer, [0, &raw const new as usize, &raw mut old as usize]) {
            0 => (old[1].tv_sec * 1_000_000 + old[1].tv_usec) as isize,
            failed => failed,
        }
    }

    fn setitimer(which: usize, new: usize, old: usize) -> isize {
        system_call(cx, libc::SYS_setitimer, [which, new, old])
    }

    fn getitimer(which: usize, setting: usize) -> isize {
        system_call(cx, libc::SYS_getitimer, [which, setting])
    }

    fn timer_create(clock: libc::clockid_t, event: User<libc::sigevent>, timer: User<usize>) -> c_int {
        if event.read_if_given().is_some_and(|event| event.sigev_notify == libc::SIGEV_THREAD) {
            return through_errno(create_for_threads(cx, clock, event).map(|id| timer.write(id as usize)).err().unwrap_or(0));
        }
        timer.write(0);
        system_call(cx, libc::SYS_timer_create, [clock as usize, event.address(), timer.address()]) as c_int
    }

    fn timer_settime(timer: usize, flags: usize, new: usize, old: usize) -> isize {
        system_call(cx, libc::SYS_timer_settime, [timer, flags, new, old])
    }

    fn timer_gettime(timer: usize, setting: usize) -> isize {
        system_call(cx, libc::SYS_timer_gettime, [timer, setting])
    }

    fn timer_getoverrun(timer: usize) -> isize {
        system_call(cx, libc::SYS_timer_getoverrun, [timer])
    }

    fn timer_delete(timer: usize) -> isize {
        system_call(cx, libc::SYS_timer_delete, [timer])
    }
}
