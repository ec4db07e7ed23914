//! Cancellation. Asynchronous cancellation acts at the target's next scheduling point of any kind.

use unthread_engine::model::event::text;
use unthread_engine::model::{OpKind, ThreadId};

use super::{me, model, op, step, task, thread};

const CANCELED: usize = usize::MAX;

fn is_due_for(id: ThreadId) -> bool {
    let task = task::of(id);
    task.cancel_requested && !task.exiting && task.descriptor.cancel_enabled()
}

/// Whether the running thread must act at a cancellation point.
#[inline]
pub fn is_due() -> bool {
    task::running().cancel_requested && is_due_for(me())
}

/// Unwinds the running thread.
pub fn act() -> ! {
    if model().threads.log.is_on() {
        model().threads.log.push_text(text::REMARK, me(), b"is cancelled");
    }
    task::running().descriptor.leave_cancellable_call();
    thread::exit(CANCELED)
}

/// A cancellation point that is no scheduling point.
#[inline]
pub fn test() {
    if is_due() {
        act();
    }
}

pub fn act_if_asynchronous() {
    if task::running().cancel_asynchronous {
        test();
    }
}

pub fn request(target: ThreadId) {
    step::point(op(OpKind::Cancel, target.0.into()));
    if model().threads[target].finished {
        return;
    }
    let task = task::of(target);
    task.cancel_requested = true;
    if target == me() {
        return act_if_asynchronous();
    }
    if (task.cancel_asynchronous || task.at_cancellation_point) && is_due_for(target) {
        model().interrupt(target);
        step::after_release();
    }
}

/// `pthread_testcancel`, which a loop may call with nothing else.
pub fn poll() {
    step::cancellation_point(op(OpKind::TestCancel, me().0.into()));
    model().mark_no_progress();
}

/// Gives the old state.
pub fn set_enabled(enabled: bool) -> bool {
    let descriptor = task::running().descriptor;
    let old = descriptor.cancel_enabled();
    descriptor.set_cancel_enabled(enabled);
    mode_changed();
    old
}

/// Gives the old type.
pub fn set_asynchronous(asynchronous: bool) -> bool {
    let old = core::mem::replace(&mut task::running().cancel_asynchronous, asynchronous);
    mode_changed();
    old
}

fn mode_changed() {
    let task = task::running();
    model().threads[me()].cancellable_anywhere =
        task.cancel_asynchronous && !task.exiting && task.descriptor.cancel_enabled();
    act_if_asynchronous();
}
