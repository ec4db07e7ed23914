//! TCP between two ends in this process. The kernel holds bytes back for a while, to gather or to pace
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

fn push(sender: c_int, receiver: c_int) {
    let on = (1 as c_int).to_ne_bytes();
    let mut before = 0;
    loop {
        let pending = probe::queued(sender, UNACKNOWLEDGED);
        if pending == 0 || pending == core::mem::replace(&mut before, pending) {
            break;
        }
        set_option(receiver, libc::TCP_QUICKACK, &on);
        if probe::queued(sender, UNSENT) > 0 {
            // Setting this sends what has been held back.
            let [chosen] = probe::option(sender, IPPROTO_TCP, TCP_NODELAY);
            set_option(sender, TCP_NODELAY, &on);
            set_option(sender, TCP_NODELAY, &chosen.to_ne_bytes());
        }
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
