//! Reads whose bytes we make ourselves: of timers, signals, random devices and the threads' files in `/proc`.

use alloc::vec::Vec;

use libc::{EAGAIN, EBADF, EFAULT, EINVAL};

use super::probe;
use super::table::Id;
use super::transfer::{in_pieces, length, parts};
use crate::cx::Cx;
use crate::sched::virtual_inputs;
use crate::sys::call::Call;
use crate::sys::syscall::failure;
use crate::sys::user::{self, User};

/// Has `fill` write each buffer of a call, up to `limit` bytes in all. Gives the result of the call.
fn fill_buffers(call: &Call, limit: usize, mut fill: impl FnMut(usize, &mut [u8])) -> isize {
    let mut done = 0;
    for part in parts(call, 0) {
        let (address, length) = (part.iov_base as usize, part.iov_len.min(limit - done));
        if !user::is_writable(address, length) {
            return if done == 0 { failure(EFAULT) } else { done as isize };
        }
        // SAFETY: the program has passed it to the system call, and it can be written.
        fill(done, unsafe { User::at(address) }.bytes_mut(length));
        done += length;
    }
    done as isize
}

/// Completes a call with as many of `bytes` as its buffers take.
pub fn answer(call: &Call, bytes: &[u8]) -> isize {
    fill_buffers(call, bytes.len(), |done, buffer| buffer.copy_from_slice(&bytes[done..][..buffer.len()]))
}

/// Completes `getrandom`, or a read of a random device, with the run's fixed stream of bytes.
pub fn random(cx: &mut Cx, call: &Call) -> isize {
    /// The most that one call transfers on Linux.
    const LONGEST: usize = 0x7fff_f000;
    const FLAGS: u32 = libc::GRND_NONBLOCK | libc::GRND_RANDOM | libc::GRND_INSECURE;
    match call.number {
        libc::SYS_getrandom if call.args[2] as u32 & !FLAGS != 0 => failure(EINVAL),
        number if number != libc::SYS_getrandom && !probe::is_open_for_reading(call.int(0)) => failure(EBADF),
        _ => fill_buffers(call, LONGEST, |_, buffer| virtual_inputs::fill_random(cx, buffer)),
    }
}

/// Reads records of `size` bytes, and waits for the first. `take` is told for how many there is room.
pub fn records(cx: &mut Cx, call: &Call, size: usize, take: fn(&mut Cx, Id, usize) -> Vec<u8>) -> isize {
    let room = length(call) / size;
    if room == 0 {
        return failure(EINVAL);
    }
    in_pieces(cx, call, libc::POLLIN, false, |cx, call, _| {
        let Some(id) = cx.descriptors.known(call.int(0)).map(|it| it.id) else { return failure(EBADF) };
        let bytes = take(cx, id, room);
        if bytes.is_empty() { failure(EAGAIN) } else { answer(call, &bytes) }
    })
}
