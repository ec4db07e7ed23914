//! The calls that move several messages, or bytes from one descriptor to another.

use core::ffi::c_int;

use libc::{EAGAIN, POLLIN, POLLOUT, mmsghdr, msghdr};
use unthread_engine::model::NEVER;

use super::kernel::{Ticks, to_kernel_with};
use super::table::{self, Kind};
use super::transfer::{self, is_pipe_or_socket};
use super::{closing, order, probe, sockets, waiting};
use crate::cx::Cx;
use crate::sched::time;
use crate::snapshot;
use crate::sys::call::Call;
use crate::sys::syscall::{failure, timespec};
use crate::sys::user::{self, User};

/// `sendmmsg` and `recvmmsg`, a message at a time. As on Linux, the timeout is looked at only after each message.
pub fn each_message(cx: &mut Cx, call: &Call) -> isize {
    let receives = call.number == libc::SYS_recvmmsg;
    let timeout = if receives { call.pointer(4) } else { User::NULL };
    let Some(deadline) = timeout.read_if_given().map_or(Some(NEVER), |it| time::after(cx, it)) else {
        return failure(libc::EINVAL);
    };
    let (number, mut flags) = (if receives { libc::SYS_recvmsg } else { libc::SYS_sendmsg }, call.int(3));
    let count = (call.args[2] as u32).min(libc::UIO_MAXIOV as u32) as isize;
    for index in 0..count {
        let entry = call.pointer::<mmsghdr>(1).field::<msghdr>(index as usize * size_of::<mmsghdr>());
        let args =
            [closing::resumed(cx, call).args[0], entry.address(), (flags & !libc::MSG_WAITFORONE) as usize, 0, 0, 0];
        let one = Call { number, args, ..*call };
        let result = match user::is_writable(entry.address(), size_of::<mmsghdr>()) {
            false => failure(libc::EFAULT),
            true if receives => transfer::read(cx, &one),
            true => transfer::write(cx, &one),
        };
        if result < 0 {
            return if index == 0 { result } else { index };
        }
        entry.field(size_of::<msghdr>()).write(result as u32);
        if deadline != NEVER {
            timeout.write(timespec(deadline.saturating_sub(cx.model.now())));
        }
        if deadline <= cx.model.now() {
            return index + 1;
        }
        if flags & libc::MSG_WAITFORONE != 0 {
            flags |= libc::MSG_DONTWAIT;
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
    let is_device = |fd| matches!(cx.descriptors.known(fd).map(|it| &it.kind), Some(Kind::Terminal | Kind::Other));
    let may_wait = is_device(source) || (is_device(sink) && !is_standard);
    let ticks = if may_wait { Ticks::HeldBackWithLimit } else { Ticks::HeldBack };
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
        let result = to_kernel_with(cx, &Call { args, ..*call }, ticks);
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

/// `vmsplice`. Copying the bytes is one of the ways in which the kernel may move them.
pub fn splice_memory(cx: &mut Cx, call: &Call) -> isize {
    let [fd, vectors, count, flags, ..] = call.args;
    let is_pipe = probe::status(call.int(0)).is_some_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFIFO);
    if !is_pipe || flags as u32 & libc::SPLICE_F_NONBLOCK != 0 {
        order::publish(cx);
        let result = to_kernel_with(cx, call, Ticks::Harmless);
        order::observe(cx);
        super::moved_data(cx, call.int(0));
        return result;
    }
    let args = [fd, vectors, count, 0, 0, 0];
    if probe::is_open_for_writing(call.int(0)) {
        transfer::write(cx, &Call { number: libc::SYS_writev, args, ..*call })
    } else {
        transfer::read(cx, &Call { number: libc::SYS_readv, args, ..*call })
    }
}
