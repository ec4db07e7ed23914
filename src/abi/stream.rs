//! Streams. Their locks stay glibc's, as its own functions take them too; a wait for one is a trapped futex call.

use core::ffi::c_int;

use unthread_engine::model::OpKind;

use crate::runtime::syscall::{self, Call, Origin};
use crate::runtime::{call_out, kernel, memory, model, op, step, task};
use crate::sys::glibc;
use crate::worker;

fn try_lock(stream: usize) -> c_int {
    step::point(op(OpKind::Shared, stream as u64));
    let result = call_out(real!(ftrylockfile), [stream]) as c_int;
    if result == 0 {
        memory::acquire(stream as u64)
    } else {
        model().mark_no_progress()
    }
    result
}

/// Test frameworks flush every line, and a trapped `write` costs as much as a short run. This makes it without the trap.
fn write_captured_output(address: usize) {
    let found = glibc::streams().find(|stream| core::ptr::from_ref(*stream) as usize == address);
    let Some(stream) = found.filter(|stream| stream.fd == libc::STDOUT_FILENO) else { return };
    if task::running().cancel_requested || call_out(real!(ftrylockfile), [address]) as c_int != 0 {
        return;
    }
    stream.drain(|bytes| {
        let write = Call::new(libc::SYS_write, [libc::STDOUT_FILENO as usize, bytes.as_ptr() as usize, bytes.len()]);
        syscall::dispatch(&Call { origin: Origin::Trapped(0), ..write }) == bytes.len() as isize
    });
    call_out(real!(funlockfile), [address]);
}

export! {
    fn fflush(stream: usize) -> c_int {
        if worker::is_in_process() {
            write_captured_output(stream);
        }
        call_out(real!(fflush), [stream]) as c_int
    }

    fn ftrylockfile(stream: usize) -> c_int {
        try_lock(stream)
    }

    fn flockfile(stream: usize) {
        if !kernel::is_trapping() {
            while try_lock(stream) != 0 {}
            return;
        }
        step::point(op(OpKind::Shared, stream as u64));
        call_out(real!(flockfile), [stream]);
        memory::acquire(stream as u64);
    }

    fn funlockfile(stream: usize) {
        step::point(op(OpKind::Shared, stream as u64));
        memory::release(stream as u64);
        call_out(real!(funlockfile), [stream]);
    }
}
