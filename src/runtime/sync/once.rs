//! `pthread_once`.

use unthread_engine::model::{NEVER, OpKind};

use crate::runtime::thread::unthread_call_guarded;
use crate::runtime::{call_out, memory, model, op, step};
use crate::sys::user::User;

/// glibc's value for a routine that has run.
const DONE: i32 = 2;

pub fn call(control: User<i32>, routine: usize) {
    let key = control.key();
    if control.read() == DONE && !model().once_is_news(key) {
        return;
    }
    let id = model().once(key);
    let wait_queue = model().once_wait_queue(id);
    step::wait(op(OpKind::Once, key), wait_queue, NEVER);
    memory::acquire(key);
    if control.read() != DONE {
        model().begin_once(id);
        call_out(
            unthread_call_guarded as *const () as usize,
            [routine, unwound as *const () as usize, control.address()],
        );
        step::point(op(OpKind::OnceDone, key));
        control.write(DONE);
        memory::release(key);
        model().end_once(id);
    }
    model().pass_once(id);
}

/// The routine threw or was cancelled, so the next caller runs it again.
extern "C" fn unwound(control: User<i32>) {
    memory::release(control.key());
    let id = model().once(control.key());
    model().end_once(id);
}
