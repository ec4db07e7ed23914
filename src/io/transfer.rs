//! Reading and writing. A call that would block is made as a series of calls that do not.

use alloc::boxed::Box;
use core::ffi::{c_int, c_short};

use libc::{EAGAIN, MSG_DONTWAIT, POLLIN, POLLOUT, iovec, msghdr};
use smallvec::SmallVec;

use super::kernel::{self, Ticks, to_kernel, to_kernel_unscheduled, to_kernel_with};
use super::table::{self, Id, Kind, WaitScope};
use super::waiting::{self, Change, Condition, WaitOptions, WakeSource};
use super::{loopback, order, outside, probe, signals, sockets, timer};
use crate::cx::Cx;
use crate::sys::call::Call;
use crate::sys::syscall::{check, failure};
use crate::sys::user::User;
use crate::{signal, snapshot};

/// How long a standard stream may stay full before we ask whether its reader is waiting for us.
const STUCK: u64 = 200_000_000;

/// What is left of a call's buffers.
type Parts = SmallVec<[iovec; 2]>;

/// The buffers of a call, without their first `done` bytes.
pub fn parts(call: &Call, mut done: usize) -> Parts {
    let mut parts = Parts::new();
    call.describe().buffers(&call.args, None, |buffer| {
        if buffer.is_data {
            let skipped = done.min(buffer.length);
            done -= skipped;
            let rest =
                iovec { iov_base: buffer.address.wrapping_add(skipped) as *mut _, iov_len: buffer.length - skipped };
            parts.extend((rest.iov_len > 0).then_some(rest));
        }
    });
    parts
}

/// Where a socket call has its flags.
fn flags_index(call: &Call) -> Option<usize> {
    match call.number {
        libc::SYS_recvmsg | libc::SYS_sendmsg => Some(2),
        libc::SYS_recvfrom | libc::SYS_sendto => Some(3),
        _ => None,
    }
}

fn flags(call: &Call) -> c_int {
    match (call.number, flags_index(call)) {
        (libc::SYS_preadv2 | libc::SYS_pwritev2, _) if call.int(5) & libc::RWF_NOWAIT != 0 => MSG_DONTWAIT,
        (_, index) => index.map_or(0, |index| call.int(index)),
    }
}

fn may_block(call: &Call) -> bool {
    flags(call) & (MSG_DONTWAIT | libc::MSG_ERRQUEUE) == 0 && probe::is_blocking(call.int(0))
}

/// Moves what a socket will give or take now, after the first `done` bytes.
fn try_socket(cx: &mut Cx, call: &Call, events: c_short, done: usize) -> isize {
    if let Some(index) = flags_index(call).filter(|_| done == 0) {
        let mut args = call.args;
        args[index] |= MSG_DONTWAIT as usize;
        return kernel::call(cx, call.number, args);
    }
    let mut parts = parts(call, done);
    if parts.is_empty() && events == POLLIN {
        return 0;
    }
    // SAFETY: zeros are a message without an address or control data.
    let mut message: msghdr = unsafe { core::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), parts.len());
    // Only a write that has sent nothing raises SIGPIPE.
    let flags = flags(call) | MSG_DONTWAIT | if done > 0 && events == POLLOUT { libc::MSG_NOSIGNAL } else { 0 };
    let number = if events == POLLIN { libc::SYS_recvmsg } else { libc::SYS_sendmsg };
    kernel::call(cx, number, [call.args[0], &raw mut message as usize, flags as usize, 0, 0, 0])
}

/// Writes what a pipe will take now, after the first `done` bytes.
fn try_pipe(cx: &mut Cx, call: &Call, is_shared: bool, done: usize) -> isize {
    let (fd, mut parts) = (call.int(0), parts(call, done));
    let write = |cx: &mut Cx, parts: &Parts, flags: c_int| {
        kernel::call(
            cx,
            libc::SYS_pwritev2,
            [fd as usize, parts.as_ptr() as usize, parts.len(), usize::MAX, 0, flags as usize],
        )
    };
    // FIFOs lack this, and so do pipes before Linux 6.4.
    let result = write(cx, &parts, libc::RWF_NOWAIT);
    if result != failure(libc::EOPNOTSUPP) {
        return result;
    }
    if !is_shared {
        return without_blocking(cx, fd, |cx| write(cx, &parts, 0));
    }
    if !probe::is_ready(fd, POLLOUT) {
        return failure(EAGAIN);
    }
    let mut room = libc::PIPE_BUF;
    for part in &mut parts {
        part.iov_len = part.iov_len.min(room);
        room -= part.iov_len;
    }
    write(cx, &parts, 0)
}

/// For a description that no other process uses, as the flag would show there too.
pub fn without_blocking(cx: &mut Cx, fd: c_int, action: impl FnOnce(&mut Cx) -> isize) -> isize {
    let flags = probe::status_flags(fd).unwrap_or(0);
    set_status_flags(cx, fd, flags | libc::O_NONBLOCK);
    let result = action(cx);
    set_status_flags(cx, fd, flags);
    result
}

pub fn set_status_flags(cx: &mut Cx, fd: c_int, flags: c_int) {
    kernel::call(cx, libc::SYS_fcntl, [fd as usize, libc::F_SETFL as usize, flags as usize, 0, 0, 0]);
}

/// Repeats `attempt`, which is told how many bytes are done, until the call is complete.
/// With `whole` that takes all of its bytes, and otherwise any.
fn in_pieces(
    cx: &mut Cx,
    call: &Call,
    events: c_short,
    whole: bool,
    attempt: impl Fn(&mut Cx, usize) -> isize,
) -> isize {
    let fd = call.int(0);
    let (mut done, mut options) = (0, None);
    let error = loop {
        let result = attempt(cx, done);
        if result >= 0 {
            super::moved_data(cx, fd);
        }
        match check(result) {
            Ok(moved) if moved == 0 || !whole || parts(call, done + moved).is_empty() => {
                return (done + moved) as isize;
            }
            Ok(moved) => done += moved,
            Err(EAGAIN) if may_block(call) => {
                let mut options = *options.get_or_insert_with(|| sockets::wait_options(cx, fd, events));
                options.restarts &= done == 0;
                match wait_to_move(cx, call, events, options) {
                    Ok(None) => {}
                    Ok(Some(result)) => return result,
                    Err(error) => break error,
                }
            }
            Err(error) => break error,
        }
    };
    if error == EAGAIN && done == 0 && options.is_none() {
        let scope = table::scope_of(cx, fd);
        super::found_nothing(cx, call, scope);
    }
    signal::deliver_arrivals(cx);
    if done > 0 { done as isize } else { failure(error) }
}

/// Waits for data or room. Gives a result if the call had to be completed on the way.
fn wait_to_move(cx: &mut Cx, call: &Call, events: c_short, options: WaitOptions) -> Result<Option<isize>, c_int> {
    let fd = call.int(0);
    let Some(description) = cx.descriptors.known(fd) else { return Err(libc::EBADF) };
    let is_stream = !matches!(&description.kind, Kind::Socket(socket) if !socket.is_stream);
    if events == POLLOUT && description.standard && wait_for_slow_reader(cx, fd) {
        return Ok(None);
    }
    // `poll` does not know which receiver a datagram is meant for, and so whether that has room.
    if events == POLLOUT && !is_stream && probe::is_ready(fd, POLLOUT) {
        let call = *call;
        let attempt =
            move |cx: &mut Cx| Some(try_socket(cx, &call, POLLOUT, 0)).filter(|&result| result != failure(EAGAIN));
        let condition =
            Condition { purpose: "for room for a datagram", wake_source: WakeSource::None, attempt: Box::new(attempt) };
        let result = waiting::for_condition(cx, &call, condition, options);
        waiting::changed(cx, Change::Anything);
        return Ok(Some(result));
    }
    waiting::for_descriptor(cx, call, fd, events, options).map(|()| None)
}

/// Waits for real until a standard stream has room, so that a slow reader does not change the schedule.
/// Gives up if it seems that the reader, in turn, is waiting for another of our threads.
fn wait_for_slow_reader(cx: &mut Cx, fd: c_int) -> bool {
    while !probe::becomes_ready(fd, POLLOUT, STUCK) {
        let has_input = |cx: &mut Cx, fd| is_pipe_or_socket(cx, fd) && probe::queued(fd, libc::FIONREAD) > 0;
        let is_socket = cx.descriptors.known(fd).is_some_and(|it| matches!(it.kind, Kind::Socket(_)));
        if has_input(cx, 0) || (is_socket && has_input(cx, fd)) || !waiting::is_empty(cx) || signal::has_arrivals() {
            return false;
        }
    }
    true
}

fn is_pipe_or_socket(cx: &mut Cx, fd: c_int) -> bool {
    table::find(cx, fd).is_some_and(|id| matches!(cx.descriptors[id].kind, Kind::Pipe | Kind::Socket(_)))
}

pub fn write(cx: &mut Cx, call: &Call) -> isize {
    let fd = call.int(0);
    if snapshot::captures(fd) {
        return to_kernel(cx, call);
    }
    let Some(id) = table::find(cx, fd) else { return to_kernel(cx, call) };
    order::publish_to(cx, fd);
    if cx.descriptors[id].scope(cx) != WaitScope::Inside || matches!(cx.descriptors[id].kind, Kind::File) {
        sockets::note_external_write(cx);
    }
    let description = &cx.descriptors[id];
    let is_shared = description.is_shared;
    match &description.kind {
        Kind::File => to_kernel(cx, call),
        // A lone thread has nobody to give way to.
        _ if description.standard && cx.model.threads.alive() == 1 => to_kernel_unscheduled(cx, call),
        Kind::Socket(socket) => {
            let is_tcp = socket.is_tcp;
            sockets::before_send(cx, call);
            in_pieces(cx, call, POLLOUT, true, |cx, done| {
                let result = try_socket(cx, call, POLLOUT, done);
                // How much TCP's buffers take depends on the real clock.
                if is_tcp && result == failure(EAGAIN) {
                    outside::note_input();
                }
                result
            })
        }
        _ if flags_index(call).is_some() => to_kernel(cx, call),
        Kind::Pipe => in_pieces(cx, call, POLLOUT, true, |cx, done| try_pipe(cx, call, is_shared, done)),
        Kind::Counter => when_ready(cx, call, POLLOUT),
        Kind::Timer(_) | Kind::Signals(_) => failure(libc::EINVAL),
        Kind::Epoll(_) | Kind::Other => to_kernel_unscheduled(cx, call),
    }
}

pub fn read(cx: &mut Cx, call: &Call) -> isize {
    let fd = call.int(0);
    let Some(id) = table::find(cx, fd) else { return to_kernel(cx, call) };
    let result = match &cx.descriptors[id].kind {
        Kind::Socket(socket) => {
            let wants_all = flags(call) & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL;
            let result = in_pieces(cx, call, POLLIN, wants_all && socket.is_stream, |cx, done| {
                try_socket(cx, call, POLLIN, done)
            });
            sockets::after_receive(cx, call, result);
            if result > 0 && flags(call) & (libc::MSG_PEEK | libc::MSG_OOB | libc::MSG_ERRQUEUE) == 0 {
                top_up(cx, call, result as usize) as isize
            } else {
                result
            }
        }
        Kind::File | Kind::Epoll(_) => to_kernel(cx, call),
        _ if flags_index(call).is_some() => to_kernel(cx, call),
        Kind::Timer(_) => read_emulated(cx, call, size_of::<u64>(), timer::read),
        Kind::Signals(_) => read_emulated(cx, call, size_of::<libc::signalfd_siginfo>(), signals::read),
        Kind::Pipe | Kind::Counter | Kind::Other => when_ready(cx, call, POLLIN),
    };
    order::observe_from(cx, fd);
    result
}

/// TCP's window goes by the real clock, so a read takes all that has been sent, and not just what was let through.
fn top_up(cx: &mut Cx, call: &Call, mut done: usize) -> usize {
    while !parts(call, done).is_empty() && loopback::has_arrivals(cx, call.int(0)) {
        let Ok(more @ 1..) = check(try_socket(cx, call, POLLIN, done)) else { break };
        super::moved_data(cx, call.int(0));
        done += more;
    }
    done
}

/// Reads records of `size` bytes from a descriptor of our own making; `fill` says how many bytes it had.
fn read_emulated(cx: &mut Cx, call: &Call, size: usize, fill: fn(&mut Cx, Id, &mut [u8]) -> usize) -> isize {
    let Some(&buffer) = parts(call, 0).first().filter(|part| part.iov_len >= size) else {
        return failure(libc::EINVAL);
    };
    in_pieces(cx, call, POLLIN, false, |cx, _| {
        // SAFETY: the program has passed it to the system call.
        let mut start = unsafe { User::at(buffer.iov_base as usize) };
        let bytes = start.bytes_mut(buffer.iov_len);
        match cx.descriptors.known(call.int(0)).map(|description| description.id).map(|id| fill(cx, id, bytes)) {
            None => failure(libc::EBADF),
            Some(0) => failure(EAGAIN),
            Some(length) => length as isize,
        }
    })
}

/// For a call that cannot block once `poll` says so.
fn when_ready(cx: &mut Cx, call: &Call, events: c_short) -> isize {
    let fd = call.int(0);
    let returns_anyway = |cx: &Cx| {
        let length: usize = parts(call, 0).iter().map(|part| part.iov_len).sum();
        let wrong_way = probe::status_flags(fd).is_none_or(|flags| flags & libc::O_ACCMODE == libc::O_WRONLY);
        wrong_way
            || match cx.descriptors.known(fd).map(|description| &description.kind) {
                Some(Kind::Counter) => length < size_of::<u64>(),
                Some(Kind::Other) => length == 0 || probe::reads_without_input(fd),
                _ => length == 0,
            }
    };
    in_pieces(cx, call, events, false, |cx, _| {
        if probe::is_ready(fd, events) || returns_anyway(cx) {
            let is_device = cx.descriptors.known(fd).is_some_and(|it| matches!(it.kind, Kind::Other));
            kernel::call_with(cx, call.number, call.args, if is_device { Ticks::HeldBack } else { Ticks::Harmless })
        } else {
            failure(EAGAIN)
        }
    })
}

/// `sendmmsg` and `recvmmsg`, a message at a time.
pub fn each_message(cx: &mut Cx, call: &Call, number: libc::c_long, one: fn(&mut Cx, &Call) -> isize) -> isize {
    let mut flags = call.int(3);
    let count = (call.args[2] as u32).min(libc::UIO_MAXIOV as u32) as isize;
    for index in 0..count {
        let entry = call.pointer::<libc::mmsghdr>(1).field::<msghdr>(index as usize * size_of::<libc::mmsghdr>());
        let args = [call.args[0], entry.address(), (flags & !libc::MSG_WAITFORONE) as usize, 0, 0, 0];
        let result = one(cx, &Call { number, args, ..*call });
        if result < 0 {
            return if index == 0 { result } else { index };
        }
        entry.field(size_of::<msghdr>()).write(result as u32);
        if flags & libc::MSG_WAITFORONE != 0 {
            flags |= MSG_DONTWAIT;
        }
    }
    count
}

/// `sendfile`, `splice` and `tee`, which have the count of bytes at `count_index` and may move fewer.
pub fn relay(cx: &mut Cx, call: &Call, [source, sink]: [c_int; 2], count_index: usize, nonblocking: bool) -> isize {
    let is_standard = table::find(cx, sink).is_some_and(|id| cx.descriptors[id].standard);
    let mut can_block = |fd| !snapshot::captures(fd) && is_pipe_or_socket(cx, fd);

    let ends = [(source, POLLIN, can_block(source)), (sink, POLLOUT, can_block(sink) && !is_standard)];
    let to_socket = ends[1].2 && cx.descriptors.known(sink).is_some_and(|it| matches!(it.kind, Kind::Socket(_)));
    let (mut args, mut done) = (call.args, 0);
    order::publish(cx);
    loop {
        while let Some(&(fd, events, _)) = ends.iter().find(|&&(fd, events, can)| can && !probe::is_ready(fd, events)) {
            let waited = if nonblocking || !probe::is_blocking(fd) {
                Err(EAGAIN)
            } else {
                let options = sockets::wait_options(cx, fd, events);
                waiting::for_descriptor(cx, call, fd, events, options)
            };
            if let Err(error) = waited {
                return if done > 0 { done as isize } else { failure(error) };
            }
        }
        // A socket that has room takes this much at once.
        args[count_index] = (call.args[count_index] - done).min(if to_socket { libc::PIPE_BUF } else { usize::MAX });
        let result = to_kernel_with(cx, &Call { args, ..*call }, Ticks::HeldBack);
        order::observe(cx);
        ends.iter().filter(|end| end.2).for_each(|end| super::moved_data(cx, end.0));
        if result <= 0 {
            return if done > 0 { done as isize } else { result };
        }
        done += result as usize;
        if !to_socket || ends[0].2 || done == call.args[count_index] {
            return done as isize;
        }
    }
}
