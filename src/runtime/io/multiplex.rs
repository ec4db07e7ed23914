//! `poll`, `select` and `epoll`. The kernel gives the answers; it is only never asked to wait.

use core::ffi::c_int;

use libc::{pollfd, timespec};
use smallvec::SmallVec;
use unthread_engine::model::NEVER;

use super::waiting::{self, Change, Terms};
use super::{order, probe, table};
use crate::runtime::syscall::{Call, to_kernel};
use crate::runtime::{kernel, model, signal, time};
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
    call: &Call,
    timeout: Timeout,
    mask: User<u64>,
    watched: impl Fn() -> Watched,
    mut attempt: impl FnMut() -> isize,
) -> (isize, u64) {
    let Some(deadline) = timeout.map_or(Some(NEVER), time::after) else { return (failure(libc::EINVAL), 0) };
    let terms = Terms::until(deadline).unrestarted();
    let found = attempt();
    let mut keep_trying = || loop {
        if deadline <= model().now() {
            super::found_nothing(call, waiting::reach_of(&watched()));
            return 0;
        }
        let waited = waiting::for_descriptors(call, watched(), terms);
        match if waited == Err(libc::EINTR) { failure(libc::EINTR) } else { attempt() } {
            0 if waited.is_ok() => {}
            found => return found,
        }
    };
    let result = match mask.read_if_given() {
        _ if found != 0 => found,
        Some(mask) => signal::with_mask(mask, keep_trying).unwrap_or(failure(libc::EINTR)),
        None => keep_trying(),
    };
    if result > 0 {
        order::observe();
    }
    (result, deadline.saturating_sub(model().now()))
}

pub fn poll(call: &Call) -> isize {
    let (array, count) = (call.pointer::<pollfd>(0), call.args[1] as u32 as usize);
    let is_plain = call.number == libc::SYS_poll;
    let timeout = if is_plain { milliseconds(call.int(2)) } else { call.pointer(2).read_if_given() };
    let mask = if is_plain { User::NULL } else { call.pointer(3) };
    let watched = || (0..count).map(|index| array.field(index * size_of::<pollfd>()).read()).collect();
    let (result, left) =
        wait(call, timeout, mask, watched, || kernel::call(libc::SYS_poll, [array.address(), count, 0, 0, 0, 0]));
    if !is_plain && timeout.is_some() && result != failure(libc::EINVAL) {
        call.pointer(2).write(syscall::timespec(left));
    }
    result
}

pub fn select(call: &Call) -> isize {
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
        (call.pointer(4).read_if_given(), User::at(call.pointer(5).read_if_given().unwrap_or(0)))
    };
    // Some programs pass the limit on descriptors with sets of the usual size, which the kernel forgives.
    let count = count.min(probe::descriptor_room(count));
    let sets = [1, 2, 3].map(|index| call.pointer::<u8>(index));
    let bytes = |set: User<u8>| set.bytes(if set.is_null() { 0 } else { count.div_ceil(64) * 8 });
    let wanted = sets.map(|set| SmallVec::<[u8; 16]>::from_slice(bytes(set)));
    let restore = || sets.iter().zip(&wanted).for_each(|(&set, wanted)| bytes(set).copy_from_slice(wanted));
    let watched = || {
        let is_in = |set: &[u8], fd: usize| set.get(fd / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1);
        let events = |fd| wanted.iter().zip(EVENTS).filter(|(set, _)| is_in(set, fd)).map(|(_, events)| events).sum();
        // A hang-up always ends a `poll`, but is nothing to a `select` that does not ask about reading.
        let counts = |watch: &pollfd| {
            watch.events & libc::POLLIN != 0 || (watch.events != 0 && !probe::is_ready(watch.fd, watch.events))
        };
        (0..count).map(|fd| probe::watch(fd as c_int, events(fd))).filter(counts).collect()
    };
    let (result, left) = wait(call, timeout, mask, watched, || {
        restore();
        let mut no_time = syscall::timespec(0);
        kernel::call(libc::SYS_select, [count, call.args[1], call.args[2], call.args[3], &raw mut no_time as usize, 0])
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

pub fn epoll_wait(call: &Call) -> isize {
    let fd = call.int(0);
    let timeout =
        if call.number == libc::SYS_epoll_pwait2 { call.pointer(3).read_if_given() } else { milliseconds(call.int(3)) };
    let mask = if call.number == libc::SYS_epoll_wait { User::NULL } else { call.pointer(4) };
    let watched = || Watched::from_slice(&[probe::watch(fd, libc::POLLIN)]);
    let attempt = || kernel::call(libc::SYS_epoll_wait, [call.args[0], call.args[1], call.args[2], 0, 0, 0]);
    let (result, _) = wait(call, timeout, mask, watched, attempt);
    // Another thread's edge may have gone with it.
    if let Some(epoll) = table::known(fd).filter(|_| result > 0) {
        waiting::changed(Change::Channel(epoll.id));
    }
    result
}

pub fn epoll_control(call: &Call) -> isize {
    order::publish();
    let result = to_kernel(call);
    let ids = [0, 2].map(|index| table::find(call.int(index)).map(|description| description.id));
    if let ([Some(epoll), Some(member)], 0) = (ids, result) {
        table::set_membership(epoll, member, call.int(1) != libc::EPOLL_CTL_DEL);
        super::reach_may_have_grown();
        waiting::changed(Change::Channel(epoll));
    }
    result
}
