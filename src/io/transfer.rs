//! Reading and writing. A call that would block is made as a series of calls that do not.

use alloc::boxed::Box;
use core::ffi::{c_int, c_short};

use libc::{EAGAIN, MSG_DONTWAIT, MSG_PEEK, POLLIN, POLLOUT, iovec, msghdr};
use smallvec::SmallVec;

use super::kernel::{self, Ticks, to_kernel, to_kernel_unscheduled, to_kernel_with};
use super::table::{self, Kind, WaitScope};
use super::waiting::{self, Change, Condition, WaitOptions, WakeSource};
use super::{closing, emulated, loopback, order, outside, probe, procfs, signals, sockets, timer};
use crate::cx::Cx;
use crate::sys::call::Call;
use crate::sys::syscall::{check, failure};
use crate::sys::user;
use crate::{processes, signal, snapshot};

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

/// How many bytes the buffers of a call hold.
pub fn length(call: &Call) -> usize {
    parts(call, 0).iter().fold(0, |sum, part| sum.saturating_add(part.iov_len))
}

/// Where a socket call has its flags.
fn flags_index(call: &Call) -> Option<usize> {
    match call.number {
        libc::SYS_recvmsg | libc::SYS_sendmsg => Some(2),
        libc::SYS_recvfrom | libc::SYS_sendto => Some(3),
        _ => None,
    }
}

pub fn flags(call: &Call) -> c_int {
    match (call.number, flags_index(call)) {
        (libc::SYS_preadv2 | libc::SYS_pwritev2, _) if call.int(5) & libc::RWF_NOWAIT != 0 => MSG_DONTWAIT,
        (_, index) => index.map_or(0, |index| call.int(index)),
    }
}

fn may_block(call: &Call, events: c_short) -> bool {
    let never_wait = MSG_DONTWAIT | if events == POLLIN { libc::MSG_ERRQUEUE | libc::MSG_OOB } else { 0 };
    flags(call) & never_wait == 0 && probe::is_blocking(call.int(0))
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

/// `preadv2` or `pwritev2`, at the descriptor's own offset.
fn at_current_offset(cx: &mut Cx, number: libc::c_long, fd: c_int, parts: &Parts, flags: c_int) -> isize {
    kernel::call(cx, number, [fd as usize, parts.as_ptr() as usize, parts.len(), usize::MAX, 0, flags as usize])
}

/// Writes what a pipe will take now, after the first `done` bytes.
fn try_pipe(cx: &mut Cx, call: &Call, is_shared: bool, done: usize) -> isize {
    let (fd, mut parts) = (call.int(0), parts(call, done));
    let write = |cx: &mut Cx, parts: &Parts, flags: c_int| at_current_offset(cx, libc::SYS_pwritev2, fd, parts, flags);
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

/// Writes what a terminal will take now, after the first `done` bytes.
fn try_terminal(cx: &mut Cx, call: &Call, done: usize) -> isize {
    let parts = parts(call, done);
    let args = [call.args[0], parts.as_ptr() as usize, parts.len(), 0, 0, 0];
    without_blocking(cx, call.int(0), |cx| kernel::call_with(cx, libc::SYS_writev, args, Ticks::HeldBack))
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
pub fn in_pieces(
    cx: &mut Cx,
    call: &Call,
    events: c_short,
    whole: bool,
    attempt: impl Fn(&mut Cx, &Call, usize) -> isize,
) -> isize {
    let (mut call, mut done, mut options) = (*call, 0, None);
    let error = loop {
        let result = attempt(cx, &call, done);
        if result >= 0 {
            super::moved_data(cx, call.int(0));
        }
        match check(result) {
            Ok(moved) if moved == 0 || !whole || parts(&call, done + moved).is_empty() => {
                return (done + moved) as isize;
            }
            Ok(moved) => done += moved,
            Err(EAGAIN) if may_block(&call, events) => {
                let mut options = *options.get_or_insert_with(|| wait_options(cx, call.int(0), events));
                options.restarts &= done == 0;
                match wait_to_move(cx, &call, events, options) {
                    Ok(None) => call = closing::resumed(cx, &call),
                    Ok(Some(result)) => return result,
                    Err(error) => break error,
                }
            }
            Err(error) => break error,
        }
    };
    if error == EAGAIN && done == 0 && options.is_none() {
        super::found_nothing_in(cx, &call, &[probe::watch(call.int(0), events)]);
    }
    signal::deliver_arrivals(cx);
    if done > 0 { done as isize } else { failure(error) }
}

fn wait_options(cx: &mut Cx, fd: c_int, events: c_short) -> WaitOptions {
    let is_terminal = cx.descriptors.known(fd).is_some_and(|it| matches!(it.kind, Kind::Terminal));
    match (is_terminal && events == POLLIN).then(|| probe::terminal_timeout(fd)).flatten() {
        // Such a read gives no bytes and no error when its time is up.
        Some(timeout) => WaitOptions { deadline: cx.model.now() + timeout, timeout: 0, ..WaitOptions::ENDLESS },
        None => sockets::wait_options(cx, fd, events),
    }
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

pub fn is_pipe_or_socket(cx: &mut Cx, fd: c_int) -> bool {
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
        Kind::File | Kind::MemoryDevice => to_kernel(cx, call),
        Kind::Proc(_) => procfs::write(cx, call),
        // A lone thread has nobody to give way to.
        _ if description.standard && cx.model.threads.alive() == 1 && !processes::is_contended() => {
            to_kernel_unscheduled(cx, call)
        }
        Kind::Socket(socket) => {
            let is_tcp = socket.is_tcp;
            sockets::before_send(cx, call);
            in_pieces(cx, call, POLLOUT, true, |cx, call, done| {
                let result = try_socket(cx, call, POLLOUT, done);
                // How much TCP's buffers take depends on the real clock.
                if is_tcp && result == failure(EAGAIN) {
                    outside::note_input();
                }
                result
            })
        }
        _ if flags_index(call).is_some() => to_kernel(cx, call),
        Kind::Pipe => in_pieces(cx, call, POLLOUT, true, |cx, call, done| try_pipe(cx, call, is_shared, done)),
        Kind::Counter => when_ready(cx, call, POLLOUT),
        Kind::Timer(_) | Kind::Signals(_) => failure(libc::EINVAL),
        // Other processes share a standard stream's flags, and its reader is outside.
        Kind::Terminal if description.standard => to_kernel_with(cx, call, Ticks::HeldBack),
        Kind::Terminal => in_pieces(cx, call, POLLOUT, true, try_terminal),
        Kind::Random | Kind::Epoll(_) | Kind::Other => to_kernel_unscheduled(cx, call),
    }
}

pub fn read(cx: &mut Cx, call: &Call) -> isize {
    let fd = call.int(0);
    let Some(id) = table::find(cx, fd) else { return to_kernel(cx, call) };
    let result = match &cx.descriptors[id].kind {
        Kind::Socket(socket) if socket.is_stream => receive_from_stream(cx, call, socket.is_tcp),
        Kind::Socket(_) => receive(cx, call, false),
        Kind::File | Kind::Epoll(_) => to_kernel(cx, call),
        _ if flags_index(call).is_some() => to_kernel(cx, call),
        Kind::MemoryDevice => to_kernel_with(cx, call, Ticks::HeldBack),
        Kind::Random => emulated::random(cx, call),
        Kind::Proc(_) => procfs::read(cx, call, None),
        Kind::Timer(_) => emulated::records(cx, call, size_of::<u64>(), timer::take_expiries),
        Kind::Signals(_) => emulated::records(cx, call, size_of::<libc::signalfd_siginfo>(), signals::take),
        Kind::Pipe | Kind::Counter | Kind::Terminal | Kind::Other => when_ready(cx, call, POLLIN),
    };
    order::observe_from(cx, closing::resumed(cx, call).int(0));
    result
}

/// `pread` and its vector forms.
pub fn read_at(cx: &mut Cx, call: &Call) -> isize {
    match table::find(cx, call.int(0)).map(|id| &cx.descriptors[id].kind) {
        Some(Kind::MemoryDevice) => to_kernel_with(cx, call, Ticks::HeldBack),
        Some(Kind::Random) => emulated::random(cx, call),
        Some(Kind::Proc(_)) => procfs::read(cx, call, Some(call.args[3])),
        _ => super::on_file(cx, call),
    }
}

fn receive(cx: &mut Cx, call: &Call, whole: bool) -> isize {
    let result = in_pieces(cx, call, POLLIN, whole, |cx, call, done| try_socket(cx, call, POLLIN, done));
    sockets::after_receive(cx, call, result);
    if result > 0 && flags(call) & (MSG_PEEK | libc::MSG_OOB | libc::MSG_ERRQUEUE) == 0 {
        top_up(cx, &closing::resumed(cx, call), result as usize) as isize
    } else {
        result
    }
}

/// A receive from a stream may wait for more than one byte, by its flags or by `SO_RCVLOWAT`.
fn receive_from_stream(cx: &mut Cx, call: &Call, is_tcp: bool) -> isize {
    let fd = call.int(0);
    let wanted = match (flags(call) & libc::MSG_WAITALL != 0, flags(call) & MSG_PEEK != 0) {
        (true, false) => return receive(cx, call, true),
        // A Unix socket shows what it has.
        (_, true) if !is_tcp => 1,
        (true, true) => length(call),
        (false, _) if cx.descriptors.has_low_water_marks => {
            let [mark] = probe::option(fd, libc::SOL_SOCKET, libc::SO_RCVLOWAT);
            length(call).min(mark as usize)
        }
        (false, _) => 1,
    };
    let is_listening = || probe::option(fd, libc::SOL_SOCKET, libc::SO_ACCEPTCONN) == [1];
    if wanted > 1 && may_block(call, POLLIN) && !is_listening() {
        let queued = move || probe::queued(fd, libc::FIONREAD) as usize;
        let attempt = move |_: &mut Cx| (queued() >= wanted || probe::is_ready(fd, libc::POLLRDHUP)).then_some(0);
        let condition = Condition {
            purpose: "for more bytes from a socket",
            wake_source: WakeSource::Descriptor(fd),
            attempt: Box::new(attempt),
        };
        let options = sockets::wait_options(cx, fd, POLLIN);
        let waited = waiting::for_condition(cx, call, condition, options);
        if waited < 0 && queued() == 0 {
            return waited;
        }
    }
    receive(cx, call, false)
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

/// A `read` of a pipe between processes, in one system call. None for any other call, and where [`try_pipe`] falls back too.
fn try_reading_pipe(cx: &mut Cx, call: &Call) -> Option<isize> {
    let is_pipe = cx.descriptors.known(call.int(0)).is_some_and(|description| matches!(description.kind, Kind::Pipe));
    if !is_pipe || call.number != libc::SYS_read || !processes::is_member() {
        return None;
    }
    let result = at_current_offset(cx, libc::SYS_preadv2, call.int(0), &parts(call, 0), libc::RWF_NOWAIT);
    (result != failure(libc::EOPNOTSUPP)).then_some(result)
}

/// For a call that cannot block once `poll` says so.
fn when_ready(cx: &mut Cx, call: &Call, events: c_short) -> isize {
    in_pieces(cx, call, events, false, |cx, call, _| {
        if let Some(result) = try_reading_pipe(cx, call) {
            return result;
        }
        let has_room = events == POLLOUT && is_far_from_full(cx, call);
        let (fd, kind) = (call.int(0), cx.descriptors.known(call.int(0)).map(|description| &description.kind));
        let returns_anyway = || match kind {
            _ if !probe::is_open_for_reading(fd) => true,
            Some(Kind::Counter) => length(call) < size_of::<u64>(),
            Some(Kind::Terminal) => length(call) == 0 || probe::terminal_timeout(fd) == Some(0),
            _ => length(call) == 0,
        };
        if !has_room && !probe::is_ready(fd, events) && !returns_anyway() {
            return failure(EAGAIN);
        }
        // Another process may take the input first, and a device may wait for more.
        let may_wait = cx.descriptors.known(fd).is_some_and(|description| description.scope(cx) > WaitScope::Run);
        let ticks = if may_wait { Ticks::HeldBackWithLimit } else { Ticks::Harmless };
        kernel::call_with(cx, call.number, call.args, ticks)
    })
}

/// Whether only small numbers have been added to an eventfd, this call's included. That saves asking the kernel for room.
fn is_far_from_full(cx: &mut Cx, call: &Call) -> bool {
    let is_number = call.number == libc::SYS_write && user::is_readable(call.args[1], size_of::<u64>());
    let is_small = is_number && call.pointer::<u64>(1).read() <= u16::MAX.into();
    cx.descriptors.known_mut(call.int(0)).is_some_and(|counter| {
        counter.had_large_write |= !is_small;
        !counter.had_large_write && !counter.is_shared
    })
}
