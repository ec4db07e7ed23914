//! TCP between two ends in the run. The kernel holds bytes back for a while, to gather or to pace
//! them; here they are made to arrive within the step that sent them, as those of a pipe do.

use core::ffi::{c_int, c_short};

use libc::{IPPROTO_TCP, POLLIN, POLLOUT, TCP_NODELAY};

use super::probe;
use super::table::{Description, Id, Kind};
use crate::cx::Cx;
use crate::isolation;
use crate::sys::syscall;

/// More than any of TCP's timers takes on loopback.
pub const LONGEST_DELAY: u64 = 500_000_000;
/// Counts the bytes that are not yet acknowledged.
const UNACKNOWLEDGED: libc::Ioctl = libc::TIOCOUTQ;
const UNSENT: libc::Ioctl = 0x894b;
const ON: [u8; 4] = (1 as c_int).to_ne_bytes();

fn set_option(fd: c_int, name: c_int, value: &[u8]) {
    // SAFETY: the kernel reads within the slice.
    unsafe { raw_syscall!(libc::SYS_setsockopt, fd, IPPROTO_TCP, name, value.as_ptr(), value.len()) };
}

/// The socket is nearly always ready at once, which takes no look at the real clock.
fn await_readiness(fd: c_int, events: c_short) {
    if !probe::is_ready(fd, events) {
        probe::becomes_ready(fd, events, LONGEST_DELAY);
    }
}

/// Other ways of avoiding congestion go by the real clock.
pub fn disable_pacing(fd: c_int) {
    set_option(fd, libc::TCP_CONGESTION, b"reno");
}

/// Lets the handshake with a port on this machine come to its end.
pub fn finish_connecting(fd: c_int, is_inside: bool) {
    if is_inside {
        await_readiness(fd, POLLOUT);
        disable_pacing(fd);
    }
}

fn is_inside_tcp(description: &Description) -> bool {
    matches!(&description.kind, Kind::Socket(socket) if socket.is_tcp)
        && description.peer.is_some()
        && !description.is_shared
}

/// An isolated search makes thousands of connections a second. If they lingered, it would run out of ports.
pub fn before_close(cx: &Cx, fd: c_int) {
    let is_last_end = |this: &Description| {
        is_inside_tcp(this) && this.descriptors.len() == 1 && this.peer.and_then(|it| cx.descriptors.get(it)).is_none()
    };
    if isolation::is_on() && cx.descriptors.known(fd).is_some_and(is_last_end) {
        syscall::reset_at_close(fd);
    }
}

/// Whether bytes have arrived at `fd` from an end in this process.
pub fn has_arrivals(cx: &mut Cx, fd: c_int) -> bool {
    cx.descriptors.known(fd).is_some_and(is_inside_tcp) && probe::queued(fd, libc::FIONREAD) > 0
}

/// After anything has happened to the end `id`: has each end see what the other has sent.
pub fn deliver(cx: &mut Cx, id: Id) {
    if let Some(fd) = cx.descriptors.get(id).filter(|it| is_related_tcp(it)).map(|it| it.descriptors[0]) {
        acknowledge(fd);
        return send_held_back(fd);
    }
    let Some(this) = cx.descriptors.get(id).filter(|description| is_inside_tcp(description)) else { return };
    let fd = this.descriptors[0];
    match this.peer.and_then(|it| cx.descriptors.get(it)).map(|peer| peer.descriptors[0]) {
        Some(other) => {
            push(fd, other);
            push(other, fd);
        }
        // The rest of the bytes, or their end, are on the way.
        None => await_readiness(fd, POLLIN),
    }
}

fn acknowledge(fd: c_int) {
    set_option(fd, libc::TCP_QUICKACK, &ON);
}

fn send_held_back(fd: c_int) {
    if probe::queued(fd, UNSENT) > 0 {
        let [chosen] = probe::option(fd, IPPROTO_TCP, TCP_NODELAY);
        set_option(fd, TCP_NODELAY, &ON);
        set_option(fd, TCP_NODELAY, &chosen.to_ne_bytes());
    }
}

/// Whether it is one end of a connection whose other end another process of the run may hold.
fn is_related_tcp(description: &Description) -> bool {
    let is_shared_pair = description.peer.is_some() && description.is_shared && !description.is_foreign;
    matches!(&description.kind, Kind::Socket(socket) if socket.is_tcp && (socket.related_peer.is_some() || is_shared_pair))
}

pub fn has_connections(cx: &Cx) -> bool {
    cx.descriptors.all().any(|description| is_related_tcp(description) || is_inside_tcp(description))
}

fn push(sender: c_int, receiver: c_int) {
    let mut before = 0;
    loop {
        let pending = probe::queued(sender, UNACKNOWLEDGED);
        if pending == 0 || pending == core::mem::replace(&mut before, pending) {
            break;
        }
        acknowledge(receiver);
        send_held_back(sender);
    }
    if before > 0 && probe::queued(sender, UNSENT) > 0 && probe::queued(receiver, libc::FIONREAD) == 0 {
        await_readiness(receiver, POLLIN);
    }
}

pub fn has_bytes_in_flight(cx: &mut Cx) -> bool {
    cx.descriptors
        .all()
        .any(|description| is_inside_tcp(description) && probe::queued(description.descriptors[0], UNACKNOWLEDGED) > 0)
}
