//! `pthread_once`.

use unthread_engine::model::{NEVER, OpKind};

use crate::cx::Cx;
use crate::race;
use crate::sched::{op, step, unwind};
use crate::sys::user::{Callback, User};

/// glibc's value for a routine that has run.
const DONE: i32 = 2;

pub fn call(cx: &mut Cx, control: User<i32>, routine: Callback) {
    let key = control.key();
    if control.read() == DONE && !cx.model.once_is_news(key) {
        return;
    }
    let id = cx.model.once(key);
    let wait_queue = cx.model.once_wait_queue(id);
    step::wait(cx, op(OpKind::Once, key), wait_queue, NEVER);
    race::acquire(cx, key);
    if control.read() != DONE {
        cx.model.begin_once(id);
        unwind::call_guarded(cx, routine, unwound, control);
        step::point(cx, op(OpKind::OnceDone, key));
        control.write(DONE);
        race::release(cx, key);
        cx.model.end_once(id);
    }
    cx.model.pass_once(id);
}

/// The routine threw or was cancelled, so the next caller runs it again.
extern "C" fn unwound(control: User<i32>) {
    // SAFETY: the unwinder calls this while the program runs.
    let cx = &mut unsafe { Cx::enter() };
    race::release(cx, control.key());
    let id = cx.model.once(control.key());
    cx.model.end_once(id);
}
