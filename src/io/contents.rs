//! What waits to be read in the kernel, for the search of states.

use alloc::ffi::CString;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ffi::{c_int, c_short};

use unthread_engine::model::Fingerprint;

use super::probe;
use super::table::Kind;
use crate::cx::Cx;
use crate::sys::syscall::{self, check};

/// Tells `part` a hash of each open pipe, socket, eventfd and timerfd that the run has made, with the data that it holds.
#[inline]
pub fn identify(cx: &Cx, mut part: impl FnMut(Fingerprint)) {
    for description in cx.descriptors.all().filter(|description| !description.is_foreign) {
        if let Some(hash) = description.descriptors.first().and_then(|&fd| hash_of(fd, &description.kind)) {
            description.descriptors.iter().for_each(|&fd| part(hash.and(fd as u64)));
        }
    }
}

#[cold]
fn hash_of(fd: c_int, kind: &Kind) -> Option<Fingerprint> {
    let data = match kind {
        Kind::Pipe => peek(fd, peek_pipe),
        Kind::Socket(socket) if socket.is_stream => peek(fd, peek_socket),
        Kind::Socket(_) => peek_messages(fd),
        Kind::Counter => count_of(fd).unwrap_or_default(),
        Kind::Timer(timer) => vec![timer.repeats().into()],
        _ => return None,
    };
    Some(Fingerprint::START.and_bytes(&data).and(events(fd) as u64))
}

/// These show the end of the input, an error, and a connection that waits to be accepted.
fn events(fd: c_int) -> c_short {
    let mut watched = [probe::watch(fd, libc::POLLIN | libc::POLLRDHUP)];
    while syscall::poll(&mut watched, 0) == Err(libc::EINTR) {}
    watched[0].revents
}

/// As many bytes as wait to be read. Those that `copy` cannot show are zero.
fn peek(fd: c_int, copy: fn(c_int, &mut [u8])) -> Vec<u8> {
    let mut data = vec![0; probe::queued(fd, libc::FIONREAD).max(0) as usize];
    if !data.is_empty() {
        copy(fd, &mut data);
    }
    data
}

fn peek_pipe(fd: c_int, data: &mut [u8]) {
    let mut scratch = [0 as c_int; 2];
    // SAFETY: the kernel writes two descriptors, which are closed again. `tee` takes nothing out of the pipe.
    unsafe {
        if check(raw_syscall!(libc::SYS_pipe2, scratch.as_mut_ptr(), libc::O_NONBLOCK)).is_ok() {
            raw_syscall!(libc::SYS_tee, fd, scratch[1], data.len(), libc::SPLICE_F_NONBLOCK);
            _ = syscall::read(scratch[0], data);
            scratch.into_iter().for_each(syscall::close);
        }
    }
}

fn peek_socket(fd: c_int, data: &mut [u8]) {
    peek_once(fd, data);
}

fn peek_once(fd: c_int, data: &mut [u8]) -> Option<usize> {
    const PEEK: c_int = libc::MSG_PEEK | libc::MSG_DONTWAIT;
    // A peek may take an error that the program has yet to see.
    (events(fd) & libc::POLLERR == 0).then_some(())?;
    // SAFETY: the kernel writes within `data`.
    check(unsafe { raw_syscall!(libc::SYS_recvfrom, fd, data.as_mut_ptr(), data.len(), PEEK, 0, 0) }).ok()
}

/// Each waiting message with its length. Empty ones show only in the memory that their sender has in use.
fn peek_messages(fd: c_int) -> Vec<u8> {
    /// An empty message looks like the end of the input, which never goes away.
    const MOST_EMPTY: usize = 64;
    let set_offset = |offset: c_int| {
        let (level, name) = (libc::SOL_SOCKET, libc::SO_PEEK_OFF);
        // SAFETY: the kernel reads one integer.
        unsafe { raw_syscall!(libc::SYS_setsockopt, fd, level, name, &raw const offset, size_of_val(&offset)) == 0 }
    };
    let [programs_offset] = probe::option(fd, libc::SOL_SOCKET, libc::SO_PEEK_OFF);
    let (mut data, mut part, mut empty) = (probe::queued(fd, libc::TIOCOUTQ).to_ne_bytes().to_vec(), [0; 1024], 0);
    // With an offset, each peek goes on where the one before has ended.
    let advances = set_offset(0);
    while let Some(length) = peek_once(fd, &mut part) {
        if length > 0 {
            data.extend(length.to_ne_bytes().iter().chain(&part[..length]));
        }
        empty += usize::from(length == 0);
        if !advances || empty == MOST_EMPTY {
            break;
        }
    }
    set_offset(programs_offset);
    data
}

fn count_of(eventfd: c_int) -> Option<Vec<u8>> {
    let text = syscall::read_file(&CString::new(format!("/proc/self/fdinfo/{eventfd}")).ok()?, 1 << 12).ok()?;
    text.split(|&byte| byte == b'\n').find(|line| line.starts_with(b"eventfd-count")).map(Vec::from)
}
