//! The locks of streams. They stay glibc's, as its own functions take them too; a wait for one is a trapped futex call.

use core::ffi::c_int;

use unthread_engine::model::OpKind;

use crate::runtime::{call_out, kernel, memory, op, step, world};

fn try_lock(stream: usize) -> c_int {
    step::point(op(OpKind::Shared, stream as u64));
    let result = call_out(real!(ftrylockfile), [stream]) as c_int;
    if result == 0 {
        memory::acquire(stream as u64)
    } else {
        world().mark_futile()
    }
    result
}

export! {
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
