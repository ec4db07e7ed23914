//! Streams. Their locks stay glibc's, as its own functions take them too; a wait for one is a trapped futex call.

use core::ffi::c_int;

use unthread_engine::model::OpKind;

use crate::cx::Cx;
use crate::runtime::syscall;
use crate::sched::{call_out, me, op, step};
use crate::sys::call::{Call, Origin};
use crate::sys::{dispatch, glibc};
use crate::{io, race, snapshot};

fn try_lock(cx: &mut Cx, stream: usize) -> c_int {
    step::point(cx, op(OpKind::Shared, stream as u64));
    let result = call_out(cx, real!(ftrylockfile), [stream]) as c_int;
    if result == 0 {
        race::acquire(cx, stream as u64)
    } else {
        cx.model.mark_no_progress()
    }
    result
}

/// Test frameworks flush every line, and a trapped `write` costs as much as a short run. This makes it without the trap.
fn write_captured_output(cx: &mut Cx, address: usize) {
    let found = glibc::streams().find(|stream| stream.address() == address);
    let Some(stream) = found.filter(|stream| stream.fd() == libc::STDOUT_FILENO) else { return };
    if cx.tasks[me()].cancel_requested || call_out(cx, real!(ftrylockfile), [address]) as c_int != 0 {
        return;
    }
    stream.drain(|bytes| {
        let write = Call::new(libc::SYS_write, [libc::STDOUT_FILENO as usize, bytes.as_ptr() as usize, bytes.len()]);
        syscall::dispatch(cx, &Call { origin: Origin::Trapped(0), ..write }) == bytes.len() as isize
    });
    call_out(cx, real!(funlockfile), [address]);
}

export! {
    |cx|
    fn fflush(stream: usize) -> c_int {
        if snapshot::is_in_process() {
            write_captured_output(cx, stream);
        } else if stream == 0 || stream == glibc::standard_streams()[1] {
            io::order_of_processes::before_flush(cx);
        }
        call_out(cx, real!(fflush), [stream]) as c_int
    }

    fn ftrylockfile(stream: usize) -> c_int {
        try_lock(cx, stream)
    }

    fn flockfile(stream: usize) {
        if !dispatch::is_trapping() {
            while try_lock(cx, stream) != 0 {}
            return;
        }
        step::point(cx, op(OpKind::Shared, stream as u64));
        call_out(cx, real!(flockfile), [stream]);
        race::acquire(cx, stream as u64);
    }

    fn funlockfile(stream: usize) {
        step::point(cx, op(OpKind::Shared, stream as u64));
        race::libc_locks::release(cx, stream as u64);
        call_out(cx, real!(funlockfile), [stream]);
    }
}
