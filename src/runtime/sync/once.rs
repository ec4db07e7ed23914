//! `pthread_once`.

use unthread_engine::model::{NEVER, OpKind};

use crate::runtime::thread::unthread_call_guarded;
use crate::runtime::{call_out, memory, op, step, world};
use crate::sys::user::User;

/// glibc's value for a routine that has run.
const DONE: i32 = 2;

pub fn call(control: User<i32>, routine: usize) {
    let key = control.key();
    if control.read() == DONE && !world().once_is_news(key) {
        return;
    }
    let id = world().once(key);
    let gate = world().once_gate(id);
    step::wait(op(OpKind::Once, key), gate, NEVER);
    memory::acquire(key);
    if control.read() != DONE {
        world().begin_once(id);
        call_out(
            unthread_call_guarded as *const () as usize,
            [routine, unwound as *const () as usize, control.address()],
        );
        step::point(op(OpKind::OnceDone, key));
        control.write(DONE);
        memory::release(key);
        world().end_once(id);
    }
    world().pass_once(id);
}

/// The routine threw or was cancelled, so the next caller runs it again.
extern "C" fn unwound(control: User<i32>) {
    memory::release(control.key());
    let id = world().once(control.key());
    world().end_once(id);
}
