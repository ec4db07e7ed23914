//! `poll`, `select` and `epoll`. The kernel gives the answers; it is only never asked to wait.

use core::ffi::c_int;

use libc::{pollfd, timespec};
use smallvec::SmallVec;
use unthread_engine::model::NEVER;

use super::kernel::{self, to_kernel};
use super::waiting::{self, Change, WaitOptions};
use super::{closing, order, probe, signals, table};
use crate::cx::Cx;
use crate::sched::{me, time};
use crate::signal;
use crate::sys::call::Call;
use crate::sys::syscall::{self, failure};
use crate::sys::user::User;

type Watched = SmallVec<[pollfd; 2]>;

/// How long to wait; None is for ever.
type Timeout = Option<timespec>;

fn milliseconds(count: c_int) -> Timeout {
    u64::try_from(count).ok().map(|count| syscall::timespec(count * 1_000_000))
}

/// Repeats `attempt` until it finds something, with the signal mask at `mask` if there is one.
/// Gives the result and the time that is left.
fn wait(
    cx: &mut Cx,
    call: &Call,
    timeout: Timeout,
    mask: User<u64>,
    watched: impl Fn(&Cx) -> Watched,
    mut attempt: impl FnMut(&mut Cx) -> isize,
) -> (isize, u64) {
    let Some(deadline) = timeout.map_or(Some(NEVER), |it| time::after(cx, it)) else {
        return (failure(libc::EINVAL), 0);
    };
    let options = WaitOptions::until(deadline).unrestarted();
    let mut attempt = |cx: &mut Cx| {
        signals::show_to(cx, me());
        attempt(cx)
    };
    let found = attempt(cx);
    let mut keep_trying = |cx: &mut Cx| loop {
        if deadline <= cx.model.now() {
            super::found_nothing_in(cx, call, &watched(cx));
            return 0;
        }
        let waited = waiting::for_descriptors(cx, call, watched(cx), options);
        match if waited == Err(libc::EINTR) { failure(libc::EINTR) } else { attempt(cx) } {
            0 if waited.is_ok() => {}
            found => return found,
        }
    };
    let result = match mask.read_if_given() {
        _ if found != 0 => found,
        Some(mask) => signal::with_mask(cx, mask, keep_trying).unwrap_or(failure(libc::EINTR)),
        None => keep_trying(cx),
    };
    if result > 0 {
        order::observe(cx);
    }
    (result, deadline.saturating_sub(cx.model.now()))
}

pub fn poll(cx: &mut Cx, call: &Call) -> isize {
    let (array, count) = (call.pointer::<pollfd>(0), call.args[1] as u32 as usize);
    let is_plain = call.number == libc::SYS_poll;
    let timeout = if is_plain { milliseconds(call.int(2)) } else { call.pointer(2).read_if_given() };
    let mask = if is_plain { User::NULL } else { call.pointer(3) };
    let watched = |_: &Cx| (0..count).map(|index| array.field(index * size_of::<pollfd>()).read()).collect();
    let (result, left) = wait(cx, call, timeout, mask, watched, |cx| {
        kernel::call(cx, libc::SYS_poll, [array.address(), count, 0, 0, 0, 0])
    });
    if !is_plain && timeout.is_some() && result != failure(libc::EINVAL) {
        call.pointer(2).write(syscall::timespec(left));
    }
    result
}

pub fn select(cx: &mut Cx, call: &Call) -> isize {
    const EVENTS: [i16; 3] = [libc::POLLIN, libc::POLLOUT, libc::POLLPRI];
    let Ok(count) = usize::try_from(call.int(0)) else { return failure(libc::EINVAL) };
    let is_plain = call.number == libc::SYS_select;
    let (timeout, mask) = if is_plain {
        let fine = |time: libc::timeval| timespec {
            tv_sec: time.tv_sec.saturating_add(time.tv_usec / 1_000_000),
            tv_nsec: time.tv_usec % 1_000_000 * 1_000,
        };
        (call.pointer(4).read_if_given().map(fine), User::NULL)
    } else {
        (call.pointer(4).read_if_given(), call.pointer(5).read_if_given().unwrap_or(User::NULL))
    };
    // Some programs pass the limit on descriptors with sets of the usual size, which the kernel forgives.
    let count = count.min(probe::descriptor_room(count));
    let sets = [1, 2, 3].map(|index| call.pointer::<u8>(index));
    let length = |set: User<u8>| if set.is_null() { 0 } else { count.div_ceil(64) * 8 };
    let wanted = sets.map(|set| SmallVec::<[u8; 16]>::from_slice(set.bytes(length(set))));
    let restore = || {
        sets.iter().zip(&wanted).for_each(|(&(mut set), wanted)| set.bytes_mut(wanted.len()).copy_from_slice(wanted))
    };
    let watched = |_: &Cx| {
        let is_in = |set: &[u8], fd: usize| set.get(fd / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1);
        let events = |fd| wanted.iter().zip(EVENTS).filter(|(set, _)| is_in(set, fd)).map(|(_, events)| events).sum();
        // A hang-up always ends a `poll`, but is nothing to a `select` that does not ask about reading.
        let counts = |watch: &pollfd| {
            watch.events & libc::POLLIN != 0 || (watch.events != 0 && !probe::is_ready(watch.fd, watch.events))
        };
        (0..count).map(|fd| probe::watch(fd as c_int, events(fd))).filter(counts).collect()
    };
    let (result, left) = wait(cx, call, timeout, mask, watched, |cx| {
        restore();
        let mut no_time = syscall::timespec(0);
        kernel::call(
            cx,
            libc::SYS_select,
            [count, call.args[1], call.args[2], call.args[3], &raw mut no_time as usize, 0],
        )
    });
    if result < 0 {
        restore();
    }
    match timeout {
        Some(_) if result == failure(libc::EINVAL) => {}
        Some(_) if is_plain => call.pointer(4).write(time::timeval(left)),
        Some(_) => call.pointer(4).write(syscall::timespec(left)),
        None => {}
    }
    result
}

pub fn epoll_wait(cx: &mut Cx, call: &Call) -> isize {
    let fd = |cx: &Cx| closing::resumed(cx, call).int(0);
    let timeout =
        if call.number == libc::SYS_epoll_pwait2 { call.pointer(3).read_if_given() } else { milliseconds(call.int(3)) };
    let mask = if call.number == libc::SYS_epoll_wait { User::NULL } else { call.pointer(4) };
    let watched = |cx: &Cx| Watched::from_slice(&[probe::watch(fd(cx), libc::POLLIN)]);
    let attempt =
        |cx: &mut Cx| kernel::call(cx, libc::SYS_epoll_wait, [fd(cx) as usize, call.args[1], call.args[2], 0, 0, 0]);
    let (result, _) = wait(cx, call, timeout, mask, watched, attempt);
    // The events that this call took may have been all that another waiter on the set could have had.
    if let Some(epoll) = cx.descriptors.known(fd(cx)).filter(|_| result > 0) {
        waiting::changed(cx, Change::Channel(epoll.id));
    }
    result
}

pub fn epoll_control(cx: &mut Cx, call: &Call) -> isize {
    order::publish(cx);
    let result = to_kernel(cx, call);
    let ids = [0, 2].map(|index| table::find(cx, call.int(index)));
    if let ([Some(epoll), Some(member)], 0) = (ids, result) {
        table::set_membership(cx, epoll, member, call.int(1) != libc::EPOLL_CTL_DEL);
        super::scope_may_have_widened(cx);
        waiting::changed(cx, Change::Channel(epoll));
    }
    result
}
