//! Transfers that move fewer bytes than they could: on a stream, or to a disk that is full.

use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL, PIPE_BUF, POLLIN, iovec, msghdr};
use unthread_engine::model::ChoiceKind::{self, Resource, ShortIo};

use super::epoll;
use crate::cx::Cx;
use crate::io::table::{self, Id, Kind};
use crate::io::{Handler, closing, probe, sockets, transfer, waiting};
use crate::sched::{faults, upcalls};
use crate::sys::call::Call;
use crate::sys::syscall::failure;
use crate::sys::syscalls::{Access, Arg};

/// With any other flag, a call on a socket moves no ordinary bytes of the stream.
const PLAIN_FLAGS: c_int = MSG_DONTWAIT | MSG_WAITALL | libc::MSG_NOSIGNAL | libc::MSG_MORE | libc::MSG_CMSG_CLOEXEC;

/// Carries out a transfer that has a fault. None leaves the call to the caller.
pub fn carry_out(cx: &mut Cx, call: &Call, handler: Handler) -> Option<isize> {
    let (row, fd) = (call.describe(), call.int(0));
    let reads = match row.args[1] {
        _ if !faults::is_on(ShortIo) && !faults::is_on(Resource) => return None,
        Arg::Bytes(access) | Arg::Vectors(access) | Arg::Message(access) => access == Access::Write,
        _ if matches!(call.number, libc::SYS_sendfile | libc::SYS_fsync | libc::SYS_fdatasync) => false,
        _ => return None,
    };
    // A schedule has to replay whether the program's output goes to a file, a pipe or a terminal.
    let id = Some(fd).filter(|&fd| reads || fd > libc::STDERR_FILENO).and_then(|fd| table::find(cx, fd))?;
    let description = Some(&cx.descriptors[id]).filter(|description| reads || !description.standard)?;
    let is_pipe = match &description.kind {
        Kind::File if !reads => return write_to_file(cx, call, handler),
        Kind::Pipe => true,
        Kind::Socket(socket) if socket.is_stream => false,
        _ => return None,
    };
    let status = Some(fd).filter(|_| faults::is_on(ShortIo)).and_then(probe::status_flags)?;
    let has_offset = matches!(call.number, libc::SYS_preadv2 | libc::SYS_pwritev2) && call.args[3] != usize::MAX;
    let flags = transfer::flags(call);
    // `O_DIRECT` makes a pipe carry packets, and with `O_ASYNC` the rest of the bytes would need a signal.
    if !row.can_block() || has_offset || flags & !PLAIN_FLAGS != 0 || status & (libc::O_DIRECT | libc::O_ASYNC) != 0 {
        return None;
    }
    let stream = Stream { id, is_pipe, blocks: status & libc::O_NONBLOCK == 0 && flags & MSG_DONTWAIT == 0 };
    if reads { read(cx, call, handler, stream) } else { write(cx, call, handler, stream) }
}

#[derive(Clone, Copy)]
struct Stream {
    id: Id,
    is_pipe: bool,
    blocks: bool,
}

/// Once the program has asked how many bytes are there, it may count on getting them all.
pub fn note_inspection(cx: &mut Cx, call: &Call) {
    let counts = call.number == libc::SYS_ioctl && call.args[1] as u32 == libc::FIONREAD as u32;
    if (counts || transfer::flags(call) & MSG_PEEK != 0)
        && let Some(description) = table::find(cx, call.int(0)).and_then(|id| cx.descriptors.get_mut(id))
    {
        description.is_inspected = true;
    }
}

fn read(cx: &mut Cx, call: &Call, handler: Handler, stream: Stream) -> Option<isize> {
    let (fd, room, description) = (call.int(0), transfer::length(call), &cx.descriptors[stream.id]);
    // Up to `PIPE_BUF` bytes enter a pipe at once. But nothing says in which pieces the standard input is written.
    let least = if stream.is_pipe && !description.standard { PIPE_BUF } else { 1 };
    let is_listening = || probe::option(fd, libc::SOL_SOCKET, libc::SO_ACCEPTCONN) == [1];
    let has_mark = || probe::option(fd, libc::SOL_SOCKET, libc::SO_RCVLOWAT) > [1];
    let is_exempt = if stream.is_pipe { !probe::is_open_for_reading(fd) } else { is_listening() || has_mark() };
    if room <= least || description.is_inspected || is_exempt {
        return None;
    }
    let has_known_writer = stream.is_pipe && description.peer.is_some() && !description.is_shared;
    let (mut call, waits_for_all) = (*call, stream.blocks && transfer::flags(call) & MSG_WAITALL != 0);
    // How much there is to split is known only after the wait.
    while stream.blocks && !probe::is_ready(call.int(0), POLLIN) {
        let options = sockets::wait_options(cx, call.int(0), POLLIN);
        if let Err(error) = waiting::for_descriptor(cx, &call, call.int(0), POLLIN, options) {
            return Some(failure(error));
        }
        call = closing::resumed(cx, &call);
    }
    let whole = room.min(probe::queued(call.int(0), libc::FIONREAD) as usize);
    // A cut among small writes could fall within one of them.
    let has_only_small_writes = has_known_writer && cx.descriptors.get(stream.id).is_some_and(|it| !it.had_large_write);
    let least = if has_only_small_writes { whole } else { least };
    Some(split(cx, &call, handler, stream.id, [least, whole], waits_for_all).unwrap_or_else(|| handler(cx, &call)))
}

fn write(cx: &mut Cx, call: &Call, handler: Handler, stream: Stream) -> Option<isize> {
    let least = if stream.is_pipe { PIPE_BUF } else { 1 };
    // sendfile(2) lets any call be short.
    let is_sendfile = call.number == libc::SYS_sendfile;
    let whole = if is_sendfile { call.args[3] } else { transfer::length(call) };
    if let Some(reader) = cx.descriptors[stream.id].peer.and_then(|peer| cx.descriptors.get_mut(peer)) {
        reader.had_large_write |= whole > PIPE_BUF;
    }
    split(cx, call, handler, stream.id, [least, whole], stream.blocks && !is_sendfile)
}

/// Asks whether a call that could move `whole` bytes moves fewer, down to `least`, and if so carries it out.
fn split(
    cx: &mut Cx,
    call: &Call,
    handler: Handler,
    stream: Id,
    [least, whole]: [usize; 2],
    needs_handler: bool,
) -> Option<isize> {
    let edges = epoll::edge_triggered(cx, stream).filter(|_| whole > least)?;
    let mut lengths = Vec::from([least, least.max(whole / 2), whole - 1]);
    lengths.dedup();
    let variant = if needs_handler {
        (upcalls::get().ask_with_handler)(cx, ShortIo, lengths.len() as u32, false)?.0
    } else {
        faults::ask(cx, ShortIo, lengths.len() as u32)?
    };
    let result = shortened(cx, call, handler, ShortIo, lengths[variant as usize], whole);
    epoll::give_edges(cx, &edges);
    Some(result)
}

fn write_to_file(cx: &mut Cx, call: &Call, handler: Handler) -> Option<isize> {
    let is_writable = |flags: c_int| flags & libc::O_ACCMODE != libc::O_RDONLY;
    let flags = Some(call.int(0)).filter(|_| faults::is_on(Resource)).and_then(probe::status_flags)?;
    let (whole, has_buffers) = (transfer::length(call), !matches!(call.describe().args[1], Arg::Int | Arg::Fd));
    if !is_writable(flags) || has_buffers && whole == 0 {
        return None;
    }
    // A disk that fills takes a part of the bytes. Direct writes must stay aligned.
    let can_be_short = whole > 1 && flags & libc::O_DIRECT == 0;
    if faults::ask(cx, Resource, 1 + u32::from(can_be_short))? == 1 {
        return Some(shortened(cx, call, handler, Resource, whole / 2, whole));
    }
    faults::record(cx, Resource, &faults::function_name(call), "fails with ENOSPC");
    Some(failure(libc::ENOSPC))
}

/// Carries out a call with only the first `length` of its `whole` bytes.
fn shortened(cx: &mut Cx, call: &Call, handler: Handler, kind: ChoiceKind, length: usize, whole: usize) -> isize {
    let mut left = length;
    let cut = |part: &iovec| {
        let iov_len = part.iov_len.min(left);
        left -= iov_len;
        (iov_len > 0).then_some(iovec { iov_len, ..*part })
    };
    let mut parts: Vec<iovec> = transfer::parts(call, 0).iter().map_while(cut).collect();
    let result = match call.describe().args[1] {
        Arg::Bytes(_) => handler(cx, &call.with(2, length)),
        Arg::Vectors(_) => handler(cx, &call.with(1, parts.as_ptr() as usize).with(2, parts.len())),
        Arg::Message(access) => {
            let original = call.pointer::<msghdr>(1).read();
            let mut message = original;
            (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), parts.len());
            let result = handler(cx, &call.with(1, &raw mut message as usize));
            (message.msg_iov, message.msg_iovlen) = (original.msg_iov, original.msg_iovlen);
            if access == Access::Write {
                call.pointer(1).write(message);
            }
            result
        }
        _ => handler(cx, &call.with(3, length)),
    };
    if result == length as isize {
        let cause = if kind == Resource { ", as on a disk that fills" } else { "" };
        faults::record(
            cx,
            kind,
            &faults::function_name(call),
            format_args!("returns {length} of {whole} bytes{cause}"),
        );
    }
    result
}
