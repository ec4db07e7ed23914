//! Cancellation. Asynchronous cancellation acts at the target's next scheduling point of any kind.

use unthread_engine::model::event::text;
use unthread_engine::model::{OpKind, ThreadId};

use super::{me, op, step, unwind};
use crate::cx::Cx;
use crate::sys::arch::SignalContext;
use crate::sys::call::{Call, Origin};

const CANCELED: usize = usize::MAX;

fn is_due_for(cx: &mut Cx, id: ThreadId) -> bool {
    let task = &mut cx.tasks[id];
    task.cancel_requested && !task.exiting && task.descriptor.cancel_enabled()
}

/// Whether the running thread must act at a cancellation point.
#[inline]
pub fn is_due(cx: &mut Cx) -> bool {
    cx.tasks[me()].cancel_requested && is_due_for(cx, me())
}

/// Unwinds the running thread.
pub fn act(cx: &mut Cx) -> ! {
    if cx.model.threads.log.is_on() {
        cx.model.threads.log.push_text(text::REMARK, me(), b"is cancelled");
    }
    cx.tasks[me()].descriptor.leave_cancellable_call();
    unwind::exit_thread(cx, CANCELED)
}

/// A cancellation point that is no scheduling point.
#[inline]
pub fn test(cx: &mut Cx) {
    if is_due(cx) {
        act(cx);
    }
}

/// Whether glibc has made this call itself, from a function that it treats as a cancellation point.
pub fn is_in_cancellable_trap(cx: &Cx, call: &Call) -> bool {
    let Origin::Trapped(context @ 1..) = call.origin else { return false };
    // SAFETY: the trapped call is under way.
    cx.tasks[me()].descriptor.in_cancellable_call(unsafe { SignalContext::at(context) }.stack())
}

pub fn act_if_asynchronous(cx: &mut Cx) {
    if cx.tasks[me()].cancel_asynchronous {
        test(cx);
    }
}

pub fn request(cx: &mut Cx, target: ThreadId) {
    step::point(cx, op(OpKind::Cancel, target.0.into()));
    if cx.model.threads[target].finished {
        return;
    }
    let task = &mut cx.tasks[target];
    task.cancel_requested = true;
    if target == me() {
        return act_if_asynchronous(cx);
    }
    if (task.cancel_asynchronous || task.at_cancellation_point) && is_due_for(cx, target) {
        cx.model.interrupt(target);
        step::after_release(cx);
    }
}

/// `pthread_testcancel`, which a loop may call with nothing else.
pub fn poll(cx: &mut Cx) {
    step::cancellation_point(cx, op(OpKind::TestCancel, me().0.into()));
    cx.model.mark_no_progress();
}

/// Gives the old state.
pub fn set_enabled(cx: &mut Cx, enabled: bool) -> bool {
    let descriptor = cx.tasks[me()].descriptor;
    let old = descriptor.cancel_enabled();
    descriptor.set_cancel_enabled(enabled);
    mode_changed(cx);
    old
}

/// Gives the old type.
pub fn set_asynchronous(cx: &mut Cx, asynchronous: bool) -> bool {
    let old = core::mem::replace(&mut cx.tasks[me()].cancel_asynchronous, asynchronous);
    mode_changed(cx);
    old
}

fn mode_changed(cx: &mut Cx) {
    let task = &mut cx.tasks[me()];
    cx.model.threads[me()].cancellable_anywhere =
        task.cancel_asynchronous && !task.exiting && task.descriptor.cancel_enabled();
    act_if_asynchronous(cx);
}
